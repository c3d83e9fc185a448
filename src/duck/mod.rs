//! Safe wrappers over DuckDB's C API.

mod crew;
mod input;
mod private;
mod registry;
mod scalar;
mod stream;
mod table;
mod types;
mod value;
mod vector;
mod writer;

use std::ffi::{CStr, CString, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use crew::Ending;
pub use input::Input;
use libduckdb_sys as ffi;
pub use private::Database;
pub use registry::{Registry, load};
pub use scalar::Scalar;
pub use stream::{Output, Stream};
pub use table::{Arguments, Query, Row, Table};
pub use types::Type;
pub use value::Value;
pub use vector::{Bytes, Chunk, Integers, Lists, Structs, Vector};
pub use writer::{Put, Writer};

/// The user sees its text after the function's name. Any error or string converts with `?` or `.into()`.
pub type Error = Box<dyn std::error::Error + Send + Sync>;
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Runs a callback's body, and hands `report` the message of its error or panic.
fn guard(function: &str, body: impl FnOnce() -> Result<()>, report: impl FnOnce(*const c_char)) {
    let cause = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return,
        Ok(Err(error)) => error.to_string(),
        Err(panic) => {
            let text = ufsecp_engine::sync::panic_text(&*panic);
            format!("a bug in ufsecp, please report it: {}", text.unwrap_or("panic"))
        }
    };
    report(c_string(&format!("{function}: {cause}")).as_ptr());
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// # Safety
/// `text` is a C string that DuckDB allocated for the caller. It is freed here.
unsafe fn take_string(text: *mut c_char) -> String {
    // SAFETY: the caller's promise. The text may be a key, so it is wiped first.
    unsafe {
        let bytes = CStr::from_ptr(text).to_bytes();
        let (length, owned) = (bytes.len(), String::from_utf8_lossy(bytes).into_owned());
        wipe_and_free(text.cast(), length);
        owned
    }
}

/// # Safety
/// `data` holds `length` bytes that DuckDB allocated for the caller.
unsafe fn wipe_and_free(data: *mut c_void, length: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if length > 0 {
            zeroize::Zeroize::zeroize(std::slice::from_raw_parts_mut(data.cast::<u8>(), length));
        }
        ffi::duckdb_free(data);
    }
}

/// Gives DuckDB a value to own, with the callback that drops it.
fn give<T>(value: T) -> (*mut c_void, ffi::duckdb_delete_callback_t) {
    unsafe extern "C" fn drop_box<T>(boxed: *mut c_void) {
        // SAFETY: DuckDB calls this once, with the pointer made below.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(unsafe { Box::from_raw(boxed.cast::<T>()) })));
    }
    (Box::into_raw(Box::new(value)).cast(), Some(drop_box::<T>))
}

/// The most rows in a chunk.
pub fn chunk_rows() -> usize {
    // SAFETY: takes no argument.
    unsafe { ffi::duckdb_vector_size() as usize }
}
