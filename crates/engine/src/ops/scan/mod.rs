//! The Silent Payments match test for k = 0, for a group of wallets.

mod known;
mod pack;
mod trials;
mod wallets;

use std::ops::Range;
use std::sync::OnceLock;

pub use trials::{BENCHMARKS, CHECKS};
use ufsecp_cpu::{INVALID, Kernel, Matching, Rows, Scanner};

use super::shared;
use crate::device::{Launch, Program, Size};
use crate::scheduler::{Kernels, Known, Operation, Segment};

/// Answers each row with [`Scanner::scan`]'s word.
pub struct Scan {
    scanner: Scanner,
    kernel: Kernel,
    /// Of all wallets.
    labels: usize,
    packed: OnceLock<wallets::Packed>,
    known: OnceLock<Known<Self>>,
}

impl Scan {
    pub fn new(scanner: Scanner, kernel: Kernel) -> Self {
        let labels = scanner.wallets().iter().map(|wallet| wallet.labels.len()).sum();
        Self { scanner, kernel, labels, packed: OnceLock::new(), known: OnceLock::new() }
    }
}

impl Operation for Scan {
    type Batch = Rows;
    type Answer = u32;

    fn name(&self) -> &'static str {
        "scan"
    }

    fn rows(batch: &Rows) -> usize {
        batch.len()
    }

    /// One wallet with a label or none costs about 1. Further wallets share its doublings.
    fn cost(&self) -> f64 {
        let wallets = self.scanner.wallets().len() as f64;
        let labels = match self.scanner.matching() {
            Matching::Prefixes => 0.006 * self.labels as f64,
            Matching::Keys => 0.3 + 0.02 * wallets,
        };
        0.45 * wallets.sqrt() + 0.45 * wallets + 0.1 + labels
    }

    fn cpu(&self, batch: &Rows, rows: Range<usize>, answers: &mut [u32]) {
        self.scanner.scan(self.kernel, batch, rows, answers);
    }

    fn cpu_slice(&self, batch: &Rows, rows: Range<usize>) -> usize {
        self.scanner.slice(self.kernel, batch, rows)
    }

    fn kernels(&self) -> Option<&dyn Kernels<Self>> {
        Some(self)
    }
}

impl Kernels<Self> for Scan {
    fn program(&self) -> &'static Program {
        &PROGRAM
    }

    fn known_answers(&self) -> &Known<Self> {
        self.known.get_or_init(|| known::rows(&self.scanner, self.kernel))
    }

    /// A row that is wrongly called invalid would be a missed payment.
    fn must_recheck(&self, answer: &u32) -> bool {
        *answer != 0
    }

    fn overhead(&self) -> Size {
        pack::overhead(self)
    }

    fn size(&self, batch: &Rows, rows: Range<usize>) -> Size {
        pack::size(self, batch, rows)
    }

    fn pack(&self, segments: &[Segment<Self>], launch: &mut Launch) {
        pack::pack(self, segments, launch);
    }

    fn unpack(&self, _segments: &[Segment<Self>], output: &[u32], answers: &mut [u32]) {
        for (answer, &word) in answers.iter_mut().zip(output) {
            *answer = word.min(INVALID);
        }
    }
}

/// The scan's kernels. Its state is the one that `gpu_info()` and `ufsecp_backend()` show.
pub static PROGRAM: Program = Program {
    name: "scan",
    constants: &[shared::CONSTANTS, wallets::CONSTANTS, &[("INVALID", INVALID)]],
    sources: &[
        shared::LAYERS,
        pack::LAYOUT,
        include_str!("../../../../../kernels/scan.cl"),
        include_str!("../../../../../kernels/scan_match.cl"),
    ],
    variants: shared::VARIANTS,
    // Two launches of about 135,000 rows are on a large GPU while three are packed or checked, within 1 GB.
    slots: 5,
    slot_size: Size { input: 6 << 20, scratch: 133 << 18, output: 1 << 18 },
    table_words: shared::table_words,
    fill_table: shared::fill_table,
    self_test: known::self_test,
};
