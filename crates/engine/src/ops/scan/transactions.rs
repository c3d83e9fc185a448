//! Transactions, each to be tested against some groups of wallets.

use std::ops::Range;

use ufsecp_cpu::Rows;

/// To the scheduler, a row is one transaction for one group: all of the first group's, then the second's, and so on.
/// So the CPU takes many transactions of one group, and a launch takes many groups that share their tables.
#[derive(Clone)]
pub struct Transactions {
    /// The transactions.
    pub rows: Rows,
    pub(super) groups: Range<usize>,
}

impl Transactions {
    pub(super) fn len(&self) -> usize {
        self.rows.len() * self.groups.len()
    }

    /// The group and the transaction of one of the scheduler's rows.
    pub(super) fn locate(&self, row: usize) -> (usize, usize) {
        (self.groups.start + row / self.rows.len(), row % self.rows.len())
    }

    /// Each group among these of the scheduler's rows, with its transactions.
    pub(super) fn by_group(&self, mut rows: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        std::iter::from_fn(move || {
            let (group, first) = self.locate(rows.clone().next()?);
            let count = rows.len().min(self.rows.len() - first);
            rows.start += count;
            Some((group, first..first + count))
        })
    }
}
