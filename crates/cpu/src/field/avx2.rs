//! Four field elements in nine 29-bit limbs, on AVX2's 32 x 32-bit multiplier.
//!
//! Bounds: see [`TIGHT`] and [`LOOSE`]. A column of a product is at most 9 * 2^29 * 3 * 2^29, below 2^63.

use std::arch::asm;
use std::arch::x86_64::*;

use super::limbs::{Words, bias, cut, debug_assert_below, join, mask};
use super::{Fe, Field};

const BITS: usize = 29;
/// The last limb reaches 2^256 after this many bits.
const LAST_BITS: usize = 24;
/// What the first eight limbs stay below, and what the last one does.
pub(super) const TIGHT: (u64, u64) = (1 << BITS, (1 << LAST_BITS) + (1 << 17));
const LOOSE: (u64, u64) = (3 << BITS, 4 << LAST_BITS);

/// Only [`Simd::run`](crate::Simd) names this type, after it has detected AVX2.
#[derive(Clone, Copy)]
pub(crate) struct Avx2(pub(super) [__m256i; 9]);

impl Default for Avx2 {
    fn default() -> Self {
        Self(bytemuck::Zeroable::zeroed())
    }
}

impl zeroize::DefaultIsZeroes for Avx2 {}

impl Field for Avx2 {
    const LANES: usize = 4;
    type Lanes = [Fe; 4];

    #[inline(always)]
    fn run<R>(work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2")]
        #[inline(never)]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: this type is used only after AVX2 was detected.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn pack(lanes: &[Fe; 4]) -> Self {
        Self(cut(lanes, BITS))
    }

    #[inline(always)]
    fn unpack(&self) -> [Fe; 4] {
        debug_assert_below(&self.0, TIGHT);
        let mut lanes = [Fe::ZERO; 4];
        join(&self.0, BITS, &mut lanes);
        lanes
    }

    #[inline(always)]
    fn plus(&self, other: &Self) -> Self {
        let mut sum = *self.tight();
        unroll!(i in 0..9 => sum[i] = sum[i].add(other.tight()[i]));
        Self(sum)
    }

    #[inline(always)]
    fn minus(&self, other: &Self) -> Self {
        let (mut difference, other) = (*self.tight(), other.tight());
        unroll!(i in 0..9 => difference[i] = difference[i].add(splat(const { bias::<9>(BITS, 2) }[i])).sub(other[i]));
        Self(difference)
    }

    #[inline(always)]
    fn mul_sub<const N: usize>(&self, factor: &Self, terms: [&Self; N]) -> Self {
        outline_in_debug!({
            debug_assert_below(&factor.0, LOOSE);
            let (a, b, mut columns) = (self.tight(), &factor.0, [splat(0); 18]);
            unroll!(i in 0..9 => unroll!(j in 0..9 => columns[i + j] = columns[i + j].add(mul32(a[i], b[j]))));
            reduce(columns, terms)
        })
    }

    #[inline(always)]
    fn square_sub<const N: usize>(&self, terms: [&Self; N]) -> Self {
        outline_in_debug!({
            let (a, mut columns) = (self.tight(), [splat(0); 18]);
            unroll!(i in 0..9 => unroll!(j in 0..9 => if i <= j {
                columns[i + j] = columns[i + j].add(mul32(if i < j { a[i].add(a[i]) } else { a[i] }, a[j]));
            }));
            reduce(columns, terms)
        })
    }
}

impl Avx2 {
    #[inline(always)]
    fn tight(&self) -> &[__m256i; 9] {
        debug_assert_below(&self.0, TIGHT);
        &self.0
    }
}

