//! Finds positions by prefix.

use std::collections::TryReserveError;

/// Nearly every look-up misses, and a Bloom filter answers those from one word. The rest are a binary search, so no
/// choice of outputs makes a look-up slow.
pub struct Index {
    sorted: Vec<(u64, u32)>,
    /// A power of two of words, with at most four prefixes to a word on average: about 1 miss in 200 gets through.
    filter: Vec<u64>,
}

impl Index {
    /// The positions count from 0, in the order given.
    pub fn new(prefixes: impl ExactSizeIterator<Item = u64>) -> Result<Self, TryReserveError> {
        let (mut sorted, mut filter) = (Vec::new(), Vec::new());
        let words = prefixes.len().div_ceil(4).next_power_of_two();
        sorted.try_reserve_exact(prefixes.len())?;
        filter.try_reserve_exact(words)?;
        sorted.extend(prefixes.zip(0..));
        sorted.sort_unstable_by_key(|entry| entry.0);
        filter.resize(words, 0);
        for &(prefix, _) in &sorted {
            let (word, bits) = place(prefix, filter.len());
            filter[word] |= bits;
        }
        Ok(Self { sorted, filter })
    }

    /// Whether it has no prefix.
    pub fn is_empty(&self) -> bool {
        self.sorted.is_empty()
    }

    /// Whether any position has this prefix.
    #[inline(always)]
    pub fn contains(&self, prefix: u64) -> bool {
        self.may_have(prefix) && self.find(prefix).next().is_some()
    }

    /// Never false for a prefix that is there.
    #[inline(always)]
    fn may_have(&self, prefix: u64) -> bool {
        let (word, bits) = place(prefix, self.filter.len());
        self.filter[word] & bits == bits
    }

    /// Every position that has this prefix.
    pub fn find(&self, prefix: u64) -> impl Iterator<Item = usize> {
        let from_first = &self.sorted[self.sorted.partition_point(|entry| entry.0 < prefix)..];
        from_first.iter().take_while(move |entry| entry.0 == prefix).map(|entry| entry.1 as usize)
    }
}

/// A prefix is as good as a hash already.
#[inline(always)]
fn place(prefix: u64, words: usize) -> (usize, u64) {
    let bit = |field: u32| 1 << (prefix >> (6 * field) & 63);
    ((prefix >> 24) as usize & (words - 1), bit(0) | bit(1) | bit(2) | bit(3))
}
