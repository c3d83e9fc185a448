//! The `outputs` column, on its way into a batch and back out for a hit.
//!
//! Each taproot output has a prefix and a note. Only those that came in full have a key. A note that is 0 or missing
//! stands for a prefix from a list without gaps, so the commonest input costs no more than its prefixes.

use std::ops::Range;

use ufsecp_bip352::{Output, Unreadable, is_short_data_script};
use ufsecp_cpu::hex;

use super::filter::{Filter, TooManyLabels};
use super::scripts::Scripts;
use crate::duck::{Integers, Result, Type, Vector};
use crate::sql::scan::{Batch, mismatch};

/// The bit of a note that says that the output has a key. The others are its position in the list, from 1.
const HAS_KEY: u32 = 1 << 31;

/// Whether a column of this type can hold full keys.
pub fn can_hold_keys(column: &Type) -> Result<bool> {
    match column.element() {
        Some(Type::BigInt) => Ok(false),
        Some(Type::Blob | Type::Varchar | Type::Null) => Ok(true),
        _ => Err(mismatch(3, "a list of BIGINT, of BLOB or of hex text", column)),
    }
}

/// The elements of a chunk's lists.
pub enum Reader<'a> {
    Prefixes(Integers<'a>),
    Bytes(Scripts<'a>),
}

impl<'a> Reader<'a> {
    pub fn new(elements: &Vector<'a>) -> Result<Self> {
        match elements.ty() {
            Type::BigInt => elements.integers().map(Self::Prefixes),
            _ => Scripts::new(elements).map(Self::Bytes),
        }
    }

    /// Adds one row's list. False if an element could not be read.
    #[inline]
    pub fn read(&mut self, list: Range<usize>, batch: &mut Batch, filter: &Filter) -> Result<bool> {
        let before = batch.rows.prefixes.len();
        batch.rows.prefixes.try_reserve(list.len())?;
        batch.notes.try_reserve(before - batch.notes.len() + list.len())?;
        batch.notes.resize(before, 0);
        match self {
            Self::Prefixes(prefixes) => read_prefixes(prefixes, list, batch).map(|()| true),
            Self::Bytes(cells) => read_bytes(cells, list, batch, filter),
        }
    }
}

fn read_prefixes(prefixes: &Integers, list: Range<usize>, batch: &mut Batch) -> Result<()> {
    for (at, position) in list.zip(1..) {
        if let Some(prefix) = prefixes.get(at) {
            push(batch, Output::Prefix(prefix as u64), position)?;
        }
    }
    Ok(())
}

fn read_bytes(cells: &mut Scripts, list: Range<usize>, batch: &mut Batch, filter: &Filter) -> Result<bool> {
    let (mut is_readable, mut has_scripts) = (true, None);
    for (at, position) in list.clone().zip(1..) {
        let output = match cells.get(at).unwrap_or(Ok(&[])) {
            Ok(bytes) => parse(bytes, filter)?,
            Err(_) => Err(Unreadable),
        };
        match output {
            // Reading a script as a prefix is harmless, until it makes the batch slow or fails the scan.
            Ok(Some(Output::Prefix(prefix)))
                if filter.prefers_keys()
                    && is_short_data_script(prefix.to_be_bytes())
                    && (!filter.takes_prefixes() || *has_scripts.get_or_insert_with(|| any_script(cells, &list))) => {}
            Ok(Some(Output::Prefix(_))) if !filter.takes_prefixes() => return Err(TooManyLabels.into()),
            Ok(Some(output)) => push(batch, output, position)?,
            Ok(None) => {}
            Err(Unreadable) => is_readable = false,
        }
    }
    Ok(is_readable)
}

/// Whether the list has an element that can only be a script.
fn any_script(cells: &mut Scripts, list: &Range<usize>) -> bool {
    list.clone().any(|at| matches!(cells.get(at), Some(Ok(bytes)) if !matches!(bytes.len(), 0 | 8 | 32)))
}

/// In a list that also holds a BLOB, DuckDB casts hex text to its ASCII bytes, which often pass for a script.
#[inline]
fn parse(bytes: &[u8], filter: &Filter) -> Result<Result<Option<Output>, Unreadable>> {
    let parsed = Output::parse(bytes);
    if matches!(parsed, Ok(Some(_))) || !bytes.trim_ascii().first().is_some_and(u8::is_ascii_hexdigit) {
        return Ok(parsed);
    }
    let mut spelled = Vec::new();
    spelled.try_reserve_exact(bytes.len() / 2)?;
    Ok(match hex::decode(bytes, &mut spelled).map(|()| Output::parse(&spelled)) {
        // It may be a script after all, and no script on the chain should fail a scan.
        Ok(Ok(Some(Output::Prefix(_)))) if !filter.takes_prefixes() => Err(Unreadable),
        Ok(Ok(output)) => Ok(output),
        _ => parsed,
    })
}

/// There is room for its prefix and its note.
#[inline]
fn push(batch: &mut Batch, output: Output, position: u32) -> Result<()> {
    batch.rows.prefixes.push(output.prefix());
    match output {
        Output::Prefix(_) => batch.notes.push(position),
        Output::Key(key) => {
            batch.rows.keys.try_reserve(1)?;
            batch.rows.keys.push(key);
            batch.notes.push(position | HAS_KEY);
        }
    }
    Ok(())
}

/// The taproot outputs of a row.
pub fn iter_row(batch: &Batch, row: usize) -> impl ExactSizeIterator<Item = Output> {
    let span = batch.rows.outputs(row..row + 1);
    let keys_before = match batch.rows.keys.len() {
        0 => 0,
        all if all == batch.rows.prefixes.len() => span.start,
        _ => batch.notes.iter().take(span.start).filter(|&note| note & HAS_KEY != 0).count(),
    };
    let mut keys = batch.rows.keys[keys_before..].iter().copied();
    span.map(move |at| {
        let key = if note(batch, at) & HAS_KEY == 0 { None } else { keys.next() };
        key.map_or(Output::Prefix(batch.rows.prefixes[at]), Output::Key)
    })
}

/// Where one of [`iter_row`]'s outputs stood in the row's list, from 1.
pub fn position(batch: &Batch, row: usize, output: usize) -> i32 {
    match note(batch, batch.rows.outputs(row..row + 1).start + output) {
        0 => output as i32 + 1,
        note => (note & !HAS_KEY).cast_signed(),
    }
}

fn note(batch: &Batch, at: usize) -> u32 {
    batch.notes.get(at).copied().unwrap_or(0)
}
