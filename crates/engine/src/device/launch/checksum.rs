//! The host's side of `weighted_sum` in `kernels/launch.cl`.

/// For words that start at `offset` in their buffer; the parts of a buffer add up. There is no multiplication in the
/// loop: summing a lane's running sums counts each word once for every block from its own to the last.
pub fn checksum(words: &[u32], offset: usize) -> u32 {
    const LANES: usize = 16;
    let (blocks, rest) = words.as_chunks::<LANES>();
    let (mut sums, mut sums_of_sums) = ([0u32; LANES], [0u32; LANES]);
    for block in blocks {
        for lane in 0..LANES {
            sums[lane] = sums[lane].wrapping_add(block[lane]);
            sums_of_sums[lane] = sums_of_sums[lane].wrapping_add(sums[lane]);
        }
    }
    let at_end = |words: &[u32]| {
        let terms = (offset + blocks.len() * LANES..).zip(words).map(|(i, word)| word.wrapping_mul((2 * i + 1) as u32));
        terms.fold(0, u32::wrapping_add)
    };
    at_end(&sums).wrapping_add(at_end(rest)).wrapping_sub(total(&sums_of_sums).wrapping_mul(2 * LANES as u32))
}

pub fn total(words: &[u32]) -> u32 {
    words.iter().copied().fold(0, u32::wrapping_add)
}

#[cfg(test)]
mod tests {
    #[test]
    fn checksum_is_the_kernels_weighted_sum() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in (0..70).chain([100_003]) {
            let words: Vec<u32> = (0..length).map(|_| random.u32(..)).collect();
            let weighted: Vec<u32> = (0..).zip(&words).map(|(i, word)| word.wrapping_mul(2 * i + 1)).collect();
            let (head, tail) = words.split_at(random.usize(..=length));
            assert_eq!(
                super::checksum(head, 0).wrapping_add(super::checksum(tail, head.len())),
                super::total(&weighted),
                "{length} words"
            );
        }
    }
}
