//! The IFMA field over plain integers, so that its logic is tested on processors that lack the instructions.

use super::limbs::mask;
use super::radix52::{Multiplier52, Radix52};
use super::words::{Plain, Words};

pub(crate) type IfmaModel = Radix52<Plain<8>>;

fn product(a: u64, b: u64) -> u128 {
    u128::from(a & mask(52)) * u128::from(b & mask(52))
}

impl Multiplier52 for Plain<8> {
    #[inline(never)]
    fn run<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(never)]
    fn add_low(self, a: Self, b: Self) -> Self {
        Self::from_fn(|i| self.0[i] + (product(a.0[i], b.0[i]) as u64 & mask(52)))
    }

    #[inline(never)]
    fn add_high(self, a: Self, b: Self) -> Self {
        Self::from_fn(|i| self.0[i] + (product(a.0[i], b.0[i]) >> 52) as u64)
    }
}
