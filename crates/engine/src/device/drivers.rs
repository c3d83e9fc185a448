//! Finds the installed OpenCL drivers, and asks each for its devices in a process of its own.

use std::env;
use std::path::{Path, PathBuf};

use ufsecp_ipc::{Cause, DeviceInfo, Reply, Request, os};

use super::fault::{Fault, Kind};
use super::worker::{Deadline, Worker};

/// NVIDIA's containers often have this library and no `.icd` file for it.
const NVIDIA: &str = "libnvidia-opencl.so.1";

#[derive(Clone, Debug)]
pub struct Driver {
    /// `None` leaves the choice to the system's loader.
    pub library: Option<String>,
    /// Nothing says that it is installed, so its absence is no fault.
    is_guess: bool,
    /// Why its registration cannot be used.
    pub problem: Option<Fault>,
}

impl Driver {
    fn named(library: impl Into<String>) -> Self {
        Self { library: Some(library.into()), is_guess: false, problem: None }
    }

    fn from_icd_file(file: &Path) -> Self {
        let text = std::fs::read(file).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let named = |text: &str| {
            let mut lines = text.split(['\n', '\0']).map(|line| line.trim_start_matches('\u{feff}').trim());
            lines.find(|line| !line.is_empty()).map(Self::named)
        };
        let problem = match text.as_deref().map(named) {
            Ok(Some(driver)) => return driver,
            Ok(None) => format!("{} names no library", file.display()),
            Err(error) => format!("cannot read {}: {error}", file.display()),
        };
        Self { problem: Some(Fault::new(Kind::NoDriver, problem)), ..Self::named(file.to_string_lossy()) }
    }

    /// A new worker with this driver loaded. `output` receives what the driver wrote meanwhile.
    pub fn enumerate(&self, output: &mut String) -> Result<(Worker, Vec<DeviceInfo>), Fault> {
        if let Some(problem) = &self.problem {
            return Err(problem.clone());
        }
        let worker = Worker::start(self.library.as_deref())?;
        let answer = worker.request(
            &Request::Enumerate { library: self.library.clone() },
            "listing devices",
            Deadline::driver(),
        );
        output.push_str(&worker.take_output());
        match answer? {
            Ok(Reply::Devices(devices)) => Ok((worker, devices)),
            Ok(_) => Err(Fault::new(Kind::Crash, "the worker sent no device list")),
            Err(failure) if failure.cause == Cause::OutOfMemory => {
                // This is how Intel's GPU driver says that there is no Intel GPU.
                let is_intel = self.library.as_ref().is_some_and(|library| library.contains("libigdrcl"));
                Err(Fault::new(if is_intel { Kind::NoDevice } else { Kind::NoDriver }, failure.message))
            }
            Err(failure) => Err(Fault::from_failure(&failure, Kind::NoDriver)),
        }
    }

    /// Whether the fault says only that a guess was wrong, and not that the library is broken or lacks another.
    pub fn is_merely_absent(&self, fault: &Fault) -> bool {
        self.is_guess && fault.reason.contains(&format!("{NVIDIA}: cannot open shared object file: No such file"))
    }

    /// Changes when the library is replaced, as far as its name lets that be seen.
    pub fn stamp(&self) -> String {
        let file = self
            .library
            .as_deref()
            .map(Path::new)
            .filter(|path| path.is_absolute())
            .and_then(|path| path.metadata().ok());
        format!("{:?} {:?}", self.library, file.map(|file| (file.len(), file.modified().ok())))
    }
}

/// The drivers that the environment and the system register, in the loaders' order, and where they were looked for.
pub fn installed() -> (Vec<Driver>, String) {
    let Some(default_folder) = os::VENDORS_FOLDER else {
        return (vec![Driver { library: None, is_guess: false, problem: None }], os::LOADER.into());
    };
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    let folder = PathBuf::from(variable("OPENCL_VENDOR_PATH").unwrap_or(default_folder.into()));
    let chosen = variable("OCL_ICD_VENDORS").map(PathBuf::from);
    let place = chosen.as_ref().unwrap_or(&folder);

    let filenames = variable("OCL_ICD_FILENAMES").unwrap_or_default();
    let listed = env::split_paths(&filenames).filter(|name| !name.as_os_str().is_empty());
    let mut drivers: Vec<_> = listed.map(|name| Driver::named(name.to_string_lossy())).collect();
    if is_icd_file(place) {
        drivers.push(Driver::from_icd_file(&if place.exists() { place.clone() } else { folder.join(place) }));
    } else if let Ok(entries) = place.read_dir() {
        let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(|path| is_icd_file(path)).collect();
        files.sort();
        drivers.extend(files.iter().map(|file| Driver::from_icd_file(file)));
    } else if chosen.is_some() {
        drivers.push(Driver::named(place.to_string_lossy()));
    }
    let has_nvidia =
        drivers.iter().flat_map(|driver| &driver.library).any(|library| library.contains("libnvidia-opencl"));
    if chosen.is_none() && !has_nvidia {
        drivers.push(Driver { is_guess: true, ..Driver::named(NVIDIA) });
    }

    let mut seen = std::collections::HashSet::new();
    drivers.retain(|driver| seen.insert(driver.library.clone()));
    (drivers, place.display().to_string())
}

fn is_icd_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "icd") && !path.is_dir()
}
