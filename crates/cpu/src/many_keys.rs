//! Multiplies a batch of points by several keys, which share all the doublings (Yao's method).
//!
//! A key is the sum of unit * T\[entry\] * 2^position over its digits, and T\[e + 1\] is T\[e\] plus a unit u\[e\].
//! Let S\[e\] be the sum of unit * 2^position * P over the digits whose entry is e or more. Then the product is S\[0\]
//! plus each u\[e\] * S\[e + 1\]: about 44 additions to one running sum, which passes through every S.

use std::cmp::Reverse;

use zeroize::Zeroizing;

use crate::affine::{Affine, Inverter, Point, Wiped, gather, pack, rotate, unpack, wiped};
use crate::doubling::{FROM_MINUS_16, TO_MINUS_16, rescale};
use crate::field::{Fe, Field};
use crate::jacobian::Jacobian;
use crate::recode::{Digit, POSITIONS, TABLE, TABLE_STEPS, Unit};

/// Adds `unit` * 2^`source` * P or, past [`POSITIONS`], `unit` * S\[`source` - `POSITIONS`\].
#[derive(Clone, Copy, Default)]
struct Step {
    source: u8,
    unit: Unit,
    /// The S that the running sum is after this step, unless it is 0.
    completes: u8,
}

impl zeroize::DefaultIsZeroes for Step {}

/// One key's additions.
pub(crate) struct Plan(Zeroizing<Vec<Step>>);

impl Plan {
    pub fn new(digits: &[Digit]) -> Self {
        let mut digits = Zeroizing::new(digits.to_vec());
        digits.sort_unstable_by_key(|digit| Reverse(digit.entry));
        let mut steps = Zeroizing::new(Vec::with_capacity(digits.len() + TABLE_STEPS.len()));
        for (i, digit) in digits.iter().enumerate() {
            let is_last = digits.get(i + 1).is_none_or(|next| next.entry < digit.entry);
            let completes = if is_last { digit.entry } else { 0 };
            steps.push(Step { source: digit.position, unit: digit.unit, completes });
        }
        for (entry, unit) in (0..).zip(TABLE_STEPS) {
            // An entry that no digit has leaves S as it is for the next one up.
            if let Some(above) = digits.iter().rfind(|digit| digit.entry > entry) {
                steps.push(Step { source: POSITIONS as u8 + above.entry, unit, completes: 0 });
            }
        }
        Self(steps)
    }
}

/// Up to this many points, doubling each alone costs less than an inversion for each position.
const FEW_POINTS: usize = 6;

/// All the points, then all their doubles, and so on, with one inversion.
fn powers_of_few(points: &[Option<Affine>]) -> Vec<Affine> {
    let mut powers = Vec::with_capacity(POSITIONS * points.len());
    powers.extend(points.iter().map(|point| Jacobian::from(point.unwrap_or(Affine::GENERATOR))));
    for below in 0..(POSITIONS - 1) * points.len() {
        let mut power = powers[below];
        power.double();
        powers.push(power);
    }
    let mut inverses: Vec<_> = powers.iter().map(|power| power.z).collect();
    Fe::invert_all_var(&mut inverses);
    powers.into_iter().zip(inverses).map(|(power, inverse)| power.to_affine(inverse)).collect()
}

/// A batch of public points times each power of two, on y^2 = x^3 - 16.
pub(crate) struct Powers<F: Field> {
    /// `width` vectors for each position.
    vectors: Vec<Point<F>>,
    width: usize,
    count: usize,
}

impl<F: Field> Powers<F> {
    /// The generator stands in for points that are missing.
    pub fn new(points: &[Option<Affine>]) -> Self {
        let width = points.len().div_ceil(F::LANES);
        let mut vectors = Vec::with_capacity(POSITIONS * width);
        if points.len() <= FEW_POINTS {
            vectors.resize(POSITIONS * width, Point::default());
            let powers = powers_of_few(points);
            // A free lane repeats the last point, since one that never doubled would meet its own x.
            in_lanes!(for (i, vector) in vectors.iter_mut().enumerate() {
                let own = &powers[i / width * points.len()..][..points.len()];
                *vector = gather(|lane| own[(i % width * F::LANES + lane).min(own.len() - 1)]);
            });
            rescale(&mut vectors, TO_MINUS_16);
        } else {
            vectors.resize(width, Point::default());
            pack(points, &mut vectors);
            rescale(&mut vectors, TO_MINUS_16);
            let mut inverter = Inverter::<F>::new(width);
            for position in 1..POSITIONS {
                vectors.extend_from_within((position - 1) * width..);
                inverter.double(&mut vectors[position * width..], 0);
            }
        }
        Self { vectors, width, count: points.len() }
    }

