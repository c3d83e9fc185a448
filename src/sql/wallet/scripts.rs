//! Columns of output scripts, and `sp_outputs`.

use ufsecp_bip352::{Output, script};
use ufsecp_cpu::hex::{self, NotHex};

use super::error::ArgumentError;
use crate::duck::{Bytes, Chunk, Registry, Result, Scalar, Type, Vector, Writer};
use crate::sql::binary::Binary;

pub fn register(registry: &mut Registry) -> Result<()> {
    registry.scalar(Scalar::new("sp_outputs", Type::list(Type::BigInt), outputs).parameter("scripts", Type::Any))
}

/// A column of BLOBs or of hex text, in which a Bitcoin address stands for its script.
pub struct Scripts<'a> {
    cells: Bytes<'a>,
    binary: Binary<'a>,
    of_address: Vec<u8>,
}

impl<'a> Scripts<'a> {
    pub fn new(vector: &Vector<'a>) -> Result<Self> {
        Ok(Self { binary: Binary::new(vector)?, cells: vector.bytes()?, of_address: Vec::new() })
    }

    /// `None` is NULL.
    #[inline]
    pub fn get(&mut self, row: usize) -> Option<Result<&[u8], NotHex>> {
        let Some(script) = script::of_address(self.cells.get(row)?) else { return self.binary.get(row) };
        self.of_address = script;
        Some(Ok(&self.of_address))
    }
}

fn outputs(args: &Chunk, out: &mut Writer) -> Result<()> {
    let lists = args[0].lists()?;
    let mut scripts = Scripts::new(lists.elements())?;
    let mut prefixes = Vec::new();
    for row in 0..args.rows() {
        let Some(list) = lists.get(row) else {
            out.set_null(row);
            continue;
        };
        prefixes.clear();
        prefixes.try_reserve(list.len())?;
        for (position, element) in (1..).zip(list) {
            let bytes = scripts.get(element).transpose().map_err(|cause| ArgumentError::Script { position, cause })?;
            prefixes.extend(bytes.and_then(|bytes| taproot_prefix(bytes).or_else(|| spelled_prefix(bytes))));
        }
        out.set_list(row, &prefixes);
    }
    Ok(())
}

fn taproot_prefix(script: &[u8]) -> Option<i64> {
    script::taproot_key(script::without_length(script)).map(|&key| Output::Key(key).prefix().cast_signed())
}

/// A BLOB that holds hex text, as DuckDB makes of text in a list that also holds a BLOB.
fn spelled_prefix(bytes: &[u8]) -> Option<i64> {
    // A taproot script's digits, with or without `0x` and a length byte.
    let text = Some(bytes.trim_ascii()).filter(|text| (68..=72).contains(&text.len()))?;
    let mut script = Vec::new();
    hex::decode(text, &mut script).ok()?;
    taproot_prefix(&script)
}
