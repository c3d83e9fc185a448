//! The test for k = 0 over any number of wallets, which picks out the transactions worth a search.

use std::sync::Arc;

use ufsecp_cpu::{Kernel, MAX_WALLETS, Matching, Rows, Scanner};

use ufsecp_bip352::Wallet;
use ufsecp_engine::ops::scan::Scan;

/// The most labels, besides change, with which a wallet is matched against prefixes.
const MAX_PREFIX_LABELS: usize = 10_000;

/// Costs in field multiplications: adding a label to a row's point, finding an output's y, and subtracting from it.
const ADD_LABEL: usize = 8;
const LIFT_OUTPUT: usize = 270;
const SUBTRACT: usize = 30;

/// Wallets in groups, each with an operation for either way of matching. It is built in steps.
pub struct Filter {
    kernel: Kernel,
    /// Whether outputs can come as full keys.
    expects_keys: bool,
    takes_prefixes: bool,
    group_size: usize,
    /// Those whose labels are still to derive, the next one last.
    waiting: Vec<Wallet>,
    wallets: Vec<Arc<Wallet>>,
    /// Empty unless `takes_prefixes`.
    for_prefixes: Vec<Arc<Scan>>,
    /// A group with few labels has the same operation in both lists.
    for_keys: Vec<Arc<Scan>>,
    /// What `for_keys` saves on each row, and what it adds for each output.
    row_saving: usize,
    output_cost: usize,
}

impl Filter {
    pub fn new(mut wallets: Vec<Wallet>, expects_keys: bool, kernel: Kernel) -> Self {
        wallets.reverse();
        Self {
            kernel,
            expects_keys,
            takes_prefixes: wallets.iter().all(|wallet| wallet.labels().len() - 1 <= MAX_PREFIX_LABELS),
            group_size: wallets.len().div_ceil(wallets.len().div_ceil(MAX_WALLETS).max(1)),
            waiting: wallets,
            wallets: Vec::new(),
            for_prefixes: Vec::new(),
            for_keys: Vec::new(),
            row_saving: 0,
            output_cost: 0,
        }
    }

    /// Does a few milliseconds of the work. True once the filter is ready, after which it must not be called.
    pub fn build_step(&mut self) -> bool {
        let grouped = self.for_keys.len() * self.group_size;
        if self.wallets.len() - grouped == self.group_size || self.waiting.is_empty() {
            self.add_group(grouped);
            return self.waiting.is_empty();
        }
        self.wallets.extend(self.waiting.pop_if(Wallet::derive_step).map(Arc::new));
        false
    }

    fn add_group(&mut self, first: usize) {
        let group = &self.wallets[first..];
        let operation = |matching| {
            let scanner = Scanner::new(group.iter().map(|wallet| wallet.for_scanner()).collect(), matching);
            Arc::new(Scan::new(scanner, self.kernel))
        };
        let row_cost = ADD_LABEL * group.iter().map(|wallet| wallet.labels().len()).sum::<usize>();
        let output_cost = LIFT_OUTPUT + SUBTRACT * group.len();
        let for_prefixes = self.takes_prefixes.then(|| operation(Matching::Prefixes));
        self.for_keys.push(match &for_prefixes {
            Some(same) if !self.expects_keys || row_cost <= output_cost => same.clone(),
            _ => {
                self.row_saving += row_cost;
                self.output_cost += output_cost;
                operation(Matching::Keys)
            }
        });
        self.for_prefixes.extend(for_prefixes);
    }

    /// False when a wallet has too many labels for that.
    pub fn takes_prefixes(&self) -> bool {
        self.takes_prefixes
    }

    /// Whether one prefix among full keys can slow a batch down.
    pub fn prefers_keys(&self) -> bool {
        self.row_saving > 0
    }

    /// One for each group, whichever way is cheaper for these rows. They have fewer keys than prefixes only if
    /// [`Self::takes_prefixes`].
    pub fn operations(&self, rows: &Rows) -> &[Arc<Scan>] {
        let has_keys = rows.keys.len() == rows.prefixes.len();
        let keys_pay = self.row_saving * rows.len() >= self.output_cost * rows.keys.len();
        if !self.takes_prefixes || (has_keys && keys_pay) { &self.for_keys } else { &self.for_prefixes }
    }

    /// A wallet of a group, with its position among all wallets.
    pub fn wallet(&self, group: usize, member: usize) -> (usize, &Arc<Wallet>) {
        let position = group * self.group_size + member;
        (position, &self.wallets[position])
    }
}
