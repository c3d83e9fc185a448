//! What the user can do about a device.
//!
//! A hint's steps are whole statements, so that they can be pasted. `ufsecp doctor` rewrites the two that are made here,
//! [`set`] and [`RETRY`], for the command line.

use std::fmt::Display;
use std::time::Duration;

use super::fault::Kind;
use super::selection::Excluded;
use crate::settings::{self, Backend, Devices};

const RETRY: &str = "FROM gpu_info(retry := true);";

pub const CACHE: &str = "Every process builds the kernels again. Make the cache_dir folder writable by this user alone, or \
                         set UFSECP_CACHE_DIR in the environment to such a folder, and start the program again.";

fn set(name: &str, value: impl Display) -> String {
    format!("run SELECT ufsecp_set('{name}', '{value}');")
}

fn auto_backend() -> String {
    match settings::overrides().backend {
        Some(_) => "run SET ufsecp_backend = 'auto';".into(),
        None => set("backend", "auto"),
    }
}

/// For a device that the `backend` setting keeps idle.
pub fn backend() -> String {
    format!("To let scans use it, {}", auto_backend())
}

/// For a device that the `devices` setting leaves out.
pub fn selection(id: u32, excluded: Excluded) -> String {
    let settings = settings::current();
    let choice = match (excluded, &settings.devices) {
        (Excluded::NotGpu, _) => "all".into(),
        (_, Devices::Ids(ids)) => ids.iter().chain([&id]).map(u32::to_string).collect::<Vec<_>>().join(","),
        _ => id.to_string(),
    };
    let hint = format!("To use it, {}", set("devices", choice));
    if settings.backend == Backend::Cpu { format!("{hint} Then {}", auto_backend()) } else { hint }
}

pub fn skipped_variant() -> String {
    format!("A slower variant is in use, and build_log says why. To try every variant again, run {RETRY}")
}

pub fn fault(kind: Kind) -> String {
    let settings = settings::current();
    let raise = |name, now: Duration| set(name, (4 * now.as_secs()).clamp(120, 86_400));
    let advice: &str = match kind {
        Kind::NoLoader => "To use a GPU, install or repair the system's OpenCL library and your GPU's OpenCL driver.",
        Kind::NoDriver => {
            "To use a GPU, install or repair its OpenCL driver, and remove any .icd file or registry entry left by an old one."
        }
        // A process keeps the groups and the environment that it started with, so a retry would not help.
        Kind::NoDevice => {
            return "If this driver is for your GPU, let this user open it: join the render and video groups, or pass the GPU \
                    to the container. Rusticl also needs its driver's name in the environment, as in RUSTICL_ENABLE=radeonsi. \
                    Then log in again, and start the program again."
                .into();
        }
        Kind::NoWorker => {
            "Let this program start a new process, from memory or from a private cache_dir that allows executables."
        }
        Kind::Unusable => "Update the driver, or install another driver for this device.",
        Kind::NoContext => {
            "An NVIDIA card in exclusive-process mode takes one context, and the scan and the curve functions need one each. \
             As root, end that mode with nvidia-smi -c DEFAULT. Otherwise update the driver."
        }
        Kind::Reset => {
            "Look for a GPU reset in the system log, and close other programs that fill the device's memory."
        }
        Kind::Internal => return "This is a bug in ufsecp. Please report it with these details.".into(),
        Kind::Build => "Please report it with these details and build_log. Another version of the driver may work.",
        Kind::Wrong | Kind::Damaged => {
            "The device's results cannot be trusted. Update the driver, and undo any overclocking."
        }
        Kind::Call | Kind::Crash => "Check the system log, and update the driver.",
        Kind::OutOfMemory => "Close other programs that use this device.",
        Kind::Killed => "Look for an out-of-memory kill in the system log, and free some memory.",
        Kind::DriverTimeout => {
            &format!("If the device is only slow or busy, {}", raise("driver_timeout", settings.driver_timeout))
        }
        Kind::BuildTimeout => {
            &format!("If the compiler is only slow, {}", raise("build_timeout", settings.build_timeout))
        }
    };
    format!("{advice} Then run {RETRY}")
}
