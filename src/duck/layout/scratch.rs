//! An empty in-memory database, on which a wrong guess harms no user's query. All its work runs on the calling thread.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use libduckdb_sys as ffi;

use super::memory::{Memory, Words};
use super::step::Miss;
use crate::duck::api::{Allocated, c_string};

const SETTINGS: [(&CStr, &CStr); 3] =
    [(c"threads", c"1"), (c"autoload_known_extensions", c"false"), (c"enable_external_access", c"false")];

pub struct Scratch {
    pub database: ffi::duckdb_database,
    pub connection: ffi::duckdb_connection,
}

impl Scratch {
    pub fn open() -> Result<Self, Miss> {
        let mut scratch = Self { database: null_mut(), connection: null_mut() };
        let (mut config, mut error) = (null_mut(), null_mut());
        // SAFETY: each function takes a null handle, and each handle is destroyed once.
        unsafe {
            ffi::duckdb_create_config(&mut config);
            for (name, value) in SETTINGS {
                ffi::duckdb_set_config(config, name.as_ptr(), value.as_ptr());
            }
            ffi::duckdb_open_ext(null(), &mut scratch.database, config, &mut error);
            ffi::duckdb_destroy_config(&mut config);
            if let Some(error) = Allocated::text(error) {
                return Err(Miss::System(String::from_utf8_lossy(&error).into_owned()));
            }
            let state = ffi::duckdb_connect(scratch.database, &mut scratch.connection);
            if state == ffi::DuckDBSuccess { Ok(scratch) } else { Err(Miss::NotFound("a connection")) }
        }
    }

    /// The address of its `ClientContext`, with which a `Connection` starts.
    pub fn client(&self, memory: &Memory) -> usize {
        memory.word(self.connection as usize, 0)
    }

    /// The first column, if it is of type BIGINT.
    pub fn query(&self, sql: &str) -> Result<Vec<i64>, Miss> {
        // SAFETY: the connection is open.
        unsafe { query(self.connection, sql) }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // SAFETY: we own both, and either may be null.
        unsafe {
            ffi::duckdb_disconnect(&mut self.connection);
            ffi::duckdb_close(&mut self.database);
        }
    }
}

/// The first column, if it is of type BIGINT.
///
/// # Safety
/// `connection` is open.
pub unsafe fn query(connection: ffi::duckdb_connection, sql: &str) -> Result<Vec<i64>, Miss> {
    let mut values = Vec::new();
    // SAFETY: DuckDB fills in the result even on failure. A result's chunks are flat, and each is destroyed once.
    unsafe {
        let mut result = std::mem::zeroed();
        ffi::duckdb_query(connection, c_string(sql).as_ptr(), &mut result);
        let error = ffi::duckdb_result_error(&mut result);
        let error = (!error.is_null()).then(|| CStr::from_ptr(error).to_string_lossy().into_owned());
        while error.is_none() && ffi::duckdb_column_type(&mut result, 0) == ffi::DUCKDB_TYPE_DUCKDB_TYPE_BIGINT {
            let mut chunk = ffi::duckdb_fetch_chunk(result);
            if chunk.is_null() {
                break;
            }
            let data = ffi::duckdb_vector_get_data(ffi::duckdb_data_chunk_get_vector(chunk, 0)).cast::<i64>();
            values.extend((0..ffi::duckdb_data_chunk_get_size(chunk) as usize).map(|row| *data.add(row)));
            ffi::duckdb_destroy_data_chunk(&mut chunk);
        }
        let lacks_memory =
            ffi::duckdb_result_error_type(&mut result) == ffi::duckdb_error_type_DUCKDB_ERROR_OUT_OF_MEMORY;
        ffi::duckdb_destroy_result(&mut result);
        if lacks_memory {
            return Err(Miss::OutOfMemory);
        }
        error.map_or(Ok(values), |error| Err(Miss::Query(error.lines().next().unwrap_or_default().into())))
    }
}
