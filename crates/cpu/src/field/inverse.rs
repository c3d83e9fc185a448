//! Inversion by Bernstein and Yang's division steps ("safegcd", 2019), in constant and in variable time.

use super::portable::{FOLD, Fe, Signed};
use crate::secret::opaque;

/// Steps between two updates of the long numbers, and the bits in each of their limbs.
const BITS: u32 = 62;
const MASK: u64 = (1 << BITS) - 1;

/// A constant-time round has four parts of 15 steps. If delta starts at 1/2, then 590 steps invert any 256-bit number
/// (Wuille, "safegcd-bounds", 2021).
const ROUNDS: usize = 10;
const PARTS: u32 = 4;
const STEPS_IN_A_PART: u32 = 15;

/// A signed integer in radix 2^62. Only the last limb may be negative.
type Long = [i64; 5];

/// After a round of steps, 2^62 (f', g') is this matrix times (f, g). In each row the magnitudes sum to at most 2^62.
type Matrix = [[i64; 2]; 2];

/// 1 / FOLD modulo 2^64. Newton's step doubles the right bits, from the three that any odd number starts with.
const FOLD_INVERSE: u64 = {
    let mut inverse = FOLD;
    while inverse.wrapping_mul(FOLD) != 1 {
        inverse = inverse.wrapping_mul(2u64.wrapping_sub(inverse.wrapping_mul(FOLD)));
    }
    inverse
};

impl Fe {
    /// Zero gives zero.
    pub fn invert_var(self) -> Self {
        let (mut state, mut delta) = (State::new(self), 1);
        while state.g != [0; 5] {
            state.apply(steps_var(&mut delta, state.f[0], state.g[0]));
        }
        state.inverse()
    }

    /// The same in constant time.
    pub(crate) fn invert(self) -> Self {
        let (mut state, mut zeta) = (State::new(self), -1);
        for _ in 0..ROUNDS {
            state.apply(steps(&mut zeta, state.f[0], state.g[0]));
        }
        state.inverse()
    }

    /// Replaces each value v with `scale` / v, in constant time. One zero makes them all zero.
    /// `before` is scratch, at least as long as `values`.
    pub(crate) fn invert_scaled(values: &mut [Self], before: &mut [Self], scale: Self) {
        let mut product = Self::ONE;
        for (value, before) in values.iter().zip(&mut *before) {
            (*before, product) = (product, product * *value);
        }
        let mut inverse = product.invert() * scale;
        for (value, before) in values.iter_mut().zip(before).rev() {
            (*value, inverse) = (inverse * *before, inverse * *value);
        }
    }

    /// Inverts each value at the cost of three multiplications. A zero stays zero and does not touch the others.
    pub fn invert_all_var(values: &mut [Self]) {
        let mut before = zeroize::Zeroizing::new(vec![Self::ZERO; values.len()].into_boxed_slice());
        Self::invert_scaled_var(values, &mut before, Self::ONE);
    }

    /// Replaces each nonzero value v with `scale` / v. `before` is scratch, at least as long as `values`.
    pub(crate) fn invert_scaled_var(values: &mut [Self], before: &mut [Self], scale: Self) {
        let mut product = Self::ONE;
        for (value, before) in values.iter().zip(&mut *before).filter(|(value, _)| !value.is_zero()) {
            (*before, product) = (product, product * *value);
        }
        let mut inverse = product.invert_var() * scale;
        for (value, before) in values.iter_mut().zip(before).rev().filter(|(value, _)| !value.is_zero()) {
            (*value, inverse) = (inverse * *before, inverse * *value);
        }
    }
}

/// Invariant: f = d value and g = e value (mod p), and f is odd.
struct State {
    f: Long,
    g: Long,
    d: Long,
    e: Long,
}

impl State {
    #[inline(always)]
    fn new(value: Fe) -> Self {
        Self { f: to_long([FOLD.wrapping_neg(), !0, !0, !0]), g: to_long(value.limbs()), d: [0; 5], e: [1, 0, 0, 0, 0] }
    }

    #[inline(always)]
    fn apply(&mut self, [upper, lower]: Matrix) {
        let Self { f, g, d, e } = self;
        (*f, *g) = (combine::<false>(upper, f, g), combine::<false>(lower, f, g));
        (*d, *e) = (combine::<true>(upper, d, e), combine::<true>(lower, d, e));
    }

    /// Once g is 0, f is 1 or -1. Each of at most 12 rounds grew |d| by at most p, so its last limb has under 13 bits.
    #[inline(always)]
    fn inverse(&self) -> Fe {
        let d = self.d;
        let low = std::array::from_fn(|i| (d[i] as u64) >> (2 * i) | (d[i + 1] as u64) << (62 - 2 * i));
        Signed::<1> { low, top: d[4] >> 8 }.fold().signed_sub((self.f[4] >> 63) as u64, Fe::ZERO)
    }
}

