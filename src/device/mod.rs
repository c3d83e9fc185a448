//! Starts and watches worker processes, and owns the state that `gpu_info()` shows.

mod launch;
mod program;
mod report;

use std::time::Duration;

pub use launch::{Launch, Size};
pub use program::{Program, Variant};
pub use report::{Report, State};
pub use ufsecp_protocol::Limits;

/// Finds the devices and starts `program` on the selected ones. Returns whether that has settled, after waiting up
/// to `timeout`. It always settles within the time limits in the settings.
pub fn start(_program: &'static Program, _timeout: Duration) -> bool {
    true
}

/// Forgets recorded failures, so that the next [`start`] tries everything again.
pub fn retry() {}

/// The rows of `gpu_info()` now, with the state that `program` is in. Never empty.
pub fn reports(_program: &'static Program) -> Vec<Report> {
    vec![Report::default()]
}

/// The text of `ufsecp_backend()` now.
pub fn summary(_program: &'static Program) -> String {
    "cpu (this build has no device support)".into()
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Fault {
    pub reason: String,
}

impl Fault {
    /// The device ran and gave a wrong result.
    pub fn wrong(reason: String) -> Self {
        Self { reason }
    }
}

/// How long a launch took.
#[derive(Clone, Debug, Default)]
pub struct Timing {
    pub wall: Duration,
    /// Each step's kernel and its time on the device. Empty except on a slot from [`Slot::open`].
    pub steps: Vec<(String, Duration)>,
}

/// One queue of one worker, with its buffers.
pub struct Slot {
    limits: Limits,
    room: Size,
}

impl Slot {
    /// A private worker for one variant on the device with this id, built, with its table filled, and not self-tested.
    /// It blocks, and the worker ends with the slot. For diagnostics and benchmarks; call [`start`] first.
    pub fn open(_device: u32, _program: &'static Program, _variant: &Variant) -> Result<Self, Fault> {
        Err(Fault::wrong("this build has no device support".into()))
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The most that one launch can hold.
    pub fn room(&self) -> Size {
        self.room
    }

    /// Runs the launch that `write` describes, checks that every work-item ran, and returns its output.
    pub fn run(&mut self, write: impl FnOnce(&mut Launch)) -> Result<(&[u32], Timing), Fault> {
        write(&mut Launch::new(&self.limits, self.room, &mut []));
        Err(Fault::wrong("this build has no device support".into()))
    }
}
