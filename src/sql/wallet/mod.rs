//! Silent Payments for wallets and analysts.

mod address;
mod transaction;

use crate::duck::{Registry, Result};

pub fn register(registry: &mut Registry) -> Result<()> {
    address::register(registry)?;
    transaction::register(registry)
}
