//! OpenCL's error codes as failures that name the call.

use opencl3::error_codes::{
    CL_INVALID_BUFFER_SIZE, CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES, ClError,
    error_text,
};
use ufsecp_ipc::{Cause, Failure};

pub trait During<T> {
    fn during(self, call: &str) -> Result<T, Failure>;
}

impl<T> During<T> for Result<T, ClError> {
    fn during(self, call: &str) -> Result<T, Failure> {
        self.map_err(|ClError(code)| failure(call, code))
    }
}

pub fn failure(call: &str, code: i32) -> Failure {
    let cause = match code {
        CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_RESOURCES | CL_OUT_OF_HOST_MEMORY | CL_INVALID_BUFFER_SIZE => {
            Cause::OutOfMemory
        }
        _ => Cause::Call,
    };
    Failure::new(cause, format!("{call} failed with {} ({code})", error_text(code)))
}

pub fn system(error: std::io::Error) -> Failure {
    Failure::new(Cause::Call, format!("the worker could not set up a slot: {error}"))
}
