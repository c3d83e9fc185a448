//! The messages between ufsecp and its worker process.
//!
//! The host sends a [`Request`] on the control channel and gets one [`Answer`]. Each slot has a channel of its own,
//! which carries [`Run`]s, and shared memory laid out by [`Buffers`].

mod channel;
#[cfg_attr(unix, path = "os/unix/mod.rs")]
#[cfg_attr(not(unix), path = "os/unsupported.rs")]
pub mod os;

use std::ops::Range;

use borsh::{BorshDeserialize, BorshSerialize};
pub use channel::Channel;

/// The most steps that an operation may put in one launch.
pub const MAX_STEPS: usize = 250;
/// The counters of one step, as in `kernels/launch.cl`.
pub const PROOF_LANES: usize = 64;
/// Row 0 holds the checksums, and one more step than the operation's computes them.
pub const PROOF_WORDS: usize = (MAX_STEPS + 2) * PROOF_LANES;

#[derive(BorshSerialize, BorshDeserialize, Debug)]
pub enum Request {
    /// Loads this driver and answers [`Reply::Devices`]. `None` leaves the choice to the system's loader.
    Enumerate {
        library: Option<String>,
    },
    /// Creates a context on the device at this index of [`Reply::Devices`].
    Open {
        device: u32,
    },
    Build {
        code: Code,
        options: String,
    },
    /// Answers [`Reply::Binary`] for the program that was built.
    Binary,
    Table {
        words: u32,
    },
    /// Followed by the slot's channel and its shared memory. With `timed`, each run reports its steps' times.
    Slot {
        buffers: Buffers,
        timed: bool,
    },
}

#[derive(BorshSerialize, BorshDeserialize, Debug)]
pub enum Code {
    Source(String),
    Binary(Vec<u8>),
}

#[derive(BorshSerialize, BorshDeserialize, Debug)]
pub enum Reply {
    Done,
    Devices(Vec<DeviceInfo>),
    Built {
        log: String,
    },
    Binary(Vec<u8>),
    /// Nanoseconds on the device for each step, if the slot is timed.
    Ran(Vec<u64>),
}

pub type Answer = Result<Reply, Failure>;

#[derive(BorshSerialize, BorshDeserialize, Debug)]
pub struct Failure {
    pub cause: Cause,
    /// One line: the call and the error's name.
    pub message: String,
    /// The compiler's output.
    pub log: String,
}

#[derive(BorshSerialize, BorshDeserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    NoLoader,
    /// The driver's library does not load, or offers no platform.
    NoDriver,
    NoDevice,
    OutOfMemory,
    /// Any other error code.
    Call,
}

impl Failure {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), log: String::new() }
    }
}

/// A device as its driver describes it.
#[derive(BorshSerialize, BorshDeserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceInfo {
    pub platform: String,
    pub platform_version: String,
    pub name: String,
    pub vendor: String,
    pub vendor_id: u32,
    pub driver_version: String,
    pub opencl_c_version: String,
    pub extensions: String,
    pub is_gpu: bool,
    /// PCI domain, bus and device.
    pub pci: Option<[u32; 3]>,
    pub uuid: Option<[u8; 16]>,
    pub limits: Limits,
    /// Why no program can run on it.
    pub unusable: Option<String>,
}

/// A slot's buffer lengths in words. Its shared memory holds the proof, the output and the input.
#[derive(BorshSerialize, BorshDeserialize, Clone, Copy, Debug)]
pub struct Buffers {
    pub input: u32,
    pub scratch: u32,
    pub output: u32,
}

impl Buffers {
    const PAGE: usize = 1024;

    pub fn proof_range(self) -> Range<usize> {
        0..PROOF_WORDS
    }

    pub fn output_range(self) -> Range<usize> {
        Self::after(self.proof_range(), self.output)
    }

    pub fn input_range(self) -> Range<usize> {
        Self::after(self.output_range(), self.input)
    }

    pub fn shared_words(self) -> usize {
        self.input_range().end.next_multiple_of(Self::PAGE)
    }

    fn after(previous: Range<usize>, words: u32) -> Range<usize> {
        let start = previous.end.next_multiple_of(Self::PAGE);
        start..start + words as usize
    }
}

/// Uploads `input` words, runs the steps, and downloads `output` words and the proof.
#[derive(BorshSerialize, BorshDeserialize, Debug)]
pub struct Run {
    pub nonce: u32,
    /// Proof counters keep their values from run to run. This uploads them first.
    pub upload_proof: bool,
    pub input: u32,
    pub output: u32,
    /// Step i has row i + 1 of the proof.
    pub steps: Vec<Step>,
}

/// What a device says it can do.
#[derive(BorshSerialize, BorshDeserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub is_cpu: bool,
    pub compute_units: u32,
    pub memory_bytes: u64,
    pub max_allocation: u64,
    pub cache_bytes: u64,
    pub local_memory_bytes: u64,
    /// The smaller of the work-group limit and the first dimension's work-item limit.
    pub max_group: u32,
}

/// One kernel over a range of work-items.
#[derive(BorshSerialize, BorshDeserialize, Clone, Debug)]
pub struct Step {
    pub kernel: String,
    pub items: u32,
    /// An upper bound on the work-group size.
    pub group: u32,
    pub args: [u32; 16],
}