fn to_long(limbs: [u64; 4]) -> Long {
    let [a, b, c, d] = limbs;
    [a, a >> 62 | b << 2, b >> 60 | c << 4, c >> 58 | d << 6, d >> 56].map(|limb| (limb & MASK) as i64)
}

/// Runs a round of division steps on the low limbs, with masks in place of branches. `zeta` is -1/2 - delta.
#[inline(always)]
fn steps(zeta: &mut i64, mut f: i64, mut g: i64) -> Matrix {
    let start = 1 << (BITS - PARTS * STEPS_IN_A_PART);
    let mut matrix = [[start, 0], [0, start]];
    for _ in 0..PARTS {
        let part = packed_steps(zeta, f, g);
        let times = |a: i64, b: i64| part.map(|[u, v]| u.wrapping_mul(a).wrapping_add(v.wrapping_mul(b)));
        [f, g] = times(f, g).map(|scaled| scaled >> STEPS_IN_A_PART);
        let (left, right) = (times(matrix[0][0], matrix[1][0]), times(matrix[0][1], matrix[1][1]));
        matrix = [[left[0], right[0]], [left[1], right[1]]];
    }
    matrix
}

/// The matrix of one part. So few steps need so few bits that f and g each share a word with their row of it.
#[inline(always)]
fn packed_steps(zeta: &mut i64, f: i64, g: i64) -> Matrix {
    const FIELD: u32 = 20;
    let one = 1 << STEPS_IN_A_PART;
    let (mut f, mut g) = ((f & (one - 1)) + (one << FIELD), (g & (one - 1)) + (one << (2 * FIELD)));
    for _ in 0..STEPS_IN_A_PART {
        let is_positive = opaque((*zeta >> 63) as u64) as i64;
        let is_odd = opaque((g as u64 & 1).wrapping_neg()) as i64;
        let swaps = is_positive & is_odd;
        // An odd g gets f added, or subtracted if delta is positive. In that case f then takes the old value of g.
        (f, g) = (f ^ (f ^ g) & swaps, (g + (((f ^ is_positive) - is_positive) & is_odd)) >> 1);
        *zeta = (*zeta ^ swaps) - 1;
    }
    [f, g].map(|word| {
        let row = (word + (1 << (FIELD - 1))) >> FIELD;
        let v = (row + (1 << (FIELD - 1))) >> FIELD;
        [row - (v << FIELD), v]
    })
}

/// Runs 62 division steps on the low limbs, several at a time.
#[inline(always)]
fn steps_var(delta: &mut i64, mut f: i64, mut g: i64) -> Matrix {
    let (mut upper, mut lower) = ([1, 0], [0, 1]);
    let mut left = BITS;
    loop {
        let halvings = (g | 1 << left).trailing_zeros();
        g >>= halvings;
        upper = upper.map(|entry: i64| entry << halvings);
        *delta += i64::from(halvings);
        left -= halvings;
        if left == 0 {
            return [upper, lower];
        }
        if *delta > 0 {
            (*delta, f, g, upper, lower) = (-*delta, g, f.wrapping_neg(), lower, upper.map(|entry| -entry));
        }
        // No swap comes in the next 1 - delta steps, so one multiple of f may clear that many bits of g.
        // For odd f, f (f^2 - 2) is -1 / f modulo 2^6.
        let bits = (1 - *delta).min(left.into()).min(6);
        let multiple = g.wrapping_mul(f).wrapping_mul(f.wrapping_mul(f).wrapping_sub(2)) & ((1 << bits) - 1);
        g = g.wrapping_add(multiple.wrapping_mul(f));
        lower = [lower[0] + multiple * upper[0], lower[1] + multiple * upper[1]];
    }
}

/// (u a + v b) / 2^62: exactly, or modulo p by first adding the multiple of p that clears the low limb.
#[inline(always)]
fn combine<const MODULAR: bool>([u, v]: [i64; 2], a: &Long, b: &Long) -> Long {
    let term = |i: usize| i128::from(u) * i128::from(a[i]) + i128::from(v) * i128::from(b[i]);
    let mut sum = term(0);
    let multiple = if MODULAR { i128::from((sum as u64).wrapping_mul(FOLD_INVERSE) & MASK) } else { 0 };
    sum -= multiple * i128::from(FOLD);
    debug_assert_eq!(sum as u64 & MASK, 0);
    let mut result = [0; 5];
    for i in 1..5 {
        sum = (sum >> BITS) + term(i) + if i == 4 { multiple << 8 } else { 0 };
        result[i - 1] = (sum as u64 & MASK) as i64;
    }
    result[4] = (sum >> BITS) as i64;
    result
}
