//! The CPU's side: threads that take short slices from each job in turn.

use std::sync::MutexGuard;
use std::time::{Duration, Instant};

use super::Origin;
use super::queue::{Queue, State, scheduler, work_of};
use super::work::Piece;
use crate::settings::Backend;
use crate::sync;

/// A thread with nothing to do ends after this long.
const LINGER: Duration = Duration::from_secs(2);
/// A slice is not cut shorter than this to share it out.
const FEWEST_ROWS: usize = 128;

impl State {
    pub fn has_cpu_work(&self, queue: &Queue) -> bool {
        !queue.cpu_only.is_empty() || self.cpu_may_take(queue)
    }

    /// The first job that the pool has both work and a free core for.
    fn next_for_pool(&self) -> Option<usize> {
        self.jobs.iter().position(|queue| {
            let cores = queue.job.plan.cores;
            !queue.job.is_inline
                && self.busy.get(&cores.database).is_none_or(|&busy| busy < cores.threads)
                && self.has_cpu_work(queue)
        })
    }

    /// Gets one more thread going if there is work for it; that thread then does the same. Returns false if the
    /// system refuses a thread.
    pub fn wake_pool(&mut self) -> bool {
        if self.is_waking || self.next_for_pool().is_none() {
            return true;
        }
        scheduler().work_for_cpu.notify_one();
        self.is_waking =
            self.idle_threads > 0 || std::thread::Builder::new().name("ufsecp-cpu".into()).spawn(serve).is_ok();
        self.is_waking
    }

    /// The next slice of a job that has CPU work.
    fn take_slice(&mut self, position: usize) -> (Piece, Origin) {
        let queue = &mut self.jobs[position];
        let cores = queue.job.plan.cores;
        let busy = self.busy.get(&cores.database).filter(|_| !queue.job.is_inline).copied().unwrap_or(1);
        // When little waits, the free cores each get a part. Much shorter slices would lose what rows share.
        let behind = queue.cpu_only.iter().take(cores.threads).map(|(piece, _)| piece.rows.len()).sum::<usize>();
        let open = queue.next().map_or(0, |next| (queue.waiting / next.cost).ceil() as usize);
        let part = (behind + open).div_ceil(cores.threads.saturating_sub(busy) + 1);
        let length = |Piece { work, rows }: &Piece| work.cpu_slice(rows.clone()).min(part.max(FEWEST_ROWS));
        let slice = match queue.cpu_only.pop_front() {
            Some((mut piece, origin)) => {
                let slice = piece.take_front(length(&piece));
                if !piece.rows.is_empty() {
                    queue.cpu_only.push_front((piece, origin));
                }
                (slice, origin)
            }
            None => {
                if queue.job.plan.backend == Backend::Gpu {
                    queue.job.fallback.get_or_init(|| "no device is in service, see gpu_info()".into());
                }
                (queue.take(0, length(&queue.open[0])), Origin::Cpu)
            }
        };
        self.send_to_back(position);
        slice
    }
}

/// Runs the next slice of the job at `position`, which has CPU work, with the lock released meanwhile.
pub fn run_slice(mut state: MutexGuard<'static, State>, position: usize) -> MutexGuard<'static, State> {
    let (piece, origin) = state.take_slice(position);
    state.wake_pool();
    drop(state);
    let (started, meter, work) = (Instant::now(), piece.work.traits().meter, work_of(&piece));
    let is_wanted = !piece.work.is_cancelled();
    if is_wanted {
        piece.work.run_on_cpu(piece.rows.clone(), origin);
    }
    let seconds = started.elapsed().as_secs_f64();
    drop(piece);

    let mut state = scheduler().state();
    if is_wanted {
        let meter = state.cpu_meters.entry(meter).or_default();
        if meter.seconds(work).is_none() {
            scheduler().work_for_devices.notify_all();
        }
        meter.record(work, seconds);
    }
    state
}

fn serve() {
    let mut state = scheduler().state();
    let mut idle_since = Instant::now();
    loop {
        state.is_waking = false;
        while let Some(position) = state.next_for_pool() {
            let database = state.jobs[position].job.plan.cores.database;
            *state.busy.entry(database).or_default() += 1;
            state = run_slice(state, position);
            state.busy.entry(database).and_modify(|busy| *busy -= 1);
            state.busy.retain(|_, busy| *busy > 0);
            idle_since = Instant::now();
        }
        if idle_since.elapsed() >= LINGER {
            return;
        }
        state.idle_threads += 1;
        state = sync::wait(&scheduler().work_for_cpu, state, LINGER);
        state.idle_threads -= 1;
    }
}
