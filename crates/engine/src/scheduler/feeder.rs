//! The devices' side: one thread for each slot, which joins waiting rows into launches.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Origin;
use super::queue::{Flight, Shared, State, Unit, scheduler, work_of};
use super::verify::longest_fit;
use super::work::{Delivery, Piece, Traits};
use crate::device::{self, Fault, Kind, Program, Size, Slot};
use crate::settings::Backend;
use crate::sync;

/// A slot that has been idle for this long is wiped.
const WIPE_AFTER: Duration = Duration::from_millis(20);
/// About how long a wipe takes.
const WIPE_SECONDS: f64 = 0.02;
/// How often an idle feeder looks whether its worker is still in service.
const IDLE_CHECK: Duration = Duration::from_secs(1);
/// Under `auto`, a device that runs on the host's own cores rests this many times as long as it worked.
const REST: u32 = 30;
/// A launch this small that runs out of memory takes the device out of service.
const FEWEST_ROWS: usize = 4;

/// Starts `program` on the devices where that is due, and a feeder for each slot that has become ready.
pub fn muster(program: &'static Program) {
    // The lock spans the claim, so that no job sees a device that is ready and has no feeder.
    let mut state = scheduler().state();
    for slot in device::claim(program) {
        let (id, is_cpu) = (slot.worker_id(), slot.limits().is_cpu);
        if std::thread::Builder::new().name("ufsecp-feeder".into()).spawn(move || serve(slot)).is_ok() {
            let fresh = Unit { program, is_cpu, feeders: 0, meters: Default::default(), rests_until: None };
            state.units.entry(id).or_insert(fresh).feeders += 1;
        }
    }
}

fn serve(mut slot: Slot) {
    let id = slot.worker_id();
    let mut last_used = Instant::now();
    let mut state = scheduler().state();
    while slot.retirement().is_none() {
        let next = state.jobs.iter().find(|queue| state.grant(id, queue).is_some());
        if let Some(work) = next.map(|queue| queue.open[0].work.clone()) {
            // The first call may compute an operation's known answers.
            drop(state);
            let overhead = work.overhead();
            state = scheduler().state();
            let pieces = state.board(id, work.traits(), overhead, slot.room());
            state.wake_pool();
            drop(state);
            if !pieces.is_empty() {
                fly(&pieces, &mut slot);
                last_used = Instant::now();
            }
        } else if slot.is_dirty() && last_used.elapsed() >= WIPE_AFTER {
            // A driver can hang in a wipe too.
            state.flights.push(Flight::new(id, Vec::new(), WIPE_SECONDS));
            drop(state);
            slot.wipe().unwrap_or_else(|fault| slot.fail(fault));
            scheduler().state().take_flight();
        } else {
            let pause = if slot.is_dirty() { WIPE_AFTER } else { IDLE_CHECK };
            state = sync::wait(&scheduler().work_for_devices, state, pause);
            continue;
        }
        state = scheduler().state();
    }

    let program = state.units[&id].program;
    let affected = state.jobs.iter().filter(|queue| {
        queue.job.plan.backend == Backend::Gpu && queue.next().is_some_and(|next| next.runs_on(program))
    });
    let is_only_unit = state.units.values().filter(|unit| std::ptr::eq(unit.program, program)).count() == 1;
    for queue in affected.filter(|_| is_only_unit) {
        queue.job.fallback.get_or_init(|| slot.retirement().unwrap_or_default());
    }
    state.units.entry(id).and_modify(|unit| unit.feeders -= 1);
    state.units.retain(|_, unit| unit.feeders > 0);
    state.wake_pool();
    scheduler().work_for_devices.notify_all();
    drop(state);
}

/// Runs the launch that this thread has boarded, and settles its rows.
fn fly(pieces: &[Piece], slot: &mut Slot) {
    let started = Instant::now();
    let result = pieces[0].work.run_on_device(pieces, slot);
    let rows: usize = pieces.iter().map(|piece| piece.rows.len()).sum();
    tracing::trace!(target: "ufsecp::engine", rows, pieces = pieces.len(), with_checks = ?started.elapsed(), "launch");
    let can_shrink = matches!(&result, Err(fault) if fault.kind == Kind::OutOfMemory && rows > FEWEST_ROWS);
    match &result {
        Err(_) if can_shrink => slot.count_fault(),
        Err(fault) => slot.fail(fault.clone()),
        Ok(_) => {}
    }

    let mut state = scheduler().state();
    let flight = state.take_flight();
    let delivery = state.land(flight, pieces, result.map_err(|fault| (fault, can_shrink)), started.elapsed(), slot);
    state.wake_pool();
    drop(state);
    if let Some(deliver) = delivery {
        slot.count_rows(rows);
        deliver(pieces);
    }
}

