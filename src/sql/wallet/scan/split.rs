//! Notices a transaction whose outputs are spread over several rows, which would hide its payments after the first.
//!
//! Only the row with k = 0 is a hit, and the others may come before or after it. So each row leaves a mark, and the
//! transactions of the hits are watched. A mark is compared with them as late as possible, which is when it is
//! forgotten or the input ends. So one comparison covers the hits before the row and those after it.

use std::collections::{HashMap, TryReserveError, VecDeque};
use std::hash::{BuildHasher, Hasher};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use foldhash::quality::RandomState;
use ufsecp_cpu::RawPoint;
use ufsecp_engine::sync::lock;

use crate::duck::Result;
use crate::sql::scan::{Batch, Hit};

/// The marks of this many rows are kept, in 48 MB.
const KEPT_ROWS: usize = 4_000_000;
/// Of the rows that are forgotten, one transaction in this many stays watched. An input that has a row for each output
/// splits a great many, so it is noticed however far apart their rows are.
const SAMPLE: u64 = 1024;
/// No more transactions are watched than this, in under 30 MB.
const MOST_WATCHED: usize = 900_000;
/// The mark of a row with a NULL txid, which is never watched.
const NO_TRANSACTION: u64 = 0;

const SPLIT: &str = "a transaction has several rows, as when there is one row for each output, so payments would be \
                     missed. Give it one row with all its outputs: SELECT txid, height, tweak, flatten(list(outputs)) \
                     FROM … GROUP BY txid, height, tweak. Leave out flatten if outputs is no list";

/// Two hashes for each row of a batch.
#[derive(Default)]
pub struct Marks {
    /// Of its txid and tweak.
    transactions: Vec<u64>,
    /// Of its taproot outputs, in any order and any form.
    outputs: Vec<u32>,
}

#[derive(Default)]
pub struct Splits {
    /// Its seed is random, so no sender can choose transactions whose hashes collide.
    hasher: RandomState,
    watched: RwLock<Watched>,
    recent: Mutex<Recent>,
}

#[derive(Default)]
struct Watched {
    /// The hash of the outputs of each transaction.
    outputs: HashMap<u64, u32, foldhash::fast::RandomState>,
    /// A Bloom filter of the transactions, which rules out nearly every other one from a single word.
    filter: Vec<u64>,
}

/// The marks of the latest batches, the oldest first.
#[derive(Default)]
struct Recent {
    batches: VecDeque<Arc<Marks>>,
    rows: usize,
    /// How many leading batches have been taken for a look back, since this many transactions were first watched.
    compared: usize,
    compared_with: usize,
}

impl Splits {
    /// Marks the batch's rows that have no mark yet. This is cheap only while they are in the processor's cache.
    pub fn mark_new_rows(&self, batch: &Batch, marks: &mut Marks) -> Result<(), TryReserveError> {
        let rows = marks.transactions.len()..batch.rows.len();
        marks.transactions.try_reserve(rows.len())?;
        let (transactions, hasher) =
            (batch.txids(rows.clone()).zip(&batch.rows.tweaks[rows.clone()]), self.hasher.build_hasher());
        marks.transactions.extend(transactions.map(move |(txid, tweak)| hash_transaction(hasher.clone(), txid, tweak)));

        // A row's hash is the difference of two running sums, so no branch depends on the length of its list.
        let (outputs, mut sums, mut sum) = (batch.rows.outputs(rows.clone()), Vec::new(), 0u32);
        sums.try_reserve_exact(outputs.len() + 1)?;
        sums.push(sum);
        sums.extend(batch.rows.prefixes[outputs.clone()].iter().map(move |prefix| {
            sum = sum.wrapping_add(self.hasher.hash_one(prefix) as u32);
            sum
        }));
        let mut before = 0;
        marks.outputs.try_reserve(rows.len())?;
        marks.outputs.extend(batch.rows.ends[rows].iter().map(move |&end| {
            let after = sums[end as usize - outputs.start];
            after.wrapping_sub(std::mem::replace(&mut before, after))
        }));
        Ok(())
    }

