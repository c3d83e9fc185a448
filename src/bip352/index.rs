//! Finds positions by prefix.

/// Nearly every look-up misses, so a bit set answers most. The rest are a binary search, whatever a sender chose.
pub struct Index {
    sorted: Vec<(u64, u32)>,
    /// One bit for each value of a prefix's top bits.
    seen: Vec<u64>,
    shift: u32,
}

impl Index {
    pub fn new(prefixes: impl Iterator<Item = u64>) -> Self {
        let mut sorted: Vec<_> = prefixes.zip(0..).collect();
        sorted.sort_unstable();
        let mut seen = vec![0; sorted.len().next_power_of_two()];
        let shift = 64 - 6 - seen.len().ilog2();
        for (prefix, _) in &sorted {
            let bit = (prefix >> shift) as usize;
            seen[bit / 64] |= 1 << (bit % 64);
        }
        Self { sorted, seen, shift }
    }

    /// Every position that has this prefix, rising.
    pub fn find(&self, prefix: u64) -> impl Iterator<Item = usize> {
        let bit = (prefix >> self.shift) as usize;
        let sorted = if self.seen[bit / 64] >> (bit % 64) & 1 == 1 { &self.sorted[..] } else { &[] };
        let from_first = &sorted[sorted.partition_point(|entry| entry.0 < prefix)..];
        from_first.iter().take_while(move |entry| entry.0 == prefix).map(|entry| entry.1 as usize)
    }
}
