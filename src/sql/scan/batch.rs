//! Copies of input rows: what the engine scans, and what a hit returns.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use ufsecp_cpu::{Form, RawPoint, Rows};

use super::Scanning;
use crate::duck::{Chunk, Result, Type};
use crate::sql::binary::Binary;
use ufsecp_cpu::encoding;
use ufsecp_engine::sync::{PerProcess, lock};

/// The names of the input's columns, in order.
pub const COLUMNS: [&str; 4] = ["txid", "height", "tweak_key", "outputs"];

/// The most bytes that one output adds to a batch: a prefix, a key and a note.
const OUTPUT_BYTES: usize = 8 + 32 + 4;

#[derive(Default)]
pub struct Batch {
    pub rows: Rows,
    /// For a [`Scanning`]'s own use.
    pub notes: Vec<u32>,
    txids: Vec<u8>,
    details: Vec<Detail>,
}

struct Detail {
    height: i64,
    txid_end: u32,
    has_txid: bool,
    has_height: bool,
    is_uncompressed: bool,
    /// Its txid or an output could not be read, so it is already counted as invalid.
    is_flawed: bool,
}

/// How full a batch may get. Its first row is always taken.
#[derive(Clone, Copy)]
pub struct Limit {
    pub rows: usize,
    pub bytes: usize,
}

/// What became of the rows that [`Batch::read`] took.
#[derive(Default)]
pub struct Tally {
    pub taken: usize,
    /// Rows left out of the batch, for a NULL or malformed tweak.
    pub skipped: u64,
    pub malformed_tweaks: u64,
    /// The start of the first malformed tweak, and its row's height.
    pub example: Option<(Vec<u8>, Option<i128>)>,
    /// Rows in the batch whose txid or one of whose outputs could not be read.
    pub flawed: u64,
    /// Which of the two it was in the first such row, and its height.
    pub flaw: Option<(&'static str, Option<i128>)>,
    /// The next row alone is over the limit, and may not be taken.
    pub met_large_row: bool,
}

/// The error for an input column that is not of the `expected` type.
pub fn mismatch(column: usize, expected: &str, got: &Type) -> crate::duck::Error {
    format!("column {} of the input ({}) must be {expected}, got {got}", column + 1, COLUMNS[column]).into()
}

/// Checks all but the type of the outputs' elements.
pub fn check_columns(input: &[Type], lenient: bool) -> Result<()> {
    if input.len() < COLUMNS.len() {
        return Err(format!("the input must have 4 columns ({}), got {}", COLUMNS.join(", "), input.len()).into());
    }
    let is_binary = |ty: &Type| *ty == Type::Blob || (lenient && *ty == Type::Varchar);
    let binary = if lenient { "BLOB or hex text" } else { "BLOB" };
    let wanted = [
        (is_binary(&input[0]), binary),
        (input[1].is_integer(), if lenient { "an integer" } else { "INTEGER" }),
        (is_binary(&input[2]), binary),
        (input[3].element().is_some(), if lenient { "a list" } else { "BIGINT[]" }),
    ];
    match (0..wanted.len()).find(|&column| !wanted[column].0 && input[column] != Type::Null) {
        Some(column) => Err(mismatch(column, wanted[column].1, &input[column])),
        None => Ok(()),
    }
}

impl Batch {
    pub fn txid(&self, row: usize) -> Option<&[u8]> {
        let start = row.checked_sub(1).map_or(0, |before| self.details[before].txid_end);
        let detail = &self.details[row];
        detail.has_txid.then(|| &self.txids[start as usize..detail.txid_end as usize])
    }

    /// Unless the function is lenient, it fits an INTEGER.
    pub fn height(&self, row: usize) -> Option<i64> {
        self.details[row].has_height.then_some(self.details[row].height)
    }

    /// The bytes that came in.
    pub fn tweak(&self, row: usize) -> Vec<u8> {
        let (raw, form) = (&self.rows.tweaks[row], self.rows.forms[row]);
        let (x, y) = (raw[..32].iter().rev().copied(), raw[32..].iter().rev().copied());
        match form {
            Form::Full if self.details[row].is_uncompressed => [4].into_iter().chain(x).chain(y).collect(),
            Form::Full => raw.to_vec(),
            _ => [form as u8].into_iter().chain(x).collect(),
        }
    }

    pub(super) fn is_flawed(&self, row: usize) -> bool {
        self.details[row].is_flawed
    }

