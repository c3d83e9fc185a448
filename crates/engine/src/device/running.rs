//! A worker with its program built, as its slots share it.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use ufsecp_ipc::DeviceInfo;

use super::damage::Damage;
use super::fault::Fault;
use super::program::Program;
use super::worker::Worker;

/// A device's counters since the process started.
#[derive(Default)]
pub struct Counters {
    pub rows: AtomicU64,
    pub faults: AtomicU64,
    /// The rows that the CPU computed in its place.
    pub fallen_back: AtomicU64,
}

pub struct Running {
    pub worker: Worker,
    pub program: &'static Program,
    pub info: DeviceInfo,
    pub counters: Arc<Counters>,
    pub damage: Damage,
    /// How many of its slots have a launch on the device.
    pub launches: AtomicUsize,
    /// Why it is out of service.
    fault: OnceLock<Fault>,
}

impl Running {
    pub fn new(worker: Worker, program: &'static Program, info: DeviceInfo, counters: Arc<Counters>) -> Self {
        let (damage, launches, fault) = Default::default();
        Self { worker, program, info, counters, damage, launches, fault }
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

    pub fn is_retired(&self) -> bool {
        self.fault.get().is_some() || self.worker.ended("in service").is_some()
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
