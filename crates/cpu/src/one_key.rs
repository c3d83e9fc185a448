//! Multiplies a batch of points by one key. All points follow one schedule, so they stay affine throughout.

use crate::affine::{Affine, Inverter, Point, Wiped, pack, rotate, unpack, wiped};
use crate::field::Field;
use crate::recode::{Digit, TABLE, TABLE_STEPS};

/// Each point times the nonzero key with these digits. The generator stands in for points that are missing.
/// As [`recode_var`](crate::recode::recode_var) says, no addition meets equal x.
pub(crate) fn multiply<F: Field>(points: &[Option<Affine>], digits: &[Digit]) -> Wiped<Option<Affine>> {
    let width = points.len().div_ceil(F::LANES);
    let (mut inverter, mut sums, mut terms) = (Inverter::<F>::new(width), wiped(width), wiped(width));

    let mut table = Vec::with_capacity(TABLE.len() * width);
    pack(points, &mut sums);
    table.extend_from_slice(&sums);
    for unit in TABLE_STEPS {
        let next = table.len();
        table.extend_from_within(next - width..);
        rotate(&sums, unit.rotation, &mut terms);
        inverter.add(&mut table[next..], &terms, unit.negate);
    }
    let load = |digit: &Digit, points: &mut [Point<F>]| {
        rotate(&table[usize::from(digit.entry) * width..][..width], digit.unit.rotation, points);
    };

    // The sums are kept negated if the first digit is, which saves negating it.
    let first = &digits[0];
    load(first, &mut sums);
    for (above, digit) in digits.iter().zip(&digits[1..]) {
        (digit.position + 1..above.position).for_each(|_| inverter.double(&mut sums));
        load(digit, &mut terms);
        inverter.double_add(&mut sums, &mut terms, digit.unit.negate != first.unit.negate);
    }
    (0..digits[digits.len() - 1].position).for_each(|_| inverter.double(&mut sums));
    assert!(inverter.zeros.is_empty());

    let mut products = wiped(points.len());
    unpack(&sums, &mut products);
    if first.unit.negate {
        products.iter_mut().flatten().for_each(|point| point.y = -point.y);
    }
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