    /// Takes in the marks of a batch that has been scanned.
    pub fn add(&self, mut marks: Marks, hits: &[Hit]) -> Result<()> {
        self.watch(&marks, hits.iter().map(|hit| hit.row))?;
        marks.transactions.shrink_to_fit();
        marks.outputs.shrink_to_fit();
        let forgotten = lock(&self.recent).push(marks);
        for marks in forgotten {
            self.watched().compare(&marks)?;
            let sample = marks.transactions.iter().enumerate().filter(|&(_, transaction)| transaction % SAMPLE == 1);
            self.watch(&marks, sample.map(|(row, _)| row).collect::<Vec<_>>().into_iter())?;
        }
        Ok(())
    }

    /// Compares the rows that are not forgotten with the watched transactions, unless that was done before. Threads
    /// that call it together share the batches.
    pub fn look_back(&self) -> Result<()> {
        let watched = self.watched().outputs.len();
        let mut batches = std::iter::from_fn(|| lock(&self.recent).take_uncompared(watched));
        batches.try_for_each(|marks| self.watched().compare(&marks))
    }

    /// Gives the memory back.
    pub fn clear(&self) {
        *lock(&self.recent) = Recent::default();
        *self.watched_mut() = Watched::default();
    }

    fn watch(&self, marks: &Marks, rows: impl ExactSizeIterator<Item = usize>) -> Result<(), TryReserveError> {
        if rows.len() == 0 || self.watched().outputs.len() == MOST_WATCHED {
            return Ok(());
        }
        let mut watched = self.watched_mut();
        let room = MOST_WATCHED - watched.outputs.len();
        let mut rows = rows.filter(|&row| marks.transactions[row] != NO_TRANSACTION).take(room);
        rows.try_for_each(|row| watched.insert(marks.transactions[row], marks.outputs[row]))
    }

    fn watched(&self) -> RwLockReadGuard<'_, Watched> {
        self.watched.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn watched_mut(&self) -> RwLockWriteGuard<'_, Watched> {
        self.watched.write().unwrap_or_else(PoisonError::into_inner)
    }
}

#[inline]
fn hash_transaction(mut hasher: impl Hasher, txid: Option<&[u8]>, tweak: &RawPoint) -> u64 {
    let Some(txid) = txid else { return NO_TRANSACTION };
    match txid.as_chunks() {
        (&[first, second], []) => {
            hasher.write_u128(u128::from_le_bytes(first));
            hasher.write_u128(u128::from_le_bytes(second));
        }
        _ => hasher.write(txid),
    }
    // Every form of a tweak starts with the same x.
    hasher.write_u64(u64::from_le_bytes(tweak.as_chunks().0[0]));
    hasher.write_usize(txid.len());
    hasher.finish()
}

impl Watched {
    fn insert(&mut self, transaction: u64, outputs: u32) -> Result<(), TryReserveError> {
        // With four transactions in a word at most, under 2% of the others get through the filter.
        if self.outputs.len() == 4 * self.filter.len() {
            let (words, mut larger) = ((4 * self.filter.len()).max(256), Vec::new());
            larger.try_reserve_exact(words)?;
            larger.resize(words, 0);
            for (word, bits) in self.outputs.keys().map(|&transaction| filter_bits(transaction, words)) {
                larger[word] |= bits;
            }
            self.filter = larger;
        }
        self.outputs.try_reserve(1)?;
        self.outputs.entry(transaction).or_insert(outputs);
        let (word, bits) = filter_bits(transaction, self.filter.len());
        self.filter[word] |= bits;
        Ok(())
    }

