//! Multiplies public points by secret scalars, in constant time.
//!
//! A point P gets tables of the multiples that [`crate::digits`] name: one for P, one for 8^span P, one for 8^(2 span)
//! P, and so on. A product makes `span` passes over the tables, with three doublings after each. For one scalar a
//! single table is cheapest. Several scalars share more tables, and each then needs fewer doublings.
//!
//! The steps are the same for every scalar. A digit's point is taken by reading all of a table's entries under a mask.

use crate::affine::{Affine, Inverter, Point, Wiped, gather, pack, unpack, wiped};
use crate::digits::{DOUBLED, Digit, ENTRIES, SecretScalar, TOP};
use crate::doubling::{FROM_MINUS_16, TO_MINUS_16, rescale};
use crate::field::{Fe, Field, Words};
use crate::jacobian::Jacobian;
use crate::recode::{TABLE, TABLE_STEPS};

/// How many tables a point should have if it is multiplied by so many scalars. The number divides [`TOP`].
pub(crate) fn tables_for(scalars: usize) -> usize {
    match scalars {
        ..=1 => 1,
        2..=3 => 3,
        4..=15 => 7,
        _ => 14,
    }
}

/// The tables of a batch of points, on y^2 = x^3 - 16.
pub(crate) struct Tables<F: Field> {
    /// The first table of each vector of points, then the second, and so on.
    tables: Vec<[F::Pair; ENTRIES]>,
    /// How many digits one table serves.
    span: usize,
    points: usize,
}

/// Which scalars the points are multiplied by.
#[derive(Clone, Copy)]
pub(crate) enum Scalars<'a> {
    /// Every point by the first scalar, then every point by the second, and so on.
    Each(&'a [&'a SecretScalar]),
    /// Each point by the scalar at its own index.
    Own(&'a [&'a SecretScalar]),
}

/// Adds one digit's point to the sum.
#[derive(Clone, Copy)]
struct Step {
    digit: usize,
    table: usize,
    /// Whether the sum is multiplied by 8 first.
    starts_pass: bool,
}

/// A single table does not stay in the cache from one step to the next, so this many steps take their points together.
const STEPS_AHEAD: usize = 4;

/// Up to this many points, doubling each alone costs less than an inversion for each doubling.
const FEW_POINTS: usize = 6;

impl<F: Field> Tables<F> {
    /// There is at least one point, and the generator stands in for those that are missing. `count` divides [`TOP`].
    pub fn new(points: &[Option<Affine>], count: usize) -> Self {
        let span = TOP / count;
        let bases = bases::<F>(points, count, 3 * span);
        let (mut inverter, mut multiples) = (Inverter::<F>::new(bases.len()), bases.clone());
        let (mut tables, mut terms) = (Vec::with_capacity(bases.len()), bases.clone());
        in_lanes!(for base in &bases {
            tables.push([F::pair(&base.x, &base.y); ENTRIES]);
        });
        let store = |tables: &mut [[F::Pair; ENTRIES]], entry: usize, multiples: &[Point<F>]| {
            in_lanes!(for (table, multiple) in tables.iter_mut().zip(multiples) {
                table[entry] = F::pair(&multiple.x, &multiple.y);
            });
        };
        for (entry, unit) in (1..).zip(TABLE_STEPS) {
            in_lanes!({
                let beta = F::splat(Fe::beta_to_the(unit.rotation));
                for (term, base) in terms.iter_mut().zip(&bases) {
                    term.x = if unit.rotation == 0 { base.x } else { base.x.product(&beta) };
                }
            });
            let sign = in_lanes!(F::Words::splat(if unit.negate { !0 } else { 0 }));
            inverter.add(&mut multiples, &terms, &vec![sign; bases.len()]);
            store(&mut tables, entry, &multiples);
        }
        for (entry, half) in (TABLE.len()..).zip(DOUBLED) {
            in_lanes!(for (multiple, table) in multiples.iter_mut().zip(&tables) {
                (multiple.x, multiple.y) = F::unpair(&table[half]);
            });
            inverter.double(&mut multiples, Fe::ONE);
            store(&mut tables, entry, &multiples);
        }
        Self { tables, span, points: points.len() }
    }

