//! The work that waits, the launches in flight, and the devices in service.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use super::meter::{CpuMeter, DeviceMeter};
use super::work::{MeterKey, Piece, Traits};
use super::{Origin, Plan};
use crate::device::Program;
use crate::settings::Backend;
use crate::sync::{PerProcess, lock};

#[derive(Default)]
pub struct Scheduler {
    state: Mutex<State>,
    pub work_for_cpu: Condvar,
    pub work_for_devices: Condvar,
}

static SCHEDULER: PerProcess<Scheduler> = PerProcess::new();

pub fn scheduler() -> &'static Scheduler {
    SCHEDULER.get()
}

impl Scheduler {
    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

#[derive(Default)]
pub struct State {
    /// Whoever takes work from a job moves it to the back, so jobs take turns.
    pub jobs: VecDeque<Queue>,
    pub flights: Vec<Flight>,
    /// By [`Slot::worker_id`](crate::device::Slot::worker_id).
    pub units: HashMap<usize, Unit>,
    pub cpu_meters: HashMap<MeterKey, CpuMeter>,
    /// The pool's threads at work, for each database.
    pub busy: HashMap<usize, usize>,
    /// The pool's threads that wait for work.
    pub idle_threads: usize,
    /// Whether one of them has been woken, or a new one started, and has yet to look for work.
    pub is_waking: bool,
}

/// What the threads that serve a job share with its owner.
pub struct Shared {
    pub plan: Plan,
    /// The caller's own thread does the CPU's share, and not the pool.
    pub is_inline: bool,
    pub fallback: OnceLock<String>,
}

pub struct Queue {
    pub job: Arc<Shared>,
    /// Rows that either side may take.
    pub open: VecDeque<Piece>,
    pub cpu_only: VecDeque<(Piece, Origin)>,
    /// The work in `open`.
    pub waiting: f64,
    /// All the work submitted so far.
    pub total: f64,
}

/// One program on one device.
pub struct Unit {
    pub program: &'static Program,
    /// It competes with the pool for the same cores.
    pub is_cpu: bool,
    pub feeders: usize,
    pub meters: HashMap<MeterKey, DeviceMeter>,
    /// It takes nothing under `auto` before this.
    pub rests_until: Option<Instant>,
}

pub struct Flight {
    feeder: std::thread::ThreadId,
    pub unit: usize,
    /// Emptied when the CPU takes the rows back.
    pub pieces: Vec<(Arc<Shared>, Piece)>,
    /// When jobs under `auto` stop counting on the device.
    overdue_at: Instant,
}

impl Flight {
    /// The calling feeder's launch, which should take this many seconds.
    pub fn new(unit: usize, pieces: Vec<(Arc<Shared>, Piece)>, seconds: f64) -> Self {
        let overdue_at = Instant::now() + Duration::from_secs_f64((3.0 * seconds + 0.02).min(1.0));
        Self { feeder: std::thread::current().id(), unit, pieces, overdue_at }
    }

    pub fn is_overdue(&self) -> bool {
        Instant::now() > self.overdue_at
    }
}

pub fn work_of(piece: &Piece) -> f64 {
    piece.rows.len() as f64 * piece.work.traits().cost
}

impl Queue {
    pub fn new(job: Arc<Shared>) -> Self {
        Self { job, open: VecDeque::new(), cpu_only: VecDeque::new(), waiting: 0.0, total: 0.0 }
    }

    /// The operation of the next open rows.
    pub fn next(&self) -> Option<Traits> {
        self.open.front().map(|piece| *piece.work.traits())
    }

    pub fn push(&mut self, piece: Piece) {
        self.waiting += work_of(&piece);
        self.total += work_of(&piece);
        self.open.push_back(piece);
    }

    pub fn put_back(&mut self, piece: Piece) {
        self.waiting += work_of(&piece);
        self.open.push_front(piece);
    }

    /// The first `count` rows of the open piece at this position.
    pub fn take(&mut self, position: usize, count: usize) -> Piece {
        let piece = self.open[position].take_front(count);
        if self.open[position].rows.is_empty() {
            self.open.remove(position);
        }
        self.waiting = if self.open.is_empty() { 0.0 } else { self.waiting - work_of(&piece) };
        piece
    }

    pub fn drop_cancelled(&mut self) {
        self.open.retain(|piece| !piece.work.is_cancelled());
        self.cpu_only.retain(|(piece, _)| !piece.work.is_cancelled());
        self.waiting = self.open.iter().map(work_of).sum();
    }
}

impl State {
    /// `None` once the job has been dropped.
    pub fn queue(&mut self, job: &Arc<Shared>) -> Option<&mut Queue> {
        self.jobs.iter_mut().find(|queue| Arc::ptr_eq(&queue.job, job))
    }

    pub fn send_to_back(&mut self, position: usize) {
        let queue = self.jobs.remove(position);
        self.jobs.extend(queue);
    }

    /// Under `auto`, hands the CPU this job's rows in overdue launches, once it has nothing else to do for the job.
    pub fn reclaim(&mut self, job: &Arc<Shared>) {
        if job.plan.backend != Backend::Auto || self.queue(job).is_none_or(|queue| !queue.open.is_empty()) {
            return;
        }
        let holds_job = |flight: &&mut Flight| {
            flight.is_overdue() && flight.pieces.iter().any(|(owner, _)| Arc::ptr_eq(owner, job))
        };
        let late: Vec<_> =
            self.flights.iter_mut().filter(holds_job).flat_map(|flight| std::mem::take(&mut flight.pieces)).collect();
        self.give_to_cpu(late, Origin::Cpu);
    }

    /// Ends the calling feeder's flight.
    pub fn take_flight(&mut self) -> Flight {
        let position = self.flights.iter().position(|flight| flight.feeder == std::thread::current().id());
        self.flights.swap_remove(position.expect("this thread has a flight"))
    }

    pub fn give_to_cpu(&mut self, pieces: Vec<(Arc<Shared>, Piece)>, origin: Origin) {
        for (job, piece) in pieces {
            if let Some(queue) = self.queue(&job) {
                queue.cpu_only.push_back((piece, origin));
            }
        }
    }
}
