//! Runs operations: batching, routing between the CPU and devices, rechecks and redoing, written once.

mod job;
mod operation;

pub use job::{Cores, Done, Job, NoDevice, Origin, Plan, Ticket, run};
pub use operation::{Kernels, Known, Operation, Segment};

use crate::device::{Fault, Slot, Timing};

/// Runs the rows in one launch on this slot, with no CPU behind it. For self-tests and benchmarks.
pub fn launch<O: Operation>(
    op: &O,
    segments: &[Segment<O>],
    slot: &mut Slot,
) -> Result<(Vec<O::Answer>, Timing), Fault> {
    let kernels = op.kernels().expect("the operation has kernels");
    let (output, timing) = slot.run(|launch| kernels.pack(segments, launch))?;
    let mut answers = vec![O::Answer::default(); segments.iter().map(|segment| segment.rows.len()).sum()];
    kernels.unpack(segments, output, &mut answers);
    Ok((answers, timing))
}

/// Fails unless the slot gives all the operation's known answers.
pub fn self_test<O: Operation>(op: &O, slot: &mut Slot) -> Result<(), Fault> {
    let known = op.kernels().expect("the operation has kernels").known_answers();
    let (answers, _) = launch(op, &[Segment { batch: &known.batch, rows: 0..known.answers.len() }], slot)?;
    match answers.iter().zip(&known.answers).position(|(got, want)| got != want) {
        Some(row) => Err(Fault::wrong(format!("{}: wrong answer for known row {row}", op.name()))),
        None => Ok(()),
    }
}
