//! A worker with its program built, as its slots share it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::Duration;

use ufsecp_ipc::{DeviceInfo, Limits};

use super::Fault;
use super::worker::Worker;
use crate::sync::{self, lock};

/// A launch waits while those on the device add up to this many full slots. A GPU shares its time among its queues,
/// so launches that are all let in also finish together, and the device then idles while all are packed again.
const FULL_DEVICE: f64 = 1.5;

/// A device's counters since the process started.
#[derive(Default)]
pub struct Counters {
    pub rows: AtomicU64,
    pub faults: AtomicU64,
}

pub struct Running {
    pub worker: Worker,
    pub device_name: String,
    pub limits: Limits,
    pub counters: Arc<Counters>,
    /// Whether the device takes one launch at a time.
    is_serial: bool,
    /// Why it is out of service.
    fault: OnceLock<Fault>,
    line: Mutex<Line>,
    moved: Condvar,
}

/// Launches go to the device in the order in which they were packed.
#[derive(Default)]
struct Line {
    arrived: u64,
    admitted: u64,
    on_device: f64,
}

/// A launch's place on the device.
pub struct Turn<'a>(&'a Running, f64);

impl Running {
    pub fn new(worker: Worker, info: DeviceInfo, counters: Arc<Counters>) -> Self {
        // PoCL 3 aborts now and then when two queues run one kernel on grids of different sizes.
        let is_serial = info.limits.is_cpu || info.platform == "Portable Computing Language";
        let (fault, line, moved) = Default::default();
        Self { worker, device_name: info.name, limits: info.limits, counters, is_serial, fault, line, moved }
    }

    /// `fullness` is the share of its slot that the launch fills. The wait is bounded by the other launches' deadlines.
    pub fn wait_for_turn(&self, fullness: f64) -> Turn<'_> {
        let fullness = if self.is_serial { FULL_DEVICE } else { fullness };
        let mut line = lock(&self.line);
        let place = line.arrived;
        line.arrived += 1;
        while line.admitted != place || line.on_device >= FULL_DEVICE {
            line = sync::wait(&self.moved, line, Duration::from_secs(1));
        }
        line.admitted += 1;
        line.on_device += fullness;
        if line.admitted != line.arrived {
            self.moved.notify_all();
        }
        Turn(self, fullness)
    }

    /// Takes the worker out of service. The first reason stands.
    pub fn retire(&self, fault: Fault) -> bool {
        let first = self.fault.set(fault).is_ok();
        self.worker.kill();
        first
    }

    pub fn fail(&self, fault: Fault) {
        if self.retire(fault) {
            self.counters.faults.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub fn fault(&self) -> Option<&Fault> {
        if self.fault.get().is_none()
            && let Some(fault) = self.worker.ended("in service")
        {
            self.fail(fault);
        }
        self.fault.get()
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        lock(&self.0.line).on_device -= self.1;
        self.0.moved.notify_all();
    }
}
