//! One field element in four 64-bit limbs.

use std::array::from_fn;
use std::ops::{Add, Mul, Neg, Sub};

/// 2^256 - p.
pub(super) const FOLD: u64 = 0x1_0000_03d1;
/// 1 / 8 is 2^253 less this (mod p). So to divide by 8, rotate by three bits and subtract this times those bits.
pub(super) const EIGHTH: u64 = (FOLD - 1) / 8;

/// An integer modulo p = 2^256 - 2^32 - 977. **No operation is constant-time.**
///
/// Bounds: every operation takes and gives any value below 2^256, so callers track nothing. The values below
/// 2^256 - p have two forms; comparisons and conversions use the one below p.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fe(pub(super) [u64; 4]);

impl zeroize::DefaultIsZeroes for Fe {}

impl Fe {
    /// 0.
    pub const ZERO: Self = Self::small(0);
    /// 1.
    pub const ONE: Self = Self::small(1);
    /// The cube root of one for which (beta x, y) is lambda (x, y).
    pub const BETA: Self = Self([0xc1396c28719501ee, 0x9cf0497512f58995, 0x6e64479eac3434e9, 0x7ae96a2b657c0710]);

    /// [`Self::BETA`] to any power.
    pub fn beta_to_the(power: u8) -> Self {
        [Self::ONE, Self::BETA, -Self::BETA - Self::ONE][usize::from(power % 3)]
    }

    /// An integer of one limb.
    pub const fn small(value: u64) -> Self {
        Self([value, 0, 0, 0])
    }

    /// The least significant limb comes first. A value of p or more is reduced.
    pub const fn from_limbs(limbs: [u64; 4]) -> Self {
        Self(limbs)
    }

    /// The value below p, least significant limb first.
    #[inline]
    pub fn limbs(self) -> [u64; 4] {
        if self.is_below_p() { self.0 } else { [self.0[0].wrapping_add(FOLD), 0, 0, 0] }
    }

    /// `None` for p or more.
    #[inline]
    pub fn from_le_bytes(bytes: &[u8; 32]) -> Option<Self> {
        Some(Self(from_fn(|i| u64::from_le_bytes(bytes.as_chunks().0[i])))).filter(Self::is_below_p)
    }

    /// `None` for p or more.
    #[inline]
    pub fn from_be_bytes(bytes: &[u8; 32]) -> Option<Self> {
        Some(Self(from_fn(|i| u64::from_be_bytes(bytes.as_chunks().0[3 - i])))).filter(Self::is_below_p)
    }

    /// The value below p, little-endian.
    #[inline]
    pub fn to_le_bytes(self) -> [u8; 32] {
        bytemuck::cast(self.limbs().map(u64::to_le))
    }

    /// The value below p, big-endian.
    #[inline]
    pub fn to_be_bytes(self) -> [u8; 32] {
        let [a, b, c, d] = self.limbs();
        bytemuck::cast([d, c, b, a].map(u64::to_be))
    }

    /// True for 0 and for p.
    #[inline]
    pub fn is_zero(self) -> bool {
        self.limbs() == [0; 4]
    }

    /// The parity of the value below p.
    #[inline]
    pub fn is_odd(self) -> bool {
        self.limbs()[0] & 1 == 1
    }

    /// Twice the value.
    #[inline(always)]
    pub fn double(self) -> Self {
        self + self
    }

    /// The value over 2, modulo p.
    #[inline(always)]
    pub fn half(self) -> Self {
        // An odd value takes p first; the sum has 257 bits.
        let odd = (self.0[0] & 1).wrapping_neg();
        let (sum, carry) = add_limbs(self.0, [FOLD.wrapping_neg() & odd, odd, odd, odd]);
        Self(halve(sum, carry))
    }

    /// The value over 8, modulo p.
    #[inline(always)]
    pub(super) fn eighth(self) -> Self {
        let [a, b, c, d] = self.0;
        Self([a >> 3 | b << 61, b >> 3 | c << 61, c >> 3 | d << 61, d >> 3 | a << 61]) - Self::small((a & 7) * EIGHTH)
    }

    /// Multiplies by a small integer.
    #[inline(always)]
    pub fn times(self, factor: u32) -> Self {
        let (low, top) = scale(self.0, factor.into());
        fold_top(low, top)
    }

    /// Cheaper than a product with itself.
    #[inline(always)]
    pub fn square(self) -> Self {
        let a = self.0;
        let mut cross = [0; 8];
        for i in 0..3 {
            let mut carry = 0;
            for j in i + 1..4 {
                (cross[i + j], carry) = split(wide(a[i], a[j]) + u128::from(cross[i + j]) + u128::from(carry));
            }
            cross[i + 4] = carry;
        }
        let (mut product, mut carry) = ([0; 8], false);
        for i in 0..8 {
            let doubled = if i == 0 { 0 } else { cross[i] << 1 | cross[i - 1] >> 63 };
            let diagonal = (wide(a[i / 2], a[i / 2]) >> (i % 2 * 64)) as u64;
            (product[i], carry) = add_carry(doubled, diagonal, carry);
        }
        reduce(product.as_chunks().0[0], product.as_chunks().0[1])
    }