impl State {
    /// Takes the rows of one launch, from every job that waits with this operation, and records the flight.
    fn board(&mut self, unit: usize, traits: &Traits, overhead: Size, room: Size) -> Vec<Piece> {
        let mut rows_left = self.units[&unit].meter(traits).most_rows(traits.cost);
        let (mut used, mut boarded, mut expected, mut first) = (overhead, Vec::new(), 0.0, None);
        for position in 0..self.jobs.len() {
            let queue = &self.jobs[position];
            let same_op = queue.next().is_some_and(|next| next.op == traits.op);
            let Some(grant) = same_op.then(|| self.grant(unit, queue)).flatten() else { continue };
            first.get_or_insert(position);
            expected += grant.seconds;
            let (queue, mut granted, mut at) = (&mut self.jobs[position], grant.rows.min(rows_left), 0);
            while granted > 0 && at < queue.open.len() {
                let Piece { work, rows } = queue.open[at].clone();
                if work.traits().op != traits.op {
                    at += 1;
                    continue;
                }
                let fits = |base: Size, rows| (base + work.size(rows)).fits(room);
                let count = longest_fit(rows.start..rows.end.min(rows.start + granted), |rows| fits(used, rows));
                if count > 0 {
                    used = used + work.size(rows.start..rows.start + count);
                    (granted, rows_left) = (granted - count, rows_left - count);
                    boarded.push((queue.job.clone(), queue.take(at, count)));
                } else if fits(overhead, rows.start..rows.start + 1) {
                    (granted, rows_left) = (0, 0);
                } else {
                    // Only so many at a time, since the lock is held.
                    let oversized = rows.take(4096).take_while(|&row| !fits(overhead, row..row + 1)).count();
                    let piece = queue.take(at, oversized);
                    queue.cpu_only.push_back((piece, Origin::Cpu));
                }
            }
        }
        first.inspect(|&position| self.send_to_back(position));

        let pieces: Vec<Piece> = boarded.iter().map(|(_, piece): &(Arc<Shared>, Piece)| piece.clone()).collect();
        if !pieces.is_empty() {
            self.flights.push(Flight::new(unit, boarded, expected));
        }
        pieces
    }

    /// Learns from a launch, and queues its rows again if it failed. Returns the answers if they are still wanted.
    fn land(
        &mut self,
        flight: Flight,
        pieces: &[Piece],
        result: Result<Option<Delivery>, (Fault, bool)>,
        took: Duration,
        slot: &Slot,
    ) -> Option<Delivery> {
        let unit = self.units.get_mut(&flight.unit)?;
        let meter = unit.meters.entry(pieces[0].work.traits().meter).or_default();
        let work = pieces.iter().map(work_of).sum();
        match result {
            Ok(Some(delivery)) => {
                meter.record(work, took.as_secs_f64());
                if unit.is_cpu && flight.pieces.iter().all(|(job, _)| job.plan.backend == Backend::Auto) {
                    unit.rests_until = Some(Instant::now() + took * REST * unit.feeders as u32);
                }
                return (!flight.pieces.is_empty()).then_some(delivery);
            }
            Ok(None) => self.give_to_cpu(flight.pieces, Origin::Cpu),
            Err((_, true)) => {
                meter.ran_out_of_memory(work);
                for (job, piece) in flight.pieces.into_iter().rev() {
                    self.queue(&job).into_iter().for_each(|queue| queue.put_back(piece.clone()));
                }
            }
            Err((fault, false)) => {
                for (job, _) in &flight.pieces {
                    job.fallback.get_or_init(|| slot.retirement().unwrap_or(fault.reason.clone()));
                }
                self.give_to_cpu(flight.pieces, Origin::Redone);
            }
        }
        None
    }
}
