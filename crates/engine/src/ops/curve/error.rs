//! Why a curve function fails. A malformed row is never a reason.

use std::collections::TryReserveError;

use crate::scheduler::NoDevice;

/// Why a vector of lists got no answers.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The `backend` setting demands a device, and there is none.
    #[error(transparent)]
    NoDevice(#[from] NoDevice),
    /// The lists need more memory than there is.
    #[error("out of memory for a list")]
    OutOfMemory(#[from] TryReserveError),
}
