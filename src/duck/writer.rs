//! Writes result vectors.
//!
//! DuckDB throws when a string or a list does not fit under `memory_limit`. So a function's code only collects its
//! results here, and the callback stores them once that code has returned.

use std::collections::TryReserveError;
use std::ffi::c_char;
use std::ops::Range;

use libduckdb_sys as ffi;

use super::api::throwing;
use super::callback::{OutOfMemory, Result};
use super::types::Type;
use super::value::Value;
use super::vector::INLINED_BYTES;

const LONGEST_KEY: usize = 65;
/// The most bytes that DuckDB is asked to allocate at once for several strings.
const JOINED_BYTES: usize = 1 << 20;

/// One result column. Each row is set once. A value of another type than the column's is a bug, and panics.
pub struct Writer<'a> {
    ty: &'a Type,
    rows: usize,
    cells: Vec<(usize, Cell)>,
    bytes: Strings,
    /// A list's elements, or a struct's fields.
    children: Vec<Writer<'a>>,
    /// Why a value was dropped. The column is then not stored.
    shortage: Option<TryReserveError>,
}

/// The content of all strings, which may be secrets. `Zeroizing` would wipe them a byte at a time, which takes longer
/// than writing them.
#[derive(Default)]
struct Strings(Vec<u8>);

impl Drop for Strings {
    fn drop(&mut self) {
        self.0.fill(0);
        zeroize::optimization_barrier(self.0.as_slice());
    }
}

enum Cell {
    Null,
    Bits8(u8),
    Bits32(u32),
    Bits64(u64),
    /// Of `bytes`.
    String(Range<usize>),
    /// Of the child's rows.
    List(Range<usize>),
}

impl<'a> Writer<'a> {
    pub(super) fn new(ty: &'a Type, rows: usize) -> Self {
        let children = match ty {
            Type::List(element) => vec![Self::new(element, 0)],
            Type::Struct(fields) => fields.iter().map(|(_, field)| Self::new(field, rows)).collect(),
            _ => Vec::new(),
        };
        Self { ty, rows, cells: Vec::new(), bytes: Strings::default(), children, shortage: None }
    }

    #[inline]
    pub fn set(&mut self, row: usize, value: impl Put) {
        value.put(self, row);
    }

    /// Sets the rows from the first on.
    pub fn fill(&mut self, values: impl IntoIterator<Item: Put>) {
        values.into_iter().enumerate().for_each(|(row, value)| self.set(row, value));
    }

    pub fn set_null(&mut self, row: usize) {
        self.push(row, Cell::Null);
        if let Type::Struct(_) = self.ty {
            self.children.iter_mut().for_each(|field| field.set_null(row));
        }
    }

    pub fn set_list(&mut self, row: usize, elements: &[impl Put]) {
        assert!(matches!(self.ty, Type::List(_)), "a list in a {} column", self.ty);
        let child = &mut self.children[0];
        let span = child.rows..child.rows + elements.len();
        child.grow(span.end);
        span.clone().zip(elements).for_each(|(index, element)| child.set(index, element));
        self.push(row, Cell::List(span));
    }

    fn set_fields(&mut self, row: usize, values: impl ExactSizeIterator<Item: Put>) {
        let fits = matches!(self.ty, Type::Struct(fields) if fields.len() == values.len());
        assert!(fits, "{} fields in a {} column", values.len(), self.ty);
        self.children.iter_mut().zip(values).for_each(|(field, value)| field.set(row, value));
    }

    fn grow(&mut self, rows: usize) {
        self.rows = rows;
        if let Type::Struct(_) = self.ty {
            self.children.iter_mut().for_each(|field| field.grow(rows));
        }
    }

    #[inline]
    fn push(&mut self, row: usize, cell: Cell) {
        assert!(row < self.rows);
        if self.shortage.is_none() {
            match self.cells.try_reserve(if self.cells.is_empty() { self.rows } else { 1 }) {
                Ok(()) => self.cells.push((row, cell)),
                Err(error) => self.shortage = Some(error),
            }
        }
    }

    #[inline]
    fn set_string(&mut self, row: usize, bytes: &[u8]) {
        assert!(u32::try_from(bytes.len()).is_ok());
        let span = self.bytes.0.len()..self.bytes.0.len() + bytes.len();
        if span.end > self.bytes.0.capacity() && self.shortage.is_none() {
            // Most columns hold keys or hashes of one length.
            let likely = self.rows * bytes.len().min(LONGEST_KEY);
            self.shortage = self.move_bytes(span.end.max(2 * span.start).max(likely)).err();
        }
        if self.shortage.is_none() {
            self.bytes.0.extend_from_slice(bytes);
            self.push(row, Cell::String(span));
        }
    }

