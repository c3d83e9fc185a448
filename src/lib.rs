//! `ufsecp`: secp256k1 and Silent Payments scanning for DuckDB, on any OpenCL GPU or on the CPU.
//!
//! Each module imports only from those after it in this order:
//! `sql`, `duck`, `bip352`, `ops`, `engine`, `device`, `settings`.

pub mod bip352;
pub mod device;
pub mod duck;
pub mod engine;
pub mod ops;
pub mod settings;
pub mod sql;
mod sync;

use duckdb::ffi;

/// What `LOAD ufsecp` calls. It only registers functions: devices start on first need.
///
/// # Safety
/// Only DuckDB calls it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ufsecp_init_c_api(
    info: ffi::duckdb_extension_info,
    access: &ffi::duckdb_extension_access,
) -> bool {
    // SAFETY: the arguments are DuckDB's.
    unsafe { duck::load(info, access, sql::register) }
}
