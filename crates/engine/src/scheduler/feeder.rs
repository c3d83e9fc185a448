//! The devices' side: one thread for each slot, which runs the launches that the scheduler gives it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::device::{Description, SlotId};
use super::plan::Plan;
use super::state::Outcome;
use super::threads::{Event, LOOK_AGAIN, Next, OpenJob, scheduler};
use super::work::{Feeder, Part, Span, Work};
use crate::device::{self, Fault, Kind, Program, Slot};
use crate::settings::Backend;
use crate::sync::{PerProcess, lock};

/// A slot that has been idle for this long is wiped.
const WIPE_AFTER: Duration = Duration::from_millis(20);
/// How often an idle feeder looks whether its worker is still in service.
const IDLE_CHECK: Duration = Duration::from_secs(1);
/// A launch this small that runs out of memory takes the device out of service.
const FEWEST_ROWS: usize = 4;
/// A feeder rechecks up to this much work itself, which is quicker than waking the pool.
const OWN_RECHECKS: f64 = 32.0;

/// Held from claiming slots until the scheduler has them, so that no job sees a ready device that has no slot.
/// Holds the number of slots claimed so far.
static CLAIMING: PerProcess<Mutex<usize>> = PerProcess::new();

/// Starts `program` on the devices where that is due, and a feeder for each slot that has become ready.
pub fn start_new_slots(program: &'static Program) {
    let mut claimed = lock(CLAIMING.get());
    for slot in device::claim(program) {
        *claimed += 1;
        let (is_cpu, is_serial) = (slot.limits().is_cpu, slot.is_serial());
        let description = Description { id: slot.worker_id(), program, room: slot.room(), is_cpu, is_serial };
        let id = scheduler().add_slot(description, *claimed, Instant::now());
        if let Err(error) = std::thread::Builder::new().name("ufsecp-feeder".into()).spawn(move || serve(id, slot)) {
            scheduler().remove_slot(id, &format!("no thread could be started for a device: {error}"), Instant::now());
        }
    }
}

/// The CPU can still answer the slot's rows, so a panic here is the device's fault and not the query's.
fn serve(id: SlotId, mut slot: Slot) {
    if let Err(fault) = Fault::catch("running a launch", || feed(id, &mut slot)) {
        slot.fail(fault);
    }
    let reason = slot.retirement().unwrap_or_default();
    scheduler().remove_slot(id, &reason, Instant::now());
}

/// Ends when the worker is out of service.
fn feed(id: SlotId, slot: &mut Slot) -> Result<(), Fault> {
    let mut last_used = Instant::now();
    while slot.retirement().is_none() {
        let patience = if slot.is_dirty() { WIPE_AFTER.saturating_sub(last_used.elapsed()) } else { IDLE_CHECK };
        if slot.owes_repair() {
            without_rows(id, || slot.repair())?;
        } else if let Some(work) = wait_for_work(id, patience) {
            // The first call may compute an operation's known answers.
            let overhead = work.overhead();
            // Another slot may have seen the worker fail while this one waited.
            if slot.retirement().is_none() {
                let spans = scheduler().take_launch(id, work.traits(), overhead, Instant::now());
                drop(work);
                launch(id, spans, slot);
                last_used = Instant::now();
            }
        } else if slot.is_dirty() && last_used.elapsed() >= WIPE_AFTER {
            without_rows(id, || slot.wipe().or_else(|fault| slot.absorb(fault, Instant::now())))?;
        }
    }
    Ok(())
}

/// Gives a launch that answers nothing its turn on the device.
fn without_rows(id: SlotId, launch: impl FnOnce() -> Result<(), Fault>) -> Result<(), Fault> {
    scheduler().take_wipe(id, Instant::now());
    id.wait_for_turn();
    launch()?;
    scheduler().finish_launch(id, Outcome::NoAnswers, Instant::now());
    Ok(())
}

fn wait_for_work(id: SlotId, timeout: Duration) -> Option<Arc<dyn Work>> {
    let mut locked = scheduler();
    if locked.next_for_device(id.device, Instant::now()).is_none() {
        locked = locked.wait(Event::Launch(id.device), timeout);
    }
    let work = locked.next_for_device(id.device, Instant::now()).cloned();
    // The other slots are woken once this one has taken its rows.
    locked.unlock_unchanged();
    work
}

fn launch(id: SlotId, spans: Vec<Span>, slot: &mut Slot) {
    let Some((work, _)) = spans.first() else { return };
    let (started, rows) = (Instant::now(), spans.iter().map(|(_, rows)| rows.len()).sum::<usize>());
    let outcome = match work.run_on_device(&spans, slot, &id) {
        Ok(None) => Outcome::NoAnswers,
        Ok(Some(checked)) => {
            if let rows @ 1.. = checked.redone.len() {
                slot.note_damage(rows, "a row failed its check", started);
            }
            Outcome::Answered(checked)
        }
        Err(fault) if fault.kind == Kind::OutOfMemory && rows > FEWEST_ROWS => {
            slot.count_fault();
            Outcome::OutOfMemory
        }
        Err(fault) => {
            let reason = slot.describe(&fault);
            slot.absorb(fault, started).unwrap_or_else(|fault| slot.fail(fault));
            Outcome::Failed(slot.retirement().unwrap_or(reason))
        }
    };
    tracing::trace!(target: "ufsecp::engine", rows, pieces = spans.len(), with_checks = ?started.elapsed(), "launch");
    // So that whoever collects a batch is its only owner, and can use its memory again.
    drop(spans);
    let mut locked = scheduler();
    // Counted before the lock is let go, so that a query that has ended sees all its rows in `gpu_info()`.
    slot.count_rows(locked.finish_launch(id, outcome, Instant::now()));
}

impl Feeder for SlotId {
    fn wait_for_turn(&self) {
        let mut locked = scheduler();
        while !locked.try_start(*self, Instant::now()) {
            locked = locked.wait(Event::Turn(*self), IDLE_CHECK);
        }
    }

    fn end_turn(&self) {
        scheduler().stop(*self, Instant::now());
    }

    fn is_auto(&self) -> bool {
        scheduler().is_auto(*self)
    }

    /// The rechecks are a job of their own, on the cores of a job that the launch serves.
    fn recheck(&self, batches: Vec<Arc<dyn Work>>) -> Option<Vec<Vec<Part>>> {
        let mut answers: Vec<_> = batches.iter().map(|_| Vec::new()).collect();
        if batches.is_empty() {
            return Some(answers);
        }
        let work: f64 = batches.iter().map(|batch| batch.rows() as f64 * batch.traits().cost).sum();
        let cores = scheduler().wanted_by(*self)?.cores.filter(|_| work > OWN_RECHECKS);
        let job = OpenJob::new(Plan { backend: Backend::Cpu, batch_size: usize::MAX, cores });
        let mut locked = scheduler();
        batches.into_iter().enumerate().for_each(|(index, batch)| locked.submit(job.id, batch, Box::new(index), 0));
        drop(locked);
        loop {
            match job.next(false, LOOK_AGAIN) {
                Next::Done(entry) => answers[*entry.attachment.downcast::<usize>().expect("an index")] = entry.parts,
                Next::Empty => return Some(answers),
                Next::NotYet | Next::Room => _ = scheduler().wanted_by(*self)?,
            }
        }
    }
}