    /// A `Vec` that grew by itself would leave a copy that is not wiped.
    fn move_bytes(&mut self, capacity: usize) -> Result<(), TryReserveError> {
        let mut larger = Strings::default();
        larger.0.try_reserve_exact(capacity)?;
        larger.0.extend_from_slice(&self.bytes.0);
        self.bytes = larger;
        Ok(())
    }

    /// # Safety
    /// `vector` is flat, of the writer's type, and has room for its rows. This may throw, so no `guard` is around it.
    pub(super) unsafe fn store(&self, vector: ffi::duckdb_vector) -> Result<()> {
        if let Some(shortage) = &self.shortage {
            return Err(shortage.clone().into());
        }
        // SAFETY: each cell was checked against the type and the rows. A list's child is looked up after the
        // reservation, which may move it.
        unsafe {
            match self.ty {
                Type::List(_) => {
                    let elements = self.children[0].rows as u64;
                    if (throwing().duckdb_list_vector_reserve)(vector, elements) != ffi::DuckDBSuccess {
                        return Err(OutOfMemory.into());
                    }
                    ffi::duckdb_list_vector_set_size(vector, elements);
                    self.children[0].store(ffi::duckdb_list_vector_get_child(vector))?;
                }
                _ => {
                    for (index, field) in (0..).zip(&self.children) {
                        field.store(ffi::duckdb_struct_vector_get_child(vector, index))?;
                    }
                }
            }
            self.store_cells(vector);
        }
        Ok(())
    }

    /// Gives the vector all strings' bytes as one string, so that rows can point into it without a call each. Returns
    /// where it keeps them, or null if they are too few or too many for that. The row that it uses is then set again.
    ///
    /// # Safety
    /// As for [`Self::store`], and `strings` is the vector's data.
    unsafe fn store_bytes(&self, vector: ffi::duckdb_vector, strings: *mut ffi::duckdb_string_t) -> *mut c_char {
        let bytes = &self.bytes.0;
        let first = self.cells.iter().find(|(_, cell)| matches!(cell, Cell::String(_)));
        let Some(&(row, _)) = first.filter(|_| (INLINED_BYTES + 1..=JOINED_BYTES).contains(&bytes.len())) else {
            return std::ptr::null_mut();
        };
        // SAFETY: the row is a string's. DuckDB copies the bytes, and a string of this length points to the copy.
        unsafe {
            let (start, length) = (bytes.as_ptr().cast(), bytes.len() as u64);
            (throwing().duckdb_vector_assign_string_element_len)(vector, row as u64, start, length);
            (*strings.add(row)).value.pointer.ptr
        }
    }

    /// # Safety
    /// As for [`Self::store`].
    unsafe fn store_cells(&self, vector: ffi::duckdb_vector) {
        let api = throwing();
        // SAFETY: as in `store`. A struct has no data of its own, and no cell but NULL. DuckDB copies a string's bytes.
        unsafe {
            let has_data = !self.cells.is_empty() && !matches!(self.ty, Type::Struct(_));
            let data = if has_data { ffi::duckdb_vector_get_data(vector) } else { std::ptr::null_mut() };
            let kept = self.store_bytes(vector, data.cast());
            for &(row, ref cell) in &self.cells {
                match cell {
                    Cell::Null => {
                        (api.duckdb_vector_ensure_validity_writable)(vector);
                        ffi::duckdb_validity_set_row_invalid(ffi::duckdb_vector_get_validity(vector), row as u64);
                    }
                    Cell::Bits8(bits) => data.cast::<u8>().add(row).write(*bits),
                    Cell::Bits32(bits) => data.cast::<u32>().add(row).write(*bits),
                    Cell::Bits64(bits) => data.cast::<u64>().add(row).write(*bits),
                    Cell::String(span) if !kept.is_null() && span.len() > INLINED_BYTES => {
                        let (length, ptr) = (span.len() as u32, kept.add(span.start));
                        let string = &mut (*data.cast::<ffi::duckdb_string_t>().add(row)).value.pointer;
                        (string.length, string.prefix, string.ptr) = (length, ptr.cast::<[_; 4]>().read(), ptr);
                    }
                    Cell::String(span) => {
                        let start = self.bytes.0.as_ptr().add(span.start).cast();
                        (api.duckdb_vector_assign_string_element_len)(vector, row as u64, start, span.len() as u64);
                    }
                    Cell::List(span) => {
                        let entry = ffi::duckdb_list_entry { offset: span.start as u64, length: span.len() as u64 };
                        data.cast::<ffi::duckdb_list_entry>().add(row).write(entry);
                    }
                }
            }
        }
    }
}

