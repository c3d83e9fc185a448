//! Steps through Bitcoin's serialisation without copying or allocating.

use bitcoin_slices::bsl::{Script, Transaction, scan_len};
use bitcoin_slices::{Error, Parse};

use crate::inputs::Input;

/// The bytes that are still to read.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn read<T: Parse<'a>>(&mut self) -> Result<T, Error> {
        let result = T::parse(self.0)?;
        self.0 = result.remaining();
        Ok(result.parsed_owned())
    }

    /// The length of a list. It is at most the number of bytes left, since each item takes one.
    pub fn count(&mut self) -> Result<usize, Error> {
        let mut consumed = 0;
        let count = scan_len(self.0, &mut consumed)?;
        self.0 = &self.0[consumed..];
        usize::try_from(count).ok().filter(|&count| count <= self.0.len()).ok_or(Error::MoreBytesNeeded)
    }

    /// Reads one input's witness, and gives its last items.
    pub fn witness<'b>(&mut self, last: &'b mut [&'a [u8]; Input::WITNESS_ITEMS]) -> Result<&'b [&'a [u8]], Error> {
        let count = self.count()?;
        for _ in 0..count {
            let start = self.0;
            // An item has a script's form: a length, then so many bytes.
            let item: Script = self.read()?;
            let end = item.as_ref().len();
            *last = [last[1], last[2], &start[end - item.script().len()..end]];
        }
        Ok(&last[Input::WITNESS_ITEMS.saturating_sub(count)..])
    }
}

/// The two parts of a transaction that vary in length.
pub struct Sections<'a> {
    /// The inputs, then the outputs.
    pub body: Reader<'a>,
    /// One witness for each input, if any has one.
    pub witnesses: Option<Reader<'a>>,
}

impl<'a> Sections<'a> {
    pub fn of(transaction: &'a Transaction) -> Self {
        const VERSION: usize = 4;
        const SEGWIT_MARKER: usize = 2;
        let raw = transaction.as_ref();
        match transaction.txid_preimage() {
            (_, [], _) => Self { body: Reader(&raw[VERSION..]), witnesses: None },
            (_, body, _) => {
                Self { body: Reader(body), witnesses: Some(Reader(&raw[VERSION + SEGWIT_MARKER + body.len()..])) }
            }
        }
    }
}
