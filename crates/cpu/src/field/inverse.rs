//! Inversion by Bernstein and Yang's division steps ("safegcd", 2019), in variable time.

use super::portable::{FOLD, Fe};

/// Steps between two updates of the long numbers, and the bits in each of their limbs.
const BITS: u32 = 62;
const MASK: u64 = (1 << BITS) - 1;

/// A signed integer in radix 2^62. Only the last limb may be negative.
type Long = [i64; 5];

/// After 62 steps, 2^62 (f', g') is this matrix times (f, g). In each row the magnitudes sum to at most 2^62.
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
        invert(self.limbs())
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

/// Takes a value below p.
fn invert(value: [u64; 4]) -> Fe {
    // Invariant: f = d value and g = e value (mod p), and f is odd.
    let (mut f, mut g) = (to_long([FOLD.wrapping_neg(), !0, !0, !0]), to_long(value));
    let (mut d, mut e) = ([0; 5], [1, 0, 0, 0, 0]);
    let mut delta = 1;
    while g != [0; 5] {
        let [upper, lower] = steps(&mut delta, f[0], g[0]);
        (f, g) = (combine::<false>(upper, &f, &g), combine::<false>(lower, &f, &g));
        (d, e) = (combine::<true>(upper, &d, &e), combine::<true>(lower, &d, &e));
    }
    // Now f is 1 or -1. Each of at most 12 rounds grew |d| by at most p, so its last limb has under 13 bits.
    let low = Fe(std::array::from_fn(|i| (d[i] as u64) >> (2 * i) | (d[i + 1] as u64) << (62 - 2 * i)));
    let top = Fe::small((d[4] >> 8).unsigned_abs() * FOLD);
    let d = if d[4] < 0 { low - top } else { low + top };
    if f[4] < 0 { -d } else { d }
}

fn to_long(limbs: [u64; 4]) -> Long {
    let [a, b, c, d] = limbs;
    [a, a >> 62 | b << 2, b >> 60 | c << 4, c >> 58 | d << 6, d >> 56].map(|limb| (limb & MASK) as i64)
}

/// Runs 62 division steps on the low limbs, several at a time.
#[inline(always)]
fn steps(delta: &mut i64, mut f: i64, mut g: i64) -> Matrix {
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
