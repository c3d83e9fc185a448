//! The fast CPU path: one scan algorithm, generic over a field that holds one row in each SIMD lane.
//!
//! `scanner` takes a batch through four stages: decode the tweaks; multiply them by the scan keys (`one_key` or
//! `many_keys`, on the digits of `recode`); hash and multiply G (`generator`); test the labels (`labels`). Every stage
//! moves all its points by the same steps, so each step shares one inversion (`affine`, `doubling`). `docs/arithmetic.md` argues
//! why the steps are right.

#![deny(missing_docs)]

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
pub mod der;
mod doubling;
pub mod encoding;
mod field;
pub mod generator;
pub mod hex;
mod jacobian;
mod labels;
mod many_keys;
mod one_key;
mod prefetch;
pub mod recode;
pub mod reference;
mod rows;
mod scanner;
mod simd;
pub mod sums;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod wallet;

pub use affine::{Affine, Point};
pub use field::Fe;
pub use prefetch::Prefetcher;
pub use rows::{Form, RawPoint, Rows};
pub use scanner::Scanner;
pub use simd::Simd;
pub use wallet::{INVALID, MAX_WALLETS, Matching, Wallet};
