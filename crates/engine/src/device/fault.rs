//! What went wrong with a driver, and what the user can do about it.

use std::any::Any;

use borsh::{BorshDeserialize, BorshSerialize};
use ufsecp_ipc::{Cause, Failure};

use super::State;

#[derive(BorshSerialize, BorshDeserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    NoLoader,
    NoDriver,
    NoDevice,
    /// No worker process could be started.
    NoWorker,
    /// The device cannot run the program, whatever the variant.
    Unusable,
    Build,
    /// A wrong result, or an error code before the device was ready.
    Wrong,
    /// An error code from a device that was ready.
    Call,
    OutOfMemory,
    Crash,
    /// Someone else ended the worker.
    Killed,
    DriverTimeout,
    BuildTimeout,
}

#[derive(BorshSerialize, BorshDeserialize, Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Fault {
    pub kind: Kind,
    /// One line.
    pub reason: String,
}

impl Fault {
    pub fn new(kind: Kind, reason: impl AsRef<str>) -> Self {
        Self { kind, reason: reason.as_ref().split_whitespace().collect::<Vec<_>>().join(" ") }
    }

    /// The device ran and gave a wrong result.
    pub fn wrong(reason: String) -> Self {
        Self::new(Kind::Wrong, reason)
    }

    /// A launch could not be written or read.
    pub fn from_panic(kind: Kind, panic: &(dyn Any + Send)) -> Self {
        let text = crate::sync::panic_text(panic);
        Self::new(kind, format!("internal error in a launch: {}", text.unwrap_or("unknown")))
    }

    /// The worker's report, as a fault of kind `otherwise` unless its cause says more.
    pub(super) fn from_failure(failure: &Failure, otherwise: Kind) -> Self {
        let kind = match failure.cause {
            Cause::NoLoader => Kind::NoLoader,
            Cause::NoDriver => Kind::NoDriver,
            Cause::NoDevice => Kind::NoDevice,
            Cause::OutOfMemory => Kind::OutOfMemory,
            Cause::Call => otherwise,
        };
        Self::new(kind, &failure.message)
    }

    pub(super) fn state(&self) -> State {
        match self.kind {
            Kind::NoLoader | Kind::NoDriver => State::NoDriver,
            Kind::NoDevice => State::NoDevice,
            Kind::NoWorker | Kind::Unusable | Kind::OutOfMemory => State::Unsupported,
            Kind::Build => State::BuildFailed,
            Kind::Wrong => State::SelfTestFailed,
            Kind::Call | Kind::Crash | Kind::Killed => State::Crashed,
            Kind::DriverTimeout | Kind::BuildTimeout => State::TimedOut,
        }
    }

    /// A few words, for `ufsecp_backend()`.
    pub(super) fn headline(&self) -> &'static str {
        match self.kind {
            Kind::NoLoader => "no OpenCL loader",
            Kind::NoDriver => "OpenCL driver unusable",
            Kind::NoDevice => "no device",
            Kind::NoWorker => "cannot start the worker process",
            Kind::Unusable => "device unsupported",
            Kind::Build => "kernel build failed",
            Kind::Wrong => "self-test failed",
            Kind::Call => "driver failed",
            Kind::OutOfMemory => "out of device memory",
            Kind::Crash => "driver crashed",
            Kind::Killed => "worker was killed",
            Kind::DriverTimeout => "driver timed out",
            Kind::BuildTimeout => "kernel build timed out",
        }
    }

    pub(super) fn hint(&self) -> &'static str {
        match self.kind {
            Kind::NoLoader => {
                "To use a GPU, install the OpenCL loader (ocl-icd-libopencl1 or ocl-icd) and your GPU's OpenCL driver."
            }
            Kind::NoDriver => {
                "To use a GPU, install or repair its OpenCL driver, and remove any .icd file left by an old one."
            }
            Kind::NoDevice => {
                "If this driver is for your GPU, check that this user can open it: the render and video groups, or the container's GPU options. Rusticl needs RUSTICL_ENABLE."
            }
            Kind::NoWorker => {
                "The worker needs a new process, run from memory or from a private cache_dir that allows executables."
            }
            Kind::Unusable => "Update the driver, or try another driver for this device.",
            Kind::Build => {
                "Read build_log, and report it with this row. After a driver change, run gpu_info(retry := true)."
            }
            Kind::Wrong => {
                "The device's results cannot be trusted. Update the driver, undo any overclocking, and run gpu_info(retry := true)."
            }
            Kind::Call | Kind::Crash => {
                "Update the driver and check the system log. gpu_info(retry := true) tries again at once."
            }
            Kind::OutOfMemory => "Close other programs that use this device, and run gpu_info(retry := true).",
            Kind::Killed => {
                "Look for an out-of-memory kill in the system log. gpu_info(retry := true) starts a new worker at once."
            }
            Kind::DriverTimeout => {
                "If the device is only slow or busy, raise the driver_timeout setting, and run gpu_info(retry := true)."
            }
            Kind::BuildTimeout => {
                "If the compiler is only slow, raise the build_timeout setting, and run gpu_info(retry := true)."
            }
        }
    }
}
