//! OpenCL's error codes as failures that name the call.

use opencl_sys::*;
use ufsecp_ipc::{Cause, Failure};

pub trait During<T> {
    fn during(self, call: &str) -> Result<T, Failure>;
}

impl<T> During<T> for crate::opencl::Result<T> {
    fn during(self, call: &str) -> Result<T, Failure> {
        self.map_err(|code| failure(call, code))
    }
}

pub fn failure(call: &str, code: i32) -> Failure {
    let cause = match code {
        CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY | CL_INVALID_BUFFER_SIZE => Cause::OutOfMemory,
        CL_OUT_OF_RESOURCES => Cause::OutOfResources,
        _ => Cause::Call,
    };
    Failure::new(cause, format!("{call} failed with {} ({code})", name(code)))
}

/// Covers the codes that OpenCL 1.2 gives the calls that the worker makes.
fn name(code: i32) -> &'static str {
    macro_rules! names {
        ($($name:ident)*) => {
            match code {
                $($name => stringify!($name),)*
                _ => "an unknown error",
            }
        };
    }
    names! {
        CL_DEVICE_NOT_FOUND CL_DEVICE_NOT_AVAILABLE CL_COMPILER_NOT_AVAILABLE CL_MEM_OBJECT_ALLOCATION_FAILURE
        CL_OUT_OF_RESOURCES CL_OUT_OF_HOST_MEMORY CL_BUILD_PROGRAM_FAILURE CL_MAP_FAILURE
        CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST CL_INVALID_VALUE CL_INVALID_DEVICE_TYPE CL_INVALID_PLATFORM
        CL_INVALID_DEVICE CL_INVALID_CONTEXT CL_INVALID_QUEUE_PROPERTIES CL_INVALID_COMMAND_QUEUE CL_INVALID_HOST_PTR
        CL_INVALID_MEM_OBJECT CL_INVALID_BINARY CL_INVALID_BUILD_OPTIONS CL_INVALID_PROGRAM
        CL_INVALID_PROGRAM_EXECUTABLE CL_INVALID_KERNEL_NAME CL_INVALID_KERNEL_DEFINITION CL_INVALID_KERNEL
        CL_INVALID_ARG_INDEX CL_INVALID_ARG_VALUE CL_INVALID_ARG_SIZE CL_INVALID_KERNEL_ARGS CL_INVALID_WORK_DIMENSION
        CL_INVALID_WORK_GROUP_SIZE CL_INVALID_WORK_ITEM_SIZE CL_INVALID_GLOBAL_OFFSET CL_INVALID_EVENT_WAIT_LIST
        CL_INVALID_EVENT CL_INVALID_OPERATION CL_INVALID_BUFFER_SIZE CL_INVALID_GLOBAL_WORK_SIZE CL_INVALID_PROPERTY
    }
}

pub fn system(error: std::io::Error) -> Failure {
    Failure::new(Cause::Call, format!("the worker could not set up a slot: {error}"))
}

pub fn out_of_order() -> Failure {
    Failure::new(Cause::Call, "the worker got a request out of order")
}
