//! What the vector fields have in common: numbers cut into limbs, with each limb in a vector of 64-bit words.

use super::Words;
use super::portable::{FOLD, Fe};

pub(super) const fn mask(bits: usize) -> u64 {
    (1 << bits) - 1
}

/// `multiple` p, as `multiple` times each limb of p. Adding it keeps a difference's limbs from going negative.
pub(super) const fn bias<const N: usize>(bits: usize, multiple: u64) -> [u64; N] {
    let mut limbs = [mask(bits) * multiple; N];
    limbs[0] -= ((FOLD - 1) & mask(bits)) * multiple;
    limbs[1] -= ((FOLD - 1) >> bits) * multiple;
    limbs[N - 1] = mask(256 - (N - 1) * bits) * multiple;
    limbs
}

/// Cuts the four words of each lane's number into limbs of `bits` bits.
#[inline(always)]
pub(super) fn cut<W: Words, const N: usize>(words: [W; 4], bits: usize) -> [W; N] {
    let mut limbs = [W::splat(0); N];
    for (i, limb) in limbs.iter_mut().enumerate() {
        let (word, shift) = (i * bits / 64, i * bits % 64);
        *limb = words[word].shr(shift);
        if shift + bits > 64 && word < 3 {
            *limb = limb.add(words[word + 1].shl(64 - shift));
        }
        *limb = limb.and(W::splat(mask(bits)));
    }
    limbs
}

/// Joins the limbs of a tight value.
#[inline(always)]
pub(super) fn join<W: Words, const N: usize>(limbs: &[W; N], bits: usize, numbers: &mut [Fe]) {
    // A tight value passes 2^256 by so little that one fold brings it below.
    let (mut limbs, last_bits) = (*limbs, 256 - (N - 1) * bits);
    let mut sum = limbs[0].add(W::splat(0).sub(limbs[N - 1].shr(last_bits)).and(W::splat(FOLD)));
    limbs[N - 1] = limbs[N - 1].and(W::splat(mask(last_bits)));
    let mut words = [W::splat(0); 4];
    unroll!(i in 0..9 => if let Some(limb) = limbs.get(i) {
        sum = if i == 0 { sum } else { limb.add(sum.shr(bits)) };
        let (limb, word, shift) = (sum.and(W::splat(mask(bits))), i * bits / 64, i * bits % 64);
        words[word] = words[word].or(limb.shl(shift));
        if shift + bits > 64 && word < 3 {
            words[word + 1] = limb.shr(64 - shift);
        }
    });
    let [a, b, c, d] = words;
    let (a, b, c, d) = (a.to_array(), b.to_array(), c.to_array(), d.to_array());
    for (lane, number) in numbers.iter_mut().enumerate() {
        let word = |words: &W::Array<u64>| words.as_ref()[lane];
        *number = Fe([word(&a), word(&b), word(&c), word(&d)]);
    }
}

/// `limb` or its negative, by the mask `sign`, plus `bias` and less `other`.
#[inline(always)]
pub(super) fn signed_minus<W: Words>(limb: W, sign: W, bias: u64, other: W) -> W {
    limb.xor(sign).sub(sign).add(W::splat(bias)).sub(other)
}

/// In debug builds, asserts that each limb is below `bound` and the last one below `last_bound`.
#[inline(always)]
pub(super) fn debug_assert_below<W: Words, const N: usize>(limbs: &[W; N], (bound, last_bound): (u64, u64)) {
    if cfg!(debug_assertions) {
        // A word below 2^63 that has reached its bound sets the sign bit here; a larger one has it set already.
        let mut within = W::splat(!0);
        for (i, limb) in limbs.iter().enumerate() {
            let excess = limb.sub(W::splat(if i + 1 < N { bound } else { last_bound }));
            within = within.and(excess).and(W::splat(!0).sub(*limb));
        }
        let all = within.to_array().as_ref().iter().fold(!0, |all, word| all & word);
        assert!(all >> 63 == 1, "a limb is out of bounds");
    }
}
