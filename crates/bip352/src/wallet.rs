//! A wallet's keys with its labels.

use std::sync::OnceLock;

use ufsecp_cpu::{RawPoint, generator, reference};
use zeroize::Zeroizing;

use super::Keys;
use super::index::Index;

/// The label that BIP-352 reserves for change.
const CHANGE: u32 = 0;
/// A few milliseconds' worth.
const LABELS_PER_STEP: usize = 1024;

pub struct Wallet {
    keys: Keys,
    /// Rising and distinct.
    labels: Vec<u32>,
    /// The points of the labels derived so far.
    points: Vec<RawPoint>,
    index: OnceLock<Index>,
}

impl Wallet {
    /// Adds the change label and drops repeats. No label is derived yet.
    pub fn new(keys: Keys, mut labels: Vec<u32>) -> Self {
        labels.insert(0, CHANGE);
        labels.sort_unstable();
        labels.dedup();
        Self { keys, points: Vec::with_capacity(labels.len()), labels, index: OnceLock::new() }
    }

    /// Derives the next few labels. True once all are derived.
    pub fn derive_step(&mut self) -> bool {
        let labels = self.labels[self.points.len()..].iter().take(LABELS_PER_STEP);
        let tweak = |&label: &u32| self.keys.label_tweak(label).expect("nobody can find a hash that is no scalar");
        let tweaks = Zeroizing::new(labels.map(|label| tweak(label).to_bytes().into()).collect::<Vec<[u8; 32]>>());
        self.points.extend(generator::multiply_var(&tweaks, None).into_iter().flatten());
        self.points.len() == self.labels.len()
    }

    /// The labels must all be derived.
    pub fn for_scanner(&self) -> ufsecp_cpu::Wallet {
        ufsecp_cpu::Wallet {
            scan_key: self.keys.scan_bytes(),
            spend_key: reference::encode(self.keys.spend.as_affine()).expect("a public key is not infinity"),
            labels: self.label_points().to_vec(),
        }
    }

    pub fn labels(&self) -> &[u32] {
        &self.labels
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    pub(super) fn label_points(&self) -> &[RawPoint] {
        assert_eq!(self.points.len(), self.labels.len(), "the labels are derived");
        &self.points
    }

    /// Positions in [`Self::label_points`].
    pub(super) fn label_index(&self) -> &Index {
        let prefix = |point: &RawPoint| u64::from_le_bytes(point.as_chunks().0[3]);
        self.index.get_or_init(|| Index::new(self.label_points().iter().map(prefix)))
    }
}
