//! The fast CPU path: one scan algorithm, generic over a field that holds one row in each SIMD lane.

mod kernel;
pub mod reference;
mod rows;
mod scanner;

pub use kernel::Kernel;
pub use rows::{Form, RawPoint, Rows};
pub use scanner::{INVALID, MAX_WALLETS, Matching, Scanner, Wallet};
