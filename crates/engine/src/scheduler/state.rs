//! The scheduler: how many rows are in flight, and where each of them goes.
//!
//! It starts no thread, takes no lock, logs nothing and is told the time, so tests drive it with fake devices.

use std::any::Any;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use super::device::{Description, DeviceLoad, SlotId};
use super::meter::{CpuMeter, Sample};
use super::plan::{Origin, Plan};
use super::queue::{Piece, Queue, Queued};
use super::route::Route;
use super::verify::longest_fit;
use super::work::{Answers, Checked, MeterKey, Span, Traits, Work};
use crate::device::Size;
use crate::settings::Backend;

/// A job may always have this many bytes waiting,
const WAITING_BYTES: usize = 24 << 20;
/// or what its devices take in this many seconds, so that launches stay full while the reader pauses,
const WAITING_SECONDS: f64 = 0.015;
/// but no more than this in all, counting the rows at work and those that are not yet collected.
const MOST_BYTES: usize = 224 << 20;
/// How many rows that fit no launch are looked at in one go.
const OVERSIZED_ROWS: usize = 4096;

#[derive(Default)]
pub struct Scheduler {
    /// Whoever takes rows from a job moves it to the back, so jobs take turns.
    jobs: VecDeque<Queue>,
    devices: Vec<DeviceLoad>,
    cpu_meters: HashMap<MeterKey, CpuMeter>,
    /// The pool's threads at work, for each database.
    busy: HashMap<usize, usize>,
}

/// Who asks for CPU work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CpuThread {
    /// It serves every job that has [`Plan::cores`].
    Pool,
    /// It serves this job alone.
    Caller(u64),
}

/// Rows for one CPU thread. It must come back through [`Scheduler::finish_slice`].
pub struct Slice {
    pub piece: Piece,
    origin: Origin,
    /// The database of which it occupies a core.
    database: Option<usize>,
    began: Instant,
}

/// How a launch ended.
pub enum Outcome {
    /// One checked answer a row.
    Answered(Checked),
    /// It was a wipe, nobody wanted its rows, or the CPU would have had to confirm nearly all of them.
    NoAnswers,
    /// A smaller one may work.
    OutOfMemory,
    /// The reason.
    Failed(String),
}

/// What a job's owner calls.
impl Scheduler {
    /// A new job has the next turn.
    pub fn open_job(&mut self, job: u64, plan: Plan) {
        self.jobs.push_front(Queue::new(job, plan));
    }

    /// Forgets the job's batches, and returns them to be dropped. Answers that come later are ignored.
    pub fn cancel(&mut self, job: u64) -> Option<Queue> {
        self.devices.iter_mut().for_each(|device| drop(device.withdraw(job)));
        self.queue_mut(job).map(Queue::clear)
    }

    pub fn close_job(&mut self, job: u64) -> Option<Queue> {
        let batches = self.cancel(job);
        self.jobs.retain(|queue| queue.id != job);
        batches
    }

    /// Whether the job should read more input.
    pub fn has_room(&self, job: u64, now: Instant) -> bool {
        let is_soon_taken = |route: Route| route.queue.open().cost() < WAITING_SECONDS * route.device_rate();
        self.queue(job).is_some_and(|queue| {
            queue.bytes() < MOST_BYTES
                && (queue.waiting_bytes() < WAITING_BYTES
                    || queue.rows_for_cpu_only() == 0 && self.route(queue, now).is_some_and(is_soon_taken))
        })
    }

    pub fn submit(&mut self, job: u64, work: Arc<dyn Work>, attachment: Box<dyn Any + Send>, bytes: usize) {
        self.queue_mut(job).expect("a query cannot continue in a forked process").submit(work, attachment, bytes);
    }

    /// Any batch that has all its answers.
    pub fn collect(&mut self, job: u64) -> Option<Queued> {
        self.queue_mut(job)?.collect()
    }

    /// Under `auto`, hands the CPU the job's rows on late devices, once it has nothing else to do for the job.
    pub fn reclaim(&mut self, job: u64, now: Instant) {
        let is_idle =
            |queue: &&mut Queue| queue.id == job && queue.plan.backend == Backend::Auto && queue.next().is_none();
        let Some(queue) = self.jobs.iter_mut().find(is_idle) else { return };
        for device in self.devices.iter_mut().filter(|device| device.is_late(now) && device.holds(job)) {
            device.withdraw(job).into_iter().for_each(|piece| queue.give_to_cpu(piece, Origin::Cpu));
        }
    }

    /// Notes why the CPU does work that a device should have done. The first reason stands.
    pub fn note_fallback(&mut self, job: u64, reason: &str) {
        self.queue_mut(job).map(|queue| queue.fallback.get_or_insert_with(|| reason.into()));
    }

