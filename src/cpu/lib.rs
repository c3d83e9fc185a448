//! The fast CPU path: one scan algorithm, generic over a field that holds one row in each SIMD lane.

#[allow(dead_code, unused_imports)]
mod field;
mod kernel;
pub mod recode;
pub mod reference;
mod rows;
mod scanner;
#[cfg(test)]
mod testing;

pub use field::Fe;
pub use kernel::Kernel;
pub use rows::{Form, RawPoint, Rows};
pub use scanner::{INVALID, MAX_WALLETS, Matching, Scanner, Wallet};
