//! A submitted batch, with its operation's types hidden from the scheduler.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};

use super::{Operation, Origin, Segment, verify};
use crate::device::{Fault, Kind, Program, Size, Slot};
use crate::sync::lock;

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
    pub fn of<O: Operation>(op: &Arc<O>) -> Self {
        let cost = op.cost().max(f64::MIN_POSITIVE);
        let meter = MeterKey { name: op.name(), magnitude: cost.log2().round() as i32 };
        Self { op: Arc::as_ptr(op).addr(), meter, cost, program: op.kernels().map(|kernels| kernels.program()) }
    }

    pub fn runs_on(&self, program: &Program) -> bool {
        self.program.is_some_and(|own| std::ptr::eq(own, program))
    }
}

/// Rows of one batch that have no answer yet. Whoever holds a piece must deliver it or queue it again.
#[derive(Clone)]
pub struct Piece {
    pub work: Arc<dyn Work>,
    pub rows: Range<usize>,
}

impl Piece {
    /// Splits off the first `count` rows.
    pub fn take_front(&mut self, count: usize) -> Self {
        let rows = self.rows.start..self.rows.start + count;
        self.rows.start = rows.end;
        Self { work: self.work.clone(), rows }
    }
}

/// Gives a launch's checked answers to their batches.
pub type Delivery = Box<dyn FnOnce(&[Piece])>;

/// No method panics: an operation's panic goes to the batch's ticket.
pub trait Work: Any + Send + Sync {
    fn traits(&self) -> &Traits;
    fn is_cancelled(&self) -> bool;
    fn cpu_slice(&self, rows: Range<usize>) -> usize;
    fn run_on_cpu(&self, rows: Range<usize>, origin: Origin);
    /// What a launch needs beside its rows, known answers included.
    fn overhead(&self) -> Size;
    fn size(&self, rows: Range<usize>) -> Size;
    /// All pieces share this batch's operation. `None` when they were all cancelled meanwhile.
    fn run_on_device(&self, pieces: &[Piece], slot: &mut Slot) -> Result<Option<Delivery>, Fault>;
}

pub struct Submitted<O: Operation> {
    op: Arc<O>,
    traits: Traits,
    pub cancelled: AtomicBool,
    pub progress: Mutex<Progress<O>>,
    pub finished: Condvar,
}

pub struct Progress<O: Operation> {
    /// Let go with the last answer, so that its owner can reuse it at once.
    batch: Option<Arc<O::Batch>>,
    pub answers: Vec<O::Answer>,
    pub origins: Vec<(Range<usize>, Origin)>,
    pub rows_left: usize,
    pub panic: Option<Box<dyn Any + Send>>,
}

impl<O: Operation> Submitted<O> {
    pub fn new(op: &Arc<O>, batch: Arc<O::Batch>) -> Self {
        let rows = O::rows(&batch);
        let progress = Progress {
            batch: Some(batch),
            answers: vec![O::Answer::default(); rows],
            origins: Vec::new(),
            rows_left: rows,
            panic: None,
        };
        let (cancelled, finished) = Default::default();
        Self { op: op.clone(), traits: Traits::of(op), cancelled, progress: progress.into(), finished }
    }

    fn of(piece: &Piece) -> &Self {
        (&*piece.work as &dyn Any).downcast_ref().expect("one launch has one operation")
    }

    /// `None` once the CPU has answered the rows of a late launch.
    fn batch(&self) -> Option<Arc<O::Batch>> {
        lock(&self.progress).batch.clone()
    }

    fn deliver(&self, rows: Range<usize>, answers: &[O::Answer], origin: Origin) {
        let mut progress = lock(&self.progress);
        if progress.rows_left > 0 {
            progress.answers[rows.clone()].copy_from_slice(answers);
            progress.rows_left -= rows.len();
            progress.origins.push((rows, origin));
        }
        if progress.rows_left == 0 {
            progress.batch = None;
            self.finished.notify_all();
        }
    }

    fn guarded<T>(&self, call: impl FnOnce() -> T) -> Option<T> {
        let report = |panic| {
            self.cancelled.store(true, Ordering::Relaxed);
            let mut progress = lock(&self.progress);
            (progress.panic, progress.rows_left) = (Some(panic), 0);
            self.finished.notify_all();
        };
        catch_unwind(AssertUnwindSafe(call)).map_err(report).ok()
    }
}

impl<O: Operation> Work for Submitted<O> {
    fn traits(&self) -> &Traits {
        &self.traits
    }

    fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    fn cpu_slice(&self, rows: Range<usize>) -> usize {
        self.guarded(|| Some(self.op.cpu_slice(&*self.batch()?, rows.clone())))
            .flatten()
            .unwrap_or(1)
            .clamp(1, rows.len())
    }

    fn run_on_cpu(&self, rows: Range<usize>, origin: Origin) {
        self.guarded(|| {
            let mut answers = vec![O::Answer::default(); rows.len()];
            self.op.cpu(&self.batch().expect("these rows have no answer yet"), rows.clone(), &mut answers);
            self.deliver(rows, &answers, origin);
        });
    }

    fn overhead(&self) -> Size {
        self.guarded(|| self.op.kernels().map(verify::overhead)).flatten().unwrap_or(Size::TOO_LARGE)
    }

    fn size(&self, rows: Range<usize>) -> Size {
        self.guarded(|| Some(self.op.kernels()?.size(&*self.batch()?, rows))).flatten().unwrap_or(Size::TOO_LARGE)
    }

    fn run_on_device(&self, pieces: &[Piece], slot: &mut Slot) -> Result<Option<Delivery>, Fault> {
        let batches: Option<Vec<_>> = pieces.iter().map(|piece| Self::of(piece).batch()).collect();
        let Some(batches) = batches else { return Ok(None) };
        let segments =
            batches.iter().zip(pieces).map(|(batch, piece)| Segment { batch: &**batch, rows: piece.rows.clone() });
        let is_wanted = || pieces.iter().any(|piece| !piece.work.is_cancelled());
        let launch = || verify::checked_launch(&*self.op, &segments.collect::<Vec<_>>(), slot, is_wanted);
        // The CPU can still answer these rows, so a panic here is the device path's fault and not the query's.
        let panicked = |panic: Box<dyn Any + Send>| Err(Fault::from_panic(Kind::Call, &*panic));
        let answers = catch_unwind(AssertUnwindSafe(launch)).unwrap_or_else(panicked)?;
        Ok(answers.map(|answers| -> Delivery {
            Box::new(move |pieces| {
                let mut rest = &answers[..];
                for piece in pieces {
                    let own = rest.split_off(..piece.rows.len()).expect("one answer a row");
                    Self::of(piece).deliver(piece.rows.clone(), own, Origin::Device);
                }
            })
        }))
    }
}
