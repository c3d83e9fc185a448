//! Starts and watches worker processes, and owns the state that `gpu_info()` shows.
//!
//! `discovery` follows the drivers and `instance` one program on one device. `registry` holds them all and decides what
//! is due, and `supervisor` does it, on threads that run `bring_up`. `report` puts the registry into words.

mod back_off;
mod bring_up;
mod cache;
mod damage;
mod discovery;
mod drivers;
mod fault;
mod hint;
mod instance;
mod launch;
mod program;
mod registry;
mod report;
mod running;
mod selection;
mod slot;
mod supervisor;
mod worker;

use std::time::Duration;

use bring_up::{BringUp, Build};
pub use fault::{Fault, Kind, State};
pub use launch::{Launch, Size};
pub use program::{Program, Variant};
pub use report::Report;
pub use slot::{Packed, Slot, Timing};
pub use supervisor::{claim, known_ready, retry};
use supervisor::{wait_for, with_registry};
pub use ufsecp_ipc::Limits;

use crate::settings::{self, Backend};

/// Finds the devices and starts `program` on the selected ones. Returns whether that has settled, after waiting up
/// to `timeout`. It always settles, since every call to a driver has a time limit.
pub fn start(program: &'static Program, timeout: Duration) -> bool {
    wait_for(program, false, timeout, |registry| registry.is_settled(program).then_some(())).is_some()
}

/// What a job that asks for `gpu` gets.
pub enum Availability {
    /// A device is in service.
    Ready,
    /// A device has been ready, and none is now. Holds each device's state and reason.
    Lost(String),
    /// No device has been ready in this process. Holds the same.
    NeverReady(String),
}

/// Like [`start`], but returns as soon as one device is ready. `None` while that is still open.
pub fn availability(program: &'static Program, timeout: Duration) -> Option<Availability> {
    if known_ready(program) == Some(true) {
        return Some(Availability::Ready);
    }
    wait_for(program, true, timeout, |registry| match registry.workers(program).len() {
        0 if !registry.is_settled(program) => None,
        0 if registry.ever_ready => Some(Availability::Lost(report::why_none_is_ready(registry, program))),
        0 => Some(Availability::NeverReady(report::why_none_is_ready(registry, program))),
        _ => Some(Availability::Ready),
    })
}

/// The rows of `gpu_info()` now, with the state that `program` is in. Never empty.
pub fn reports(program: &'static Program) -> Vec<Report> {
    wait_for(program, false, Duration::ZERO, |registry| Some(report::reports(registry, program))).unwrap_or_default()
}

/// The text of `ufsecp_backend()`. Unless the `backend` setting rules devices out, it starts them and waits up to `timeout`.
pub fn backend(program: &'static Program, timeout: Duration) -> String {
    if settings::current().backend == Backend::Cpu {
        return format!("cpu ({})", report::BACKEND_IS_CPU);
    }
    start(program, timeout);
    summary(program)
}

/// How many devices are ready now, or why none is.
pub fn summary(program: &'static Program) -> String {
    wait_for(program, false, Duration::ZERO, |registry| Some(report::summary(registry, program))).unwrap_or_default()
}

/// For `gpu_info()`: the CPU computed this many rows of `program`'s, and a device had failed on `redone` of them.
pub(crate) fn count_fallback(program: &Program, on_cpu: u64, redone: u64) {
    with_registry(|registry| registry.count_fallback(program, on_cpu, redone));
}

/// Whether the device with this id has what the variant needs, and gains by it unless the user has named it.
pub fn offers(device: u32, variant: &Variant, is_named: bool) -> bool {
    with_registry(|registry| {
        registry.devices.get(device as usize).is_some_and(|device| device.target.suits(variant, is_named))
    })
}

impl Slot {
    /// A private worker for one variant on the device with this id, built, with its table filled, and not self-tested.
    /// It blocks, and the worker ends with the slot. For diagnostics and benchmarks; call [`start`] first.
    pub fn open(device: u32, program: &'static Program, variant: &Variant) -> Result<Self, Fault> {
        let target = with_registry(|registry| Some(registry.devices.get(device as usize)?.target.clone()));
        let target = target.ok_or_else(|| Fault::new(Kind::NoDevice, format!("no device has the id {device}")))?;
        let mut build = Build::default();
        let slot = BringUp::new(target, program, None, &mut build).run_untested(variant);
        slot.map_err(|fault| Fault { reason: format!("{fault}\n{}", build.log).trim_end().into(), ..fault })
    }
}