/// What a [`Writer`] takes: numbers, `bool`, text, bytes, a [`List`], [`Fields`], a [`Value`], or an `Option` of one,
/// where `None` is NULL.
pub trait Put {
    fn put(&self, writer: &mut Writer, row: usize);
}

/// The elements of a LIST.
pub struct List<'a, T>(pub &'a [T]);

impl<T: Put> Put for List<'_, T> {
    fn put(&self, writer: &mut Writer, row: usize) {
        writer.set_list(row, self.0);
    }
}

/// A STRUCT: one value for each field, in order.
pub struct Fields<'a>(pub &'a [&'a dyn Put]);

impl Put for Fields<'_> {
    fn put(&self, writer: &mut Writer, row: usize) {
        writer.set_fields(row, self.0.iter());
    }
}

macro_rules! put_plain {
    ($($rust:ty => $($sql:ident)|+, $cell:ident, $bits:expr;)*) => {$(
        impl Put for $rust {
            #[inline]
            fn put(&self, writer: &mut Writer, row: usize) {
                assert!(matches!(writer.ty, $(Type::$sql)|+), "{} in a {} column", stringify!($rust), writer.ty);
                writer.push(row, Cell::$cell($bits(*self)));
            }
        }
    )*};
}
put_plain! {
    bool => Boolean, Bits8, u8::from;
    i32 => Integer, Bits32, i32::cast_unsigned;
    u32 => UInteger, Bits32, u32::from;
    i64 => BigInt | Timestamp, Bits64, i64::cast_unsigned;
    u64 => UBigInt, Bits64, u64::from;
    f64 => Double, Bits64, f64::to_bits;
}

impl Put for [u8] {
    #[inline]
    fn put(&self, writer: &mut Writer, row: usize) {
        assert!(matches!(writer.ty, Type::Blob), "bytes in a {} column", writer.ty);
        writer.set_string(row, self);
    }
}

impl<const N: usize> Put for [u8; N] {
    #[inline]
    fn put(&self, writer: &mut Writer, row: usize) {
        self[..].put(writer, row);
    }
}

impl Put for Vec<u8> {
    fn put(&self, writer: &mut Writer, row: usize) {
        self[..].put(writer, row);
    }
}

impl Put for str {
    fn put(&self, writer: &mut Writer, row: usize) {
        assert!(matches!(writer.ty, Type::Varchar), "text in a {} column", writer.ty);
        writer.set_string(row, self.as_bytes());
    }
}

impl Put for String {
    fn put(&self, writer: &mut Writer, row: usize) {
        self[..].put(writer, row);
    }
}

impl<T: Put + ?Sized> Put for &T {
    #[inline]
    fn put(&self, writer: &mut Writer, row: usize) {
        (**self).put(writer, row);
    }
}

impl<T: Put> Put for Option<T> {
    #[inline]
    fn put(&self, writer: &mut Writer, row: usize) {
        match self {
            Some(value) => value.put(writer, row),
            None => writer.set_null(row),
        }
    }
}

/// An integer goes into an integer column of any width, and is NULL where it does not fit.
impl Put for Value {
    fn put(&self, writer: &mut Writer, row: usize) {
        match self {
            Self::Null => writer.set_null(row),
            Self::Boolean(value) => writer.set(row, value),
            Self::Integer(value) => match writer.ty {
                Type::Integer => writer.set(row, i32::try_from(*value).ok()),
                Type::UInteger => writer.set(row, u32::try_from(*value).ok()),
                Type::UBigInt => writer.set(row, u64::try_from(*value).ok()),
                _ => writer.set(row, i64::try_from(*value).ok()),
            },
            Self::Double(value) => writer.set(row, value),
            Self::Text(text) => writer.set(row, text.as_str()),
            Self::Blob(bytes) => writer.set(row, bytes.as_slice()),
            Self::List(elements) => writer.set_list(row, elements),
            Self::Struct(fields) => writer.set_fields(row, fields.iter().map(|field| &field.1)),
            Self::Other(_) => panic!("{} cannot be written", self.kind()),
        }
    }
}
