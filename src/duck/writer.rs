//! Writes result vectors.

use std::marker::PhantomData;

use libduckdb_sys as ffi;

use super::types::Logical;
use super::{Type, Value};

/// One result column. Each row is set once. A value of another type than the column's is a bug, and panics.
pub struct Writer<'a> {
    raw: ffi::duckdb_vector,
    rows: usize,
    ty: Type,
    data: *mut u8,
    chunk: PhantomData<&'a mut ()>,
}

impl Writer<'_> {
    /// # Safety
    /// `raw` is a flat vector of a plain or list type with room for `rows` rows, and only the writer uses it.
    pub(super) unsafe fn new(raw: ffi::duckdb_vector, rows: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let ty = Logical(ffi::duckdb_vector_get_column_type(raw)).read();
            Self { raw, rows, ty, data: ffi::duckdb_vector_get_data(raw).cast(), chunk: PhantomData }
        }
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
        assert!(row < self.rows);
        // SAFETY: the mask is made first, and covers the row.
        unsafe {
            ffi::duckdb_vector_ensure_validity_writable(self.raw);
            ffi::duckdb_validity_set_row_invalid(ffi::duckdb_vector_get_validity(self.raw), row as u64);
        }
    }

    pub fn set_list(&mut self, row: usize, elements: &[impl Put]) {
        assert!(matches!(self.ty, Type::List(_)), "a list in a {} column", self.ty);
        // SAFETY: the vector is a list. Its child is looked up after the reservation, which may move it.
        unsafe {
            let (offset, length) = (ffi::duckdb_list_vector_get_size(self.raw), elements.len() as u64);
            self.store(row, ffi::duckdb_list_entry { offset, length });
            if length > 0 {
                assert_eq!(ffi::duckdb_list_vector_reserve(self.raw, offset + length), ffi::DuckDBSuccess);
                ffi::duckdb_list_vector_set_size(self.raw, offset + length);
                let mut child = Writer::new(ffi::duckdb_list_vector_get_child(self.raw), (offset + length) as usize);
                (offset as usize..).zip(elements).for_each(|(index, element)| child.set(index, element));
            }
        }
    }

    /// # Safety
    /// The column is stored as `T`.
    #[inline]
    unsafe fn store<T>(&mut self, row: usize, value: T) {
        assert!(row < self.rows);
        // SAFETY: the row is within the vector.
        unsafe { self.data.cast::<T>().add(row).write(value) }
    }

    #[inline]
    fn set_string(&mut self, row: usize, bytes: &[u8]) {
        assert!(row < self.rows && u32::try_from(bytes.len()).is_ok());
        // SAFETY: both callers check that the column holds strings. DuckDB copies the bytes.
        unsafe {
            ffi::duckdb_vector_assign_string_element_len(self.raw, row as _, bytes.as_ptr().cast(), bytes.len() as _);
        }
    }
}

/// What a [`Writer`] takes: numbers, `bool`, text, bytes, a [`Value`], or an `Option` of one, where `None` is NULL.
pub trait Put {
    fn put(&self, writer: &mut Writer, row: usize);
}

macro_rules! put_plain {
    ($($rust:ty => $sql:ident),*) => {$(
        impl Put for $rust {
            #[inline]
            fn put(&self, writer: &mut Writer, row: usize) {
                assert!(matches!(writer.ty, Type::$sql), "{} in a {} column", stringify!($rust), writer.ty);
                // SAFETY: the type was just checked.
                unsafe { writer.store(row, *self) }
            }
        }
    )*};
}
put_plain!(bool => Boolean, i32 => Integer, i64 => BigInt, u32 => UInteger, u64 => UBigInt, f64 => Double);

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
            Self::Struct(_) | Self::Other(_) => panic!("{} cannot be written", self.kind()),
        }
    }
}
