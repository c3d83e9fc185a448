//! Starts and watches worker processes, and owns the state that `gpu_info()` shows.

mod bring_up;
mod cache;
mod drivers;
mod fault;
mod launch;
mod program;
mod registry;
mod report;
mod running;
mod selection;
mod slot;
mod worker;

use std::time::{Duration, Instant};

pub use fault::{Fault, Kind};
pub use launch::{Launch, Size};
pub use program::{Program, Variant};
use registry::{Phase, Registry, registry, shared};
pub use report::{Report, State};
pub use slot::{Slot, Timing};
pub use ufsecp_ipc::Limits;

use crate::settings::{self, Devices};
use crate::sync;

/// Finds the devices and starts `program` on the selected ones. Returns whether that has settled, after waiting up
/// to `timeout`. It always settles within the time limits in the settings.
pub fn start(program: &'static Program, timeout: Duration) -> bool {
    wait_for(program, timeout, |registry| registry.is_settled(program).then_some(())).is_some()
}

/// What a job that asks for `gpu` gets.
pub enum Availability {
    Ready,
    /// A device has been ready, and none is now. Holds each device's state and reason.
    Lost(String),
    NeverReady(String),
}

/// Like [`start`], but returns as soon as one device is ready. `None` while that is still open.
pub fn availability(program: &'static Program, timeout: Duration) -> Option<Availability> {
    registry().advance(program, true);
    wait_for(program, timeout, |registry| match registry.count_ready(program) {
        0 if !registry.is_settled(program) => None,
        0 if registry.ever_ready => Some(Availability::Lost(describe(registry, program))),
        0 => Some(Availability::NeverReady(describe(registry, program))),
        _ => Some(Availability::Ready),
    })
}

/// Starts `program` where it is due, failed devices included once their back-off is over, and hands out the slots
/// that have become ready. Never waits.
pub fn claim(program: &'static Program) -> Vec<Slot> {
    let mut registry = registry();
    if settings::current().devices == Devices::None {
        registry.observe(program);
    } else {
        registry.advance(program, true);
    }
    let units = registry.devices.iter_mut().flat_map(|device| &mut device.units);
    let unclaimed = units.filter(|unit| std::ptr::eq(unit.program, program)).map(|unit| match &mut unit.phase {
        Phase::Ready { unclaimed, .. } => std::mem::take(unclaimed),
        _ => Vec::new(),
    });
    unclaimed.flatten().collect()
}

/// Whether a device is in service for `program`, with its slots claimed or not. Never waits, and starts nothing.
pub fn ready(program: &'static Program) -> bool {
    let mut registry = registry();
    registry.observe(program);
    registry.count_ready(program) > 0
}

/// Forgets recorded failures, so that the next [`start`] tries everything again.
pub fn retry() {
    cache::Cache::open().inspect(cache::Cache::forget_failures).ok();
    registry().forget_failures();
}

/// The rows of `gpu_info()` now, with the state that `program` is in. Never empty.
pub fn reports(program: &'static Program) -> Vec<Report> {
    let mut registry = registry();
    registry.advance(program, false);
    report::reports(&registry, program)
}

/// The text of `ufsecp_backend()` now.
pub fn summary(program: &'static Program) -> String {
    let mut registry = registry();
    registry.advance(program, false);
    report::summary(&registry, program)
}

/// Whether the device with this id has what the variant needs.
pub fn offers(device: u32, variant: &Variant) -> bool {
    registry().devices.get(device as usize).is_some_and(|device| device.target.suits(variant))
}

impl Slot {
    /// A private worker for one variant on the device with this id, built, with its table filled, and not self-tested.
    /// It blocks, and the worker ends with the slot. For diagnostics and benchmarks; call [`start`] first.
    pub fn open(device: u32, program: &'static Program, variant: &Variant) -> Result<Self, Fault> {
        let target = registry().devices.get(device as usize).map(|device| device.target.clone());
        let target = target.ok_or_else(|| Fault::new(Kind::NoDevice, format!("no device has the id {device}")))?;
        let mut bring_up = bring_up::BringUp::new(target, program, None);
        let slot = bring_up.run_untested(variant);
        slot.map_err(|fault| Fault { reason: format!("{fault}\n{}", bring_up.build.log).trim_end().into(), ..fault })
    }
}

fn wait_for<T>(program: &'static Program, timeout: Duration, look: impl Fn(&Registry) -> Option<T>) -> Option<T> {
    let started = Instant::now();
    let mut registry = registry();
    loop {
        registry.advance(program, false);
        let (seen, left) = (look(&registry), timeout.saturating_sub(started.elapsed()));
        if seen.is_some() || left.is_zero() {
            return seen;
        }
        registry = sync::wait(&shared().changed, registry, left.min(Duration::from_millis(100)));
    }
}

fn describe(registry: &Registry, program: &Program) -> String {
    let line = |report: &Report| {
        format!("{}: {} ({})", report.subject(), report.state.name(), report.reason.as_deref().unwrap_or_default())
    };
    let lines: Vec<_> = report::reports(registry, program).iter().map(line).collect();
    format!("no device is ready. {}. See gpu_info()", lines.join("; "))
}
