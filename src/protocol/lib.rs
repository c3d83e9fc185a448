//! The messages between ufsecp and its worker process.

use borsh::{BorshDeserialize, BorshSerialize};

/// The most steps that an operation may put in one launch.
pub const MAX_STEPS: usize = 250;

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
