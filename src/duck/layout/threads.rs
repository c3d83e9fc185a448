//! A database's `threads` setting, found by changing it.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use libduckdb_sys as ffi;

use super::memory::{Memory, Proven, WORD, Words};
use super::scratch::Scratch;
use super::step::{Miss, only};

/// A `DatabaseInstance` is larger than this, so no neighbour of it can match.
const SEARCHED_WORDS: usize = 96;

/// The setting's offset in a `DatabaseInstance`.
#[derive(Clone, Copy)]
pub struct Threads(usize);

/// A handle starts with a pointer to a `DuckDB`, which starts with one to its `DatabaseInstance`.
fn instance(words: &impl Words, database: ffi::duckdb_database) -> usize {
    words.word(words.word(database as usize, 0), 0)
}

impl Threads {
    pub fn learn(memory: &Memory, scratch: &Scratch) -> Result<Self, Miss> {
        let mut offsets: Vec<_> = (0..SEARCHED_WORDS).collect();
        for count in [3, 1] {
            scratch.query(&format!("SET threads = {count}"))?;
            let words = memory.words(instance(memory, scratch.database), SEARCHED_WORDS);
            offsets.retain(|&offset| words.get(offset) == Some(&count));
        }
        only("the threads setting", offsets).map(Self)
    }

    /// # Safety
    /// `database` is open, and the result is used only by its functions.
    pub unsafe fn of(self, database: ffi::duckdb_database) -> Database {
        // SAFETY: `learn` found the setting by the same path.
        Database(Some(instance(&unsafe { Proven::new() }, database) + self.0 * WORD))
    }
}

impl fmt::Display for Threads {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "byte {}", self.0 * WORD)
    }
}

/// The database that a function belongs to: the address of its `threads` setting. It does not keep the database open.
#[derive(Clone, Copy, Default)]
pub struct Database(Option<usize>);

impl Database {
    /// Tells one open database from another.
    pub fn id(self) -> usize {
        self.0.unwrap_or(0)
    }

    /// Its `threads` setting now, or 1 where that was not found. Ask only during one of its queries.
    pub fn threads(self) -> usize {
        // SAFETY: a database outlives its queries. `SET threads` may write the count at any time.
        let read = |address| unsafe { AtomicU64::from_ptr(address as *mut u64) }.load(Relaxed);
        self.0.map_or(1, |address| read(address).clamp(1, 4096) as usize)
    }
}
