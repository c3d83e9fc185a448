//! The `curve` program, and how a [`Formula`](super::Formula) becomes its steps.

use std::ops::Range;

use ufsecp_cpu::sums::{Sum, Sums};

use super::known;
use super::operation::{Evaluate, Formula};
use crate::device::{Launch, Program, Size};
use crate::ops::shared::{self, FE, GROUP, column};
use crate::scheduler::{self, Kernels, Known, Segment};

/// DuckDB's threads each wait on one vector, so a launch's latency sets the rate. With fewer slots vectors queue, and
/// with more they make so many launches that those queue in the driver.
pub static PROGRAM: Program = Program {
    name: "curve",
    constants: &[
        shared::CONSTANTS,
        &[("ABSENT", ABSENT), ("MULTIPLES", MULTIPLES as u32), ("OFF_CURVE", u32::from_ne_bytes([OFF_CURVE; 4]))],
    ],
    sources: &[
        shared::LAYERS,
        include_str!("../../../../../kernels/scalar.cl"),
        include_str!("../../../../../kernels/curve.cl"),
    ],
    variants: shared::VARIANTS,
    slots: 6,
    slot_size: Size { input: 3 << 20, scratch: 10 << 20, output: 9 << 17 },
    table_words: shared::table_words,
    fill_table: shared::fill_table,
    self_test: |slot| {
        Formula::ALL.into_iter().try_for_each(|formula| scheduler::self_test(&**formula.operation(), slot))?;
        scheduler::self_test(&**Formula::Decode.whole_operation(), slot)
    },
};

/// The offset of a column that the formula does not have.
const ABSENT: u32 = u32::MAX;
/// Each byte of an answer that is invalid. Those of infinity are 0.
const OFF_CURVE: u8 = 0xff;
/// The points in a term's table, one for each size of a digit.
const MULTIPLES: usize = 8;
const POINT: usize = 2 * FE;
const JACOBIAN: usize = 3 * FE;

impl<const N: usize> Kernels<Self> for Evaluate<N> {
    fn program(&self) -> &'static Program {
        &PROGRAM
    }

    fn known_answers(&self) -> &Known<Self> {
        self.known.get_or_init(|| known::answers(self.formula))
    }

    /// A device never makes a row NULL or false by itself. A result that is off the curve comes back as invalid.
    fn must_recheck(&self, answer: &Sum<N>) -> bool {
        answer.point().is_none()
    }

    fn gather(&self, rows: &[(&Sums, usize)]) -> Sums {
        let terms = rows.iter().map(|&(batch, row)| batch.terms(row..row + 1).len().max(1));
        let mut gathered = self.formula.batch(terms.sum());
        rows.iter().for_each(|&(batch, row)| gathered.copy_row(batch, row));
        gathered
    }

    fn overhead(&self) -> Size {
        Size { input: 6 * Launch::ALIGN, scratch: 5 * Launch::ALIGN, output: 0 }
    }

    fn size(&self, batch: &Sums, rows: Range<usize>) -> Size {
        let (formula, terms, rows) = (self.formula, batch.terms(rows.clone()).len(), rows.len());
        let only = |has: bool, words: usize| if has { words } else { 0 };
        Size {
            input: terms * (POINT + 1 + only(formula.has_scalars(), FE))
                + rows * (1 + only(formula.has_bases(), FE) + only(formula.has_divisors(), FE)),
            scratch: terms * (JACOBIAN + 1 + only(formula.has_scalars(), MULTIPLES * POINT))
                + rows * only(formula == Formula::Terms, JACOBIAN + 1),
            output: rows * N / 4,
        }
    }

    fn pack(&self, segments: &[Segment<Self>], launch: &mut Launch) {
        let of_terms = |segment: &Segment<Self>| segment.batch.terms(segment.rows.clone());
        let rows = segments.iter().map(|segment| segment.rows.len()).sum();
        let terms = segments.iter().map(|segment| of_terms(segment).len()).sum();
        let (mut sums, mut valid, mut divisors, mut bases) = (ABSENT, ABSENT, ABSENT, ABSENT);

        if self.formula.has_divisors() {
            divisors = column(launch, segments.iter().map(|part| &part.batch.divisors[part.rows.clone()]));
        }
        if self.formula.has_points() {
            let points = column(launch, segments.iter().map(|part| &part.batch.points[of_terms(part)]));
            let (forms, words) = launch.input(terms);
            let given = segments.iter().flat_map(|part| &part.batch.forms[of_terms(part)]);
            words.iter_mut().zip(given).for_each(|(word, &form)| *word = form as u32);
            (sums, valid) = (launch.scratch(terms * JACOBIAN), launch.scratch(terms));
            launch.step("curve_decode", terms, GROUP, &[sums, valid, points, forms]);
        }
        if self.formula.has_scalars() {
            let scalars = column(launch, segments.iter().map(|part| &part.batch.scalars[of_terms(part)]));
            let multiples = launch.scratch(terms * MULTIPLES * POINT);
            launch.step("curve_multiples", terms, GROUP, &[sums, valid, multiples]);
            launch.step("curve_multiply", terms, GROUP, &[sums, valid, multiples, scalars, divisors]);
        }
        if self.formula == Formula::Terms {
            let (ends, words) = launch.input(rows);
            let lengths = segments.iter().flat_map(|part| part.rows.clone().map(|row| part.batch.terms(row..row + 1)));
            let mut end = 0;
            for (word, row) in words.iter_mut().zip(lengths) {
                end += row.len() as u32;
                *word = end;
            }
            let totals = (launch.scratch(rows * JACOBIAN), launch.scratch(rows));
            launch.step("curve_gather", rows, GROUP, &[sums, valid, ends, totals.0, totals.1]);
            (sums, valid) = totals;
        }
        if self.formula.has_bases() {
            bases = column(launch, segments.iter().map(|part| &part.batch.bases[part.rows.clone()]));
        }
        launch.output(rows * N / 4);
        let bits = shared::window_bits(launch.limits());
        launch.step("curve_finish", rows, GROUP, &[sums, valid, bases, divisors, bits, N as u32 / 4]);
    }

    fn unpack(&self, _segments: &[Segment<Self>], output: &[u32], answers: &mut [Sum<N>]) {
        for (answer, point) in answers.iter_mut().zip(bytemuck::cast_slice::<_, u8>(output).as_chunks::<N>().0) {
            let is_all = |byte: u8| point[..4] == [byte; 4] && *point == [byte; N];
            *answer = if is_all(0) {
                Sum::Infinity
            } else if is_all(OFF_CURVE) {
                Sum::Invalid
            } else {
                Sum::Point(*point)
            };
        }
    }
}
