//! The messages between the host and a worker.
//!
//! The host sends a [`Request`] on the control channel and gets one [`Answer`]. Each slot has a channel of its own,
//! which carries [`Run`]s, and shared memory laid out by [`Buffers`].

use std::ops::Range;

use borsh::{BorshDeserialize, BorshSerialize};

/// The most steps that an operation may put in one launch.
pub const MAX_STEPS: usize = 250;
/// The counters of one step, as in `kernels/launch.cl`.
pub const PROOF_LANES: usize = 256;
/// Row 0 holds the checksums, and one more step than the operation's computes them.
pub const PROOF_WORDS: usize = (MAX_STEPS + 2) * PROOF_LANES;

/// What the host asks on the control channel, in the order in which it asks.
#[derive(BorshSerialize, BorshDeserialize, Debug)]
pub enum Request {
    /// Loads a library and answers [`Reply::Devices`].
    Enumerate(Source),
    /// Creates a context.
    Open {
        /// An index into [`Reply::Devices`].
        device: u32,
    },
    /// Builds the worker's one program and answers [`Reply::Built`].
    Build {
        /// The program.
        code: Code,
        /// The compiler's options.
        options: String,
    },
    /// Answers [`Reply::Binary`] for the program that was built.
    Binary,
    /// Allocates the buffer that all slots share.
    Table {
        /// Its length.
        words: u32,
    },
    /// Followed by the slot's channel and its shared memory.
    Slot {
        /// The lengths of its buffers.
        buffers: Buffers,
        /// Whether each run reports its steps' times.
        timed: bool,
    },
}

/// Where a worker's devices come from.
#[derive(BorshSerialize, BorshDeserialize, Clone, Debug)]
pub enum Source {
    /// This driver's library, and no other.
    Driver(String),
    /// The system's loader.
    Loader {
        /// Libraries whose devices are left out, since they have workers of their own.
        except: Vec<String>,
    },
}

/// A program to build.
#[derive(BorshSerialize, BorshDeserialize, Debug)]
pub enum Code {
    /// OpenCL C.
    Source(String),
    /// What [`Reply::Binary`] held after an earlier build.
    Binary(Vec<u8>),
}

/// What a worker says when all went well.
#[derive(BorshSerialize, BorshDeserialize, Debug)]
pub enum Reply {
    /// There is nothing more to say.
    Done,
    /// At least one device.
    Devices(Vec<DeviceInfo>),
    /// The program was built.
    Built {
        /// The compiler's output.
        log: String,
    },
    /// The program, in the driver's own format.
    Binary(Vec<u8>),
    /// Nanoseconds on the device for each step, if the slot is timed.
    Ran(Vec<u64>),
}

/// What a worker says to each [`Request`] and each [`Run`].
pub type Answer = Result<Reply, Failure>;

/// An error that the driver returned, and that the worker survived.
#[derive(BorshSerialize, BorshDeserialize, Debug)]
pub struct Failure {
    /// Its kind.
    pub cause: Cause,
    /// One line: the call and the error's name.
    pub message: String,
    /// The compiler's output.
    pub log: String,
}

/// The kinds of [`Failure`] that the host tells apart.
#[derive(BorshSerialize, BorshDeserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The system's loader does not load.
    NoLoader,
    /// The driver's library does not load, or is no driver.
    NoDriver,
    /// The driver offers no platform, or no device.
    NoDevice,
    /// An allocation failed.
    OutOfMemory,
    /// Any other error code.
    Call,
    /// `CL_OUT_OF_RESOURCES`, which drivers give both for a lack of memory and for a device that was reset.
    OutOfResources,
}

impl Failure {
    /// A failure with no log.
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), log: String::new() }
    }
}

/// A device as its driver describes it. A text that the driver does not give is empty.
#[derive(BorshSerialize, BorshDeserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceInfo {
    /// `CL_PLATFORM_NAME`
    pub platform: String,
    /// `CL_PLATFORM_VERSION`
    pub platform_version: String,
    /// `CL_DEVICE_NAME`
    pub name: String,
    /// `CL_DEVICE_VENDOR`
    pub vendor: String,
    /// `CL_DEVICE_VENDOR_ID`
    pub vendor_id: u32,
    /// `CL_DRIVER_VERSION`
    pub driver_version: String,
    /// `CL_DEVICE_OPENCL_C_VERSION`
    pub opencl_c_version: String,
    /// `CL_DEVICE_EXTENSIONS`, split by spaces.
    pub extensions: String,
    /// Whether its type includes `CL_DEVICE_TYPE_GPU`.
    pub is_gpu: bool,
    /// PCI domain, bus and device.
    pub pci: Option<[u32; 3]>,
    /// `CL_DEVICE_UUID_KHR`
    pub uuid: Option<[u8; 16]>,
    /// What it can do.
    pub limits: Limits,
    /// Why no program can run on it.
    pub unusable: Option<String>,
}

/// What a device says it can do.
#[derive(BorshSerialize, BorshDeserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// Whether it runs on the host's own cores.
    pub is_cpu: bool,
    /// At least 1.
    pub compute_units: u32,
    /// Its global memory.
    pub memory_bytes: u64,
    /// The most bytes in one buffer.
    pub max_allocation: u64,
    /// The smaller of the work-group limit and the first dimension's work-item limit.
    pub max_group: u32,
}

/// A slot's buffer lengths in words. Its shared memory holds the proof, the output and the input.
#[derive(BorshSerialize, BorshDeserialize, Clone, Copy, Debug)]
pub struct Buffers {
    /// Uploaded before a run.
    pub input: u32,
    /// Stays on the device.
    pub scratch: u32,
    /// Downloaded after a run.
    pub output: u32,
}

impl Buffers {
    const PAGE: usize = 1024;

    /// The words of the shared memory that hold the proof.
    pub fn proof_range(self) -> Range<usize> {
        0..PROOF_WORDS
    }

    /// The words of the shared memory that hold the output.
    pub fn output_range(self) -> Range<usize> {
        Self::after(self.proof_range(), self.output)
    }

    /// The words of the shared memory that hold the input.
    pub fn input_range(self) -> Range<usize> {
        Self::after(self.output_range(), self.input)
    }

    /// The length of the shared memory.
    pub fn shared_words(self) -> usize {
        self.input_range().end.next_multiple_of(Self::PAGE)
    }

    fn after(previous: Range<usize>, words: u32) -> Range<usize> {
        let start = previous.end.next_multiple_of(Self::PAGE);
        start..start + words as usize
    }
}

/// One launch: uploads the input, runs the steps, and downloads the output and the proof.
#[derive(BorshSerialize, BorshDeserialize, Debug)]
pub struct Run {
    /// What the work-items multiply their share of the proof by, so that an earlier run's proof does not pass.
    pub nonce: u32,
    /// Proof counters keep their values from run to run. This uploads them first.
    pub upload_proof: bool,
    /// Whether to ask the driver how each command ended. Otherwise a command that fails may only spoil the proof.
    pub ask_each_status: bool,
    /// The words to upload.
    pub input: u32,
    /// The words to download.
    pub output: u32,
    /// Step i has row i + 1 of the proof.
    pub steps: Vec<Step>,
}

/// One kernel over a range of work-items.
#[derive(BorshSerialize, BorshDeserialize, Clone, Debug)]
pub struct Step {
    /// The kernel's name.
    pub kernel: String,
    /// How many work-items run it.
    pub items: u32,
    /// An upper bound on the work-group size.
    pub group: u32,
    /// The kernel's own arguments.
    pub args: [u32; 16],
}
