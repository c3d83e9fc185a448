//! Computes [`Sums`]: a row's terms share their doublings, and a group of rows shares each inversion.

use std::ops::Range;

use k256::Scalar;
use k256::elliptic_curve::ops::Invert;
use zeroize::Zeroizing;

use super::point::Jacobian;
use super::reference::reduce;
use super::{ScalarBytes, Sum, Sums};
use crate::affine::Inverter;
use crate::field::Field;
use crate::kernel::Task;
use crate::recode::{TABLE, TABLE_STEPS, Unit, recode_var};
use crate::{Affine, Fe, Kernel, generator, scanner};

/// Enough rows to make an inversion cheap, and few enough for their tables to stay in the cache.
const GROUP: usize = 256;

/// The multiples of one point that [`recode_var`]'s digits name, each with beta times its x.
type Table = [(Affine, Fe); TABLE.len()];

impl Sums {
    /// Writes the answer for each of `rows`, in variable time.
    pub fn evaluate_var(&self, kernel: Kernel, rows: Range<usize>, answers: &mut [Sum]) {
        for (start, answers) in rows.step_by(GROUP).zip(answers.chunks_mut(GROUP)) {
            kernel.run(Group { sums: self, rows: start..start + answers.len(), answers });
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

    /// Square roots and multiples of G follow one schedule, so they use the field's lanes.
    fn run<F: Field>(self) {
        let Self { sums, rows, answers } = self;
        let terms = sums.terms(rows.clone());
        let points = scanner::decode::<F>(&sums.points[terms.clone()], &sums.forms[terms.clone()]);
        let inverses = inverses(sums.divisors.get(rows.clone()).unwrap_or_default());
        let divided = |scalar: &ScalarBytes, i: usize| -> ScalarBytes {
            inverses.get(i).map_or(reduce(scalar), |inverse| reduce(scalar) * inverse).to_bytes().into()
        };

        let tables = if sums.scalars.is_empty() { Vec::new() } else { tables(&points) };
        let mut addends = Vec::new();
        let total_of = |(i, row): (usize, usize)| {
            let mut total = Jacobian::default();
            addends.clear();
            for term in sums.terms(row..row + 1) {
                let point = points[term - terms.start]?;
                match sums.scalars.get(term) {
                    None => total.add(&point),
                    Some(scalar) => addends.extend(recode_var(&divided(scalar, i)).iter().map(|digit| {
                        (digit.position, times(digit.unit, &tables[term - terms.start][usize::from(digit.entry)]))
                    })),
                }
            }
            Some(if addends.is_empty() { total } else { horner(&mut addends) })
        };
        let mut totals: Vec<Option<Jacobian>> = rows.clone().enumerate().map(total_of).collect();

        if let Some(bases) = sums.bases.get(rows) {
            let bases: Zeroizing<Vec<_>> = Zeroizing::new(bases.iter().zip(0..).map(|(k, i)| divided(k, i)).collect());
            let bases = generator::multiply(&mut Inverter::<F>::new(bases.len().div_ceil(F::LANES)), &bases, None);
            for (total, base) in totals.iter_mut().zip(bases.iter()) {
                if let (Some(total), Some(base)) = (total, base) {
                    total.add(base);
                }
            }
        }

        let mut inverses: Vec<_> = totals.iter().map(|total| total.unwrap_or_default().z).collect();
        Fe::invert_all_var(&mut inverses);
        for ((answer, total), inverse) in answers.iter_mut().zip(totals).zip(inverses) {
            *answer = match total {
                None => Sum::Invalid,
                Some(total) if total.z.is_zero() => Sum::Infinity,
                Some(total) => Sum::Point(total.to_affine(inverse).to_raw()),
            };
        }
    }
}

#[inline]
fn times(unit: Unit, &(Affine { x, y }, beta_x): &(Affine, Fe)) -> Affine {
    Affine { x: [x, beta_x, -(x + beta_x)][usize::from(unit.rotation)], y: [y, -y][usize::from(unit.negate)] }
}

/// The sum of 2^position * point.
fn horner(addends: &mut [(u8, Affine)]) -> Jacobian {
    addends.sort_unstable_by_key(|&(position, _)| std::cmp::Reverse(position));
    let mut sum = Jacobian::default();
    for (i, (position, point)) in addends.iter().enumerate() {
        sum.add(point);
        for _ in addends.get(i + 1).map_or(0, |next| next.0)..*position {
            sum.double();
        }
    }
    sum
}

/// A missing point gets a table of zeros, which a shared inversion passes over.
fn tables(points: &[Option<Affine>]) -> Vec<Table> {
    let entry = |point: Affine| (point, point.x * Fe::BETA);
    let mut tables: Vec<Table> = points.iter().map(|point| [entry(point.unwrap_or_default()); TABLE.len()]).collect();
    for (step, unit) in TABLE_STEPS.into_iter().enumerate() {
        let operands = |table: &Table| (table[step].0, times(unit, &table[0]));
        let mut runs: Vec<_> = tables.iter().map(operands).map(|(p, q)| q.x - p.x).collect();
        Fe::invert_all_var(&mut runs);
        for (table, inverse) in tables.iter_mut().zip(runs) {
            let (p, q) = operands(table);
            let slope = (q.y - p.y) * inverse;
            let x = slope.square() - p.x - q.x;
            table[step + 1] = entry(Affine { x, y: slope * (p.x - x) - p.y });
        }
    }
    tables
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
