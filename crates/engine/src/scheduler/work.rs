//! A submitted batch, with its operation's types hidden from the scheduler.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::operation::{Operation, Segment};
use super::plan::Origin;
use super::verify;
use crate::device::{Fault, Program, Size, Slot};

/// Where more than this share of a launch must be rechecked, the CPU is quicker to compute all its rows where they are.
const MOST_RECHECKED: f64 = 0.85;
/// Up to this much work is rechecked all the same, so that the scheduler learns what such small jobs take.
const SHORT_RECHECK: f64 = 4096.0;

/// Operations with one key take about the same time for a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MeterKey {
    name: &'static str,
    magnitude: i32,
}

/// What the scheduler knows of a batch's operation.
#[derive(Clone, Copy)]
pub struct Traits {
    /// Batches with one `op` can share a launch.
    pub op: usize,
    pub meter: MeterKey,
    pub cost: f64,
    pub program: Option<&'static Program>,
}

impl Traits {
    pub fn new(op: usize, name: &'static str, cost: f64, program: Option<&'static Program>) -> Self {
        let cost = cost.max(f64::MIN_POSITIVE);
        Self { op, meter: MeterKey { name, magnitude: cost.log2().round() as i32 }, cost, program }
    }

    pub fn runs_on(&self, program: &Program) -> bool {
        self.program.is_some_and(|own| std::ptr::eq(own, program))
    }
}

/// The `Vec` of answers that one launch or one CPU slice gave.
pub type Answers = Arc<dyn Any + Send + Sync>;

/// What a launch gave, once the CPU has rechecked it.
pub struct Checked {
    /// One for each row.
    pub answers: Answers,
    /// In rising order, the rows that failed their own check on the device, and have the CPU's answer.
    pub redone: Vec<usize>,
}

/// The answers to some rows of a batch.
pub struct Part {
    pub rows: Range<usize>,
    pub origin: Origin,
    pub answers: Answers,
    /// Where in `answers` they start.
    pub first: usize,
}

impl Part {
    pub fn answers<A: 'static>(&self) -> &[A] {
        &self.answers.downcast_ref::<Vec<A>>().expect("a batch has one operation")[self.first..][..self.rows.len()]
    }
}

/// Consecutive rows of one batch.
pub type Span = (Arc<dyn Work>, Range<usize>);

/// What a launch needs from the thread that runs it.
pub trait Feeder {
    /// Blocks until the packed launch may go to the device.
    fn wait_for_turn(&self);
    /// The device is done with the launch.
    fn end_turn(&self);
    /// Whether the launch's rows may go to the CPU where that is faster.
    fn is_auto(&self) -> bool;
    /// The CPU's answers for each of these batches. `None` if the launch's rows are no longer wanted.
    fn recheck(&self, batches: Vec<Arc<dyn Work>>) -> Option<Vec<Vec<Part>>>;
}

/// The scheduler calls the first four methods under its lock, so they are quick and never panic.
pub trait Work: Any + Send + Sync {
    fn traits(&self) -> &Traits;
    fn rows(&self) -> usize;
    /// How many leading `rows`, at least one, the CPU should take at a time.
    fn cpu_slice(&self, rows: Range<usize>) -> usize;
    fn size(&self, rows: Range<usize>) -> Size;

    /// What a launch needs beside its rows, known answers included.
    fn overhead(&self) -> Size;
    fn run_on_cpu(&self, rows: Range<usize>) -> Answers;
    /// One checked launch. All spans share this batch's operation. `None` if its answers are of no use.
    fn run_on_device(&self, spans: &[Span], slot: &mut Slot, feeder: &dyn Feeder) -> Result<Option<Checked>, Fault>;
}

pub struct Submitted<O: Operation> {
    op: Arc<O>,
    traits: Traits,
    pub batch: O::Batch,
}

impl<O: Operation> Submitted<O> {
    pub fn new(op: &Arc<O>, batch: O::Batch) -> Arc<Self> {
        let program = op.kernels().map(|kernels| kernels.program());
        Arc::new(Self {
            op: op.clone(),
            traits: Traits::new(Arc::as_ptr(op).addr(), op.name(), op.cost(), program),
            batch,
        })
    }

