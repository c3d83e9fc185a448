//! Eight field elements in five 52-bit limbs, on AVX-512 IFMA's 52 x 52-bit multiplier.
//!
//! Bounds: see [`TIGHT`] and [`LOOSE`]. The multiplier reads only 52 bits, so even a loose value is fully carried.

use super::limbs::{bias, cut, debug_assert_below, join, mask, signed_minus};
use super::portable::{EIGHTH, FOLD};
use super::{Fe, Field, Words};

const BITS: usize = 52;
/// The last limb reaches 2^256 after this many bits.
const LAST_BITS: usize = 48;
/// What the first four limbs stay below, and what the last one does.
pub(super) const TIGHT: (u64, u64) = (1 << BITS, (1 << LAST_BITS) + (1 << 5));
const LOOSE: (u64, u64) = (1 << BITS, 1 << 51);
const BIAS: [u64; 5] = bias(BITS, 4);

/// Eight words with IFMA's two instructions: the processor's, or a model of them.
pub(crate) trait Multiplier52: Words<Array<Fe> = [Fe; 8]> {
    /// See [`Field::run`].
    fn run<R>(work: impl FnOnce() -> R) -> R;
    /// Adds the low 52 bits of the product of the low 52 bits of a and b.
    fn add_low(self, a: Self, b: Self) -> Self;
    /// Adds the high 52 bits of the same product.
    fn add_high(self, a: Self, b: Self) -> Self;
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Radix52<W>(pub(super) [W; 5]);

impl<W: Multiplier52> zeroize::DefaultIsZeroes for Radix52<W> {}

impl<W: Multiplier52> Field for Radix52<W> {
    const LANES: usize = 8;
    type Lanes = [Fe; 8];
    type Words = W;
    type Pair = [W; 10];

    #[inline(always)]
    fn run<R>(work: impl FnOnce() -> R) -> R {
        W::run(work)
    }

    #[inline(always)]
    fn pack(lanes: &[Fe; 8]) -> Self {
        Self::from_words(W::transpose(lanes))
    }

    #[inline(always)]
    fn from_words(words: [W; 4]) -> Self {
        Self(cut(words, BITS))
    }

    #[inline(always)]
    fn pair(first: &Self, second: &Self) -> [W; 10] {
        let ([a, b, c, d, e], [f, g, h, i, j]) = (*first.tight(), *second.tight());
        [a, b, c, d, e, f, g, h, i, j]
    }

    #[inline(always)]
    fn unpair(&[a, b, c, d, e, second @ ..]: &[W; 10]) -> (Self, Self) {
        (Self([a, b, c, d, e]), Self(second))
    }

    #[inline(always)]
    fn signed_minus(&self, sign: W, other: &Self) -> Self {
        let (mut limbs, other) = (*self.tight(), other.tight());
        unroll!(i in 0..5 => limbs[i] = signed_minus(limbs[i], sign, BIAS[i], other[i]));
        Self::carried(limbs)
    }

    #[inline(always)]
    fn unpack(&self) -> [Fe; 8] {
        let mut lanes = [Fe::ZERO; 8];
        join(self.tight(), BITS, &mut lanes);
        lanes
    }

    #[inline(always)]
    fn plus(&self, other: &Self) -> Self {
        let (mut sum, other) = (*self.tight(), other.tight());
        unroll!(i in 0..5 => sum[i] = sum[i].add(other[i]));
        Self::carried(sum)
    }

    #[inline(always)]
    fn minus(&self, other: &Self) -> Self {
        let (mut difference, other) = (*self.tight(), other.tight());
        unroll!(i in 0..5 => difference[i] = difference[i].add(W::splat(BIAS[i])).sub(other[i]));
        Self::carried(difference)
    }

    #[inline(always)]
    fn times_4_plus(&self, other: &Self) -> Self {
        let (mut sum, other) = (*self.tight(), other.tight());
        unroll!(i in 0..5 => sum[i] = sum[i].shl(2).add(other[i]));
        Self::carried(sum)
    }

    #[inline(always)]
    fn mul_sub<const N: usize>(&self, factor: &Self, terms: [&Self; N]) -> Self {
        outline_in_debug!({ Self::reduce(self.columns(factor, [W::splat(0); 10]), terms) })
    }