    /// `None` once the job is closed.
    pub fn queue(&self, job: u64) -> Option<&Queue> {
        self.jobs.iter().find(|queue| queue.id == job)
    }
}

/// What the CPU's threads call.
impl Scheduler {
    pub fn has_slice(&self, thread: CpuThread, now: Instant) -> bool {
        self.job_for_cpu(thread, now).is_some()
    }

    pub fn take_slice(&mut self, thread: CpuThread, now: Instant) -> Option<Slice> {
        let position = self.job_for_cpu(thread, now)?;
        let queue = &mut self.jobs[position];
        if queue.plan.backend == Backend::Gpu && queue.rows_for_cpu_only() == 0 {
            queue.fallback.get_or_insert_with(|| "no device is in service, see gpu_info()".into());
        }
        let database = queue.plan.cores.filter(|_| thread == CpuThread::Pool).map(|cores| cores.database);
        // When little waits, the free cores each get a part.
        let free_cores = database.map_or(1, |database| {
            let busy = self.busy.entry(database).or_default();
            *busy += 1;
            queue.plan.threads() + 1 - *busy
        });
        let part = (queue.rows_for_cpu_only() + queue.open().rows()).div_ceil(free_cores);
        let (piece, origin) = queue.take_slice(part);
        self.end_turn_of_job(position);
        Some(Slice { piece, origin, database, began: now })
    }

    /// A panic ends the whole batch, and goes to whoever collects it.
    pub fn finish_slice(&mut self, slice: Slice, result: std::thread::Result<Answers>, now: Instant) {
        let Slice { piece, origin, database, began } = slice;
        if let Some(database) = database {
            self.busy.entry(database).and_modify(|busy| *busy -= 1);
            self.busy.retain(|_, busy| *busy > 0);
        }
        if result.is_ok() {
            let meter = self.cpu_meters.entry(piece.work.traits().meter).or_default();
            meter.record(piece.cost(), now.duration_since(began).as_secs_f64());
        }
        match (self.queue_mut(piece.job), result) {
            (Some(queue), Ok(answers)) => queue.answer(piece, origin, answers, 0),
            (Some(queue), Err(panic)) => queue.fail(&piece, panic),
            (None, _) => {}
        }
    }

    fn job_for_cpu(&self, thread: CpuThread, now: Instant) -> Option<usize> {
        let is_served = |queue: &Queue| match (thread, queue.plan.cores) {
            (CpuThread::Caller(job), _) => queue.id == job,
            (CpuThread::Pool, Some(cores)) => self.busy.get(&cores.database).is_none_or(|&busy| busy < cores.threads),
            (CpuThread::Pool, None) => false,
        };
        let has_rows = |queue: &Queue| {
            queue.rows_for_cpu_only() > 0 || self.route(queue, now).is_some_and(|route| route.cpu_may_take())
        };
        self.jobs.iter().position(|queue| is_served(queue) && has_rows(queue))
    }
}

/// What the devices' feeders call. A launch goes through `take_launch`, `try_start`, `stop` and `finish_launch`.
impl Scheduler {
    pub fn add_slot(&mut self, description: Description, index: usize, now: Instant) -> SlotId {
        if self.device(description.id).is_none() {
            self.devices.push(DeviceLoad::new(description, now));
        }
        let device = self.device_mut(description.id);
        device.slots += 1;
        SlotId { device: description.id, index }
    }

    /// The slot is out of service. A launch that it still holds has failed for this reason.
    pub fn remove_slot(&mut self, slot: SlotId, reason: &str, now: Instant) {
        self.finish_launch(slot, Outcome::Failed(reason.into()), now);
        let device = self.device_mut(slot.device);
        device.slots -= 1;
        let program = device.description.program;
        self.devices.retain(|device| device.slots > 0);
        if !self.devices.iter().any(|device| std::ptr::eq(device.description.program, program)) {
            let is_affected = |queue: &&mut Queue| {
                queue.plan.backend == Backend::Gpu && queue.next().is_some_and(|next| next.runs_on(program))
            };
            for queue in self.jobs.iter_mut().filter(is_affected) {
                queue.fallback.get_or_insert_with(|| reason.into());
            }
        }
    }

