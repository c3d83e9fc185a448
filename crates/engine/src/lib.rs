//! Runs secp256k1 operations on the CPU and on OpenCL devices. It knows nothing of DuckDB.
//!
//! Each module imports only from those after it in this order: [`ops`], [`scheduler`], [`device`], [`log`],
//! [`settings`], [`sync`].

#![deny(missing_docs)]

pub mod device;
pub mod fallback;
pub mod log;
pub mod ops;
pub mod scheduler;
pub mod settings;
pub mod sync;
