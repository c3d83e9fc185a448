//! A command that has been queued.

use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Arc;

use opencl_sys::{CL_EVENT_COMMAND_EXECUTION_STATUS, CL_PROFILING_COMMAND_END, CL_PROFILING_COMMAND_START, cl_event};
use ufsecp_ipc::Failure;

use crate::error::During;
use crate::opencl::{self, call, function, query};

/// Holds a reference to the event, which keeps it alive.
pub struct Event(cl_event);

// SAFETY: every OpenCL call on an event is thread-safe.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Event {
    /// Queues a command, and gives its event if that `is_wanted`.
    ///
    /// # Safety
    /// When `enqueue` succeeds, it has written a new event to the place that it was given, unless that was null.
    pub unsafe fn of(
        is_wanted: bool,
        enqueue: impl FnOnce(*mut cl_event) -> opencl::Result<()>,
    ) -> opencl::Result<Option<Arc<Self>>> {
        let mut event = null_mut();
        enqueue(if is_wanted { &mut event } else { null_mut() })?;
        Ok(is_wanted.then(|| Arc::new(Self(event))))
    }

    /// A wait list of this event alone.
    pub fn as_list(&self) -> *const cl_event {
        &self.0
    }

    /// `CL_COMPLETE`, a larger number before that, or an error code.
    pub fn status(&self) -> Result<i32, Failure> {
        // SAFETY: the event is alive.
        unsafe { query!(value, clGetEventInfo(self.0, CL_EVENT_COMMAND_EXECUTION_STATUS)) }.during("clGetEventInfo")
    }

    pub fn wait(&self) -> Result<(), Failure> {
        // SAFETY: the list holds one live event.
        opencl::check(unsafe { function!(clWaitForEvents, self.0)(1, &self.0) }).during("clWaitForEvents")
    }

    /// When the command ran by the device's own clock, if its queue measures that.
    pub fn ticks(&self) -> Option<Range<u64>> {
        // SAFETY: the event is alive.
        let time = |name| -> Option<u64> { unsafe { query!(value, clGetEventProfilingInfo(self.0, name)) }.ok() };
        Some(time(CL_PROFILING_COMMAND_START)?..time(CL_PROFILING_COMMAND_END)?)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this gives up the one reference that the enqueueing call gave.
        unsafe { call!(clReleaseEvent(self.0)) }.ok();
    }
}
