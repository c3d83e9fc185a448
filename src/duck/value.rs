//! Single values: a table function's arguments, and the cells of its rows.

use libduckdb_sys as ffi;
use zeroize::Zeroizing;

use super::types::Logical;
use super::vector::{huge, unsigned_huge};
use super::{Type, take_string, wipe_and_free};

/// It may hold a key, so it has no `Debug` and is wiped when dropped.
#[derive(Clone, PartialEq)]
pub enum Value {
    Null,
    Boolean(bool),
    /// Of any width.
    Integer(i128),
    Double(f64),
    Text(Zeroizing<String>),
    Blob(Zeroizing<Vec<u8>>),
    /// A LIST or an ARRAY.
    List(Vec<Value>),
    Struct(Vec<(String, Value)>),
    /// The name of a type that is not read.
    Other(&'static str),
}

impl Value {
    /// What it is, for a message. Never its content.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "NULL",
            Self::Boolean(_) => "BOOLEAN",
            Self::Integer(_) => "an integer",
            Self::Double(_) => "DOUBLE",
            Self::Text(_) => "VARCHAR",
            Self::Blob(_) => "BLOB",
            Self::List(_) => "a list",
            Self::Struct(_) => "a STRUCT",
            Self::Other(name) => name,
        }
    }

    /// A struct's field of this name, in either case.
    pub fn field(&self, name: &str) -> Option<&Self> {
        let Self::Struct(fields) = self else { return None };
        fields.iter().find(|field| field.0.eq_ignore_ascii_case(name)).map(|field| &field.1)
    }

    /// # Safety
    /// `raw` is null, or a value that the caller owns. It is destroyed here.
    pub(super) unsafe fn take(mut raw: ffi::duckdb_value) -> Self {
        // SAFETY: each getter is called on a value of its own type that is not NULL, so none casts or throws.
        unsafe {
            let value = if raw.is_null() || ffi::duckdb_is_null_value(raw) { Self::Null } else { Self::read(raw) };
            ffi::duckdb_destroy_value(&mut raw);
            value
        }
    }

    /// # Safety
    /// `raw` is a live value that is not NULL.
    unsafe fn read(mut raw: ffi::duckdb_value) -> Self {
        // SAFETY: as in `take`. The value keeps its type.
        unsafe {
            let logical = ffi::duckdb_get_value_type(raw);
            match Type::of(logical) {
                Type::Boolean => Self::Boolean(ffi::duckdb_get_bool(raw)),
                Type::BigInt => ffi::duckdb_get_int64(raw).into(),
                Type::UHugeInt => Self::Integer(unsigned_huge(ffi::duckdb_get_uhugeint(raw))),
                ty if ty.is_integer() => Self::Integer(huge(ffi::duckdb_get_hugeint(raw))),
                Type::Double => Self::Double(ffi::duckdb_get_double(raw)),
                Type::Varchar => take_string(ffi::duckdb_get_varchar(raw)).into(),
                Type::Blob => {
                    let ffi::duckdb_blob { data, size } = ffi::duckdb_get_blob(raw);
                    let bytes = if size == 0 { &[] } else { std::slice::from_raw_parts(data.cast(), size as usize) };
                    let value = Self::from(bytes);
                    wipe_and_free(data, size as usize);
                    value
                }
                Type::List(_) => {
                    let element = |index| Self::take(ffi::duckdb_get_list_child(raw, index));
                    Self::List((0..ffi::duckdb_get_list_size(raw)).map(element).collect())
                }
                // The API reads no ARRAY value, but it casts one that is put in a list of lists.
                Type::Array(..) => {
                    let element = Logical(ffi::duckdb_array_type_child_type(logical));
                    let list = Logical(ffi::duckdb_create_list_type(element.0));
                    match Self::take(ffi::duckdb_create_list_value(list.0, &mut raw, 1)) {
                        Self::List(mut lists) if lists.len() == 1 => lists.remove(0),
                        _ => Self::Other("ARRAY"),
                    }
                }
                Type::Struct(fields) => {
                    let field = |(index, (name, _))| (name, Self::take(ffi::duckdb_get_struct_child(raw, index)));
                    Self::Struct((0..).zip(fields).map(field).collect())
                }
                Type::Other(name) => Self::Other(name),
                _ => Self::Other("an unsupported type"),
            }
        }
    }
}

macro_rules! value_from {
    ($variant:ident: $($rust:ty),*) => {$(
        impl From<$rust> for Value {
            fn from(value: $rust) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
value_from!(Boolean: bool);
value_from!(Integer: i32, i64, u32, u64);
value_from!(Double: f64);
value_from!(Text: String);
value_from!(Blob: Vec<u8>);

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&[u8]> for Value {
    fn from(bytes: &[u8]) -> Self {
        bytes.to_vec().into()
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
