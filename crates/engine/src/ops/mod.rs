//! The operations that the engine runs. Each joins one CPU function to its kernels.

pub mod curve;
pub mod diagnostics;
mod primitives;
pub mod scan;
pub mod shared;
mod trial;
