//! What the vector fields have in common: numbers cut into limbs, with each limb in a vector of 64-bit words.

use super::portable::{FOLD, Fe, fold_top};

/// A 64-bit word in each lane. Arithmetic wraps.
pub(crate) trait Words: Copy {
    /// An array with one entry for each lane.
    type Array<T: Copy + Default>: Copy + AsRef<[T]> + AsMut<[T]>;

    fn splat(word: u64) -> Self;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn and(self, other: Self) -> Self;
    fn shl(self, bits: usize) -> Self;
    fn shr(self, bits: usize) -> Self;
    fn to_array(self) -> Self::Array<u64>;
    /// Vector i holds word i of each lane's number.
    fn transpose(numbers: &Self::Array<Fe>) -> [Self; 4];
}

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

/// Cuts each lane's number into limbs of `bits` bits.
#[inline(always)]
pub(super) fn cut<W: Words, const N: usize>(numbers: &W::Array<Fe>, bits: usize) -> [W; N] {
    let (words, mut limbs) = (W::transpose(numbers), [W::splat(0); N]);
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

/// Joins limbs of at most `bits` bits.
#[inline(always)]
pub(super) fn join<W: Words, const N: usize>(limbs: &[W; N], bits: usize, numbers: &mut [Fe]) {
    let mut words = [W::splat(0); 5];
    for (i, limb) in limbs.iter().enumerate() {
        let (word, shift) = (i * bits / 64, i * bits % 64);
        words[word] = words[word].add(limb.shl(shift));
        if shift + bits > 64 {
            words[word + 1] = limb.shr(64 - shift);
        }
    }
    let [a, b, c, d, top] = words;
    let (a, b, c, d, top) = (a.to_array(), b.to_array(), c.to_array(), d.to_array(), top.to_array());
    for (lane, number) in numbers.iter_mut().enumerate() {
        let word = |words: &W::Array<u64>| words.as_ref()[lane];
        *number = Fe([word(&a), word(&b), word(&c), word(&d)]);
        if word(&top) != 0 {
            *number = fold_top(number.0, word(&top));
        }
    }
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
