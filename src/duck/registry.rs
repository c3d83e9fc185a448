//! Loading: the connection through which functions are registered.

use libduckdb_sys as ffi;

use super::private::{self, Database};
use super::{Result, guard};

/// Lives only during `LOAD`: a connection that we kept would keep the database open and locked.
pub struct Registry {
    pub(super) connection: ffi::duckdb_connection,
    pub(super) database: Database,
}

impl Registry {
    pub(super) fn check(state: ffi::duckdb_state, name: &str) -> Result<()> {
        if state == ffi::DuckDBSuccess {
            Ok(())
        } else {
            Err(format!("could not register {name}; does another extension define it?").into())
        }
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        // SAFETY: we own the connection.
        unsafe { ffi::duckdb_disconnect(&mut self.connection) }
    }
}

/// Returns whether the extension loaded. If not, DuckDB has been told why.
///
/// # Safety
/// The first two arguments are those that DuckDB gave the entry point.
pub unsafe fn load(
    info: ffi::duckdb_extension_info,
    access: &ffi::duckdb_extension_access,
    register: fn(&mut Registry) -> Result<()>,
) -> bool {
    let mut loaded = false;
    // SAFETY: the caller's promise. No other API function is called before the API table is read.
    unsafe {
        let body = || {
            if !ffi::duckdb_rs_extension_api_init(info, access, "v1.2.0")? {
                return Err("this DuckDB does not offer the C API v1.2.0".into());
            }
            private::identify(access.get_api.ok_or("no access to the API")?(info, c"v1.2.0".as_ptr()));
            let database = access.get_database.ok_or("no access to the database")?(info);
            let mut registry = Registry { connection: std::ptr::null_mut(), database: Database::default() };
            if database.is_null() || ffi::duckdb_connect(*database, &mut registry.connection) != ffi::DuckDBSuccess {
                return Err("could not connect to the database".into());
            }
            match private::host() {
                Ok(host) => registry.database = host.database(registry.connection),
                Err(reason) => tracing::info!("{reason}"),
            }
            register(&mut registry)?;
            loaded = true;
            Ok(())
        };
        guard("ufsecp", body, |message| access.set_error.into_iter().for_each(|set| set(info, message)));
    }
    loaded
}
