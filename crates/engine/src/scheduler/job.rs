//! A stream of batches from one query.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::queue::{Queue, Shared, scheduler};
use super::work::{Piece, Submitted, Work};
use super::{Operation, feeder, pool};
use crate::device::{self, Availability};
use crate::settings::{self, Backend};
use crate::sync::{self, lock};

/// How often a thread that waits looks for new devices and overdue launches.
const PATROL: Duration = Duration::from_millis(10);
/// Under `auto`, a scalar call with fewer rows starts no device.
const FEW_ROWS: usize = 256;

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

/// Shared by all of a query's threads. Dropping a [`Ticket`] cancels its work that has not begun.
pub struct Job(Arc<Registration>);

/// Keeps the job's queue for as long as the job or one of its tickets lives.
struct Registration(Arc<Shared>);

/// One submitted batch.
pub struct Ticket<O: Operation> {
    job: Arc<Registration>,
    work: Arc<Submitted<O>>,
}

pub struct Done<O: Operation> {
    pub answers: Vec<O::Answer>,
    /// Covers every row once, in no particular order.
    pub origins: Vec<(Range<usize>, Origin)>,
}

impl Job {
    /// Never blocks.
    pub fn new(plan: Plan) -> Self {
        Self::register(plan, false)
    }

    fn register(plan: Plan, is_inline: bool) -> Self {
        let shared = Arc::new(Shared { plan, is_inline, fallback: OnceLock::new() });
        // A new job has the next turn.
        scheduler().state().jobs.push_front(Queue::new(shared.clone()));
        Self(Arc::new(Registration(shared)))
    }

    /// Whether batches of `op` may be submitted, after waiting up to `timeout`. Only `gpu` ever waits or fails.
    pub fn admit<O: Operation>(&self, op: &O, timeout: Duration) -> Result<bool, NoDevice> {
        let shared = &self.0.0;
        let Some(kernels) = op.kernels().filter(|_| shared.plan.backend == Backend::Gpu) else { return Ok(true) };
        match device::availability(kernels.program(), timeout) {
            None => return Ok(false),
            Some(Availability::NeverReady(states)) => return Err(NoDevice(states)),
            Some(Availability::Lost(states)) => drop(shared.fallback.set(states)),
            Some(Availability::Ready) => {}
        }
        Ok(true)
    }

    /// Queues a batch. Batches that share one `op` are joined into launches. The caller bounds the bytes in flight.
    pub fn submit<O: Operation>(&self, op: &Arc<O>, batch: Arc<O::Batch>) -> Ticket<O> {
        let rows = 0..O::rows(&batch);
        let ticket = Ticket { job: self.0.clone(), work: Arc::new(Submitted::new(op, batch)) };
        if !rows.is_empty() {
            let uses_devices = ticket.muster();
            let piece = Piece { work: ticket.work.clone(), rows };
            let mut state = scheduler().state();
            match state.queue(&self.0.0) {
                Some(queue) if uses_devices => queue.push(piece),
                Some(queue) => queue.cpu_only.push_back((piece, Origin::Cpu)),
                None => panic!("a query cannot continue in a forked process"),
            }
            state.wake_pool();
            drop(state);
            if uses_devices {
                scheduler().work_for_devices.notify_all();
            }
        }
        ticket
    }

    /// Why the CPU did work that a device should have done, if it did.
    pub fn fallback(&self) -> Option<String> {
        self.0.0.fallback.get().cloned()
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        scheduler().state().jobs.retain(|queue| !Arc::ptr_eq(&queue.job, &self.0));
    }
}

impl<O: Operation> Ticket<O> {
    /// Whether the batch is done, after waiting up to `timeout`. A zero timeout only looks.
    pub fn wait(&self, timeout: Duration) -> bool {
        let started = Instant::now();
        while !self.is_done() {
            if started.elapsed() >= timeout {
                return false;
            }
            if self.patrol() {
                continue;
            }
            let mut progress = lock(&self.work.progress);
            if progress.rows_left > 0 {
                let pause = timeout.saturating_sub(started.elapsed()).min(PATROL);
                progress = sync::wait(&self.work.finished, progress, pause);
            }
            // New measurements may have made the rows a device's.
            if progress.rows_left > 0 && self.job.0.plan.backend == Backend::Auto {
                scheduler().work_for_devices.notify_all();
            }
        }
        true
    }

    /// Blocks until the batch is done. A panic in the operation continues here.
    pub fn finish(self) -> Done<O> {
        self.wait(Duration::MAX);
        let mut progress = lock(&self.work.progress);
        if let Some(panic) = progress.panic.take() {
            std::panic::resume_unwind(panic);
        }
        Done { answers: std::mem::take(&mut progress.answers), origins: std::mem::take(&mut progress.origins) }
    }

    fn is_done(&self) -> bool {
        lock(&self.work.progress).rows_left == 0
    }

    /// Whether devices may take this batch.
    fn muster(&self) -> bool {
        let program = self.work.traits().program.filter(|_| self.job.0.plan.backend != Backend::Cpu);
        program.inspect(|program| feeder::muster(program)).is_some()
    }

    /// Keeps the job moving whatever the devices do. Returns whether this thread has run a slice itself.
    fn patrol(&self) -> bool {
        self.muster();
        let (job, mut state) = (&self.job.0, scheduler().state());
        state.reclaim(job);
        let pool_works = state.wake_pool() && !job.is_inline;
        let own = state.jobs.iter().position(|queue| Arc::ptr_eq(&queue.job, job));
        match own.filter(|&position| !pool_works && state.has_cpu_work(&state.jobs[position])) {
            Some(position) => drop(pool::run_slice(state, position)),
            None => return false,
        }
        true
    }
}

impl<O: Operation> Drop for Ticket<O> {
    fn drop(&mut self) {
        if !self.is_done() {
            self.work.cancelled.store(true, Ordering::Relaxed);
            scheduler().state().queue(&self.job.0).into_iter().for_each(Queue::drop_cancelled);
        }
    }
}

/// Answers one vector of a scalar function, under the `backend` setting. The CPU's share runs on the calling thread.
///
/// Calls from different threads that share one `op` are joined into launches.
pub fn run<O: Operation>(op: &Arc<O>, batch: O::Batch) -> Result<Vec<O::Answer>, NoDevice> {
    let backend = match settings::current().backend {
        Backend::Auto if (O::rows(&batch) as f64) * op.cost().max(1.0) < FEW_ROWS as f64 => Backend::Cpu,
        backend => backend,
    };
    let job = Job::register(Plan { backend, batch_size: usize::MAX, cores: Cores { database: 0, threads: 1 } }, true);
    job.admit(&**op, Duration::MAX)?;
    Ok(job.submit(op, Arc::new(batch)).finish().answers)
}
