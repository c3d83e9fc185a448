//! Arguments that are BLOBs or hex text, as the operations read them.

use crate::duck::{Bytes, Chunk, Lists, Result, Vector};
use crate::sql::binary::Binary;
use ufsecp_engine::ops::curve::Rows;
use ufsecp_engine::ops::curve::lists::Elements;

impl Elements for Binary<'_> {
    #[inline]
    fn get(&mut self, index: usize) -> Option<&[u8]> {
        Binary::get(self, index)?.ok()
    }
}

/// The first `N` arguments. One that the call left out reads as no bytes.
pub struct Columns<'a, const N: usize> {
    rows: usize,
    columns: [Option<Binary<'a>>; N],
}

impl<'a, const N: usize> Columns<'a, N> {
    pub fn new(args: &Chunk<'a>) -> Result<Self> {
        let mut columns = [const { None }; N];
        for (index, column) in columns.iter_mut().enumerate() {
            *column = args.get(index).map(Binary::new).transpose()?;
        }
        Ok(Self { rows: args.rows(), columns })
    }
}

impl<const N: usize> Rows<N> for Columns<'_, N> {
    fn count(&self) -> usize {
        self.rows
    }

    #[inline]
    fn get(&mut self, row: usize) -> Option<[&[u8]; N]> {
        let mut cells = [&[][..]; N];
        for (cell, column) in cells.iter_mut().zip(&mut self.columns) {
            if let Some(column) = column {
                *cell = column.get(row)?.ok()?;
            }
        }
        Some(cells)
    }
}

/// A verifier's verdicts, with NULL for each row where one of the first `N` arguments is NULL.
pub fn nullable<const N: usize>(args: &Chunk, verdicts: Vec<bool>) -> Result<impl Iterator<Item = Option<bool>>> {
    let columns: Vec<Bytes> = (0..N).map(|index| args[index].bytes()).collect::<Result<_>>()?;
    let is_whole = move |row| columns.iter().all(|column| column.get(row).is_some());
    Ok(verdicts.into_iter().enumerate().map(move |(row, valid)| (valid || is_whole(row)).then_some(valid)))
}

/// The fewest bytes of each kind of element, for [`Binary::elements`].
pub const SCALAR: usize = 32;
pub const POINT: usize = 33;
pub const OUTPOINT: usize = 36;

/// An argument that is a list of them.
pub struct List<'a> {
    pub lists: Lists<'a>,
    pub elements: Binary<'a>,
}

impl<'a> List<'a> {
    pub fn new(vector: &Vector<'a>, shortest: usize) -> Result<Self> {
        let lists = vector.lists()?;
        Ok(Self { elements: Binary::elements(lists.elements(), shortest)?, lists })
    }
}