    fn compare(&self, marks: &Marks) -> Result<()> {
        let differs = |(&transaction, outputs): (&u64, &u32)| {
            let (word, bits) = filter_bits(transaction, self.filter.len());
            self.filter[word] & bits == bits && self.outputs.get(&transaction).is_some_and(|paying| paying != outputs)
        };
        let is_split = !self.outputs.is_empty() && marks.transactions.iter().zip(&marks.outputs).any(differs);
        if is_split { Err(SPLIT.into()) } else { Ok(()) }
    }
}

/// A transaction's word in a filter with a power of two of them, and its two bits. The lowest bits choose the sample.
#[inline]
fn filter_bits(transaction: u64, words: usize) -> (usize, u64) {
    ((transaction >> 32) as usize & (words - 1), 1 << (transaction >> 16 & 63) | 1 << (transaction >> 22 & 63))
}

impl Recent {
    /// Returns the batches that no longer fit.
    fn push(&mut self, marks: Marks) -> Vec<Arc<Marks>> {
        self.rows += marks.transactions.len();
        self.batches.push_back(Arc::new(marks));
        let mut forgotten = Vec::new();
        while self.rows > KEPT_ROWS
            && let Some(oldest) = self.batches.pop_front()
        {
            self.rows -= oldest.transactions.len();
            self.compared = self.compared.saturating_sub(1);
            forgotten.push(oldest);
        }
        forgotten
    }

    /// A batch that has not been compared with this many watched transactions. It now counts as compared.
    fn take_uncompared(&mut self, watched: usize) -> Option<Arc<Marks>> {
        if watched > self.compared_with {
            (self.compared, self.compared_with) = (0, watched);
        }
        self.batches.get(self.compared).cloned().inspect(|_| self.compared += 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BATCH: usize = 100_000;

    /// Adds the batch of this number, in which every row has these outputs and these rows pay.
    fn add(splits: &Splits, batch: usize, outputs: u32, hits: &[usize]) -> Result<()> {
        let transactions = (batch * BATCH..(batch + 1) * BATCH).map(|row| splits.hasher.hash_one(row)).collect();
        let hits: Vec<_> = hits.iter().map(|&row| Hit { row, group: 0, member: 0 }).collect();
        splits.add(Marks { transactions, outputs: vec![outputs; BATCH] }, &hits)
    }

    /// As from one file for each vout, each too long to be kept.
    #[test]
    fn rows_that_are_far_apart_are_noticed_and_memory_is_bounded() {
        let splits = Splits::default();
        (0..50).for_each(|batch| add(&splits, batch, 0, &[]).unwrap());
        assert_eq!(lock(&splits.recent).rows, KEPT_ROWS);
        add(&splits, 0, 0, &[]).and_then(|()| splits.look_back()).unwrap();
        assert!(add(&splits, 1, 1, &[]).and_then(|()| splits.look_back()).is_err());
    }

    #[test]
    fn a_row_that_is_forgotten_before_the_end_has_been_compared() {
        for (first_pays, second_pays) in [(&[7][..], &[][..]), (&[], &[7])] {
            let splits = Splits::default();
            add(&splits, 0, 0, first_pays).and_then(|()| add(&splits, 0, 1, second_pays)).unwrap();
            // The sample alone would notice, so each batch keeps only the one transaction.
            for marks in &mut lock(&splits.recent).batches {
                let transactions = &mut Arc::get_mut(marks).unwrap().transactions;
                transactions[..7].fill(NO_TRANSACTION);
                transactions[8..].fill(NO_TRANSACTION);
            }
            assert!((1..42).try_for_each(|batch| add(&splits, batch, 0, &[])).is_err());
        }
    }

    #[test]
    fn a_hit_is_compared_with_the_rows_before_an_earlier_look_back_and_the_filter_loses_none() {
        let splits = Splits::default();
        add(&splits, 0, 0, &[]).and_then(|()| splits.look_back()).unwrap();
        add(&splits, 0, 1, &[7]).unwrap();
        add(&splits, 1, 0, &Vec::from_iter(0..20_000)).unwrap();
        assert!(splits.look_back().is_err());
    }
}
