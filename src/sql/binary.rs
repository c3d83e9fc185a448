//! Bytes given as a BLOB or as hex text: either case, an optional `0x`, surrounding spaces.

use zeroize::Zeroizing;

use crate::duck::{Bytes, Result, Type, Vector};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotHex {
    #[error("has an odd number of hex digits")]
    OddLength,
    #[error("has a character that is not a hex digit")]
    BadDigit,
}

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

/// Replaces `bytes` with those that `text` spells. The digits may be a secret, so none decides a branch or an address.
pub fn decode(text: &[u8], bytes: &mut Vec<u8>) -> Result<(), NotHex> {
    let digits = match text.trim_ascii() {
        [b'0', b'x' | b'X', digits @ ..] | digits => digits,
    };
    let (pairs, odd) = digits.as_chunks::<2>();
    bytes.resize(pairs.len(), 0);
    let mut seen = odd.first().map_or(0, |&digit| nibble(digit));
    for (byte, &[high, low]) in bytes.iter_mut().zip(pairs) {
        let (high, low) = (nibble(high), nibble(low));
        seen |= high | low;
        *byte = high << 4 | low;
    }
    match (seen > 15, odd.is_empty()) {
        (true, _) => Err(NotHex::BadDigit),
        (false, false) => Err(NotHex::OddLength),
        (false, true) => Ok(()),
    }
}

/// A hex digit's value, or 255.
#[inline]
fn nibble(digit: u8) -> u8 {
    let (number, letter) = (digit.wrapping_sub(b'0'), (digit | 0x20).wrapping_sub(b'a'));
    let unless = |fits: bool| u8::from(fits).wrapping_sub(1);
    (number | unless(number < 10)) & (letter.wrapping_add(10) | unless(letter < 6))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &[u8]) -> Result<Vec<u8>, NotHex> {
        let mut bytes = vec![7; 3];
        decode(text, &mut bytes).map(|()| bytes)
    }

    #[test]
    fn every_pair_of_characters_reads_as_the_hex_crate_reads_it() {
        for [high, low] in (0..=u16::MAX).map(u16::to_be_bytes) {
            let text = [b'1', b'f', high, low, b'0', b'A'];
            assert_eq!(read(&text).ok(), hex::decode(text).ok());
        }
    }

    #[test]
    fn text_is_read_as_people_paste_it() {
        assert_eq!(read(b" \t0XaB01\r\n"), Ok(vec![0xab, 1]));
        assert_eq!(read(b"  "), Ok(vec![]));
        assert_eq!(read(b"0xabc"), Err(NotHex::OddLength));
        assert_eq!(read(b"ab cd"), Err(NotHex::BadDigit));
        assert_eq!(read(b"abz"), Err(NotHex::BadDigit));
    }
}
