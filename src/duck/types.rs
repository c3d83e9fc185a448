//! SQL types.

use std::fmt;

use libduckdb_sys as ffi;

use super::api::{Allocated, c_string};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    /// For a parameter: the argument arrives uncast, and its reader checks the type.
    Any,
    /// The type of a bare `NULL`, and of the elements of a bare `[]`. Every reader accepts it.
    Null,
    Boolean,
    TinyInt,
    SmallInt,
    Integer,
    BigInt,
    HugeInt,
    UTinyInt,
    USmallInt,
    UInteger,
    UBigInt,
    UHugeInt,
    Double,
    Varchar,
    Blob,
    /// Written as microseconds since 1970, and never read.
    Timestamp,
    List(Box<Type>),
    Array(Box<Type>, usize),
    Struct(Vec<(String, Type)>),
    /// A type that can be named in a message, and not read.
    Other(&'static str),
}

/// The types without children, with their `duckdb_type` numbers.
const PLAIN: [(Type, ffi::duckdb_type, &str); 17] = [
    (Type::Any, ffi::DUCKDB_TYPE_DUCKDB_TYPE_ANY, "ANY"),
    (Type::Null, ffi::DUCKDB_TYPE_DUCKDB_TYPE_SQLNULL, "NULL"),
    (Type::Boolean, ffi::DUCKDB_TYPE_DUCKDB_TYPE_BOOLEAN, "BOOLEAN"),
    (Type::TinyInt, ffi::DUCKDB_TYPE_DUCKDB_TYPE_TINYINT, "TINYINT"),
    (Type::SmallInt, ffi::DUCKDB_TYPE_DUCKDB_TYPE_SMALLINT, "SMALLINT"),
    (Type::Integer, ffi::DUCKDB_TYPE_DUCKDB_TYPE_INTEGER, "INTEGER"),
    (Type::BigInt, ffi::DUCKDB_TYPE_DUCKDB_TYPE_BIGINT, "BIGINT"),
    (Type::HugeInt, ffi::DUCKDB_TYPE_DUCKDB_TYPE_HUGEINT, "HUGEINT"),
    (Type::UTinyInt, ffi::DUCKDB_TYPE_DUCKDB_TYPE_UTINYINT, "UTINYINT"),
    (Type::USmallInt, ffi::DUCKDB_TYPE_DUCKDB_TYPE_USMALLINT, "USMALLINT"),
    (Type::UInteger, ffi::DUCKDB_TYPE_DUCKDB_TYPE_UINTEGER, "UINTEGER"),
    (Type::UBigInt, ffi::DUCKDB_TYPE_DUCKDB_TYPE_UBIGINT, "UBIGINT"),
    (Type::UHugeInt, ffi::DUCKDB_TYPE_DUCKDB_TYPE_UHUGEINT, "UHUGEINT"),
    (Type::Double, ffi::DUCKDB_TYPE_DUCKDB_TYPE_DOUBLE, "DOUBLE"),
    (Type::Varchar, ffi::DUCKDB_TYPE_DUCKDB_TYPE_VARCHAR, "VARCHAR"),
    (Type::Blob, ffi::DUCKDB_TYPE_DUCKDB_TYPE_BLOB, "BLOB"),
    (Type::Timestamp, ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIMESTAMP, "TIMESTAMP"),
];

fn other_name(id: ffi::duckdb_type) -> &'static str {
    match id {
        ffi::DUCKDB_TYPE_DUCKDB_TYPE_FLOAT => "FLOAT",
        ffi::DUCKDB_TYPE_DUCKDB_TYPE_DECIMAL => "DECIMAL",
        ffi::DUCKDB_TYPE_DUCKDB_TYPE_DATE => "DATE",
        ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIME
        | ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIME_TZ
        | ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIME_NS => "TIME",
        ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIMESTAMP_S
        | ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIMESTAMP_MS
        | ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIMESTAMP_NS
        | ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIMESTAMP_TZ => "TIMESTAMP",
        ffi::DUCKDB_TYPE_DUCKDB_TYPE_INTERVAL => "INTERVAL",
        ffi::DUCKDB_TYPE_DUCKDB_TYPE_ENUM => "ENUM",
        ffi::DUCKDB_TYPE_DUCKDB_TYPE_MAP => "MAP",
        ffi::DUCKDB_TYPE_DUCKDB_TYPE_UUID => "UUID",
        ffi::DUCKDB_TYPE_DUCKDB_TYPE_UNION => "UNION",
        ffi::DUCKDB_TYPE_DUCKDB_TYPE_BIT => "BIT",
        ffi::DUCKDB_TYPE_DUCKDB_TYPE_BIGNUM => "BIGNUM",
        _ => "an unsupported type",
    }
}

