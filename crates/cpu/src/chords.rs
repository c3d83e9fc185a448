//! One point plus each of many, in variable time. It is the inner loop of a search through one transaction.

use crate::Simd;
use crate::affine::{Affine, Inverter, Point, chord, gather, unpack};
use crate::field::{Fe, Field};
use crate::labels::prefix;

/// Sums that share one inversion.
const BATCH: usize = 1024;

/// The prefix of `point` plus each of `others`, then, if `both_signs`, minus it, with its position in `others`.
/// `None` is infinity. A sum that is infinity is left out.
pub fn prefixes_var(point: Option<Affine>, others: &[Affine], both_signs: bool) -> Vec<(usize, u64)> {
    match point {
        Some(point) => with_field!(Simd::best(), F => prefixes::<F>(point, others, both_signs)),
        None => others.iter().map(|other| other.prefix()).enumerate().collect(),
    }
}

fn prefixes<F: Field>(point: Affine, others: &[Affine], both_signs: bool) -> Vec<(usize, u64)> {
    let signs = &[false, true][..1 + usize::from(both_signs)];
    let mut inverter = Inverter::<F>::new(others.len().min(BATCH).div_ceil(F::LANES));
    let (mut sums, mut terms) = (Vec::with_capacity(others.len() * signs.len()), Vec::<Point<F>>::new());
    for (batch, start) in others.chunks(BATCH).zip((0..).step_by(BATCH)) {
        terms.clear();
        let packed = in_lanes!({
            for lanes in batch.chunks(F::LANES) {
                terms.push(gather(|lane| *lanes.get(lane).unwrap_or(&lanes[0])));
            }
            gather::<F>(|_| point)
        });
        inverter.start(
            terms.len(),
            Fe::ONE,
            #[inline(always)]
            |i| terms[i].x.minus(&packed.x),
        );
        // A zero denominator is a point that has the x of `point`.
        let all_differ = std::mem::take(&mut inverter.zeros).is_empty();
        inverter.finish(
            #[inline(always)]
            |i, inverse| {
                for &negate in signs {
                    let slope = chord(&packed, &terms[i], negate, inverse);
                    let xs = slope.square_sub([&packed.x, &terms[i].x]).unpack();
                    for (at, &x) in (i * F::LANES..batch.len()).zip(xs.as_ref()) {
                        if all_differ || batch[at].x != point.x {
                            sums.push((start + at, prefix(x)));
                        } else if (batch[at] == point) != negate {
                            sums.extend(point.add_var(point).map(|double| (start + at, double.prefix())));
                        }
                    }
                }
            },
        );
    }
    sums
}

/// The x-only key of each pair's sum, with one inversion for all. `None` is infinity.
pub fn keys_var(pairs: &[(Option<Affine>, Affine)]) -> Vec<Option<[u8; 32]>> {
    with_field!(Simd::best(), F => keys::<F>(pairs))
}

fn keys<F: Field>(pairs: &[(Option<Affine>, Affine)]) -> Vec<Option<[u8; 32]>> {
    // The other point stands in for infinity, so that this pair has a zero denominator too.
    let (mut points, mut others) = (Vec::<Point<F>>::new(), Vec::<Point<F>>::new());
    in_lanes!(for lanes in pairs.chunks(F::LANES) {
        let pair = |lane| lanes.get(lane).unwrap_or(&lanes[0]);
        points.push(gather(|lane| pair(lane).0.unwrap_or(pair(lane).1)));
        others.push(gather(|lane| pair(lane).1));
    });
    let (mut inverter, mut sums) = (Inverter::<F>::new(points.len()), vec![None; pairs.len()]);
    inverter.add(&mut points, &others, &[]);
    unpack(&points, &mut sums);
    for (i, &(point, other)) in inverter.zeros.iter().filter_map(|&i| Some((i, pairs.get(i)?))) {
        sums[i] = point.map_or(Some(other), |point| point.add_var(other));
    }
    sums.into_iter().map(|sum| sum.map(Affine::x_only)).collect()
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
                let ours: Vec<_> = others.iter().map(|&other| affine(other).unwrap()).collect();
                for both_signs in [false, true] {
                    let sums = |other| [point + other, point - other].into_iter().take(1 + usize::from(both_signs));
                    let mut expected: Vec<_> = (others.iter().enumerate())
                        .flat_map(|(i, other)| sums(other).filter_map(move |sum| Some((i, reference::prefix(&sum)?))))
                        .collect();
                    let mut got = prefixes::<F>(affine(point).unwrap(), &ours, both_signs);
                    expected.sort_unstable();
                    got.sort_unstable();
                    assert_eq!(got, expected);
                }
            }
        }
    }

    field_test! {
        fn keys_equal_k256_with_infinity_a_doubling_and_a_cancellation<F>() {
            let mut draw = Draw::new(353);
            for count in 0..=2 * F::LANES + 3 {
                let mut pairs: Vec<_> = (0..count).map(|_| (draw.point(), draw.point())).collect();
                for (i, (point, other)) in pairs.iter_mut().enumerate() {
                    *point = [*point, *other, -*other, *other - *other, *point][(i + count) % 5];
                }
                let ours: Vec<_> = pairs.iter().map(|&(point, other)| (affine(point), affine(other).unwrap())).collect();
                let expected = pairs.iter().map(|(point, other)| affine(point + other).map(Affine::x_only));
                assert!(keys::<F>(&ours).into_iter().eq(expected));
            }
        }
    }
}