/// Brings a product's columns, less `terms`, to a tight value.
#[inline(always)]
fn reduce<const N: usize>(mut c: [__m256i; 18], terms: [&Avx2; N]) -> Avx2 {
    // Limb 9 has the weight 2^261, which is 31264 + 2^8 2^29 (mod p). 2^256 is 977 + 2^3 2^29.
    const LOW: u64 = 977 << 5;
    // Limbs 7 to 16 get 29 bits, and limb 17 has 22. After the fold, limb 7 has 45 bits and limb 8 has 39.
    unroll!(i in 0..10 => carry(&mut c, i + 7));
    unroll!(i in 0..9 => c[i] = c[i].add(mul32(c[i + 9], splat(LOW))));
    unroll!(i in 0..8 => c[i + 1] = c[i + 1].add(c[i + 9].shl(8)));
    if N > 0 {
        unroll!(i in 0..9 => c[i] = c[i].add(splat(const { bias::<9>(BITS, 4) }[i])));
    }
    for term in terms {
        let term = term.tight();
        unroll!(i in 0..9 => c[i] = c[i].sub(term[i]));
    }
    let top = c[8].shr(LAST_BITS);
    c[8] = c[8].and(splat(mask(LAST_BITS)));
    c[0] = c[0].add(mul32(top, splat(977))).add(mul32(c[17], splat(LOW << 8)));
    c[1] = c[1].add(top.shl(3)).add(c[17].shl(16));
    unroll!(i in 0..8 => carry(&mut c, i));
    Avx2([c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7], c[8]])
}

#[inline(always)]
fn carry(c: &mut [__m256i; 18], i: usize) {
    (c[i], c[i + 1]) = (c[i].and(splat(mask(BITS))), c[i + 1].add(c[i].shr(BITS)));
}

#[inline(always)]
fn splat(word: u64) -> __m256i {
    Words::splat(word)
}

/// The product of each lane's low halves. LLVM turns the intrinsic into masks and a 64-bit product, and does not
/// always find its way back.
#[inline(always)]
fn mul32(a: __m256i, b: __m256i) -> __m256i {
    #[target_feature(enable = "avx2")]
    #[inline]
    fn enabled(a: __m256i, b: __m256i) -> __m256i {
        let product;
        // SAFETY: the instruction is part of AVX2 and touches only these registers.
        unsafe {
            asm!("vpmuludq {}, {}, {}", lateout(ymm_reg) product, in(ymm_reg) a, in(ymm_reg) b,
                 options(pure, nomem, nostack, preserves_flags));
        }
        product
    }
    // SAFETY: this module is used only after AVX2 was detected.
    unsafe { enabled(a, b) }
}

impl Words for __m256i {
    type Array<T: Copy + Default> = [T; 4];

    intrinsics! {
        fn splat(word: u64) -> Self { _mm256_set1_epi64x(word as i64) }
        fn add(self, other: Self) -> Self { _mm256_add_epi64(self, other) }
        fn sub(self, other: Self) -> Self { _mm256_sub_epi64(self, other) }
        fn and(self, other: Self) -> Self { _mm256_and_si256(self, other) }
        fn shl(self, bits: usize) -> Self { _mm256_sllv_epi64(self, splat(bits as u64)) }
        fn shr(self, bits: usize) -> Self { _mm256_srlv_epi64(self, splat(bits as u64)) }
        fn transpose(numbers: &[Fe; 4]) -> [Self; 4] {
            let [a, b, c, d]: [Self; 4] = bytemuck::cast([numbers[0].0, numbers[1].0, numbers[2].0, numbers[3].0]);
            let (ac_low, ac_high) = (_mm256_permute2x128_si256(a, c, 0x20), _mm256_permute2x128_si256(a, c, 0x31));
            let (bd_low, bd_high) = (_mm256_permute2x128_si256(b, d, 0x20), _mm256_permute2x128_si256(b, d, 0x31));
            [
                _mm256_unpacklo_epi64(ac_low, bd_low),
                _mm256_unpackhi_epi64(ac_low, bd_low),
                _mm256_unpacklo_epi64(ac_high, bd_high),
                _mm256_unpackhi_epi64(ac_high, bd_high),
            ]
        }
    }

    #[inline(always)]
    fn to_array(self) -> [u64; 4] {
        bytemuck::cast(self)
    }
}