impl Type {
    pub fn list(element: Self) -> Self {
        Self::List(Box::new(element))
    }

    pub fn structure<'a>(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Struct(fields.into_iter().map(|(name, ty)| (name.to_owned(), ty)).collect())
    }

    pub fn is_integer(&self) -> bool {
        use Type::*;
        matches!(self, TinyInt | SmallInt | Integer | BigInt | HugeInt)
            || matches!(self, UTinyInt | USmallInt | UInteger | UBigInt | UHugeInt)
    }

    /// The type of the elements of a LIST, an ARRAY or a bare NULL.
    pub fn element(&self) -> Option<&Self> {
        match self {
            Self::List(element) | Self::Array(element, _) => Some(element),
            Self::Null => Some(self),
            _ => None,
        }
    }

    /// # Safety
    /// `raw` is a live logical type.
    pub(super) unsafe fn of(raw: ffi::duckdb_logical_type) -> Self {
        // SAFETY: each accessor is called on its own kind of type, and each child is destroyed once.
        unsafe {
            match ffi::duckdb_get_type_id(raw) {
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_LIST => Self::list(Logical(ffi::duckdb_list_type_child_type(raw)).read()),
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_ARRAY => Self::Array(
                    Box::new(Logical(ffi::duckdb_array_type_child_type(raw)).read()),
                    ffi::duckdb_array_type_array_size(raw) as usize,
                ),
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_STRUCT => {
                    let field = |index| {
                        let name = Allocated::text(ffi::duckdb_struct_type_child_name(raw, index));
                        let name = String::from_utf8_lossy(name.as_deref().unwrap_or_default()).into_owned();
                        (name, Logical(ffi::duckdb_struct_type_child_type(raw, index)).read())
                    };
                    Self::Struct((0..ffi::duckdb_struct_type_child_count(raw)).map(field).collect())
                }
                id => PLAIN.iter().find(|plain| plain.1 == id).map_or(Self::Other(other_name(id)), |p| p.0.clone()),
            }
        }
    }

    /// For a parameter or a result, which is a plain type, a list or a struct.
    pub(super) fn logical(&self) -> Logical {
        // SAFETY: DuckDB copies the children's types and names.
        Logical(unsafe {
            match self {
                Self::List(element) => ffi::duckdb_create_list_type(element.logical().0),
                Self::Struct(fields) => {
                    let owned: Vec<_> = fields.iter().map(|(name, ty)| (c_string(name), ty.logical())).collect();
                    let (mut names, mut types): (Vec<_>, Vec<_>) =
                        owned.iter().map(|(name, ty)| (name.as_ptr(), ty.0)).unzip();
                    ffi::duckdb_create_struct_type(types.as_mut_ptr(), names.as_mut_ptr(), fields.len() as u64)
                }
                _ => ffi::duckdb_create_logical_type(self.plain().expect("a type that can be declared").0),
            }
        })
    }

    fn plain(&self) -> Option<(ffi::duckdb_type, &'static str)> {
        PLAIN.iter().find(|plain| plain.0 == *self).map(|plain| (plain.1, plain.2))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::List(element) => write!(f, "{element}[]"),
            Self::Array(element, size) => write!(f, "{element}[{size}]"),
            Self::Struct(fields) => {
                let fields: Vec<_> = fields.iter().map(|(name, ty)| format!("{name} {ty}")).collect();
                write!(f, "STRUCT({})", fields.join(", "))
            }
            Self::Other(name) => f.write_str(name),
            _ => f.write_str(self.plain().map_or("", |plain| plain.1)),
        }
    }
}

/// Owns a live logical type.
pub(super) struct Logical(pub ffi::duckdb_logical_type);

impl Logical {
    pub fn read(&self) -> Type {
        // SAFETY: the type is live.
        unsafe { Type::of(self.0) }
    }
}

impl Drop for Logical {
    fn drop(&mut self) {
        // SAFETY: we own it.
        unsafe { ffi::duckdb_destroy_logical_type(&mut self.0) }
    }
}
