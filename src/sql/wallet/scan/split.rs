//! Notices a transaction whose outputs are spread over several rows, which would hide its payments after the first.
//!
//! Only the row with k = 0 is a hit, and the others may come before or after it. So each row is compared with the hits
//! so far, and leaves a mark that is compared with later hits.

use std::collections::{HashMap, VecDeque};
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use foldhash::quality::RandomState;
use ufsecp_engine::sync::lock;

use crate::duck::Result;
use crate::sql::scan::{Batch, Hit, ScanError};

/// The marks of this many rows are kept, in 64 MB.
const KEPT_ROWS: usize = 4_000_000;
/// Of the rows that are forgotten, one transaction in this many stays watched. An input that has a row for each output
/// splits a great many, so it is noticed however far apart their rows are.
const SAMPLE: u64 = 1024;
/// No more transactions are watched than this, in under 30 MB.
const MOST_WATCHED: usize = 900_000;

/// Hashes of a row's txid and tweak, and of its taproot outputs in any order and any form.
#[derive(Clone, Copy)]
struct Mark {
    transaction: u64,
    outputs: u64,
}

#[derive(Default)]
pub struct Splits {
    /// Its seed is random, so no sender can choose transactions whose hashes collide.
    hasher: RandomState,
    /// The hash of the outputs of each transaction that is watched.
    watched: RwLock<HashMap<u64, u64, foldhash::fast::RandomState>>,
    recent: Mutex<Recent>,
    /// Whether `watched` has grown since all of `recent` was compared with it.
    has_news: AtomicBool,
}

/// The marks of the latest batches, the oldest first.
#[derive(Default)]
struct Recent {
    batches: VecDeque<Arc<Vec<Mark>>>,
    rows: usize,
}

impl Splits {
    /// Takes in a batch that has been scanned.
    pub fn add(&self, batch: &Batch, hits: &[Hit]) -> Result<()> {
        let mut marks = Vec::new();
        marks.try_reserve_exact(batch.rows.len())?;
        marks.extend((0..batch.rows.len()).filter_map(|row| self.mark(batch, row)));
        self.watch(hits.iter().filter_map(|hit| self.mark(batch, hit.row)))?;
        self.keep(Arc::new(marks))
    }

    fn keep(&self, marks: Arc<Vec<Mark>>) -> Result<()> {
        // They are kept before they are compared, so a hit that another thread adds meanwhile meets them either way.
        let forgotten = lock(&self.recent).push(marks.clone());
        self.compare(&marks)?;
        forgotten.iter().try_for_each(|marks| {
            self.compare(marks)?;
            self.watch(marks.iter().copied().filter(|mark| mark.transaction % SAMPLE == 0))
        })
    }

    /// Compares the hits with the rows that came before them.
    pub fn look_back(&self) -> Result<()> {
        if !self.has_news.swap(false, SeqCst) {
            return Ok(());
        }
        let batches = lock(&self.recent).batches.clone();
        batches.iter().try_for_each(|marks| self.compare(marks))
    }

    /// Gives the memory back.
    pub fn clear(&self) {
        *lock(&self.recent) = Recent::default();
        *self.watched.write().unwrap_or_else(PoisonError::into_inner) = HashMap::default();
    }

    /// `None` for a NULL txid.
    #[inline]
    fn mark(&self, batch: &Batch, row: usize) -> Option<Mark> {
        // Every form of a tweak starts with the same x.
        let transaction = self.hasher.hash_one((batch.txid(row)?, &batch.rows.tweaks[row][..8]));
        let prefixes = batch.rows.prefixes[batch.rows.outputs(row..row + 1)].iter();
        Some(Mark {
            transaction,
            outputs: prefixes.fold(0, |sum, prefix| self.hasher.hash_one(prefix).wrapping_add(sum)),
        })
    }

    fn watch(&self, marks: impl Iterator<Item = Mark>) -> Result<()> {
        let mut marks = marks.peekable();
        if marks.peek().is_none() {
            return Ok(());
        }
        let mut watched = self.watched.write().unwrap_or_else(PoisonError::into_inner);
        for mark in marks.take(MOST_WATCHED - watched.len()) {
            watched.try_reserve(1)?;
            watched.entry(mark.transaction).or_insert(mark.outputs);
        }
        self.has_news.store(true, SeqCst);
        Ok(())
    }

    fn compare(&self, marks: &[Mark]) -> Result<()> {
        let watched = self.watched.read().unwrap_or_else(PoisonError::into_inner);
        let differs = |mark: &Mark| watched.get(&mark.transaction).is_some_and(|&outputs| outputs != mark.outputs);
        if !watched.is_empty() && marks.iter().any(differs) { Err(ScanError::Split.into()) } else { Ok(()) }
    }
}

impl Recent {
    /// Returns the batches that no longer fit.
    fn push(&mut self, marks: Arc<Vec<Mark>>) -> Vec<Arc<Vec<Mark>>> {
        self.rows += marks.capacity();
        self.batches.push_back(marks);
        let mut forgotten = Vec::new();
        while self.rows > KEPT_ROWS
            && let Some(oldest) = self.batches.pop_front()
        {
            self.rows -= oldest.capacity();
            forgotten.push(oldest);
        }
        forgotten
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As from one file for each vout, each too long to be kept.
    #[test]
    fn rows_that_are_far_apart_are_noticed_and_memory_is_bounded() {
        const BATCH: u64 = 100_000;
        let splits = Splits::default();
        let keep = |batch: u64, outputs| {
            let transactions = batch * BATCH..(batch + 1) * BATCH;
            splits.keep(Arc::new(transactions.map(|transaction| Mark { transaction, outputs }).collect()))
        };
        (0..50).for_each(|batch| keep(batch, 0).unwrap());
        assert_eq!(lock(&splits.recent).rows, KEPT_ROWS);
        assert!(keep(0, 0).is_ok() && keep(1, 1).is_err());
    }
}
