//! Multiplies points by scalars of their own, in variable time. The digits are those of [`crate::recode`].

use std::cmp::Reverse;

use k256::U256;
use zeroize::Zeroizing;

use super::ScalarBytes;
use crate::affine::{Inverter, Point, gather, unpack, wiped};
use crate::doubling::{TO_MINUS_16, rescale};
use crate::field::Field;
use crate::jacobian::Jacobian;
use crate::recode::{Digit, RESIDUES, TABLE, TABLE_STEPS, Unit, recode_var, split};
use crate::{Affine, Fe};

/// The multiples of one point that digits name, on y^2 = x^3 - 16, each with beta times its x.
pub type Table = [(Affine, Fe); TABLE.len()];

/// Digits at the even positions from 0 to 128.
const WINDOWS: usize = 65;

/// The generator stands in for a missing point.
pub fn tables(points: &[Option<Affine>]) -> Vec<Table> {
    let entry = |point: Affine| (point, point.x * Fe::BETA);
    let mut last: Vec<_> = points.iter().map(|point| point.unwrap_or(Affine::GENERATOR)).collect();
    rescale(&mut last, TO_MINUS_16);
    let mut tables: Vec<Table> = last.iter().map(|&point| [entry(point); TABLE.len()]).collect();
    let mut inverter = Inverter::<Fe>::new(points.len());
    for (step, unit) in TABLE_STEPS.into_iter().enumerate() {
        inverter.add(&mut last, &tables.iter().map(|table| times(unit, &table[0])).collect::<Vec<_>>(), &[]);
        tables.iter_mut().zip(&last).for_each(|(table, &point)| table[step + 1] = entry(point));
    }
    tables
}

#[inline(always)]
fn times(unit: Unit, &(Affine { x, y }, beta_x): &(Affine, Fe)) -> Affine {
    Affine { x: [x, beta_x, -(x + beta_x)][usize::from(unit.rotation)], y: [y, -y][usize::from(unit.negate)] }
}

#[inline(always)]
fn term(table: &Table, digit: &Digit) -> Affine {
    times(digit.unit, &table[usize::from(digit.entry)])
}

/// The sum of the products, which share their doublings. Each scalar is below n.
pub fn total<'a>(factors: impl Iterator<Item = (&'a Table, &'a ScalarBytes)>) -> Jacobian {
    let mut terms = Vec::new();
    for (table, scalar) in factors {
        terms.extend(recode_var(scalar).iter().map(|digit| (digit.position, term(table, digit))));
    }
    terms.sort_unstable_by_key(|&(position, _)| Reverse(position));
    let mut sum = Jacobian::default();
    for (i, (position, point)) in terms.iter().enumerate() {
        sum.add(point);
        for _ in terms.get(i + 1).map_or(0, |next| next.0)..*position {
            sum.double();
        }
    }
    back_on_secp256k1(sum)
}

/// Multiplying z by a factor rescales the point by that factor's inverse.
fn back_on_secp256k1(mut point: Jacobian) -> Jacobian {
    point.z = point.z * TO_MINUS_16;
    point
}

/// Each product by itself, one in each lane. There is at least one, and each scalar is below n.
///
/// All scalars get a digit in every window, so the points stay affine and share an inversion a step. No addition
/// meets equal x: an even multiple gets an odd one, and both are too short for their sum to be zero modulo n.
pub fn each<F: Field>(tables: &[Table], scalars: &[ScalarBytes]) -> Vec<Jacobian> {
    let width = tables.len().div_ceil(F::LANES);
    let mut digits = Zeroizing::new(vec![Digit::default(); scalars.len() * WINDOWS]);
    let lacking: Vec<bool> = digits.as_chunks_mut().0.iter_mut().zip(scalars).map(|(to, k)| regular(k, to)).collect();
    let load = |window: usize, points: &mut [Point<F>]| {
        in_lanes!(for (vector, point) in points.iter_mut().enumerate() {
            *point = gather(
                #[inline(always)]
                |lane| {
                    let row = (vector * F::LANES + lane).min(tables.len() - 1);
                    term(&tables[row], &digits[row * WINDOWS + window])
                },
            );
        });
    };

    let (mut inverter, mut sums, mut terms) = (Inverter::<F>::new(width), wiped(width), wiped(width));
    load(WINDOWS - 1, &mut sums);
    for window in (0..WINDOWS - 1).rev() {
        inverter.double(&mut sums, Fe::ONE);
        load(window, &mut terms);
        inverter.double_add(&mut sums, &mut terms, &[]);
    }
    assert!(inverter.zeros.is_empty(), "an addition met equal x");

    let mut products = wiped(tables.len());
    unpack(&sums, &mut products);
    let whole = |((product, table), lacking): ((&Option<Affine>, &Table), bool)| {
        back_on_secp256k1(product.iter().copied().chain(lacking.then_some(table[0].0)).sum())
    };
    products.iter().zip(tables).zip(lacking).map(whole).collect()
}

/// Writes the scalar in base 4 with odd digits, the lowest first. An even one is written less 1, and gives true.
///
/// A digit that is 4 more than the rest modulo 8 leaves a new rest that is odd. The scalar's length is under
/// 2^128 and a digit's under 4.4, so the last rest is shorter than 2.5, and all such odd numbers are digits.
fn regular(scalar: &ScalarBytes, digits: &mut [Digit; WINDOWS]) -> bool {
    let parts = split(&Zeroizing::new(U256::from_be_slice(scalar)));
    let bits = |part: &U256, at: usize| {
        let words = part.as_words();
        ((u128::from(words[at / 64 + 1]) << 64 | u128::from(words[at / 64])) >> (at % 64)) as i8 & 7
    };
    let is_even = parts.iter().all(|part| bits(part, 0) & 1 == 0);
    let mut carry = (-i8::from(is_even), 0);
    for (window, digit) in digits.iter_mut().enumerate() {
        let [a, b] = parts.each_ref().map(|part| bits(part, 2 * window));
        let extra = if window + 1 < WINDOWS { 4 } else { 0 };
        let residue = RESIDUES[(a + carry.0 + extra) as usize & 7][(b + carry.1) as usize & 7];
        let (entry, unit) = residue.expect("the rest is odd");
        *digit = Digit { position: 2 * window as u8, entry, unit };
        let value = unit.apply(TABLE[usize::from(entry)]);
        carry = (((a & 3) + carry.0 - value.0) >> 2, ((b & 3) + carry.1 - value.1) >> 2);
    }
    is_even
}