    /// A batch with the operation that the device should launch next, if it should launch now.
    pub fn next_for_device(&self, device: usize, now: Instant) -> Option<&Arc<dyn Work>> {
        let device = self.device(device)?;
        let (queue, _) = self.offers(device, None, now).next()?;
        let Piece { work, rows, .. } = queue.open().get(0)?;
        if device.is_busy() {
            // A launch that is packed later is fuller, and the device will not idle meanwhile.
            let offers = self.offers(device, Some(work.traits()), now);
            let (waiting, is_limited) = offers.fold((0, false), |(waiting, is_limited), (queue, most)| {
                (waiting + queue.open().rows().min(most), is_limited || queue.open().rows() >= most)
            });
            let size = work.size(rows.clone()).map(|words| words.saturating_mul(waiting) / rows.len());
            return (is_limited || device.fullness(work.traits(), waiting, size) >= 1.0).then_some(work);
        }
        Some(work)
    }

    /// Fills a launch with rows from every job that waits with this operation. Without rows there is no launch.
    pub fn take_launch(&mut self, slot: SlotId, traits: &Traits, overhead: Size, now: Instant) -> Vec<Span> {
        let device = self.device(slot.device).expect("the slot is in service");
        let offers: Vec<_> = self.offers(device, Some(traits), now).map(|(queue, most)| (queue.id, most)).collect();
        let rows_left = device.meter(traits).most_rows(traits.cost);
        let mut filling =
            Filling { room: device.description.room, overhead, used: overhead, rows_left, pieces: Vec::new() };
        for &(job, most) in &offers {
            filling.take_from(self.queue_mut(job).expect("it made an offer"), traits.op, most);
        }
        if let Some(first) = offers.first().and_then(|(job, _)| self.jobs.iter().position(|queue| queue.id == *job)) {
            self.end_turn_of_job(first);
        }
        let spans: Vec<_> = filling.pieces.iter().map(|piece| (piece.work.clone(), piece.rows.clone())).collect();
        if !spans.is_empty() {
            let queue = self.queue_mut(filling.pieces[0].job).expect("it made an offer");
            let is_first = !std::mem::replace(&mut queue.has_launched, true);
            self.device_mut(slot.device).begin(slot.index, filling.pieces, filling.used, is_first, now);
        }
        spans
    }

    /// A launch without rows, such as a wipe, takes its turn like any other, and a driver can hang in it too.
    pub fn take_wipe(&mut self, slot: SlotId, now: Instant) {
        self.device_mut(slot.device).begin(slot.index, Vec::new(), Size::default(), false, now);
    }

    pub fn has_turn(&self, slot: SlotId) -> bool {
        self.device(slot.device).is_some_and(|device| device.has_turn(slot.index))
    }

    /// The launch is packed. Returns whether it may go to the device now; if not, ask again.
    pub fn try_start(&mut self, slot: SlotId, now: Instant) -> bool {
        self.device_mut(slot.device).try_start(slot.index, now)
    }

    /// The device is done with the launch, whose checks are still to come.
    pub fn stop(&mut self, slot: SlotId, now: Instant) {
        self.device_mut(slot.device).stop(slot.index, now);
    }

    /// The plan of a job that still wants rows of the launch.
    pub fn wanted_by(&self, slot: SlotId) -> Option<Plan> {
        let (piece, _) = self.device(slot.device)?.launch(slot.index)?.pieces.first()?;
        self.queue(piece.job).map(|queue| queue.plan)
    }

    /// Whether every job that still wants rows of the launch is under `auto`.
    pub fn is_auto(&self, slot: SlotId) -> bool {
        let launch = self.device(slot.device).and_then(|device| device.launch(slot.index));
        let mut jobs = launch.iter().flat_map(|launch| &launch.pieces).filter_map(|(piece, _)| self.queue(piece.job));
        jobs.all(|queue| queue.plan.backend == Backend::Auto)
    }

    /// Learns from the launch and settles its rows. Returns how many of them now have its answers.
    pub fn finish_launch(&mut self, slot: SlotId, outcome: Outcome, now: Instant) -> usize {
        // A launch whose rows were taken back was late, and the device has all the more reason to rest.
        let is_auto = self.is_auto(slot);
        let device = self.device_mut(slot.device);
        let Some(launch) = device.end(slot.index, now) else { return 0 };
        match (&outcome, launch.meter) {
            (Outcome::Answered(_), Some(key)) => device.meter_mut(key).record(launch.sample, now),
            (Outcome::NoAnswers, Some(key)) => {
                device.meter_mut(key).record(Sample { first_checks: None, ..launch.sample }, now);
            }
            (Outcome::OutOfMemory, Some(key)) => device.meter_mut(key).ran_out_of_memory(launch.sample.work),
            _ => {}
        }
        if is_auto && launch.meter.is_some() {
            device.rest_after(&launch.sample, now);
        }
        let mut answered = 0;
        // From the back, so that rows that are put back keep their order.
        for (piece, first) in launch.pieces.into_iter().rev() {
            let Some(queue) = self.queue_mut(piece.job) else { continue };
            match &outcome {
                Outcome::Answered(checked) => answered += settle(queue, piece, checked, first),
                Outcome::NoAnswers => queue.give_to_cpu(piece, Origin::Cpu),
                Outcome::OutOfMemory => queue.reopen(piece),
                Outcome::Failed(reason) => {
                    queue.fallback.get_or_insert_with(|| reason.clone());
                    queue.give_to_cpu(piece, Origin::Redone);
                }
            }
        }
        answered
    }

