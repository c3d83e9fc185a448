//! Multiplies a batch of points by scan keys. All points follow one schedule, so they stay affine throughout.
//!
//! For several keys the digits' positions are cut into pieces. Each piece has its own table, from a point that is
//! doubled once for all keys, and a key then doubles only across one piece.

use zeroize::Zeroizing;

use crate::affine::{Affine, Inverter, Point, Wiped, pack, unpack, wiped};
use crate::field::{Fe, Field};
use crate::recode::{Digit, TABLE, TABLE_STEPS, recode_var};

/// Positions are cut as if there were this many. The last piece takes the few that are higher.
const LENGTH: usize = 128;

/// How many pieces suit this many keys. A piece costs 7 additions and 16 field elements of memory for each point.
pub(crate) fn pieces(keys: usize) -> usize {
    match keys {
        0..=1 => 1,
        2..=3 => 4,
        _ => 8,
    }
}

/// A scan key's digits, the highest position first. A position counts from the start of its piece, and an entry
/// from the start of the first piece's table.
pub(crate) struct Schedule(Zeroizing<Vec<Digit>>);

impl Schedule {
    pub fn new(scan_key: &[u8; 32], pieces: usize) -> Self {
        let (mut digits, span) = (recode_var(scan_key), (LENGTH / pieces) as u8);
        for digit in digits.iter_mut() {
            let piece = (digit.position / span).min(pieces as u8 - 1);
            digit.position -= piece * span;
            digit.entry += piece * TABLE.len() as u8;
        }
        digits.sort_unstable_by_key(|digit| std::cmp::Reverse(digit.position));
        Self(digits)
    }
}

/// The tables of a batch of public points.
pub(crate) struct Multiples<F: Field> {
    /// `width` vectors for each entry of each piece.
    tables: Vec<Point<F>>,
    width: usize,
    count: usize,
    sums: Wiped<Point<F>>,
    terms: Wiped<Point<F>>,
}

impl<F: Field> Multiples<F> {
    /// There is at least one point. The generator stands in for those that are missing.
    pub fn new(inverter: &mut Inverter<F>, points: &[Option<Affine>], pieces: usize) -> Self {
        let width = points.len().div_ceil(F::LANES);
        let (mut sums, mut terms) = (wiped(width), wiped(width));
        let mut tables = Vec::with_capacity(pieces * TABLE.len() * width);
        pack(points, &mut sums);
        for piece in 0..pieces {
            if piece > 0 {
                (0..LENGTH / pieces).for_each(|_| inverter.double(&mut sums));
            }
            tables.extend_from_slice(&sums);
            for unit in TABLE_STEPS {
                let next = tables.len();
                tables.extend_from_within(next - width..);
                rotate(&sums, unit.rotation, &mut terms);
                inverter.add(&mut tables[next..], &terms, unit.negate);
            }
        }
        Self { tables, width, count: points.len(), sums, terms }
    }

    /// Each point times the key. `None` when an addition met equal x: that depends on the key alone, cannot happen
    /// with one piece, and with several takes a key that was made for it.
    pub fn multiply(&mut self, inverter: &mut Inverter<F>, schedule: &Schedule) -> Option<Wiped<Option<Affine>>> {
        let Self { tables, width, sums, terms, .. } = self;
        let load = |digit: &Digit, points: &mut [Point<F>]| {
            rotate(&tables[usize::from(digit.entry) * *width..][..*width], digit.unit.rotation, points);
        };
        // The sums are kept negated if the first digit is, which saves negating it.
        let (first, digits) = schedule.0.split_first()?;
        load(first, sums);
        let mut position = first.position;
        for digit in digits {
            let negate = digit.unit.negate != first.unit.negate;
            (digit.position + 1..position).for_each(|_| inverter.double(sums));
            load(digit, terms);
            if digit.position < position {
                inverter.double_add(sums, terms, negate);
            } else {
                inverter.add(sums, terms, negate);
            }
            position = digit.position;
        }
        (0..position).for_each(|_| inverter.double(sums));

        let mut products = wiped(self.count);
        unpack(sums, &mut products);
        if first.unit.negate {
            products.iter_mut().flatten().for_each(|point| point.y = -point.y);
        }
        std::mem::take(&mut inverter.zeros).is_empty().then_some(products)
    }
}

/// Multiplies each point by lambda^`rotation`.
fn rotate<F: Field>(points: &[Point<F>], rotation: u8, rotated: &mut [Point<F>]) {
    if rotation == 0 {
        return rotated.copy_from_slice(points);
    }
    in_lanes!({
        let factor = F::splat(if rotation == 1 { Fe::BETA } else { -Fe::BETA - Fe::ONE });
        for (rotated, point) in rotated.iter_mut().zip(points) {
            *rotated = Point { x: point.x.product(&factor), y: point.y };
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Draw, affine, field_test};

    field_test! {
        fn products_equal_k256_and_equal_x_is_reported<F>() {
            let mut draw = Draw::new(18);
            let points: Vec<_> = (0..F::LANES + 1).map(|_| draw.point()).collect();
            let mut inverter = Inverter::<F>::new(2);
            for pieces in [1, 2, 16].map(pieces) {
                let ours: Vec<_> = points.iter().copied().map(affine).collect();
                let mut multiples = Multiples::new(&mut inverter, &ours, pieces);
                let repeated_digit = Schedule(vec![Digit::default(); 2].into());
                assert!(multiples.multiply(&mut inverter, &repeated_digit).is_none());
                for key in Draw::edge_scalars().into_iter().chain((0..10).map(|_| draw.scalar())) {
                    let products = multiples.multiply(&mut inverter, &Schedule::new(&key.to_bytes().into(), pieces));
                    assert!(products.unwrap().iter().copied().eq(points.iter().map(|point| affine(*point * key))));
                }
            }
        }
    }
}
