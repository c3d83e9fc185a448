//! The Silent Payments match test for k = 0, for any number of wallets.

mod batch;
mod known;
mod operation;
mod pack;
mod tables;
mod trials;
mod wallets;

pub use batch::Batch;
pub use operation::{PROGRAM, Scan};
pub use trials::{BENCHMARKS, CHECKS};
