//! The SQL functions, one file a family: arguments, columns and messages.

#![forbid(unsafe_code)]

pub mod binary;
mod devices;

use crate::duck::{Registry, Result};

pub fn register(registry: &mut Registry) -> Result<()> {
    devices::register(registry)?;
    Ok(())
}
