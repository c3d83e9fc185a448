//! What users are told about devices.

use std::sync::atomic::Ordering;

use super::Program;
use super::bring_up::Build;
use super::fault::{Fault, Kind};
use super::registry::{Device, DriverEntry, Listing, Phase, Registry};
use super::selection::Excluded;
use crate::settings::{self, Devices};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    Ready,
    Building,
    NotSelected,
    Unsupported,
    BuildFailed,
    SelfTestFailed,
    Crashed,
    TimedOut,
    #[default]
    NoDriver,
    NoDevice,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Building => "building",
            Self::NotSelected => "not_selected",
            Self::Unsupported => "unsupported",
            Self::BuildFailed => "build_failed",
            Self::SelfTestFailed => "self_test_failed",
            Self::Crashed => "crashed",
            Self::TimedOut => "timed_out",
            Self::NoDriver => "no_driver",
            Self::NoDevice => "no_device",
        }
    }
}

/// One row of `gpu_info()`.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub id: Option<u32>,
    pub platform: Option<String>,
    pub device: Option<String>,
    pub vendor: Option<String>,
    pub driver_version: Option<String>,
    pub opencl_c_version: Option<String>,
    pub driver: Option<String>,
    pub kind: Option<&'static str>,
    pub compute_units: Option<u32>,
    pub memory_bytes: Option<u64>,
    pub state: State,
    pub reason: Option<String>,
    pub hint: Option<String>,
    pub kernel_variant: Option<String>,
    pub build_seconds: Option<f64>,
    pub from_cache: Option<bool>,
    pub build_log: Option<String>,
    pub rows_processed: u64,
    pub faults: u64,
}

impl Report {
    fn with_fault(self, fault: &Fault) -> Self {
        Self { state: fault.state(), reason: Some(fault.reason.clone()), hint: Some(fault.hint().into()), ..self }
    }

    fn building(self, reason: &str) -> Self {
        Self { state: State::Building, reason: Some(reason.into()), ..self }
    }

    /// The device's name, or else the driver's.
    pub(super) fn subject(&self) -> &str {
        self.device.as_deref().or(self.driver.as_deref()).unwrap_or("OpenCL")
    }
}

/// A row of `gpu_info()` with the fault behind it, if there is one.
struct Row {
    report: Report,
    fault: Option<Fault>,
}

impl Row {
    fn new(report: Report, fault: Option<Fault>) -> Self {
        Self { report: fault.iter().fold(report, Report::with_fault), fault }
    }
}

fn driver_log(entry: &DriverEntry) -> Build {
    let mut log = Build::default();
    log.quote("the driver wrote, while it listed its devices", &entry.output);
    log
}

fn device_row(id: u32, device: &Device, entry: &DriverEntry, program: &Program) -> Row {
    let (info, counters) = (&device.target.info, &device.target.counters);
    let build = device.unit(program).map(|unit| &unit.build);
    let log = device.units.iter().fold(driver_log(entry).log, |log, unit| log + &unit.build.log);
    let report = Report {
        id: Some(id),
        platform: Some(info.platform.clone()),
        device: Some(info.name.clone()),
        vendor: Some(info.vendor.clone()),
        driver_version: Some(info.driver_version.clone()),
        opencl_c_version: Some(info.opencl_c_version.clone()),
        driver: entry.driver.library.clone(),
        kind: Some(if info.is_gpu {
            "gpu"
        } else if info.limits.is_cpu {
            "cpu"
        } else {
            "accelerator"
        }),
        compute_units: Some(info.limits.compute_units),
        memory_bytes: Some(info.limits.memory_bytes),
        kernel_variant: build.and_then(|build| Some(build.variant.clone()?.1)),
        build_seconds: build.and_then(|build| build.seconds),
        from_cache: build.and_then(|build| build.from_cache),
        build_log: (!log.is_empty()).then_some(log),
        rows_processed: counters.rows.load(Ordering::Relaxed),
        faults: counters.faults.load(Ordering::Relaxed),
        ..Report::default()
    };
    if let Some(excluded) = &device.excluded {
        let choice = if *excluded == Excluded::NotGpu { "'all'".into() } else { format!("'{id}'") };
        let hint = Some(format!("To use it, call ufsecp_set('devices', {choice})."));
        return Row::new(Report { state: State::NotSelected, reason: Some(excluded.reason()), hint, ..report }, None);
    }
    match (&info.unusable, device.phase(program)) {
        (Some(reason), _) => Row::new(report, Some(Fault::new(Kind::Unusable, reason))),
        (_, Some(Phase::Failed(fault))) => Row::new(report, Some(fault.clone())),
        (_, Some(Phase::Ready { .. })) => {
            let other = device.units.iter().find_map(|unit| match &unit.phase {
                Phase::Failed(fault) => Some((unit.program.name, fault)),
                _ => None,
            });
            let reason = other.map(|(name, fault)| format!("its {name} kernels are out of use: {fault}"));
            let hint = other.map(|(_, fault)| fault.hint().into());
            Row::new(Report { state: State::Ready, reason, hint, ..report }, None)
        }
        _ => Row::new(report.building("its kernels are being built and tested"), None),
    }
}