    /// Negates a value of at most p if `negate`, without a branch.
    #[inline(always)]
    pub(crate) fn negate_reduced_if(self, negate: bool) -> Self {
        // The complement is 2^256 - 1 - value.
        let mask = u64::from(negate).wrapping_neg();
        let [a, b, c, d] = self.0;
        Self(sub_limbs([a ^ mask, b ^ mask, c ^ mask, d ^ mask], [(FOLD - 1) & mask, 0, 0, 0]).0)
    }

    #[inline]
    fn is_below_p(&self) -> bool {
        self.0[3] & self.0[2] & self.0[1] != u64::MAX || self.0[0] < FOLD.wrapping_neg()
    }
}

impl PartialEq for Fe {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.limbs() == other.limbs()
    }
}

impl Eq for Fe {}

impl Add for Fe {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let (sum, carry) = add_limbs(self.0, other.0);
        fold_top(sum, carry.into())
    }
}

impl Sub for Fe {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        let (mut difference, borrow) = sub_limbs(self.0, other.0);
        let ripples;
        (difference[0], ripples) = difference[0].overflowing_sub(fold_if(borrow));
        if ripples { ripple_down(difference) } else { Self(difference) }
    }
}

impl Neg for Fe {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self::ZERO - self
    }
}

impl Mul for Fe {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let (mut low, mut high) = ([0; 4], [0; 4]);
        for (limb, factor) in low.iter_mut().zip(other.0) {
            let (row, top) = scale(self.0, factor);
            let (sum, carry) = add_limbs(high, row);
            (*limb, high) = (sum[0], [sum[1], sum[2], sum[3], add_carry(top, 0, carry).0]);
        }
        reduce(low, high)
    }
}

#[inline(always)]
fn fold_if(condition: bool) -> u64 {
    std::hint::select_unpredictable(condition, FOLD, 0)
}

#[inline(always)]
fn wide(a: u64, b: u64) -> u128 {
    u128::from(a) * u128::from(b)
}

#[inline(always)]
fn split(value: u128) -> (u64, u64) {
    (value as u64, (value >> 64) as u64)
}

#[inline(always)]
fn add_carry(a: u64, b: u64, carry: bool) -> (u64, bool) {
    let (sum, first) = a.overflowing_add(b);
    let (sum, second) = sum.overflowing_add(carry.into());
    (sum, first | second)
}

#[inline(always)]
pub(crate) fn add_limbs(a: [u64; 4], b: [u64; 4]) -> ([u64; 4], bool) {
    let (mut sum, mut carry) = ([0; 4], false);
    for i in 0..4 {
        (sum[i], carry) = add_carry(a[i], b[i], carry);
    }
    (sum, carry)
}

#[inline(always)]
fn sub_limbs(a: [u64; 4], b: [u64; 4]) -> ([u64; 4], bool) {
    let (mut difference, mut borrow) = ([0; 4], false);
    for i in 0..4 {
        let (limb, first) = a[i].overflowing_sub(b[i]);
        let (limb, second) = limb.overflowing_sub(borrow.into());
        (difference[i], borrow) = (limb, first | second);
    }
    (difference, borrow)
}

/// Half of a 257-bit number, rounded down.
#[inline(always)]
pub(crate) fn halve([a, b, c, d]: [u64; 4], top: bool) -> [u64; 4] {
    [a >> 1 | b << 63, b >> 1 | c << 63, c >> 1 | d << 63, d >> 1 | u64::from(top) << 63]
}

/// The low four limbs of the product, and the fifth.
#[inline(always)]
fn scale(a: [u64; 4], factor: u64) -> ([u64; 4], u64) {
    let product = |limb| split(wide(limb, factor));
    let [p0, p1, p2, p3] = [product(a[0]), product(a[1]), product(a[2]), product(a[3])];
    let (upper, _) = add_limbs([p0.1, p1.1, p2.1, p3.1], [p1.0, p2.0, p3.0, 0]);
    ([p0.0, upper[0], upper[1], upper[2]], upper[3])
}

/// low + 2^256 high.
#[inline(always)]
fn reduce(low: [u64; 4], high: [u64; 4]) -> Fe {
    let (folded, top) = scale(high, FOLD);
    let (sum, carry) = add_limbs(low, folded);
    fold_top(sum, add_carry(top, 0, carry).0)
}

/// low + 2^256 top, for a top below 2^34. For random values a carry leaves the second limb once in 2^60 times.
#[inline(always)]
pub(super) fn fold_top(mut low: [u64; 4], top: u64) -> Fe {
    debug_assert!(top < 1 << 34);
    let (sum, ripples) = (u128::from(low[1]) << 64 | u128::from(low[0])).overflowing_add(wide(top, FOLD));
    (low[0], low[1]) = split(sum);
    if ripples { ripple_up(low) } else { Fe(low) }
}

/// Adds 2^128 to a value whose low half is below 2^67.
#[inline(always)]
fn ripple_up(limbs: [u64; 4]) -> Fe {
    unlikely();
    let (sum, wraps) = add_limbs(limbs, [0, 0, 1, 0]);
    Fe(add_limbs(sum, [fold_if(wraps), 0, 0, 0]).0)
}

/// Takes 2^64 from a value whose low limb is above 2^63.
#[inline(always)]
fn ripple_down(limbs: [u64; 4]) -> Fe {
    unlikely();
    let (mut difference, wraps) = sub_limbs(limbs, [0, 1, 0, 0]);
    difference[0] -= fold_if(wraps);
    Fe(difference)
}

#[cold]
fn unlikely() {}
