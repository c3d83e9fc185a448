//! A stream of batches from one query.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::Operation;
use crate::settings::{self, Backend};

/// The CPU threads that a job may use. Jobs of one database share its `threads` between them.
#[derive(Clone, Copy, Debug)]
pub struct Cores {
    /// Any number that tells one open database from another.
    pub database: usize,
    pub threads: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub backend: Backend,
    /// The most rows in one launch.
    pub batch_size: usize,
    pub cores: Cores,
}

/// `gpu` was requested and no device has ever been ready.
#[derive(Clone, Debug, thiserror::Error)]
#[error("backend='gpu' requested but {0}")]
pub struct NoDevice(pub String);

/// Where an accepted answer came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Device,
    Cpu,
    /// The CPU, after a device failed on the row.
    Redone,
}

/// Shared by all of a query's threads. Dropping it, or a [`Ticket`], cancels the work that has not begun.
pub struct Job {
    plan: Plan,
}

/// One submitted batch.
pub struct Ticket<O: Operation>(Done<O>);

pub struct Done<O: Operation> {
    pub answers: Vec<O::Answer>,
    /// Covers every row once, in no particular order.
    pub origins: Vec<(Range<usize>, Origin)>,
}

impl Job {
    /// Never blocks.
    pub fn new(plan: Plan) -> Self {
        Self { plan }
    }

    /// Whether batches of `op` may be submitted, after waiting up to `timeout`. Only `gpu` ever waits or fails.
    pub fn admit<O: Operation>(&self, _op: &O, _timeout: Duration) -> Result<bool, NoDevice> {
        match self.plan.backend {
            Backend::Gpu => Err(NoDevice("this build has no device support".into())),
            _ => Ok(true),
        }
    }

    /// Queues a batch. Batches that share one `op` are joined into launches. The caller bounds the bytes in flight.
    pub fn submit<O: Operation>(&self, op: &Arc<O>, batch: Arc<O::Batch>) -> Ticket<O> {
        let rows = O::rows(&batch);
        let mut answers = vec![O::Answer::default(); rows];
        op.cpu(&batch, 0..rows, &mut answers);
        Ticket(Done { answers, origins: vec![(0..rows, Origin::Cpu)] })
    }

    /// Why the CPU did work that a device should have done, if it did.
    pub fn fallback(&self) -> Option<String> {
        None
    }
}

impl<O: Operation> Ticket<O> {
    /// Whether the batch is done, after waiting up to `timeout`. A zero timeout only looks.
    pub fn wait(&self, _timeout: Duration) -> bool {
        true
    }

    /// Blocks until the batch is done. A panic in the operation continues here.
    pub fn finish(self) -> Done<O> {
        self.0
    }
}

/// Answers one vector of a scalar function, under the `backend` setting. The CPU's share runs on the calling thread.
///
/// Calls from different threads that share one `op` are joined into launches.
pub fn run<O: Operation>(op: &Arc<O>, batch: O::Batch) -> Result<Vec<O::Answer>, NoDevice> {
    let job = Job::new(Plan {
        backend: settings::current().backend,
        batch_size: usize::MAX,
        cores: Cores { database: 0, threads: 1 },
    });
    job.admit(&**op, Duration::MAX)?;
    Ok(job.submit(op, Arc::new(batch)).finish().answers)
}