    /// The products, of which none is missing. They all go in step, and share their inversions.
    pub fn multiply(&self, scalars: Scalars) -> Wiped<Option<Affine>> {
        let width = self.points.div_ceil(F::LANES);
        // A run is a stretch of vectors that have the same scalars in their lanes.
        let (runs, run_length, copies) = match scalars {
            Scalars::Each(scalars) => (scalars.len(), width, scalars.len()),
            Scalars::Own(_) => (width, 1, 1),
        };
        let digit = |run: usize, lane: usize, digit: usize| match scalars {
            Scalars::Each(scalars) => scalars[run].digits[digit],
            Scalars::Own(scalars) => scalars[(run * F::LANES + lane).min(self.points - 1)].digits[digit],
        };
        // If every lane has the same digit and each addition follows a doubling, that doubling rotates the sum to suit
        // the digit at no cost. The sum is then kept divided by the last digit's rotation.
        let rotates_sum = matches!(scalars, Scalars::Each([_])) && self.span == TOP;
        let mut rotation = Fe::ONE;

        let (length, ahead) = (runs * run_length, if self.span == TOP { STEPS_AHEAD } else { 1 });
        let (mut inverter, mut sums) = (Inverter::<F>::for_secrets(length), wiped::<Point<F>>(length));
        let (mut terms, mut signs) = (wiped::<Point<F>>(ahead * length), wiped::<F::Words>(ahead * length));
        let mut choices = wiped::<Choice<F>>(ahead);
        for steps in self.steps().chunks(ahead) {
            in_lanes!(for run in 0..runs {
                for (choice, step) in choices.iter_mut().zip(steps) {
                    choice.set(|lane| digit(run, lane, step.digit));
                }
                let first_vector = run * run_length % width;
                for (at, vector) in (run * run_length..).zip(first_vector..first_vector + run_length) {
                    for (i, (choice, step)) in choices.iter().zip(steps).enumerate() {
                        let term = &mut terms[i * length + at];
                        let table = &self.tables[step.table * width + vector];
                        (term.x, term.y) = F::unpair(&F::Words::pick(table, &choice.entries));
                        if !(rotates_sum && step.starts_pass) {
                            term.x = term.x.product(&choice.beta);
                        }
                        signs[i * length + at] = choice.sign;
                    }
                }
            });
            for ((step, terms), signs) in steps.iter().zip(terms.chunks_mut(length)).zip(signs.chunks(length)) {
                if step.digit == TOP + 1 {
                    // The last digit has no minus sign.
                    sums.copy_from_slice(terms);
                } else if step.starts_pass {
                    let next = if rotates_sum { digit(0, 0, step.digit).beta() } else { Fe::ONE };
                    inverter.double(&mut sums, std::mem::replace(&mut rotation, next) * next.square());
                    inverter.double(&mut sums, Fe::ONE);
                    inverter.double_add(&mut sums, terms, signs);
                } else {
                    inverter.add(&mut sums, terms, signs);
                }
            }
        }

        rescale(&mut sums, FROM_MINUS_16 * rotation.square());
        let mut products = wiped(copies * self.points);
        for (sums, products) in sums.chunks(width).zip(products.chunks_mut(self.points)) {
            unpack(sums, products);
        }
        products
    }

    /// The two top digits come first, and digit 0 has a pass to itself. That order rules out exceptional additions.
    fn steps(&self) -> Vec<Step> {
        let count = TOP / self.span;
        let mut steps = vec![Step { digit: TOP + 1, table: count - 1, starts_pass: false }];
        for pass in (1..=self.span).rev() {
            steps.extend((0..count).rev().map(|table| Step {
                digit: table * self.span + pass,
                table,
                starts_pass: pass < self.span && table == count - 1,
            }));
        }
        steps.push(Step { digit: 0, table: 0, starts_pass: true });
        steps
    }
}

