//! What a job asks of the scheduler, and what it is told about an answer.

use crate::settings::Backend;

/// The CPU threads that a job may use. Jobs of one database share its `threads` between them.
#[derive(Clone, Copy, Debug)]
pub struct Cores {
    /// Any number that tells one open database from another.
    pub database: usize,
    /// The most that work for that database at one time.
    pub threads: usize,
}

/// Where a job's rows may go.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// The CPU, devices, or whichever is faster.
    pub backend: Backend,
    /// The most rows in one launch.
    pub batch_size: usize,
    /// With `None`, the thread that waits for the job does the CPU's share itself.
    pub cores: Option<Cores>,
}

impl Plan {
    pub(super) fn threads(&self) -> usize {
        self.cores.map_or(1, |cores| cores.threads.max(1))
    }
}

/// Where an accepted answer came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A launch that passed its checks.
    Device,
    /// The CPU.
    Cpu,
    /// The CPU, after a device failed on the row.
    Redone,
}
