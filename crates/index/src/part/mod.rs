//! One part of an index: a Parquet file of rows, with tables of our own between its row groups and its footer.

mod columns;
mod content;
mod encode;
mod file;
mod format1;
mod layout;
mod source;
mod table;
#[cfg(test)]
mod tests;

pub use columns::Candidates;
pub use content::{Content, Spend, SpendId};
pub use file::{Output, PartFile};
pub use layout::{Block, Summary};
