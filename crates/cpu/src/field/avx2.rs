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
/// Limb 9 has the weight 2^261, which is `LOW` + 2^8 2^29 (mod p). 2^256 is 977 + 2^3 2^29.
const LOW: u64 = 977 << 5;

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
            reduce(Product(*self.tight(), &factor.0), terms)
        })
    }

    #[inline(always)]
    fn square_sub<const N: usize>(&self, terms: [&Self; N]) -> Self {
        outline_in_debug!({ reduce(Square(*self.tight()), terms) })
    }
}

impl Avx2 {
    #[inline(always)]
    fn tight(&self) -> &[__m256i; 9] {
        debug_assert_below(&self.0, TIGHT);
        &self.0
    }
}

/// The 17 columns of a schoolbook product.
trait Columns {
    fn column<const K: usize>(&self) -> __m256i;
}

/// One factor stays in registers, and the other is read from memory: there are only 16 registers.
struct Product<'a>([__m256i; 9], &'a [__m256i; 9]);

impl Columns for Product<'_> {
    #[inline(always)]
    fn column<const K: usize>(&self) -> __m256i {
        let mut sum = None;
        unroll!(j in 0..9 => if let Some(&a) = self.0.get(K.wrapping_sub(j)) {
            // SAFETY: this module is used only after AVX2 was detected.
            sum = Some(unsafe { add_product::<j>(sum, a, self.1) });
        });
        sum.expect("each column has a product")
    }
}

struct Square([__m256i; 9]);

impl Columns for Square {
    #[inline(always)]
    fn column<const K: usize>(&self) -> __m256i {
        let (a, mut cross) = (&self.0, splat(0));
        unroll!(i in 0..9 => if let Some(&other) = a.get(K.wrapping_sub(i)).filter(|_| 2 * i < K) {
            cross = cross.add(mul32(a[i], other));
        });
        let diagonal = if K.is_multiple_of(2) { mul32(a[K / 2], a[K / 2]) } else { splat(0) };
        cross.add(cross).add(diagonal)
    }
}

/// Brings a product, less `terms`, to a tight value. Each column is computed just before its carry needs it, so the
/// multipliers have work while the chain of carries waits on itself.
#[inline(always)]
fn reduce<const N: usize>(product: impl Columns, terms: [&Avx2; N]) -> Avx2 {
    let (mut c, mut carry) = ([splat(0); 18], splat(0));
    // Limbs 7 to 16 get 29 bits, and limb 17 has 22.
    unroll!(i in 0..10 => (c[i + 7], carry) = split(product.column::<{ i + 7 }>().add(carry)));
    c[17] = carry;

    // After the fold, limb 7 has 45 bits and limb 8 has 39. What lies past 2^256 goes to limbs 0 and 1.
    let last = less(fold(c[8], &c, 8), terms, 8);
    let top = last.shr(LAST_BITS);
    let to_first = mul32(top, splat(977)).add(mul32(c[17], splat(LOW << 8)));
    let to_second = top.shl(3).add(c[17].shl(16));
    let (mut limbs, mut carry) = ([splat(0); 9], to_first);
    unroll!(i in 0..8 => {
        let column = if i < 7 { product.column::<i>() } else { c[7] };
        let column = if i == 1 { column.add(to_second) } else { column };
        (limbs[i], carry) = split(less(fold(column, &c, i), terms, i).add(carry));
    });
    limbs[8] = last.and(splat(mask(LAST_BITS))).add(carry);
    Avx2(limbs)
}

/// Adds to column `i` its share of limbs 9 to 17.
#[inline(always)]
fn fold(column: __m256i, c: &[__m256i; 18], i: usize) -> __m256i {
    let column = column.add(mul32(c[i + 9], splat(LOW)));
    if i == 0 { column } else { column.add(c[i + 8].shl(8)) }
}

/// Takes limb `i` of each term from a column.
#[inline(always)]
fn less<const N: usize>(column: __m256i, terms: [&Avx2; N], i: usize) -> __m256i {
    let mut column = if N > 0 { column.add(splat(const { bias::<9>(BITS, 4) }[i])) } else { column };
    for term in terms {
        column = column.sub(term.tight()[i]);
    }
    column
}

/// A column's limb and its carry.
#[inline(always)]
fn split(column: __m256i) -> (__m256i, __m256i) {
    (column.and(splat(mask(BITS))), column.shr(BITS))
}

/// `sum` plus [`mul32`] of `a` and limb `J` of `b`. The blocks are not `pure`, so LLVM keeps them in this order.
#[target_feature(enable = "avx2")]
#[inline]
fn add_product<const J: usize>(sum: Option<__m256i>, a: __m256i, b: &[__m256i; 9]) -> __m256i {
    const { assert!(J < 9) };
    let result;
    // SAFETY: the instructions are part of AVX2, and of memory they only read `b[J]`.
    unsafe {
        match sum {
            None => asm!("vpmuludq {}, {}, [{} + {}]", lateout(ymm_reg) result, in(ymm_reg) a, in(reg) b, const 32 * J,
                         options(readonly, nostack, preserves_flags)),
            Some(sum) => asm!("vpmuludq {product}, {a}, [{b} + {at}]", "vpaddq {sum}, {sum}, {product}",
                              sum = inout(ymm_reg) sum => result, product = out(ymm_reg) _, a = in(ymm_reg) a,
                              b = in(reg) b, at = const 32 * J, options(readonly, nostack, preserves_flags)),
        }
    }
    result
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
