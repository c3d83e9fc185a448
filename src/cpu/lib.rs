//! The fast CPU path: one scan algorithm, generic over a field that holds one row in each SIMD lane.

/// Evaluates an expression in a function that is compiled for the instructions of the field `F`.
macro_rules! in_lanes {
    ($work:expr) => {
        F::run(
            #[inline(always)]
            || $work,
        )
    };
}

mod affine;
pub mod chords;
mod field;
pub mod generator;
mod kernel;
mod labels;
mod many_keys;
mod one_key;
pub mod recode;
pub mod reference;
mod rows;
mod scanner;
pub mod sums;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;

pub use affine::{Affine, Point};
pub use field::Fe;
pub use kernel::Kernel;
pub use rows::{Form, RawPoint, Rows};
pub use scanner::{INVALID, MAX_WALLETS, Matching, Scanner, Wallet};
