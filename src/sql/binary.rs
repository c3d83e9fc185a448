//! Bytes given as a BLOB or as hex text: either case, an optional `0x`, surrounding spaces.

use ufsecp_cpu::hex::{NotHex, decode};
use zeroize::Zeroizing;

use crate::duck::{Bytes, Result, Type, Vector};

/// A column of BLOBs or of hex text.
pub struct Binary<'a> {
    cells: Bytes<'a>,
    /// A cell of this length or more is text.
    text_from: usize,
    decoded: Zeroizing<Vec<u8>>,
}

impl<'a> Binary<'a> {
    pub fn new(vector: &Vector<'a>) -> Result<Self> {
        let cells = vector.bytes().map_err(|_| vector.mismatch("BLOB or hex text"))?;
        // Room for any key, so that growing never leaves a copy of one behind.
        let decoded = Zeroizing::new(Vec::with_capacity(128));
        Ok(Self { cells, text_from: if *vector.ty() == Type::Varchar { 0 } else { usize::MAX }, decoded })
    }

    /// The elements of lists, each valid at `shortest` bytes or more and never at twice that.
    ///
    /// In a list that also holds a BLOB, DuckDB casts hex text to its ASCII bytes. Their length gives them away.
    pub fn elements(vector: &Vector<'a>, shortest: usize) -> Result<Self> {
        Self::new(vector).map(|column| Self { text_from: column.text_from.min(2 * shortest), ..column })
    }

    /// `None` is NULL. Blank text is no bytes.
    #[inline]
    pub fn get(&mut self, row: usize) -> Option<Result<&[u8], NotHex>> {
        let cell = self.cells.get(row)?;
        let is_text = cell.len() >= self.text_from;
        Some(if is_text { decode(cell, &mut self.decoded).map(|()| &self.decoded[..]) } else { Ok(cell) })
    }
}
