//! `ufsecp`: secp256k1 and Silent Payments scanning for DuckDB, on any OpenCL GPU or on the CPU.
//!
//! This crate is the extension: `sql` holds the functions, and `duck` the glue to DuckDB that they stand on.

mod duck;
mod sql;

use libduckdb_sys as ffi;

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