    #[inline(always)]
    fn mul_add_eighth(&self, factor: &Self, term: &Self) -> Self {
        outline_in_debug!({
            let (term, mut eighth) = (term.tight(), [W::splat(0); 10]);
            let lowest = term[0].and(W::splat(7));
            unroll!(i in 0..5 => eighth[i] = W::splat(BIAS[i]).add(term[i].shr(3)));
            unroll!(i in 0..4 => eighth[i] = eighth[i].add_low(term[i + 1], W::splat(1 << (BITS - 3))));
            eighth[4] = eighth[4].add(lowest.shl(LAST_BITS - 3));
            eighth[0] = eighth[0].sub(W::splat(0).add_low(lowest, W::splat(EIGHTH)));
            Self::reduce(self.columns(factor, eighth), [])
        })
    }

    #[inline(always)]
    #[allow(clippy::absurd_extreme_comparisons, reason = "the indices are unrolled to constants")]
    fn square_sub<const N: usize>(&self, terms: [&Self; N]) -> Self {
        outline_in_debug!({
            let (a, mut columns) = (self.tight(), [W::splat(0); 10]);
            unroll!(i in 0..5 => unroll!(j in 0..5 => if i < j {
                accumulate(&mut columns, 8 - i - j, a[4 - i], a[4 - j]);
            }));
            unroll!(i in 0..10 => columns[i] = columns[i].add(columns[i]));
            unroll!(i in 0..5 => accumulate(&mut columns, 8 - 2 * i, a[4 - i], a[4 - i]));
            Self::reduce(columns, terms)
        })
    }
}

/// Adds a b at column `at`.
#[inline(always)]
fn accumulate<W: Multiplier52>(columns: &mut [W; 10], at: usize, a: W, b: W) {
    columns[at + 1] = columns[at + 1].add_high(a, b);
    columns[at] = columns[at].add_low(a, b);
}

impl<W: Multiplier52> Radix52<W> {
    #[inline(always)]
    fn tight(&self) -> &[W; 5] {
        debug_assert_below(&self.0, TIGHT);
        &self.0
    }

    /// Adds the columns of self * factor to `columns`.
    #[inline(always)]
    fn columns(&self, factor: &Self, mut columns: [W; 10]) -> [W; 10] {
        debug_assert_below(&factor.0, LOOSE);
        let (a, b) = (self.tight(), &factor.0);
        unroll!(i in 0..5 => unroll!(j in 0..5 => accumulate(&mut columns, 8 - i - j, a[4 - i], b[4 - j])));
        columns
    }

    /// Leaves all carries in the last one.
    #[inline(always)]
    fn carried(mut limbs: [W; 5]) -> Self {
        unroll!(i in 0..4 => {
            limbs[i + 1] = limbs[i + 1].add(limbs[i].shr(BITS));
            limbs[i] = limbs[i].and(W::splat(mask(BITS)));
        });
        Self(limbs)
    }

    /// Brings a product's columns, less `terms`, to a tight value. Each is below 12 * 2^52, and the last below 2^48.
    #[inline(always)]
    fn reduce<const N: usize>(mut c: [W; 10], terms: [&Self; N]) -> Self {
        // Column 5 has the weight 2^260. A column that is folded needs no mask, as the multiplier ignores its carry.
        let (fold, last) = (W::splat(FOLD << 4), c[9]);
        accumulate(&mut c, 4, last, fold);
        unroll!(i in 0..3 => c[i + 6] = c[i + 6].add(c[i + 5].shr(BITS)));
        let high = [c[5], c[6], c[7], c[8]];
        c[4] = c[4].add_low(high[3].shr(BITS), fold);
        unroll!(i in 0..4 => accumulate(&mut c, 3 - i, high[3 - i], fold));
        if N > 0 {
            unroll!(i in 0..5 => c[i] = c[i].add(W::splat(BIAS[i])));
        }
        for term in terms {
            let term = term.tight();
            unroll!(i in 0..5 => c[i] = c[i].sub(term[i]));
        }
        // Column 4 is below 12 * 2^52, so what lies past 2^256 folds into 41 bits.
        let first = c[0].add_low(c[4].shr(LAST_BITS), W::splat(FOLD));
        Self::carried([first, c[1], c[2], c[3], c[4].and(W::splat(mask(LAST_BITS)))])
    }
}
