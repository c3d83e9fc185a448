//! The process's one scheduler behind its lock, the waking of the threads that wait on it, and the CPU's threads.
//!
//! Lock order: a job's `looked`, `feeder::CLAIMING`, then either the device registry's lock or this one. Nothing else is locked, no
//! thread is started or woken, and nothing is logged while this one is held.

use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::device::SlotId;
use super::plan::Plan;
use super::queue::Queued;
use super::state::{CpuThread, Scheduler, Slice};
use crate::sync::{self, PerProcess};

/// A pool thread with nothing to do ends after this long.
const LINGER: Duration = Duration::from_secs(2);
/// How often a thread that waits for a job looks for late launches.
pub const LOOK_AGAIN: Duration = Duration::from_millis(10);

/// What a thread waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    Slice(CpuThread),
    /// Rows for a launch on this device.
    Launch(usize),
    Turn(SlotId),
    /// An answered batch, an empty job, or whatever else is asked for.
    Job {
        job: u64,
        room: bool,
        slice: bool,
    },
}

impl Event {
    fn has_come(self, scheduler: &Scheduler, now: Instant) -> bool {
        match self {
            Self::Slice(thread) => scheduler.has_slice(thread, now),
            Self::Launch(device) => scheduler.next_for_device(device, now).is_some(),
            Self::Turn(slot) => scheduler.has_turn(slot),
            Self::Job { job, room, slice } => {
                scheduler.queue(job).is_none_or(|queue| queue.has_answered() || queue.is_empty())
                    || room && scheduler.has_room(job, now)
                    || slice && scheduler.has_slice(CpuThread::Caller(job), now)
            }
        }
    }
}

struct Waiter {
    event: Event,
    signal: Arc<Condvar>,
    is_woken: bool,
}

#[derive(Default)]
struct Guarded {
    scheduler: Scheduler,
    waiters: Vec<Waiter>,
    /// A new pool thread has yet to look for work.
    pool_is_starting: bool,
    /// The system refused the last thread, so callers do the CPU's share.
    pool_was_refused: bool,
}

