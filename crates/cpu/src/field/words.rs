//! A 64-bit word in each lane, which is what every field is made of.

use super::Fe;
use crate::secret::mask;

/// Up to 64 points, word by word: row i holds word i of each point, with the four words of x before those of y.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct PointTable(pub [[u64; 64]; 8]);

/// A 64-bit word in each lane. Arithmetic wraps. A *mask* has all ones or all zeros in each lane.
#[cfg_attr(not(any(target_arch = "x86_64", test)), expect(dead_code, reason = "only the vector fields use it all"))]
pub(crate) trait Words: zeroize::DefaultIsZeroes {
    /// An array with one entry for each lane.
    type Array<T: Copy + Default>: Copy + AsRef<[T]> + AsMut<[T]>;

    /// [`Self::look_up`] takes an index of this many bits. Each bit more doubles its cost.
    const INDEX_BITS: usize = 6;

    fn array<T: Copy + Default>(lane: impl FnMut(usize) -> T) -> Self::Array<T>;
    fn splat(word: u64) -> Self;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    fn shl(self, bits: usize) -> Self;
    fn shr(self, bits: usize) -> Self;
    fn from_array(words: Self::Array<u64>) -> Self;
    fn to_array(self) -> Self::Array<u64>;
    /// Vector i holds word i of each lane's number.
    fn transpose(numbers: &Self::Array<Fe>) -> [Self; 4];
    /// The words of the point at each lane's index. It reads every point, so the index may be a secret.
    fn look_up(table: &PointTable, index: Self) -> [Self; 8];

    /// In each lane, the entry whose mask has that lane. It reads every entry, so the masks may be secrets.
    #[inline(always)]
    fn pick<E: Entry<Self>, const N: usize>(entries: &[E; N], masks: &[Self; N]) -> E {
        pick(entries, masks)
    }

    #[inline(always)]
    fn from_fn(lane: impl FnMut(usize) -> u64) -> Self {
        Self::from_array(Self::array(lane))
    }
}

/// An array of words, as a table holds it.
pub(crate) trait Entry<W>: Copy + Default + AsRef<[W]> + AsMut<[W]> {}

impl<W, E: Copy + Default + AsRef<[W]> + AsMut<[W]>> Entry<W> for E {}

#[inline(always)]
fn pick<W: Words, E: Entry<W>, const N: usize>(entries: &[E; N], masks: &[W; N]) -> E {
    let mut picked = E::default();
    for (entry, &mask) in entries.iter().zip(masks) {
        for (word, offered) in picked.as_mut().iter_mut().zip(entry.as_ref()) {
            *word = word.or(offered.and(mask));
        }
    }
    picked
}

/// Words in ordinary integers.
#[derive(Clone, Copy)]
#[repr(align(16))]
pub(crate) struct Plain<const LANES: usize>(pub [u64; LANES]);

impl<const LANES: usize> Default for Plain<LANES> {
    #[inline(always)]
    fn default() -> Self {
        Self([0; LANES])
    }
}

impl<const LANES: usize> zeroize::DefaultIsZeroes for Plain<LANES> {}

impl<const LANES: usize> Words for Plain<LANES> {
    type Array<T: Copy + Default> = [T; LANES];

    const INDEX_BITS: usize = 5;

    #[inline(always)]
    fn array<T: Copy + Default>(lane: impl FnMut(usize) -> T) -> [T; LANES] {
        std::array::from_fn(lane)
    }

    #[inline(always)]
    fn splat(word: u64) -> Self {
        Self([word; LANES])
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self::from_fn(|i| self.0[i].wrapping_add(other.0[i]))
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self::from_fn(|i| self.0[i].wrapping_sub(other.0[i]))
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        Self::from_fn(|i| self.0[i] & other.0[i])
    }

    #[inline(always)]
    fn or(self, other: Self) -> Self {
        Self::from_fn(|i| self.0[i] | other.0[i])
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        Self::from_fn(|i| self.0[i] ^ other.0[i])
    }

    #[inline(always)]
    fn shl(self, bits: usize) -> Self {
        Self::from_fn(|i| self.0[i] << bits)
    }

    #[inline(always)]
    fn shr(self, bits: usize) -> Self {
        Self::from_fn(|i| self.0[i] >> bits)
    }

    #[inline(always)]
    fn from_array(words: [u64; LANES]) -> Self {
        Self(words)
    }

    #[inline(always)]
    fn to_array(self) -> [u64; LANES] {
        self.0
    }

    #[inline(always)]
    fn transpose(numbers: &[Fe; LANES]) -> [Self; 4] {
        std::array::from_fn(|word| Self::from_fn(|lane| numbers[lane].0[word]))
    }

    /// The compiler uses vector instructions for it only in a function of its own.
    #[inline(never)]
    fn pick<E: Entry<Self>, const N: usize>(entries: &[E; N], masks: &[Self; N]) -> E {
        pick(entries, masks)
    }

    #[inline(always)]
    fn look_up(table: &PointTable, index: Self) -> [Self; 8] {
        let points = index.0.map(|index| look_up(table, index));
        std::array::from_fn(|word| Self::from_fn(|lane| points[lane][word]))
    }
}

/// The point at an index below 32. Four bits pick an entry in each half of a row, and the fifth picks the half.
/// That way the masks fit in the 16-byte vectors that every processor has.
#[inline(never)]
fn look_up(table: &PointTable, index: u64) -> [u64; 8] {
    // Each mask is made of two equal parts, because baseline x86-64 compares only 32-bit words in its vectors.
    let parts: [u32; 32] = std::array::from_fn(|part| u32::from(part as u32 / 2 == index as u32 % 16).wrapping_neg());
    let masks: [[u64; 2]; 8] = std::hint::black_box(bytemuck::cast(parts));
    let (is_upper, mut picked) = (mask(index >= 16), [[0; 2]; 8]);
    for (picked, row) in picked.iter_mut().zip(&table.0) {
        let mut halves = [[0; 2]; 2];
        for (half, entries) in halves.iter_mut().zip(row.as_chunks::<16>().0) {
            for (entries, masks) in entries.as_chunks::<2>().0.iter().zip(&masks) {
                *half = [half[0] | entries[0] & masks[0], half[1] | entries[1] & masks[1]];
            }
        }
        *picked = [0, 1].map(|i| halves[0][i] & !is_upper | halves[1][i] & is_upper);
    }
    std::hint::black_box(&picked).map(|[even, odd]| even | odd)
}
