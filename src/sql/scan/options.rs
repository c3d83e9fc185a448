//! The named options that every scan takes.

use ufsecp_cpu::Kernel;

use super::history::{Entry, Fingerprint};
use crate::duck::{Arguments, Result, Table, Type};
use ufsecp_engine::settings::{self, Backend};

pub fn declare(table: Table<()>) -> Table<()> {
    table
        .named("backend", Type::Varchar)
        .named("batch_size", Type::BigInt)
        .named("total_rows", Type::BigInt)
        .named("strict", Type::Boolean)
}

/// A NULL option takes its default.
pub struct Options {
    pub backend: Backend,
    pub batch_size: usize,
    pub total_rows: u64,
    pub strict: bool,
}

impl Options {
    pub fn parse(arguments: &Arguments) -> Result<Self> {
        let batch_size = match arguments.integer("batch_size").unwrap_or(300_000) {
            ..=0 => return Err("batch_size must be positive".into()),
            10_000_001.. => return Err("batch_size too large (max 10,000,000)".into()),
            size => size as usize,
        };
        let total_rows = u64::try_from(arguments.integer("total_rows").unwrap_or(0));
        Ok(Self {
            backend: arguments.text("backend").map_or_else(|| Ok(settings::current().backend), Backend::parse)?,
            batch_size,
            total_rows: total_rows.map_err(|_| "total_rows must be non-negative")?,
            strict: arguments.flag("strict").unwrap_or(false),
        })
    }
}

/// Where a scan's complaints go.
pub struct Account {
    pub entry: Entry,
    pub strict: bool,
}

impl Account {
    /// A warning, given once for each `topic`, or under `strict` an error.
    pub fn complain(&self, topic: &'static str, problem: &str, consequence: &str) -> Result<()> {
        if self.strict {
            return Err(format!("{problem} (an error because strict := true)").into());
        }
        self.entry.warn(topic, format!("{problem}; {consequence}"));
        Ok(())
    }
}

/// The execution that is starting.
pub struct Run<'a> {
    pub arguments: &'a Arguments,
    /// For [`Scan::new`](ufsecp_engine::ops::scan::Scan::new).
    pub kernel: Kernel,
    pub account: &'a Account,
}

impl Run<'_> {
    /// Makes `ufsecp_progress` answer for these keys.
    pub fn track<'k>(&self, scan_keys: impl IntoIterator<Item = &'k [u8; 32]>) {
        self.account.entry.set_keys(scan_keys.into_iter().map(Fingerprint::of).collect());
    }
}