    /// Adds the chunk's leading rows, as many as fit. This is the loop that every input row goes through.
    pub(super) fn read<S: Scanning>(&mut self, scan: &S, chunk: &Chunk, limit: Limit, large: bool) -> Result<Tally> {
        let (mut txids, mut tweaks) = (Binary::new(&chunk[0])?, Binary::new(&chunk[2])?);
        let (heights, lists) = (chunk[1].integers()?, chunk[3].lists()?);
        let mut read_outputs = scan.outputs(lists.elements())?;
        let blank_is_null = *chunk[2].ty() == Type::Varchar;
        let (bounds, height_type) = match S::LENIENT {
            true => (i64::MIN.into()..=i64::MAX.into(), "BIGINT"),
            false => (i32::MIN.into()..=i32::MAX.into(), "INTEGER"),
        };

        let mut tally = Tally::default();
        for row in 0..chunk.rows() {
            let outputs: Range<usize> = lists.get(row).unwrap_or(0..0);
            let txid = txids.get(row);
            let txid_bytes = txid.and_then(Result::ok);
            let bytes = outputs.len() * OUTPUT_BYTES + txid_bytes.map_or(0, <[u8]>::len);
            if self.rows.len() >= limit.rows || self.used_bytes() + bytes > limit.bytes {
                tally.met_large_row = self.rows.is_empty() && !large;
                if tally.met_large_row || !self.rows.is_empty() {
                    break;
                }
            }
            tally.taken += 1;

            let given = tweaks.get(row).filter(|tweak| !(blank_is_null && tweak.is_ok_and(<[u8]>::is_empty)));
            let cell = given.and_then(Result::ok).unwrap_or_default();
            // A raw point is borrowed, so that it is copied once.
            let mut sec1 = None;
            let raw = <&RawPoint>::try_from(cell).ok().map(|raw| (raw, Form::Full));
            if raw.is_none() {
                sec1 = encoding::point(cell);
            }
            let Some((tweak, form)) = raw.or(sec1.as_ref().map(|(point, form)| (point, *form))) else {
                tally.skipped += 1;
                if given.is_some() {
                    tally.malformed_tweaks += 1;
                    tally.example.get_or_insert_with(|| (cell[..cell.len().min(1024)].to_vec(), heights.get(row)));
                }
                continue;
            };
            let height = heights.get(row);
            if let Some(height) = height.filter(|height| !bounds.contains(height)) {
                let column = format!("column 2 of the input (height) is {}", chunk[1].ty());
                return Err(format!("{column} and holds {height}, which does not fit {height_type}").into());
            }
            let has_bad_txid = matches!(txid, Some(Err(_)));
            let is_flawed = !read_outputs(outputs, self)? || has_bad_txid;
            if is_flawed {
                tally.flawed += 1;
                tally.flaw.get_or_insert((if has_bad_txid { "a txid" } else { "an output" }, height));
            }
            self.rows.end_row(*tweak, form);
            match txid_bytes.map(<&[u8; 32]>::try_from) {
                // A copy of known length needs no call.
                Some(Ok(usual)) => self.txids.extend_from_slice(usual),
                _ => self.txids.extend_from_slice(txid_bytes.unwrap_or_default()),
            }
            self.details.push(Detail {
                height: height.unwrap_or(0) as i64,
                txid_end: u32::try_from(self.txids.len())?,
                has_txid: txid_bytes.is_some(),
                has_height: height.is_some(),
                is_uncompressed: cell.len() == 65,
                is_flawed,
            });
        }
        Ok(tally)
    }

    #[inline]
    fn used_bytes(&self) -> usize {
        let Rows { tweaks, prefixes, keys, .. } = &self.rows;
        Self::bytes([tweaks.len(), prefixes.len(), keys.len(), self.notes.len(), self.txids.len()])
    }

    pub(super) fn held_bytes(&self) -> usize {
        let Rows { tweaks, prefixes, keys, .. } = &self.rows;
        let (notes, txids) = (self.notes.capacity(), self.txids.capacity());
        Self::bytes([tweaks.capacity(), prefixes.capacity(), keys.capacity(), notes, txids])
    }

    #[inline]
    fn bytes([rows, prefixes, keys, notes, txids]: [usize; 5]) -> usize {
        rows * (size_of::<(RawPoint, Form, Detail)>() + 4) + prefixes * 8 + keys * 32 + notes * 4 + txids
    }

    /// An empty batch, with used memory if there is some: the first touch of a new page costs more than filling it.
    pub(super) fn recycled() -> Self {
        spares().pop().unwrap_or_default()
    }

    pub(super) fn recycle(mut self) {
        let Rows { tweaks, forms, ends, prefixes, keys } = &mut self.rows;
        (_, _, _, _, _) = (tweaks.clear(), forms.clear(), ends.clear(), prefixes.clear(), keys.clear());
        (_, _, _) = (self.notes.clear(), self.txids.clear(), self.details.clear());
        if (1..=SPARE_BYTES / 8).contains(&self.held_bytes()) {
            spares().push(self);
        }
    }
}

/// What is kept for the next scan when one ends.
const SPARE_BYTES: usize = 32 << 20;

fn spares() -> MutexGuard<'static, Vec<Batch>> {
    static SPARES: PerProcess<Mutex<Vec<Batch>>> = PerProcess::new();
    lock(SPARES.get())
}

pub fn trim_spares() {
    let (mut spares, mut bytes) = (spares(), 0);
    let within = |batch: &&Batch| {
        bytes += batch.held_bytes();
        bytes <= SPARE_BYTES
    };
    let kept = spares.iter().take_while(within).count();
    let excess = spares.split_off(kept);
    drop(spares);
    drop(excess);
}
