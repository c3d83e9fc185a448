//! The two ways to test output points against labels.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use crate::affine::{Affine, Inverter, Point, Wiped, chord, gather, lift, pack, wiped};
use crate::field::{Fe, Field};
use crate::{RawPoint, Rows};

/// Sums that share one inversion, unless the rows alone are more.
const BATCH: usize = 1024;
/// A row with more outputs than this has them sorted, if it is searched more often than this.
const FEW: usize = 32;

/// A wallet's output point for each row. `None` is infinity.
pub(crate) type Outputs = Wiped<Option<Affine>>;

pub(crate) fn prefix(x: Fe) -> u64 {
    x.limbs()[3]
}

pub(crate) fn raw_prefix(point: &RawPoint) -> u64 {
    u64::from_le_bytes(point.as_chunks().0[3])
}

/// The prefixes that consecutive rows list.
pub(crate) struct Listed<'a> {
    prefixes: Cow<'a, [u64]>,
    /// Where each row starts, then where the last one ends.
    bounds: Vec<usize>,
    sorted: bool,
}

impl<'a> Listed<'a> {
    /// Each row is to be searched `searches` times.
    pub fn new(rows: &'a Rows, range: Range<usize>, searches: usize) -> Self {
        let outputs = rows.outputs(range.clone());
        let ends = rows.ends[range].iter().map(|&end| end as usize - outputs.start);
        let bounds: Vec<_> = std::iter::once(0).chain(ends).collect();
        let (mut prefixes, sorted) = (Cow::from(&rows.prefixes[outputs]), searches > FEW);
        for row in bounds.windows(2).filter(|row| sorted && row[1] - row[0] > FEW) {
            prefixes.to_mut()[row[0]..row[1]].sort_unstable();
        }
        Self { prefixes, bounds, sorted }
    }

    #[inline]
    pub fn contains(&self, row: usize, prefix: u64) -> bool {
        let listed = &self.prefixes[self.bounds[row]..self.bounds[row + 1]];
        if self.sorted && listed.len() > FEW { listed.binary_search(&prefix).is_ok() } else { listed.contains(&prefix) }
    }
}

/// Calls `hit` for each row that lists the prefix of its point plus a label.
pub(crate) fn match_sums<F: Field>(
    points: &[Option<Affine>],
    labels: &[Affine],
    listed: &Listed,
    mut hit: impl FnMut(usize),
) {
    let width = points.len().div_ceil(F::LANES);
    let together = (BATCH / F::LANES / width).min(labels.len()).max(1);
    let (mut inverter, mut packed) = (Inverter::<F>::new(together * width), wiped(width));
    let mut xs = wiped::<F::Lanes>(together * width);
    let mut terms = Vec::with_capacity(together);
    pack::<F>(points, &mut packed);
    for labels in labels.chunks(together) {
        terms.clear();
        in_lanes!(for &label in labels {
            terms.push(gather::<F>(|_| label));
        });
        let pair = |i: usize| (&packed[i / labels.len()], &terms[i % labels.len()]);
        inverter.start(
            labels.len() * width,
            Fe::ONE,
            #[inline(always)]
            |i| pair(i).1.x.minus(&pair(i).0.x),
        );
        inverter.finish(
            #[inline(always)]
            |i, inverse| {
                let (point, term) = pair(i);
                xs[i] = sum_x(point, term, false, inverse);
            },
        );
        inverter.zeros.clear();
        for (row, point) in points.iter().enumerate() {
            for (label, xs) in labels.iter().zip(&xs[row / F::LANES * labels.len()..]) {
                let x = match point {
                    Some(point) if point.x != label.x => Some(xs.as_ref()[row % F::LANES]),
                    Some(point) => point.add_var(*label).map(|sum| sum.x),
                    None => Some(label.x),
                };
                if x.is_some_and(|x| listed.contains(row, prefix(x))) {
                    hit(row);
                }
            }
        }
    }
}

/// Calls `hit` with a wallet's index and a row's offset in `range` whenever the wallet's point, plus or minus a point
/// whose x the row lists, has one of the wallet's label prefixes. A listed x that is the point's own is passed over.
pub(crate) fn match_differences<F: Field>(
    wallets: &[(Outputs, &HashSet<u64>)],
    rows: &Rows,
    range: Range<usize>,
    mut hit: impl FnMut(usize, usize),
) {
    let keys = &rows.keys[rows.outputs(range.clone())];
    let mut owners = range.clone().flat_map(|row| rows.outputs(row..row + 1).map(move |_| row - range.start));
    let width = keys.len().min(BATCH).div_ceil(F::LANES);
    let (mut inverter, mut packed, mut terms) = (Inverter::<F>::new(width), wiped(width), wiped(width));
    let (mut points, mut xs) = (wiped(width * F::LANES), wiped::<[F::Lanes; 2]>(width));
    for keys in keys.chunks(BATCH) {
        let outputs = lift::<F>(&keys.iter().map(Fe::from_be_bytes).collect::<Vec<_>>());
        let owners: Vec<_> = owners.by_ref().take(keys.len()).collect();
        // Lanes without an output hold the generator, so those without a point must hold something else.
        let filler = Point { x: Fe::BETA * Affine::GENERATOR.x, ..Affine::GENERATOR };
        pack::<F>(&outputs, &mut terms);
        for (wallet, (by_row, labels)) in wallets.iter().enumerate().filter(|(_, wallet)| !wallet.1.is_empty()) {
            for (i, point) in points.iter_mut().enumerate() {
                *point = owners.get(i).and_then(|&row| by_row[row]).or(Some(filler));
            }
            pack::<F>(&points, &mut packed);
            inverter.start(
                keys.len().div_ceil(F::LANES),
                Fe::ONE,
                #[inline(always)]
                |i| terms[i].x.minus(&packed[i].x),
            );
            inverter.finish(
                #[inline(always)]
                |i, inverse| {
                    for negate in [false, true] {
                        // The slope's sign does not matter to x.
                        xs[i][usize::from(negate)] = sum_x(&packed[i], &terms[i], negate, inverse);
                    }
                },
            );
            inverter.zeros.clear();
            for (i, (output, &row)) in outputs.iter().zip(&owners).enumerate() {
                let candidates = match (by_row[row], output) {
                    (Some(point), Some(output)) if point.x != output.x => {
                        xs[i / F::LANES].each_ref().map(|lanes| lanes.as_ref()[i % F::LANES])
                    }
                    (None, Some(output)) => [output.x; 2],
                    _ => continue,
                };
                if candidates.into_iter().any(|x| labels.contains(&prefix(x))) {
                    hit(wallet, row);
                }
            }
        }
    }
}

#[inline(always)]
fn sum_x<F: Field>(point: &Point<F>, term: &Point<F>, negate: bool, inverse: &F) -> F::Lanes {
    chord(point, term, negate, inverse).square_sub([&point.x, &term.x]).unpack()
}