/// The points on y^2 = x^3 - 16, and after them `count` - 1 more sets, each with so many `doublings` of the one before.
fn bases<F: Field>(points: &[Option<Affine>], count: usize, doublings: usize) -> Vec<Point<F>> {
    let width = points.len().div_ceil(F::LANES);
    let mut bases = vec![Point::<F>::default(); count * width];
    if points.len() <= FEW_POINTS && count > 1 {
        let mut powers: Vec<_> =
            points.iter().map(|point| Jacobian::from(point.unwrap_or(Affine::GENERATOR))).collect();
        for below in 0..(count - 1) * points.len() {
            let mut power = powers[below];
            (0..doublings).for_each(|_| power.double());
            powers.push(power);
        }
        let mut inverses: Vec<_> = powers.iter().map(|power| power.z).collect();
        Fe::invert_all_var(&mut inverses);
        let powers: Vec<_> = powers.iter().zip(inverses).map(|(power, inverse)| power.to_affine(inverse)).collect();
        // A free lane repeats the last point. One that held the same point in every table would meet its own x.
        in_lanes!(for (i, base) in bases.iter_mut().enumerate() {
            let own = &powers[i / width * points.len()..][..points.len()];
            *base = gather(|lane| own[(i % width * F::LANES + lane).min(own.len() - 1)]);
        });
        rescale(&mut bases, TO_MINUS_16);
    } else {
        pack(points, &mut bases);
        rescale(&mut bases[..width], TO_MINUS_16);
        let mut inverter = Inverter::<F>::new(width);
        for start in (width..bases.len()).step_by(width) {
            bases.copy_within(start - width..start, start);
            (0..doublings).for_each(|_| inverter.double(&mut bases[start..][..width], Fe::ONE));
        }
    }
    bases
}

/// One digit in each lane, as masks and a factor.
#[derive(Clone, Copy, Default)]
struct Choice<F: Field> {
    entries: [F::Words; ENTRIES],
    sign: F::Words,
    beta: F,
}

impl<F: Field> zeroize::DefaultIsZeroes for Choice<F> {}

impl<F: Field> Choice<F> {
    #[inline(always)]
    fn set(&mut self, digit: impl Fn(usize) -> Digit) {
        let digits = F::Words::array(digit);
        let digits = digits.as_ref();
        for (entry, mask) in self.entries.iter_mut().enumerate() {
            *mask = F::Words::from_fn(|lane| digits[lane].entry_mask(entry));
        }
        self.sign = F::Words::from_fn(|lane| digits[lane].sign_mask());
        self.beta = F::gather(|lane| digits[lane].beta());
    }
}

#[cfg(test)]
mod tests {
    use k256::Scalar;

    use super::*;
    use crate::one_product;
    use crate::testing::{Draw, affine, field_test, lambda};

    fn prepared(scalars: &[Scalar]) -> Vec<SecretScalar> {
        scalars.iter().map(|scalar| SecretScalar::new(&scalar.to_bytes().into())).collect()
    }

    field_test! {
        fn products_equal_k256_with_any_number_of_tables<F>() {
            let mut draw = Draw::new(19);
            let keys: Vec<_> = Draw::edge_scalars().into_iter().chain((0..6).map(|_| draw.scalar())).collect();
            let prepared = prepared(&keys);
            let prepared: Vec<_> = prepared.iter().collect();
            for length in [1, FEW_POINTS.max(F::LANES) + 1] {
                let points: Vec<_> = (0..length).map(|_| draw.point()).collect();
                let ours: Vec<_> = points.iter().copied().map(affine).collect();
                let expected: Vec<_> =
                    keys.iter().flat_map(|key| points.iter().map(move |point| affine(point * key))).collect();
                for count in [1, 2, 4, 16].map(tables_for) {
                    let tables = Tables::<F>::new(&ours, count);
                    assert_eq!(**tables.multiply(Scalars::Each(&prepared)), expected);
                    let own = tables.multiply(Scalars::Own(&prepared[..length]));
                    assert!(own.iter().eq(expected.iter().step_by(length + 1).take(length)));
                    for (key, expected) in prepared.chunks(1).zip(expected.chunks(length)).filter(|_| count == 1) {
                        assert_eq!(**tables.multiply(Scalars::Each(key)), *expected);
                    }
                }
            }
        }
    }

    /// Only a short scalar could make the last addition exceptional, if the digits were longer than they are.
    #[test]
    fn every_short_scalar_has_the_right_product() {
        let small = |part: u64| Scalar::from(part) - Scalar::from(28u64);
        let keys = (0..57).flat_map(|a| (0..57).map(move |b| small(a) + small(b) * lambda()));
        let keys: Vec<_> = keys.filter(|key| *key != Scalar::ZERO).collect();
        let (prepared, point) = (prepared(&keys), Draw::new(23).point());
        let products = Tables::<Fe>::new(&[affine(point)], 1).multiply(Scalars::Each(&Vec::from_iter(&prepared)));
        assert!(products.iter().copied().eq(keys.iter().map(|key| affine(point * key))));
        let alone = prepared.iter().map(|key| Some(one_product::multiply(affine(point).unwrap(), key)));
        assert!(alone.eq(products.iter().copied()));
    }
}