    /// The jobs from which the device may take rows, of this operation if one is given, and the most from each.
    fn offers<'a>(
        &'a self,
        device: &'a DeviceLoad,
        traits: Option<&'a Traits>,
        now: Instant,
    ) -> impl Iterator<Item = (&'a Queue, usize)> {
        let routes = self.jobs.iter().filter_map(move |queue| self.route(queue, now));
        let routes = routes.filter(move |route| traits.is_none_or(|traits| traits.op == route.traits.op));
        routes.filter_map(|route| Some((route.queue, route.device_may_take(device)?)))
    }
}

impl Scheduler {
    /// `None` for a job with no open rows.
    fn route<'a>(&'a self, queue: &'a Queue, now: Instant) -> Option<Route<'a>> {
        let traits = queue.next()?;
        let alike = self.jobs.iter().filter(|other| other.next().is_some_and(|next| next.meter == traits.meter));
        Some(Route {
            queue,
            traits,
            devices: &self.devices,
            cpu: self.cpu_meters.get(&traits.meter).copied().unwrap_or_default(),
            backlog: alike.map(|other| other.open().cost()).sum(),
            now,
        })
    }

    fn end_turn_of_job(&mut self, position: usize) {
        let queue = self.jobs.remove(position);
        self.jobs.extend(queue);
    }

    fn queue_mut(&mut self, job: u64) -> Option<&mut Queue> {
        self.jobs.iter_mut().find(|queue| queue.id == job)
    }

    fn device(&self, id: usize) -> Option<&DeviceLoad> {
        self.devices.iter().find(|device| device.description.id == id)
    }

    fn device_mut(&mut self, id: usize) -> &mut DeviceLoad {
        self.devices.iter_mut().find(|device| device.description.id == id).expect("the slot is in service")
    }
}

/// Gives a piece its answers, which start at `first` in the launch. Returns how many of them are the device's own.
fn settle(queue: &mut Queue, mut piece: Piece, Checked { answers, redone }: &Checked, first: usize) -> usize {
    let end = first + piece.rows.len();
    let redone = &redone[redone.partition_point(|&row| row < first)..redone.partition_point(|&row| row < end)];
    if !redone.is_empty() {
        queue.fallback.get_or_insert_with(|| "a row failed its check on a device, see gpu_info()".into());
    }
    let mut next = first;
    let mut answer_up_to = |row: usize, origin| {
        if row > next {
            queue.answer(piece.take_front(row - next), origin, answers.clone(), next);
            next = row;
        }
    };
    for &row in redone {
        answer_up_to(row, Origin::Device);
        answer_up_to(row + 1, Origin::Redone);
    }
    answer_up_to(end, Origin::Device);
    end - first - redone.len()
}

/// A launch that is being given rows.
struct Filling {
    room: Size,
    overhead: Size,
    used: Size,
    rows_left: usize,
    pieces: Vec<Piece>,
}

impl Filling {
    /// Takes up to `most` of the job's open rows that have this operation. Rows that fit no launch go to the CPU.
    fn take_from(&mut self, queue: &mut Queue, op: usize, mut most: usize) {
        let mut position = 0;
        while let Some(Piece { work, rows, .. }) = queue.open().get(position).filter(|_| most.min(self.rows_left) > 0) {
            if work.traits().op != op {
                position += 1;
                continue;
            }
            let fits = |used: Size, rows| (used + work.size(rows)).fits(self.room);
            let wanted = rows.start..rows.start + rows.len().min(most).min(self.rows_left);
            let count = longest_fit(wanted, |rows| fits(self.used, rows));
            let is_oversized = |&row: &usize| !fits(self.overhead, row..row + 1);
            if count > 0 {
                self.used = self.used + work.size(rows.start..rows.start + count);
                (most, self.rows_left) = (most - count, self.rows_left - count);
                self.pieces.push(queue.take_open(position, count));
            } else if let oversized @ 1.. = rows.clone().take(OVERSIZED_ROWS).take_while(is_oversized).count() {
                let piece = queue.take_open(position, oversized);
                queue.give_to_cpu(piece, Origin::Cpu);
                queue.has_oversized_rows = true;
            } else {
                self.rows_left = 0;
            }
        }
    }
}
