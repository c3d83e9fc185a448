//! What the engine needs to know about an operation.

use std::ops::Range;

use crate::device::{Launch, Program, Size};

/// A plain batch in, one answer a row out. Rows are independent, so the engine may split and join batches freely.
pub trait Operation: Send + Sync + Sized + 'static {
    type Batch: Send + Sync + 'static;
    type Answer: Copy + Default + PartialEq + Send + Sync + 'static;

    /// Operations of one name share their measured speeds.
    fn name(&self) -> &'static str;

    fn rows(batch: &Self::Batch) -> usize;

    /// The work of one row, relative to other operations of this name.
    fn cost(&self) -> f64 {
        1.0
    }

    /// Computes one answer for each of `rows`.
    fn cpu(&self, batch: &Self::Batch, rows: Range<usize>, answers: &mut [Self::Answer]);

    /// How many leading `rows`, at least one, make a call of [`Self::cpu`] that lasts up to about 20 ms.
    fn cpu_slice(&self, batch: &Self::Batch, rows: Range<usize>) -> usize;

    /// `None` keeps the operation on the CPU.
    fn kernels(&self) -> Option<&dyn Kernels<Self>> {
        None
    }
}

/// The device side of an operation.
pub trait Kernels<O: Operation>: Sync {
    fn program(&self) -> &'static Program;

    /// Rows of every kind of answer, computed by k256. A few go with each launch, at random positions.
    /// Called often and off the caller's thread, so build them on first use and keep them.
    fn known_answers(&self) -> &Known<O>;

    /// Whether the CPU must confirm this answer. The engine also rechecks a random sample.
    fn must_recheck(&self, answer: &O::Answer) -> bool;

    /// The positions of such answers. It is a method so that one dynamic call covers a whole launch.
    fn suspects(&self, answers: &[O::Answer]) -> Vec<usize> {
        (0..answers.len()).filter(|&row| self.must_recheck(&answers[row])).collect()
    }

    /// A new batch that holds copies of the leading `rows`, at least one, so that the CPU can recheck them together.
    fn gather(&self, _rows: &[(&O::Batch, usize)]) -> O::Batch {
        unimplemented!()
    }

    /// What a launch needs whatever its rows.
    fn overhead(&self) -> Size;

    /// What these rows add to a launch, at most. It never falls as the range grows. The engine leaves a row that fits
    /// no launch to the CPU, so [`Size::TOO_LARGE`] keeps a row off the device.
    fn size(&self, batch: &O::Batch, rows: Range<usize>) -> Size;

    /// Writes the rows of all segments, in order, and adds the steps that compute them.
    fn pack(&self, segments: &[Segment<O>], launch: &mut Launch);

    /// Reads one answer for each packed row. `output` comes from a driver: any bit pattern must be harmless.
    fn unpack(&self, segments: &[Segment<O>], output: &[u32], answers: &mut [O::Answer]);
}

/// Consecutive rows of one batch.
pub struct Segment<'a, O: Operation> {
    pub batch: &'a O::Batch,
    pub rows: Range<usize>,
}

/// Rows with their right answers.
pub struct Known<O: Operation> {
    pub batch: O::Batch,
    pub answers: Vec<O::Answer>,
}