    /// All the points times the first nonzero key, then times the second, and so on. The keys go in step and share
    /// their inversions. `None` when an addition met equal x, which depends on the keys alone: the sum and the
    /// difference of its operands are never zero in Z\[w\], so it takes a key made to reach a multiple of n.
    pub fn multiply<'a>(&self, plans: impl Iterator<Item = &'a Plan>) -> Option<Wiped<Option<Affine>>> {
        // Longest first, so that the keys which still have steps lie together.
        let mut keys: Vec<_> = plans.map(|plan| plan.0.as_slice()).enumerate().collect();
        keys.sort_unstable_by_key(|(_, steps)| Reverse(steps.len()));
        let (width, length) = (self.width, keys.len() * self.width);
        let (mut inverter, mut sums, mut terms) = (Inverter::<F>::new(length), wiped(length), wiped(length));
        let (mut saved, mut negate) = (wiped(TABLE_STEPS.len() * length), wiped(length));
        let saved_at = |key: usize, entry: usize| (key * (TABLE.len() - 1) + entry - 1) * width;

        for round in 0..keys.first()?.1.len() {
            let active = &keys[..keys.partition_point(|(_, steps)| round < steps.len())];
            for (key, (_, steps)) in active.iter().enumerate() {
                let (step, own) = (steps[round], key * width..(key + 1) * width);
                let source = match usize::from(step.source) {
                    position @ ..POSITIONS => &self.vectors[position * width..],
                    past => &saved[saved_at(key, past - POSITIONS)..],
                };
                // The sums are kept negated if the first term is, and so are those that were saved from them.
                let flips = steps[0].unit.negate && usize::from(step.source) < POSITIONS;
                negate[own.clone()].fill(step.unit.negate != flips);
                rotate(&source[..width], step.unit.rotation, &mut if round == 0 { &mut sums } else { &mut terms }[own]);
            }
            if round > 0 {
                inverter.add_signed(&mut sums[..active.len() * width], &terms, &negate);
            }
            for (key, (_, steps)) in active.iter().enumerate().filter(|(_, (_, steps))| steps[round].completes > 0) {
                let at = saved_at(key, steps[round].completes.into());
                saved[at..at + width].copy_from_slice(&sums[key * width..][..width]);
            }
        }

        let mut products = wiped(keys.len() * self.count);
        for ((index, steps), sums) in keys.iter().zip(sums.chunks_mut(width)) {
            rescale(sums, if steps[0].unit.negate { -FROM_MINUS_16 } else { FROM_MINUS_16 });
            unpack(sums, &mut products[index * self.count..][..self.count]);
        }
        inverter.zeros.is_empty().then_some(products)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recode::recode_var;
    use crate::testing::{Draw, affine, field_test};

    field_test! {
        fn products_equal_k256_and_equal_x_is_reported<F>() {
            let mut draw = Draw::new(19);
            let keys: Vec<_> = Draw::edge_scalars().into_iter().chain((0..100).map(|_| draw.scalar())).collect();
            let plans: Vec<_> = keys.iter().map(|key| Plan::new(&recode_var(&key.to_bytes().into()))).collect();
            for count in [1, FEW_POINTS.max(F::LANES) + 1] {
                let points: Vec<_> = (0..count).map(|_| draw.point()).collect();
                let powers = Powers::<F>::new(&points.iter().copied().map(affine).collect::<Vec<_>>());
                let expected = keys.iter().flat_map(|key| points.iter().map(move |point| affine(point * key)));
                assert!(powers.multiply(plans.iter()).unwrap().iter().copied().eq(expected));
                assert!(powers.multiply([&plans[0], &Plan::new(&[Digit::default(); 2])].into_iter()).is_none());
            }
        }
    }
}
