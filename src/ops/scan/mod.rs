//! The Silent Payments match test for k = 0, for a group of wallets.

use std::ops::Range;

use ufsecp_cpu::{Kernel, Rows, Scanner};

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
