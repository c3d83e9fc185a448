//! Runs operations: batching, routing between the CPU and devices, rechecks and redoing, written once.
//!
//! A [`Job`] queues batches. The `pool`'s threads and each device's `feeder`s take rows from the queues as `route`
//! allows. A batch stays in the host's private memory until it is answered, so a failed launch can always be redone.

mod feeder;
mod job;
mod meter;
mod operation;
mod pool;
mod queue;
mod route;
#[cfg(test)]
mod tests;
mod verify;
mod work;

pub use job::{Cores, Done, Job, NoDevice, Origin, Plan, Ticket, run};
pub use operation::{Kernels, Known, Operation, Segment};
pub use verify::{launch, self_test};
