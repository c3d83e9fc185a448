//! What the scanning table functions share: options, input columns, batching, bad rows and the history of scans.
//!
//! A function supplies a [`Scanning`]: its keys, how it reads outputs, and what it returns for a hit.

mod batch;
mod driver;
mod flights;
mod frigate;
mod history;
mod options;
mod status;

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

pub use batch::{Batch, mismatch};
pub use options::Run;
use ufsecp_cpu::Rows;

use crate::duck::{Output, Registry, Result, Table, Type, Value, Vector};
use ufsecp_engine::ops::scan::Scan;

pub trait Scanning: Send + Sync + Sized + 'static {
    /// The checked arguments, while slow preparation goes on.
    type Setup: Send;
    /// How far [`Self::emit`] has come with one hit.
    type Emitting: Default + Send;

    /// Whether txid and tweak may be hex text and a height may be any BIGINT. If not, they are as Frigate stores them.
    const LENIENT: bool;

    /// Checks the arguments after the subquery (named ones are in `run`) and the type of the `outputs` column.
    /// Calls [`Run::track`] with the scan keys.
    fn setup(arguments: &[Value], outputs: &Type, run: &Run<'_>) -> Result<Self::Setup>;

    /// Works until about `deadline`, and is called again, by one thread at a time, until it returns the function.
    fn prepare(setup: &mut Self::Setup, deadline: Instant) -> Result<Option<Self>>;

    /// A reader of the elements of the `outputs` column. It adds one row's outputs to `batch.rows` (and, if it likes,
    /// a word for each to `batch.notes`), and returns false if one of them could not be read.
    fn outputs(&self, elements: &Vector) -> Result<impl FnMut(Range<usize>, &mut Batch) -> Result<bool>>;

    /// What runs over this batch: at least one, also for an empty batch.
    fn operations(&self, rows: &Rows) -> &[Arc<Scan>];

    /// Writes a hit's rows, and returns whether all are written. There is room for one at least. It returns false when
    /// `output` is full or `deadline` has passed, and is then called again with the same `state`.
    fn emit(
        &self,
        batch: &Batch,
        hit: Hit,
        state: &mut Self::Emitting,
        output: &mut Output,
        deadline: Instant,
    ) -> Result<bool>;
}

/// A row that matched a wallet at k = 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hit {
    pub row: usize,
    /// An index into [`Scanning::operations`].
    pub operation: usize,
    /// An index into that operation's wallets.
    pub wallet: usize,
}

/// `table` has the function's own parameters and columns. The shared options are added here.
pub fn register_scan<S: Scanning>(registry: &mut Registry, table: Table<()>) -> Result<()> {
    registry.stream::<driver::Driver<S>>(options::declare(table))
}

pub fn register(registry: &mut Registry) -> Result<()> {
    frigate::register(registry)?;
    status::register(registry)
}
