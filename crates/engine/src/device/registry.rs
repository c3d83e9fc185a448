//! The state of every driver and device in this process, and the one function that moves it on.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use ufsecp_ipc::DeviceInfo;

use super::bring_up::{BringUp, Build, Target};
use super::drivers::{self, Driver};
use super::fault::{Fault, Kind};
use super::running::Running;
use super::selection::{self, Candidate, Excluded};
use super::worker::Worker;
use super::{Program, Slot};
use crate::settings;
use crate::sync::{PerProcess, lock};

/// Ids follow the order of the drivers, unless one takes longer than this to answer and would hold up the rest.
const ORDERLY_START: Duration = Duration::from_secs(3);
const FIRST_BACK_OFF: Duration = Duration::from_secs(10);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(3600);
/// A device that has worked for this long starts again from the first back-off.
const GOOD_SERVICE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Shared {
    registry: Mutex<Registry>,
    pub changed: Condvar,
}

static SHARED: PerProcess<Shared> = PerProcess::new();

pub fn shared() -> &'static Shared {
    SHARED.get()
}

pub fn registry() -> MutexGuard<'static, Registry> {
    lock(&shared().registry)
}

#[derive(Default)]
pub struct Registry {
    /// When and where the drivers were looked for.
    pub searched: Option<(Instant, String)>,
    pub drivers: Vec<DriverEntry>,
    /// A device's id is its position.
    pub devices: Vec<Device>,
    pub ever_ready: bool,
}

pub struct DriverEntry {
    pub driver: Driver,
    pub listing: Listing,
    /// What it wrote while it listed its devices.
    pub output: String,
    back_off: BackOff,
    /// The worker that listed the devices. Loading a driver can take most of a second, so the first build gets it.
    spare: Option<Worker>,
}

pub enum Listing {
    Due,
    Running,
    /// Devices that have no id yet.
    Found(Vec<DeviceInfo>),
    Registered,
    /// It is no longer installed.
    Removed,
    Failed(Fault),
}

pub struct Device {
    pub target: Target,
    pub driver: usize,
    pub excluded: Option<Excluded>,
    pub units: Vec<Unit>,
}

/// One program on one device.
pub struct Unit {
    pub program: &'static Program,
    pub phase: Phase,
    pub build: Build,
    back_off: BackOff,
    /// Earlier variants gave wrong results in service.
    first_variant: usize,
    trust_records: bool,
}

pub enum Phase {
    Idle,
    Building,
    Ready { running: Arc<Running>, unclaimed: Vec<Slot>, since: Instant },
    Failed(Fault),
}

#[derive(Default)]
struct BackOff {
    failures: u32,
    until: Option<Instant>,
}

impl BackOff {
    fn extend(&mut self) {
        self.until = Some(Instant::now() + (FIRST_BACK_OFF * (1 << self.failures.min(16))).min(LONGEST_BACK_OFF));
        self.failures += 1;
    }

    fn is_over(&self) -> bool {
        self.until.is_none_or(|until| Instant::now() >= until)
    }
}

impl Device {
    pub fn unit(&self, program: &Program) -> Option<&Unit> {
        self.units.iter().find(|unit| std::ptr::eq(unit.program, program))
    }

    pub fn unit_mut(&mut self, program: &'static Program) -> &mut Unit {
        let at = self.units.iter().position(|unit| std::ptr::eq(unit.program, program)).unwrap_or_else(|| {
            let (build, back_off) = Default::default();
            self.units.push(Unit {
                program,
                phase: Phase::Idle,
                build,
                back_off,
                first_variant: 0,
                trust_records: true,
            });
            self.units.len() - 1
        });
        &mut self.units[at]
    }

    /// The phase of `program`, if the device is selected.
    pub fn phase(&self, program: &Program) -> Option<&Phase> {
        self.unit(program).filter(|_| self.excluded.is_none()).map(|unit| &unit.phase)
    }
}

impl Unit {
    fn fail(&mut self, device: &str, fault: Fault) {
        tracing::warn!(target: "ufsecp::device", "{device}: {} kernels are out of use: {fault}. See gpu_info()", self.program.name);
        self.back_off.extend();
        self.phase = Phase::Failed(fault);
    }

    /// Notices a worker that failed in service, and stops one whose device is no longer selected.
    fn check(&mut self, is_selected: bool) {
        let Phase::Ready { running, since, .. } = &self.phase else { return };
        let (running, served) = (running.clone(), since.elapsed());
        if let Some(fault) = running.fault() {
            self.build.note(format_args!("failed in service: {fault}"));
            self.build.quote("the driver wrote", &running.worker.take_output());
            if served > GOOD_SERVICE {
                self.back_off = BackOff::default();
            }
            if let (Kind::Wrong, Some((variant, _))) = (fault.kind, &self.build.variant) {
                self.first_variant = (variant + 1).min(self.program.variants.len() - 1);
            }
            self.fail(&running.device_name, fault.clone());
        } else if !is_selected {
            running.retire(Fault::new(Kind::Killed, "the device is no longer selected"));
            self.phase = Phase::Idle;
        }
    }
}

