//! Runs operations: queueing, routing between the CPU and devices, checks and redoing, written once.
//!
//! A [`Job`] submits batches and collects their answers. In between, one `Scheduler` (`state.rs`) makes every
//! decision: how many rows may wait, which of them go to the CPU or into a launch, and when a launch may start. It
//! has no thread, lock or clock of its own. `threads.rs` puts it behind a lock and runs the CPU's threads, and
//! `feeder.rs` runs one thread for each slot of a device.
//!
//! A batch stays in the host's private memory until it is answered, so a failed launch can always be redone.

mod device;
mod feeder;
mod job;
mod meter;
mod operation;
mod plan;
mod queue;
mod route;
mod state;
#[cfg(test)]
mod tests;
mod threads;
mod verify;
mod work;

pub use job::{Done, Job, Next, NoDevice, run, run_with};
pub use operation::{Kernels, Known, Operation, Segment};
pub use plan::{Cores, Origin, Plan};
pub use verify::{launch, self_test};