/// The locked scheduler. Letting it go wakes the threads that now have something to do.
pub struct Locked(Option<MutexGuard<'static, Guarded>>);

pub fn scheduler() -> Locked {
    static SCHEDULER: PerProcess<Mutex<Guarded>> = PerProcess::new();
    Locked(Some(sync::lock(SCHEDULER.get())))
}

impl Deref for Locked {
    type Target = Scheduler;

    fn deref(&self) -> &Scheduler {
        &self.0.as_ref().expect("it is held").scheduler
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Scheduler {
        &mut self.guarded().scheduler
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        let Some(mut guarded) = self.0.take() else { return };
        let (signals, starts_thread) = guarded.wake();
        drop(guarded);
        signals.iter().for_each(|signal| signal.notify_one());
        if starts_thread && std::thread::Builder::new().name("ufsecp-cpu".into()).spawn(serve_pool).is_err() {
            let mut locked = scheduler();
            (locked.guarded().pool_is_starting, locked.guarded().pool_was_refused) = (false, true);
            locked.unlock_unchanged();
        }
    }
}

impl Guarded {
    /// Marks the threads to wake, and says whether the pool needs a new one. Of the threads that wait for the same
    /// event one is woken at a time, and it wakes the next when it has taken its part.
    fn wake(&mut self) -> (Vec<Arc<Condvar>>, bool) {
        let (now, mut signals) = (Instant::now(), Vec::new());
        let mut seen: Vec<Event> = self.waiters.iter().filter(|it| it.is_woken).map(|it| it.event).collect();
        // The thread that waited least has the warmest cache.
        for waiter in self.waiters.iter_mut().rev() {
            if !seen.contains(&waiter.event) {
                seen.push(waiter.event);
                waiter.is_woken = waiter.event.has_come(&self.scheduler, now);
                signals.extend(waiter.is_woken.then(|| waiter.signal.clone()));
            }
        }
        let pool = Event::Slice(CpuThread::Pool);
        let starts_thread = !self.pool_is_starting && !seen.contains(&pool) && pool.has_come(&self.scheduler, now);
        self.pool_is_starting |= starts_thread;
        (signals, starts_thread)
    }
}

impl Locked {
    fn guarded(&mut self) -> &mut Guarded {
        self.0.as_mut().expect("it is held")
    }

    /// Lets go and wakes nobody, since this thread comes straight back or has changed nothing.
    pub fn unlock_unchanged(mut self) {
        self.0 = None;
    }

    /// Waits until `event` may have come, or for `timeout` at most.
    pub fn wait(self, event: Event, timeout: Duration) -> Self {
        let signal = Arc::new(Condvar::new());
        let is_own = |waiter: &Waiter| Arc::ptr_eq(&waiter.signal, &signal);
        let mut locked = self;
        locked.guarded().waiters.push(Waiter { event, signal: signal.clone(), is_woken: false });
        // Others are woken with the lock released, and this thread may itself be woken meanwhile.
        drop(locked);
        let mut guarded = scheduler().0.take().expect("it is held");
        if !guarded.waiters.iter().any(|waiter| is_own(waiter) && waiter.is_woken) {
            guarded = sync::wait(&signal, guarded, timeout);
        }
        guarded.waiters.retain(|waiter| !is_own(waiter));
        Self(Some(guarded))
    }

    /// Computes the slice, with the lock released meanwhile.
    fn run(self, slice: Slice) -> Self {
        drop(self);
        let result = catch_unwind(AssertUnwindSafe(|| slice.piece.work.run_on_cpu(slice.piece.rows.clone())));
        let mut locked = scheduler();
        locked.finish_slice(slice, result, Instant::now());
        locked
    }
}

fn serve_pool() {
    let mut locked = scheduler();
    (locked.guarded().pool_is_starting, locked.guarded().pool_was_refused) = (false, false);
    let mut idle_since = Instant::now();
    while idle_since.elapsed() < LINGER {
        match locked.take_slice(CpuThread::Pool, Instant::now()) {
            Some(slice) => (locked, idle_since) = (locked.run(slice), Instant::now()),
            None => locked = locked.wait(Event::Slice(CpuThread::Pool), LINGER),
        }
    }
}

/// What a wait for a job found.
pub enum Next<T> {
    /// A batch with all its answers.
    Done(T),
    /// The job should read more input.
    Room,
    /// Every batch has been collected.
    Empty,
    /// The time is up.
    NotYet,
}

/// A job with its operation's types hidden. Dropping it cancels its work that has not begun.
pub struct OpenJob {
    pub id: u64,
    pub plan: Plan,
}

impl OpenJob {
    pub fn new(plan: Plan) -> Self {
        // A forked child continues the count, so it takes no job of its parent's for its own.
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let (id, mut locked) = (LAST_ID.fetch_add(1, Ordering::Relaxed), scheduler());
        locked.open_job(id, plan);
        locked.unlock_unchanged();
        Self { id, plan }
    }

    /// Waits up to about `timeout` for an answered batch or, if `wants_room`, for room. Meanwhile it keeps the job
    /// moving whatever the devices do. A panic in the operation continues here.
    pub fn next(&self, wants_room: bool, timeout: Duration) -> Next<Queued> {
        let (job, started, mut locked) = (self.id, Instant::now(), scheduler());
        loop {
            let now = Instant::now();
            if let Some(mut entry) = locked.collect(job) {
                drop(locked);
                if let Some(panic) = entry.panic.take() {
                    std::panic::resume_unwind(panic);
                }
                return Next::Done(entry);
            }
            let left = timeout.saturating_sub(now.duration_since(started));
            match locked.queue(job).expect("a query cannot continue in a forked process") {
                _ if wants_room && locked.has_room(job, now) => return Next::Room,
                queue if queue.is_empty() => return Next::Empty,
                _ if left.is_zero() => return Next::NotYet,
                _ => {}
            }
            locked.reclaim(job, now);
            let computes = self.plan.cores.is_none() || locked.guarded().pool_was_refused;
            locked = match computes.then(|| locked.take_slice(CpuThread::Caller(job), now)).flatten() {
                Some(slice) => locked.run(slice),
                None => locked.wait(Event::Job { job, room: wants_room, slice: computes }, left.min(LOOK_AGAIN)),
            };
        }
    }
}

impl Drop for OpenJob {
    fn drop(&mut self) {
        let batches = scheduler().close_job(self.id);
        drop(batches);
    }
}