impl Registry {
    /// Starts whatever is due for `program`, without waiting. Only with `retry_due` is a failure tried again.
    pub fn advance(&mut self, program: &'static Program, retry_due: bool) {
        if self.searched.is_none() {
            self.search();
        }
        for index in 0..self.drivers.len() {
            let entry = &self.drivers[index];
            let is_passing =
                |fault: &Fault| matches!(fault.kind, Kind::NoWorker | Kind::Crash | Kind::Killed | Kind::DriverTimeout);
            match &entry.listing {
                Listing::Due => self.list(index, program),
                Listing::Failed(fault) if retry_due && is_passing(fault) && entry.back_off.is_over() => {
                    self.list(index, program)
                }
                _ => {}
            }
        }
        let impatient = self.searched.as_ref().is_some_and(|(at, _)| at.elapsed() > ORDERLY_START);
        if impatient || !self.is_listing() {
            self.register_devices();
        }
        self.observe(program);
        for id in 0..self.devices.len() {
            let device = &self.devices[id];
            let is_due = |unit: &Unit| match unit.phase {
                Phase::Idle => true,
                Phase::Failed(_) => {
                    retry_due
                        && unit.back_off.is_over()
                        && !selection::twin_in_use(&settings::current().devices, &self.candidates(program), id)
                }
                _ => false,
            };
            if device.excluded.is_none()
                && device.target.info.unusable.is_none()
                && device.unit(program).is_none_or(is_due)
            {
                self.bring_up(id, program);
            }
        }
        for entry in self.drivers.iter_mut().filter(|entry| matches!(entry.listing, Listing::Registered)) {
            entry.spare = None;
        }
    }

    /// Brings the record up to date with the workers and the settings, and starts nothing.
    pub fn observe(&mut self, program: &Program) {
        self.devices.iter_mut().flat_map(|device| &mut device.units).for_each(|unit| unit.check(true));
        let verdicts = selection::select(&settings::current().devices, &self.candidates(program));
        for (device, excluded) in self.devices.iter_mut().zip(verdicts) {
            // Twins are chosen for each program on its own.
            let concerns =
                |unit: &Unit| !matches!(excluded, Some(Excluded::Twin(_))) || std::ptr::eq(unit.program, program);
            device.units.iter_mut().filter(|unit| concerns(unit)).for_each(|unit| unit.check(excluded.is_none()));
            device.excluded = excluded;
        }
    }

    fn is_listing(&self) -> bool {
        self.drivers.iter().any(|entry| matches!(entry.listing, Listing::Running))
    }

    pub fn is_settled(&self, program: &Program) -> bool {
        !self.is_listing() && !self.devices.iter().any(|device| matches!(device.phase(program), Some(Phase::Building)))
    }

    pub fn count_ready(&self, program: &Program) -> usize {
        self.devices.iter().filter(|device| matches!(device.phase(program), Some(Phase::Ready { .. }))).count()
    }

    /// Makes every failed driver and device due, and looks for new drivers.
    pub fn forget_failures(&mut self) {
        self.search();
        for (index, entry) in self.drivers.iter_mut().enumerate() {
            let has_failure = self.devices.iter().filter(|device| device.driver == index).any(|device| {
                device.target.info.unusable.is_some()
                    || device.units.iter().any(|unit| matches!(unit.phase, Phase::Failed(_)))
            });
            if has_failure && matches!(entry.listing, Listing::Registered) {
                (entry.listing, entry.back_off) = (Listing::Due, BackOff::default());
            }
        }
        for unit in self.devices.iter_mut().flat_map(|device| &mut device.units) {
            unit.check(true);
            (unit.back_off, unit.first_variant) = (BackOff::default(), 0);
            if matches!(unit.phase, Phase::Failed(_)) {
                (unit.phase, unit.trust_records) = (Phase::Idle, false);
            }
        }
    }

