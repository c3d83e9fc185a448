//! Multiplies one public point by a secret scalar, in constant time.
//!
//! It takes the steps that [`crate::comb`] takes with one table. There is no batch to share inversions with, so the sum
//! is kept in Jacobian coordinates.

use crate::digits::{DOUBLED, Digit, ENTRIES, SecretScalar, TOP};
use crate::jacobian::Jacobian;
use crate::recode::{TABLE, TABLE_STEPS};
use crate::{Affine, Fe};

/// The product, which is never infinity.
pub fn multiply(point: Affine, scalar: &SecretScalar) -> Affine {
    let table = table(point);
    let term = |digit: usize| take(&table, scalar.digits[digit]);
    let mut sum = Jacobian::from(term(TOP + 1));
    sum.add_distinct(&term(TOP));
    for digit in (1..TOP).rev() {
        (0..3).for_each(|_| sum.double());
        sum.add_distinct(&term(digit));
    }
    // Twice this half could be the last term itself, so the term goes in between the two halves.
    (0..2).for_each(|_| sum.double());
    let half = sum.scaled(sum.z.invert());
    sum.add_distinct(&term(0));
    sum.add_distinct(&half);
    sum.scaled(sum.z.invert())
}

fn table(point: Affine) -> [Affine; ENTRIES] {
    let mut table = [Jacobian::from(point); ENTRIES];
    for (entry, unit) in (1..).zip(TABLE_STEPS) {
        let y = if unit.negate { -point.y } else { point.y };
        table[entry] = table[entry - 1];
        table[entry].add(&Affine { x: point.x * Fe::beta_to_the(unit.rotation), y });
    }
    for (entry, half) in (TABLE.len()..).zip(DOUBLED) {
        table[entry] = table[half];
        table[entry].double();
    }
    let mut inverses = table.map(|entry| entry.z);
    Fe::invert_all_var(&mut inverses);
    std::array::from_fn(|entry| table[entry].scaled(inverses[entry]))
}

/// The digit's point. It reads every entry.
fn take(table: &[Affine; ENTRIES], digit: Digit) -> Affine {
    let (mut x, mut y) = (Fe::ZERO, Fe::ZERO);
    for (entry, point) in table.iter().enumerate() {
        let mask = digit.entry_mask(entry);
        (x, y) = (x.replaced(mask, point.x), y.replaced(mask, point.y));
    }
    Affine { x: x * digit.beta(), y: y.replaced(digit.sign_mask(), -y) }
}
