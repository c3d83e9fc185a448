//! What the scanning functions share: options, input columns, batching, bad rows and the history of scans.

mod account;
mod answers;
mod batch;
mod columns;
pub mod diagnose;
mod driver;
mod frigate;
mod history;
mod options;
mod reader;
mod scanning;
mod status;

pub use answers::{Answers, Hit};
pub use batch::Batch;
pub use columns::mismatch;
pub use driver::register_scan;
pub use reader::{Limit, Reader};
pub use scanning::{Run, Scanning};

use crate::duck::{Registry, Result};

pub fn register(registry: &mut Registry) -> Result<()> {
    frigate::register(registry)?;
    status::register(registry)
}
