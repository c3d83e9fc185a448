//! Multiplies a batch of points by one key. All points follow one schedule, so they stay affine throughout.

use crate::affine::{Affine, Inverter, Wiped, pack, rotate, unpack, wiped};
use crate::doubling::{FROM_MINUS_16, TO_MINUS_16, rescale};
use crate::field::{Fe, Field};
use crate::recode::{Digit, TABLE, TABLE_STEPS};

/// Each point times the nonzero key with these digits. The generator stands in for points that are missing.
/// As [`recode_var`](crate::recode::recode_var) says, no addition meets equal x.
pub(crate) fn multiply<F: Field>(points: &[Option<Affine>], digits: &[Digit]) -> Wiped<Option<Affine>> {
    let width = points.len().div_ceil(F::LANES);
    let (mut inverter, mut sums, mut terms) = (Inverter::<F>::new(width), wiped(width), wiped(width));

    let mut table = Vec::with_capacity(TABLE.len() * width);
    pack(points, &mut sums);
    rescale(&mut sums, TO_MINUS_16);
    table.extend_from_slice(&sums);
    for unit in TABLE_STEPS {
        let next = table.len();
        table.extend_from_within(next - width..);
        rotate(&sums, unit.rotation, &mut terms);
        inverter.add(&mut table[next..], &terms, unit.negate);
    }
    let entry = |digit: &Digit| &table[usize::from(digit.entry) * width..][..width];

    // The sums are kept divided by the last digit's rotation and the first one's sign, so no entry has to be changed.
    // Digits are at least two doublings apart, and a doubling rotates for free.
    let (first, last) = (&digits[0], &digits[digits.len() - 1]);
    sums.copy_from_slice(entry(first));
    for (above, digit) in digits.iter().zip(&digits[1..]) {
        inverter.double(&mut sums, 3 + above.unit.rotation - digit.unit.rotation);
        (digit.position + 2..above.position).for_each(|_| inverter.double(&mut sums, 0));
        terms.copy_from_slice(entry(digit));
        inverter.double_add(&mut sums, &mut terms, digit.unit.negate != first.unit.negate);
    }
    (0..last.position).for_each(|_| inverter.double(&mut sums, 0));
    assert!(inverter.zeros.is_empty());

    let back = FROM_MINUS_16 * Fe::beta_to_the(2 * last.unit.rotation);
    rescale(&mut sums, if first.unit.negate { -back } else { back });
    let mut products = wiped(points.len());
    unpack(&sums, &mut products);
    products
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recode::recode_var;
    use crate::testing::{Draw, affine, field_test};

    field_test! {
        fn products_equal_k256<F>() {
            let mut draw = Draw::new(18);
            let points: Vec<_> = (0..F::LANES + 1).map(|_| draw.point()).collect();
            let ours: Vec<_> = points.iter().copied().map(affine).collect();
            for key in Draw::edge_scalars().into_iter().chain((0..20).map(|_| draw.scalar())) {
                let products = multiply::<F>(&ours, &recode_var(&key.to_bytes().into()));
                assert!(products.iter().copied().eq(points.iter().map(|point| affine(*point * key))));
            }
        }
    }
}
