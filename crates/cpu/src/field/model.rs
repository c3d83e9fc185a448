//! The IFMA field over plain integers, so that its logic is tested on processors that lack the instructions.

use std::array::from_fn;

use super::Fe;
use super::limbs::{Words, mask};
use super::radix52::{Multiplier52, Radix52};

pub(crate) type IfmaModel = Radix52<[u64; 8]>;

fn product(a: u64, b: u64) -> u128 {
    u128::from(a & mask(52)) * u128::from(b & mask(52))
}

impl Multiplier52 for [u64; 8] {
    #[inline(never)]
    fn run<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(never)]
    fn add_low(self, a: Self, b: Self) -> Self {
        from_fn(|i| self[i] + (product(a[i], b[i]) as u64 & mask(52)))
    }

    #[inline(never)]
    fn add_high(self, a: Self, b: Self) -> Self {
        from_fn(|i| self[i] + (product(a[i], b[i]) >> 52) as u64)
    }
}

impl Words for [u64; 8] {
    type Array<T: Copy + Default> = [T; 8];

    fn splat(word: u64) -> Self {
        [word; 8]
    }

    fn add(self, other: Self) -> Self {
        from_fn(|i| self[i].wrapping_add(other[i]))
    }

    fn sub(self, other: Self) -> Self {
        from_fn(|i| self[i].wrapping_sub(other[i]))
    }

    fn and(self, other: Self) -> Self {
        from_fn(|i| self[i] & other[i])
    }

    fn shl(self, bits: usize) -> Self {
        self.map(|word| word << bits)
    }

    fn shr(self, bits: usize) -> Self {
        self.map(|word| word >> bits)
    }

    fn to_array(self) -> Self {
        self
    }

    fn transpose(numbers: &[Fe; 8]) -> [Self; 4] {
        from_fn(|i| numbers.map(|number| number.0[i]))
    }
}
