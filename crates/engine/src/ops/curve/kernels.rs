//! The `curve` program, and how a [`Formula`](super::Formula) becomes its steps.

use std::ops::Range;

use ufsecp_cpu::Form;
use ufsecp_cpu::sums::{Sum, Sums};

use super::known;
use super::operation::{Evaluate, Formula, MAX_TERMS};
use crate::device::{Launch, Program, Size};
use crate::ops::shared::{self, FE, GROUP};
use crate::scheduler::{self, Kernels, Known, Segment};

/// DuckDB's threads each wait on one vector, so a launch's latency sets the rate. With fewer slots vectors queue, and
/// with more they make so many launches that those queue in the driver. On an H200, 8 slots are 7% slower than 12.
pub static PROGRAM: Program = Program {
    name: "curve",
    constants: &[
        shared::CONSTANTS,
        &[
            ("ABSENT", ABSENT),
            ("FORM_FULL", Form::Full as u32),
            ("GROUP", GROUP as u32),
            ("MULTIPLES", MULTIPLES as u32),
            ("OFF_CURVE", u32::from_ne_bytes([OFF_CURVE; 4])),
        ],
    ],
    sources: &[
        shared::LAYERS,
        include_str!("../../../../../kernels/scalar.cl"),
        include_str!("../../../../../kernels/curve.cl"),
    ],
    // With `intel-float`, Intel's compiler spills four times as many registers here, and takes three times as long.
    variants: shared::INTEGER_VARIANTS,
    slots: 12,
    slot_size: Size { input: 2 << 20, scratch: 8 << 20, output: 7 << 17 },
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

/// So few terms are split on any device, so that every self-test tries it.
const FEW_TERMS: usize = 16;

impl Formula {
    /// The scratch words of a term that is not split.
    fn scratch_of_term(self) -> usize {
        JACOBIAN + 1 + if self.has_scalars() { MULTIPLES * POINT + FE } else { 0 }
    }

    /// Whether each half of a scalar gets a work-item. That takes a quarter off the longest chain and adds half to
    /// the work, so it is for launches that together leave much of the device unused. The others are taken to be as
    /// large as this one. Leaving them out of account costs 16 threads 3% on an H200.
    fn splits(self, terms: usize, launch: &Launch) -> bool {
        self.has_scalars()
            && terms <= FEW_TERMS.max(shared::lanes(launch.limits()) / 2 / (1 + launch.others()))
            && terms * (2 * self.scratch_of_term() + JACOBIAN) + 5 * Launch::ALIGN <= launch.room().scratch
    }
}

/// Writes `count` values to a new region of the input, and returns its offset.
fn words(launch: &mut Launch, count: usize, values: impl Iterator<Item = u32>) -> u32 {
    let (offset, region) = launch.input(count);
    values.enumerate().for_each(|(i, value)| region[i] = value);
    offset
}

impl<const N: usize> Evaluate<N> {
    /// The leading words of a point, and then their exclusive or.
    const ANSWER_WORDS: usize = N / 4 + 1;

    fn size_of(&self, rows: usize, terms: usize) -> Size {
        let (formula, only) = (self.formula, |has: bool, words: usize| if has { words } else { 0 });
        Size {
            input: terms * (POINT + 1 + only(formula.has_scalars(), FE))
                + rows * (1 + only(formula.has_bases(), FE) + only(formula.has_divisors(), FE)),
            scratch: terms * formula.scratch_of_term() + rows * only(formula.has_bases(), JACOBIAN),
            output: rows * Self::ANSWER_WORDS,
        }
    }
}

impl<const N: usize> Kernels<Self> for Evaluate<N> {
    fn program(&self) -> &'static Program {
        &PROGRAM
    }

    fn known_answers(&self) -> &Known<Self> {
        self.known.get_or_init(|| known::answers(self.formula))
    }

    fn largest_known_row(&self) -> Size {
        self.size_of(1, if self.formula == Formula::Terms { MAX_TERMS } else { 1 })
    }

    /// A device never makes a row NULL or false by itself. A result that is off the curve comes back as invalid.
    fn must_recheck(&self, answer: &Sum<N>) -> bool {
        answer.point().is_none()
    }

    fn is_withheld(&self, answer: &Sum<N>) -> bool {
        *answer == Sum::Invalid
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
        self.size_of(rows.len(), batch.terms(rows).len())
    }

    fn pack(&self, segments: &[Segment<Self>], launch: &mut Launch) {
        let of_terms = |part: &Segment<Self>| part.batch.terms(part.rows.clone());
        let rows: usize = segments.iter().map(|part| part.rows.len()).sum();
        let (formula, terms) = (self.formula, segments.iter().map(|part| of_terms(part).len()).sum());
        let split = if formula.splits(terms, launch) { 2 } else { 1 };
        let [mut points, mut forms, mut scalars, mut bases, mut divisors, mut ends] = [ABSENT; 6];
        let [mut tables, mut factors, mut shifts] = [ABSENT; 3];
        if formula.has_points() {
            points = launch.copy(segments.iter().map(|part| &part.batch.points[of_terms(part)]));
            let given = segments.iter().flat_map(|part| &part.batch.forms[of_terms(part)]);
            forms = words(launch, terms, given.map(|&form| form as u32));
        }
        if formula.has_scalars() {
            scalars = launch.copy(segments.iter().map(|part| &part.batch.scalars[of_terms(part)]));
            (tables, factors) = (launch.scratch(terms * split * MULTIPLES * POINT), launch.scratch(terms * FE));
        }
        if formula.has_bases() {
            bases = launch.copy(segments.iter().map(|part| &part.batch.bases[part.rows.clone()]));
            shifts = launch.scratch(rows * JACOBIAN);
        }
        if formula.has_divisors() {
            divisors = launch.copy(segments.iter().map(|part| &part.batch.divisors[part.rows.clone()]));
        }
        if formula == Formula::Terms {
            let of_rows = segments.iter().flat_map(|part| part.rows.clone().map(|row| part.batch.terms(row..row + 1)));
            let mut end = 0;
            let totals = of_rows.map(|own| {
                end += own.len() as u32;
                end
            });
            ends = words(launch, rows, totals);
        }
        let (products, valid) = (launch.scratch(terms * split * JACOBIAN), launch.scratch(terms));
        launch.output(rows * Self::ANSWER_WORDS);

        #[rustfmt::skip]
        let args = [
            terms as u32, rows as u32, split as u32, shared::window_bits(launch.limits()), N as u32 / 4,
            points, forms, scalars, bases, divisors, ends,
            tables, products, factors, valid, shifts,
        ];
        let parts = split * usize::from(formula.has_scalars())
            + usize::from(formula.has_points())
            + usize::from(formula.has_bases());
        launch.step("curve_parts", parts * terms.max(rows).next_multiple_of(GROUP), GROUP, &args);
        launch.step("curve_finish", rows, GROUP, &args);
    }

    fn unpack(&self, output: &[u32], rows: Range<usize>, answers: &mut Vec<Sum<N>>) {
        let words = &output[rows.start * Self::ANSWER_WORDS..rows.end * Self::ANSWER_WORDS];
        answers.extend(words.chunks_exact(Self::ANSWER_WORDS).map(|words| {
            let point: &[u8; N] = bytemuck::cast_slice(words).first_chunk().expect("the words begin with a point");
            let is_intact = words.iter().fold(0, |check, word| check ^ word) == 0;
            let is_all = |byte: u8| point[..4] == [byte; 4] && *point == [byte; N];
            if !is_intact || is_all(OFF_CURVE) {
                Sum::Invalid
            } else if is_all(0) {
                Sum::Infinity
            } else {
                Sum::Point(*point)
            }
        }));
    }
}
