//! Makes large launches take their turns on the device.
//!
//! A GPU shares itself among all queues that have work. Left alone, the launches of all slots therefore end at the same
//! moment, and the device idles while the host packs the next ones. So a large launch waits, on the device, for the end
//! of an earlier one. They then end one after another, and the next is always ready to take over.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use opencl_sys::CL_COMPLETE;
use ufsecp_ipc::{Limits, Run};

use crate::event::Event;

/// A launch is large if its first step has this many work-items for each compute unit. Smaller ones never wait, since
/// it takes all of them to fill the device.
const LARGE: u32 = 384;
/// How many large launches run at once, so that some use the device while others are in their narrow steps. On an H200,
/// a scan takes 3% longer with three, and 12% longer with two.
const AT_ONCE: usize = 4;

/// The ends of the latest large launches, oldest first. A worker has one device, which all its slots share.
static ENDS: Mutex<VecDeque<Arc<Event>>> = Mutex::new(VecDeque::new());

pub fn is_large(run: &Run, limits: &Limits) -> bool {
    run.steps.first().is_some_and(|step| step.items / limits.compute_units >= LARGE)
}

/// The last place in the order, which is held while a launch's steps are queued.
pub struct Turn(MutexGuard<'static, VecDeque<Arc<Event>>>);

impl Turn {
    /// `None` for a launch that is not large.
    pub fn take(run: &Run, limits: &Limits) -> Option<Self> {
        is_large(run, limits).then(|| Self(ENDS.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    /// The end to wait for, if it is still to come. A command that waited for a failed one would fail too.
    pub fn after(&self) -> Option<Arc<Event>> {
        let end = self.0.front().filter(|_| self.0.len() == AT_ONCE)?;
        end.status().is_ok_and(|status| status > CL_COMPLETE).then(|| end.clone())
    }

    /// `end` must have been flushed, or another queue could wait for it forever.
    pub fn finish(mut self, end: Arc<Event>) {
        if self.0.len() == AT_ONCE {
            self.0.pop_front();
        }
        self.0.push_back(end);
    }
}
