//! The match test for a group of wallets.

use std::ops::Range;

use zeroize::Zeroizing;

use crate::{Kernel, RawPoint, Rows, reference};

/// The answer for a row whose tweak is not a point of the curve.
pub const INVALID: u32 = 1 << 31;
/// An answer has one bit for each wallet.
pub const MAX_WALLETS: usize = 31;

/// What it takes to see a wallet's payments.
#[derive(Clone)]
pub struct Wallet {
    /// Big-endian, from 1 to n - 1.
    pub scan_key: Zeroizing<[u8; 32]>,
    /// On the curve.
    pub spend_key: RawPoint,
    /// Each on the curve.
    pub labels: Vec<RawPoint>,
}

/// How labels are tested. In both ways a row matches when the prefix of its output point P is listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Matching {
    /// A row also matches when the prefix of P + L is listed for a label L. The cost grows with the labels.
    Prefixes,
    /// A row also matches when O - P has the prefix of a label, for a point O whose x is listed.
    /// The cost grows with the outputs.
    Keys,
}

/// Up to [`MAX_WALLETS`] wallets, prepared for scanning. Variable-time in their scan keys.
pub struct Scanner {
    wallets: Vec<Wallet>,
    matching: Matching,
}

impl Scanner {
    /// With no wallets it only tells valid tweaks from invalid ones.
    pub fn new(wallets: Vec<Wallet>, matching: Matching) -> Self {
        assert!(wallets.len() <= MAX_WALLETS);
        Self { wallets, matching }
    }

    pub fn wallets(&self) -> &[Wallet] {
        &self.wallets
    }

    pub fn matching(&self) -> Matching {
        self.matching
    }

    /// Writes one word for each row of `range`: [`INVALID`], or bit i set when the row matches wallet i at k = 0.
    pub fn scan(&self, _kernel: Kernel, rows: &Rows, range: Range<usize>, answers: &mut [u32]) {
        for (row, answer) in range.zip(answers) {
            *answer = reference::scan_row(&self.wallets, self.matching, rows, row);
        }
    }

    /// How many leading rows of `range`, at least one, make a call of [`Self::scan`] that is efficient and short.
    pub fn slice(&self, _kernel: Kernel, _rows: &Rows, range: Range<usize>) -> usize {
        let labels: usize = self.wallets.iter().map(|wallet| 8 + wallet.labels.len()).sum();
        (1024 / labels.max(1)).clamp(1, range.len())
    }
}