    fn segment<'a>((work, rows): &'a Span) -> Segment<'a, O> {
        let submitted: &Self = (&**work as &dyn Any).downcast_ref().expect("one launch has one operation");
        Segment { batch: &submitted.batch, rows: rows.clone() }
    }

    /// Has the CPU compute again, in batches, every row whose answer the operation does not take on trust, and returns
    /// those whose answers it replaced. `None` if the rows are no longer wanted, or are better left to the CPU.
    fn recheck(
        &self,
        segments: &[Segment<O>],
        answers: &mut [O::Answer],
        feeder: &dyn Feeder,
    ) -> Result<Option<Vec<usize>>, Fault> {
        let mut suspects = verify::Suspects::new(&*self.op, segments, answers);
        let (count, rows) = (suspects.len() as f64, answers.len() as f64);
        if count > MOST_RECHECKED * rows && count * self.traits.cost > SHORT_RECHECK && feeder.is_auto() {
            return Ok(None);
        }
        let mut redone = Vec::new();
        while !suspects.is_empty() {
            let (batches, positions) = suspects.take_round();
            let submit = |batch| -> Arc<dyn Work> { Self::new(&self.op, batch) };
            let Some(rechecked) = feeder.recheck(batches.into_iter().map(submit).collect()) else { return Ok(None) };
            for (parts, positions) in rechecked.iter().zip(&positions) {
                let rows = parts.iter().flat_map(|part| positions[part.rows.clone()].iter().zip(part.answers()));
                for (&position, &right) in rows {
                    if suspects.settle(&mut answers[position], right)? {
                        redone.push(position);
                    }
                }
            }
        }
        redone.sort_unstable();
        Ok(Some(redone))
    }
}

impl<O: Operation> Work for Submitted<O> {
    fn traits(&self) -> &Traits {
        &self.traits
    }

    fn rows(&self) -> usize {
        O::rows(&self.batch)
    }

    fn cpu_slice(&self, rows: Range<usize>) -> usize {
        let slice = catch_unwind(AssertUnwindSafe(|| self.op.cpu_slice(&self.batch, rows.clone())));
        slice.unwrap_or(1).clamp(1, rows.len())
    }

    fn size(&self, rows: Range<usize>) -> Size {
        let size = catch_unwind(AssertUnwindSafe(|| Some(self.op.kernels()?.size(&self.batch, rows))));
        size.ok().flatten().unwrap_or(Size::TOO_LARGE)
    }

    fn overhead(&self) -> Size {
        self.op.kernels().map_or(Size::TOO_LARGE, verify::overhead)
    }

    fn run_on_cpu(&self, rows: Range<usize>) -> Answers {
        let mut answers = vec![O::Answer::default(); rows.len()];
        self.op.cpu(&self.batch, rows, &mut answers);
        Arc::new(answers)
    }

    fn run_on_device(&self, spans: &[Span], slot: &mut Slot, feeder: &dyn Feeder) -> Result<Option<Checked>, Fault> {
        let segments: Vec<_> = spans.iter().map(Self::segment).collect();
        let mut answers =
            verify::checked_launch(&*self.op, &segments, slot, || feeder.wait_for_turn(), || feeder.end_turn())?;
        let redone = self.recheck(&segments, &mut answers, feeder)?;
        Ok(redone.map(|redone| Checked { answers: Arc::new(answers), redone }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::curve::Formula;

    /// Computes rechecks on the spot.
    struct Direct {
        is_auto: bool,
    }

    impl Feeder for Direct {
        fn wait_for_turn(&self) {}

        fn end_turn(&self) {}

        fn is_auto(&self) -> bool {
            self.is_auto
        }

        fn recheck(&self, batches: Vec<Arc<dyn Work>>) -> Option<Vec<Vec<Part>>> {
            let whole = |batch: &Arc<dyn Work>| {
                let rows = 0..batch.rows();
                vec![Part { answers: batch.run_on_cpu(rows.clone()), rows, origin: Origin::Cpu, first: 0 }]
            };
            Some(batches.iter().map(whole).collect())
        }
    }

    #[test]
    fn only_auto_leaves_a_long_launch_of_nearly_all_suspects_to_the_cpu() {
        let cases =
            [(true, 9000, 9000, false), (false, 9000, 9000, true), (true, 9000, 7000, true), (true, 99, 99, true)];
        for (is_auto, rows, invalid, is_accepted) in cases {
            let mut sums = Formula::Decode.batch(rows);
            for row in 0..rows {
                // x = 5 is on no point, and x = 1 is.
                let x = if row < invalid { 5 } else { 1 };
                sums.push_point((std::array::from_fn(|i| if i == 0 { x } else { 0 }), ufsecp_cpu::Form::EvenY));
                sums.end_row();
            }
            let work = Submitted::new(Formula::Decode.operation(), sums);
            let mut answers = work.run_on_cpu(0..rows).downcast_ref::<Vec<_>>().unwrap().clone();
            let segments = [Segment { batch: &work.batch, rows: 0..rows }];
            let redone = work.recheck(&segments, &mut answers, &Direct { is_auto }).unwrap();
            assert_eq!(redone, is_accepted.then(Vec::new), "{invalid} of {rows}");
        }
    }
}
