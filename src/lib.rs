//! `ufsecp`: secp256k1 and Silent Payments scanning for DuckDB, on any OpenCL GPU or on the CPU.
//!
//! Each module imports only from those after it in this order:
//! `sql`, `duck`, `bip352`, `ops`, `engine`, `device`, `settings`.

pub mod bip352;
pub mod device;
pub mod engine;
pub mod ops;
pub mod settings;
