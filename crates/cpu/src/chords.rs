//! One point plus each of many, in variable time. It is the inner loop of a search through one transaction.

use crate::affine::{Affine, Inverter, Point, chord, gather, lift};
use crate::field::{Fe, Field};
use crate::labels::{prefix, raw_prefix};
use crate::simd::Task;
use crate::{RawPoint, Simd};

/// Sums that share one inversion.
const BATCH: usize = 1024;

/// For each big-endian x that the curve has, one of its two points.
pub fn lift_var(xs: &[[u8; 32]]) -> Vec<Option<RawPoint>> {
    struct Lift(Vec<Option<Fe>>);

    impl Task for Lift {
        type Output = Vec<Option<Affine>>;

        fn run<F: Field>(self) -> Self::Output {
            lift::<F>(&self.0)
        }
    }

    let points = Simd::best().run(Lift(xs.iter().map(Fe::from_be_bytes).collect()));
    points.into_iter().map(|point| point.map(Affine::to_raw)).collect()
}

/// The prefix of `point` plus each of `others`, then, if `both_signs`, minus it, with its position in `others`.
/// `None` is infinity. A sum that is infinity is left out. `others` are on the curve.
pub fn prefixes_var(point: Option<Affine>, others: &[RawPoint], both_signs: bool) -> Vec<(usize, u64)> {
    match point {
        Some(point) => Simd::best().run(Sums { point, others, both_signs }),
        None => others.iter().map(raw_prefix).enumerate().collect(),
    }
}

struct Sums<'a> {
    point: Affine,
    others: &'a [RawPoint],
    both_signs: bool,
}

impl Task for Sums<'_> {
    type Output = Vec<(usize, u64)>;

    fn run<F: Field>(self) -> Self::Output {
        let Self { point, others, both_signs } = self;
        let (own, signs) = (point.to_raw(), &[false, true][..1 + usize::from(both_signs)]);
        let mut inverter = Inverter::<F>::new(others.len().min(BATCH).div_ceil(F::LANES));
        let (mut sums, mut terms) = (Vec::with_capacity(others.len() * signs.len()), Vec::<Point<F>>::new());
        for (batch, start) in others.chunks(BATCH).zip((0..).step_by(BATCH)) {
            terms.clear();
            let packed = in_lanes!({
                for lanes in batch.chunks(F::LANES) {
                    terms.push(gather(|lane| unchecked(lanes.get(lane).unwrap_or(&lanes[0]))));
                }
                gather::<F>(|_| point)
            });
            inverter.start(
                terms.len(),
                Fe::ONE,
                #[inline(always)]
                |i| terms[i].x.minus(&packed.x),
            );
            inverter.finish(
                #[inline(always)]
                |i, inverse| {
                    for &negate in signs {
                        let slope = chord(&packed, &terms[i], negate, inverse);
                        let xs = slope.square_sub([&packed.x, &terms[i].x]).unpack();
                        for (at, &x) in (i * F::LANES..batch.len()).zip(xs.as_ref()) {
                            if batch[at][..32] != own[..32] {
                                sums.push((start + at, prefix(x)));
                            } else if (batch[at] == own) != negate {
                                sums.extend(point.add_var(point).map(|double| (start + at, prefix(double.x))));
                            }
                        }
                    }
                },
            );
            inverter.zeros.clear();
        }
        sums
    }
}

#[inline(always)]
fn unchecked(raw: &RawPoint) -> Affine {
    let [x, y]: [[[u8; 8]; 4]; 2] = bytemuck::cast(*raw);
    Point { x: Fe::from_limbs(x.map(u64::from_le_bytes)), y: Fe::from_limbs(y.map(u64::from_le_bytes)) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reference;
    use crate::testing::{Draw, affine, field_test};

    field_test! {
        fn prefixes_equal_k256_with_the_point_and_its_negative_in_each_lane<F>() {
            let mut draw = Draw::new(352);
            let (point, step) = (draw.point(), draw.point());
            for count in (1..=2 * F::LANES + 1).chain([BATCH + 3]) {
                let mut others: Vec<_> = std::iter::successors(Some(step), |last| Some(last + &step)).take(count).collect();
                (others[count / 2], others[count - 1]) = (point, -point);
                let raw: Vec<_> = others.iter().map(|&other| affine(other).unwrap().to_raw()).collect();
                for both_signs in [false, true] {
                    let sums = |other| [point + other, point - other].into_iter().take(1 + usize::from(both_signs));
                    let mut expected: Vec<_> = (others.iter().enumerate())
                        .flat_map(|(i, other)| sums(other).filter_map(move |sum| Some((i, reference::prefix(&sum)?))))
                        .collect();
                    let mut got = Sums { point: affine(point).unwrap(), others: &raw, both_signs }.run::<F>();
                    expected.sort_unstable();
                    got.sort_unstable();
                    assert_eq!(got, expected);
                }
            }
        }
    }
}