fn driver_row(entry: &DriverEntry) -> Option<Row> {
    let log = driver_log(entry).log;
    let report = Report {
        driver: entry.driver.library.clone(),
        build_log: (!log.is_empty()).then_some(log),
        ..Report::default()
    };
    match &entry.listing {
        Listing::Registered | Listing::Removed => None,
        Listing::Failed(fault) if entry.driver.is_merely_absent(fault) => None,
        // These are the same for every driver.
        Listing::Failed(fault) if matches!(fault.kind, Kind::NoLoader | Kind::NoWorker) => {
            Some(Row::new(Report::default(), Some(fault.clone())))
        }
        Listing::Failed(fault) => Some(Row::new(report, Some(fault.clone()))),
        _ => Some(Row::new(report.building("the drivers are listing their devices"), None)),
    }
}

fn rows(registry: &Registry, program: &Program) -> Vec<Row> {
    let devices = (0..).zip(&registry.devices);
    let mut rows: Vec<_> =
        devices.map(|(id, device)| device_row(id, device, &registry.drivers[device.driver], program)).collect();
    rows.extend(registry.drivers.iter().filter_map(driver_row));
    let anonymous = |row: &Row| row.report.id.is_none() && row.report.driver.is_none();
    rows.dedup_by(|a, b| anonymous(a) && anonymous(b) && a.report.reason == b.report.reason);
    if rows.is_empty() {
        let place = registry.searched.as_ref().map_or("", |(_, place)| place);
        let fault = Fault::new(Kind::NoDriver, format!("no OpenCL driver is registered in {place}"));
        rows.push(Row::new(Report::default(), Some(fault)));
    }
    rows
}

pub(super) fn reports(registry: &Registry, program: &Program) -> Vec<Report> {
    rows(registry, program).into_iter().map(|row| row.report).collect()
}

pub(super) fn summary(registry: &Registry, program: &Program) -> String {
    match registry.count_ready(program) {
        0 => format!("cpu ({})", why_cpu(&rows(registry, program))),
        1 => "opencl (1 device)".into(),
        ready => format!("opencl ({ready} devices)"),
    }
}

fn why_cpu(rows: &[Row]) -> String {
    let setting = &settings::current().devices;
    let trouble = |row: &Row| {
        let what = match &row.fault {
            Some(fault) if fault.kind != Kind::NoDevice || row.report.id.is_some() => fault.headline(),
            None if row.report.state == State::Building => "still starting",
            _ => return None,
        };
        Some(match (&row.report.id, &row.report.driver, &row.fault) {
            (None, None, Some(Fault { kind: Kind::NoDriver, .. })) => "no OpenCL driver".into(),
            (None, None, _) => what.into(),
            _ => format!("{}: {what}", row.report.subject()),
        })
    };
    let troubles: Vec<String> = rows.iter().filter_map(trouble).collect();
    match setting {
        Devices::None => Excluded::ByNone.reason(),
        _ if !troubles.is_empty() => format!("{}, see gpu_info()", troubles.join("; ")),
        Devices::Ids(_) => "the devices setting names no device that exists, see gpu_info()".into(),
        _ => "no GPU detected".into(),
    }
}
