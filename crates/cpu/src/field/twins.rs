//! Two field elements in 64-bit integers, which is the `portable` kernel.
//!
//! A product ends in a chain of carries, and the next one usually needs its result. With two lanes the processor has
//! the other lane's product to work on meanwhile.

use super::words::Plain;
use super::{Fe, Field};

#[derive(Clone, Copy, Default)]
pub(crate) struct Twins([Fe; 2]);

impl zeroize::DefaultIsZeroes for Twins {}

/// Evaluates an expression for each value of `lane`. A closure would not always be inlined.
macro_rules! each {
    ($lane:ident => $value:expr) => {
        Twins([
            {
                let $lane = 0;
                $value
            },
            {
                let $lane = 1;
                $value
            },
        ])
    };
}

impl Field for Twins {
    const LANES: usize = 2;
    type Lanes = [Fe; 2];
    type Words = Plain<2>;
    type Pair = [Plain<2>; 8];

    #[inline(never)]
    fn run<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    fn pack(lanes: &[Fe; 2]) -> Self {
        Self(*lanes)
    }

    #[inline(always)]
    fn unpack(&self) -> [Fe; 2] {
        self.0
    }

    #[inline(always)]
    fn from_words([a, b, c, d]: [Plain<2>; 4]) -> Self {
        each!(i => Fe([a.0[i], b.0[i], c.0[i], d.0[i]]))
    }

    #[inline(always)]
    fn pair(first: &Self, second: &Self) -> Self::Pair {
        std::array::from_fn(|word| Plain([first, second][word / 4].0.map(|lane| lane.0[word % 4])))
    }

    #[inline(always)]
    fn unpair(&[a, b, c, d, second @ ..]: &Self::Pair) -> (Self, Self) {
        (Self::from_words([a, b, c, d]), Self::from_words(second))
    }

    #[inline(always)]
    fn plus(&self, other: &Self) -> Self {
        each!(i => self.0[i].plus(&other.0[i]))
    }

    #[inline(always)]
    fn minus(&self, other: &Self) -> Self {
        each!(i => self.0[i].minus(&other.0[i]))
    }

    #[inline(always)]
    fn signed_minus(&self, sign: Plain<2>, other: &Self) -> Self {
        each!(i => self.0[i].signed_sub(sign.0[i], other.0[i]))
    }

    #[inline(always)]
    fn times_4_plus(&self, other: &Self) -> Self {
        each!(i => self.0[i].times_4_plus(&other.0[i]))
    }

    #[inline(always)]
    fn mul_sub<const N: usize>(&self, factor: &Self, terms: [&Self; N]) -> Self {
        each!(i => self.0[i].mul_sub(&factor.0[i], terms.map(|term| &term.0[i])))
    }

    #[inline(always)]
    fn mul_add_eighth(&self, factor: &Self, term: &Self) -> Self {
        each!(i => self.0[i].mul_add_eighth(&factor.0[i], &term.0[i]))
    }

    #[inline(always)]
    fn square_sub<const N: usize>(&self, terms: [&Self; N]) -> Self {
        each!(i => self.0[i].square_sub(terms.map(|term| &term.0[i])))
    }
}
