//! Computes [`Sums`], a group of rows at a time, so that they share each inversion.

use std::ops::Range;

use k256::Scalar;
use k256::elliptic_curve::ops::Invert;
use zeroize::Zeroizing;

use super::point::Jacobian;
use super::reference::reduce;
use super::{ScalarBytes, Sum, Sums, multiply};
use crate::affine::Inverter;
use crate::field::Field;
use crate::simd::Task;
use crate::{Fe, Simd, generator, scanner};

/// Enough rows to make an inversion cheap, and few enough for their tables to stay in the cache.
const GROUP: usize = 256;

/// With fewer rows, an inversion at each step costs more than the lanes save.
const FEWEST_IN_LANES: usize = 32;

impl Sums {
    /// Writes the answer for each of `rows`, in variable time.
    pub fn evaluate_var(&self, simd: Simd, rows: Range<usize>, answers: &mut [Sum]) {
        for (start, answers) in rows.step_by(GROUP).zip(answers.chunks_mut(GROUP)) {
            simd.run(Group { sums: self, rows: start..start + answers.len(), answers });
        }
    }
}

struct Group<'a> {
    sums: &'a Sums,
    rows: Range<usize>,
    answers: &'a mut [Sum],
}

impl Task for Group<'_> {
    type Output = ();

    fn run<F: Field>(self) {
        let Self { sums, rows, answers } = self;
        let (terms, in_lanes) = (sums.terms(rows.clone()), rows.len() >= FEWEST_IN_LANES);
        let points = scanner::decode::<F>(&sums.points[terms.clone()], &sums.forms[terms.clone()]);
        let inverses = inverses(sums.divisors.get(rows.clone()).unwrap_or_default());
        let divided = |scalar: &ScalarBytes, i: usize| -> ScalarBytes {
            inverses.get(i).map_or(reduce(scalar), |inverse| reduce(scalar) * inverse).to_bytes().into()
        };

        let own = |row: usize| sums.terms(row..row + 1).map(|term| term - terms.start);
        let mut totals: Vec<Jacobian> = match sums.scalars.get(terms.clone()).filter(|scalars| !scalars.is_empty()) {
            None => rows.clone().map(|row| own(row).filter_map(|term| points[term]).sum()).collect(),
            Some(given) => {
                let mut scalars = Zeroizing::new(Vec::with_capacity(given.len()));
                for (i, row) in rows.clone().enumerate() {
                    scalars.extend(own(row).map(|term| divided(&given[term], i)));
                }
                let tables = multiply::tables(&points);
                if in_lanes && rows.clone().all(|row| own(row).len() == 1) {
                    multiply::each::<F>(&tables, &scalars)
                } else {
                    rows.clone().map(|row| multiply::total(own(row).map(|i| (&tables[i], &scalars[i])))).collect()
                }
            }
        };

        if let Some(bases) = sums.bases.get(rows.clone()) {
            let bases: Zeroizing<Vec<_>> = Zeroizing::new(bases.iter().zip(0..).map(|(k, i)| divided(k, i)).collect());
            if in_lanes {
                let bases = generator::multiply(&mut Inverter::<F>::new(bases.len().div_ceil(F::LANES)), &bases, None);
                totals.iter_mut().zip(bases.iter()).for_each(|(total, base)| total.extend(*base));
            } else {
                totals.iter_mut().zip(bases.iter()).for_each(|(total, base)| total.extend(generator::terms_var(base)));
            }
        }

        let mut inverses: Vec<_> = totals.iter().map(|total| total.z).collect();
        Fe::invert_all_var(&mut inverses);
        for (((answer, row), total), inverse) in answers.iter_mut().zip(rows).zip(totals).zip(inverses) {
            *answer = if own(row).any(|term| points[term].is_none()) {
                Sum::Invalid
            } else if total.z.is_zero() {
                Sum::Infinity
            } else {
                Sum::Point(total.to_affine(inverse).to_raw())
            };
        }
    }
}

/// The inverse of each divisor modulo n.
fn inverses(divisors: &[ScalarBytes]) -> Vec<Scalar> {
    let mut product = Scalar::ONE;
    let mut inverses = Vec::with_capacity(divisors.len());
    for divisor in divisors {
        inverses.push(product);
        product *= reduce(divisor);
    }
    if !divisors.is_empty() {
        let mut inverse = product.invert_vartime().expect("no divisor is 0");
        for (before, divisor) in inverses.iter_mut().zip(divisors).rev() {
            *before *= inverse;
            inverse *= reduce(divisor);
        }
    }
    inverses
}
