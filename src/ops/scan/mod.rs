//! The Silent Payments match test for k = 0, for a group of wallets.

use std::ops::Range;

use ufsecp_cpu::{Kernel, Rows, Scanner};

use crate::device::{Program, Size};
use crate::engine::Operation;

/// Answers each row with [`Scanner::scan`]'s word.
pub struct Scan {
    scanner: Scanner,
    kernel: Kernel,
}

impl Scan {
    pub fn new(scanner: Scanner, kernel: Kernel) -> Self {
        Self { scanner, kernel }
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

    fn cpu(&self, batch: &Rows, rows: Range<usize>, answers: &mut [u32]) {
        self.scanner.scan(self.kernel, batch, rows, answers);
    }

    fn cpu_slice(&self, batch: &Rows, rows: Range<usize>) -> usize {
        self.scanner.slice(self.kernel, batch, rows)
    }
}

/// The scan's kernels. Its state is the one that `gpu_info()` and `ufsecp_backend()` show.
pub static PROGRAM: Program = Program {
    name: "scan",
    sources: &[],
    variants: &[],
    slots: 3,
    slot_size: Size { input: 10 << 20, scratch: 64 << 20, output: 1 << 20 },
    table_words: |_| 0,
    fill_table: |_| (),
    self_test: |_| Ok(()),
};