    /// Makes new drivers due, and failed ones that are still installed.
    fn search(&mut self) {
        let (installed, place) = drivers::installed();
        self.searched = Some((Instant::now(), place));
        for entry in self.drivers.iter_mut().filter(|entry| matches!(entry.listing, Listing::Failed(_))) {
            entry.listing = Listing::Removed;
        }
        for driver in installed {
            match self.drivers.iter_mut().find(|entry| entry.driver.library == driver.library) {
                Some(entry) if matches!(entry.listing, Listing::Removed) => {
                    (entry.driver, entry.listing, entry.back_off) = (driver, Listing::Due, BackOff::default());
                }
                Some(_) => {}
                None => {
                    let (output, back_off) = Default::default();
                    self.drivers.push(DriverEntry { driver, listing: Listing::Due, output, back_off, spare: None });
                }
            }
        }
    }

    fn candidates(&self, program: &Program) -> Vec<Candidate<'_>> {
        let candidates = (0..).zip(&self.devices).map(|(id, device)| {
            let (info, phase) = (&device.target.info, device.unit(program).map(|unit| &unit.phase));
            // On a retry, a device competes with the twin that took over from it.
            let is_retried =
                device.unit(program).is_some_and(|unit| matches!(unit.phase, Phase::Idle) && !unit.trust_records);
            let in_use = is_retried || matches!(phase, Some(Phase::Building | Phase::Ready { .. }));
            let has_failed = info.unusable.is_some() || matches!(phase, Some(Phase::Failed(_)));
            Candidate { id, info, driver: device.driver, in_use, has_failed }
        });
        candidates.collect()
    }

    fn list(&mut self, index: usize, program: &'static Program) {
        let entry = &mut self.drivers[index];
        let driver = entry.driver.clone();
        let started = in_background(program, move || {
            let mut output = String::new();
            let listed = driver.enumerate(&mut output);
            move |registry: &mut Registry| {
                let entry = &mut registry.drivers[index];
                entry.output = output;
                entry.listing = match listed {
                    Ok((worker, devices)) => {
                        entry.spare = Some(worker);
                        Listing::Found(devices)
                    }
                    Err(fault) => {
                        entry.back_off.extend();
                        Listing::Failed(fault)
                    }
                };
            }
        });
        entry.listing = started.map_or_else(Listing::Failed, |()| Listing::Running);
    }

    fn register_devices(&mut self) {
        for (driver, entry) in self.drivers.iter_mut().enumerate() {
            let Listing::Found(found) = &mut entry.listing else { continue };
            for (index, info) in (0..).zip(std::mem::take(found)) {
                match self.devices.iter_mut().find(|device| (device.driver, device.target.index) == (driver, index)) {
                    Some(device) => device.target.info = info,
                    None => {
                        let target = Target { driver: entry.driver.clone(), index, info, counters: Arc::default() };
                        self.devices.push(Device { target, driver, excluded: None, units: Vec::new() });
                    }
                }
            }
            entry.listing = Listing::Registered;
        }
    }

    fn bring_up(&mut self, id: usize, program: &'static Program) {
        let device = &mut self.devices[id];
        let entry = &mut self.drivers[device.driver];
        // The driver is being asked again, and may describe the device anew.
        if matches!(entry.listing, Listing::Running | Listing::Found(_)) {
            return;
        }
        let (target, spare, name) = (device.target.clone(), entry.spare.take(), device.target.info.name.clone());
        let unit = device.unit_mut(program);
        let (first, trust_records) = (unit.first_variant, std::mem::replace(&mut unit.trust_records, true));
        let started = in_background(program, move || {
            let mut bring_up = BringUp::new(target, program, spare);
            let result = bring_up.run(first, trust_records);
            move |registry: &mut Registry| {
                registry.ever_ready |= result.is_ok();
                let name = registry.devices[id].target.info.name.clone();
                let unit = registry.devices[id].unit_mut(program);
                unit.build = bring_up.build;
                match result {
                    Ok(unclaimed) => {
                        tracing::info!(target: "ufsecp::device", "{name}: {} kernels are ready", program.name);
                        unit.phase =
                            Phase::Ready { running: unclaimed[0].running.clone(), unclaimed, since: Instant::now() };
                    }
                    Err(fault) => unit.fail(&name, fault),
                }
            }
        });
        match started {
            Ok(()) => unit.phase = Phase::Building,
            Err(fault) => unit.fail(&name, fault),
        }
    }
}

/// Runs `work` on a new thread. What it returns is applied to the registry, and whatever that makes due is started.
fn in_background<Apply: FnOnce(&mut Registry)>(
    program: &'static Program,
    work: impl FnOnce() -> Apply + Send + 'static,
) -> Result<(), Fault> {
    let run = move || {
        let apply = work();
        let mut registry = registry();
        apply(&mut registry);
        registry.advance(program, false);
        shared().changed.notify_all();
    };
    let thread = std::thread::Builder::new().name("ufsecp-start".into()).spawn(run);
    thread.map(drop).map_err(|error| Fault::new(Kind::NoWorker, format!("cannot start a thread: {error}")))
}
