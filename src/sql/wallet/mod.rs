//! Silent Payments for wallets and analysts.

mod address;
mod arguments;
mod filter;
mod outputs;
mod scan;
mod transaction;

use crate::duck::{Registry, Result};

pub fn register(registry: &mut Registry) -> Result<()> {
    address::register(registry)?;
    scan::register(registry)?;
    transaction::register(registry)
}
