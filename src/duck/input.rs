//! A subquery's rows. Flat columns are read in place, and others are copied flat, a bounded piece at a time.

use std::ffi::c_void;

use libduckdb_sys as ffi;

use super::private::Host;
use super::types::Logical;
use super::{Chunk, Database, Result, Type, Vector, chunk_rows};

/// A constant or dictionary vector can stand for far more bytes than it holds. So the first piece of a chunk is one
/// row, and pieces grow from there while they stay near this size.
const PIECE_BYTES: usize = 1 << 20;
/// Bounds the harm of long values that follow short ones.
const PIECE_ROWS: usize = 256;

/// One thread's position in its input. It lasts while DuckDB repeats a call with the same chunk.
pub struct Input {
    host: &'static Host,
    database: Database,
    names: &'static [&'static str],
    chunk: ffi::duckdb_data_chunk,
    next: usize,
    piece_rows: usize,
    /// Made on first need.
    copies: Option<Copies>,
}

/// Owns a chunk for flat copies, and a selection of the rows to copy.
struct Copies {
    chunk: ffi::duckdb_data_chunk,
    selection: *mut c_void,
}

impl Input {
    /// Only the first columns are read, one for each name.
    pub(super) fn new(host: &'static Host, database: Database, names: &'static [&'static str]) -> Self {
        Self { host, database, names, chunk: std::ptr::null_mut(), next: 0, piece_rows: 1, copies: None }
    }

    /// # Safety
    /// `chunk` has the named columns, and stays live and unchanged until the last use of `self` in this call.
    pub(super) unsafe fn attach(&mut self, chunk: ffi::duckdb_data_chunk, is_new: bool) {
        self.chunk = chunk;
        if is_new {
            (self.next, self.piece_rows) = (0, 1);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.left() == 0
    }

    fn left(&self) -> usize {
        // SAFETY: the chunk is attached.
        unsafe { ffi::duckdb_data_chunk_get_size(self.chunk) as usize - self.next }
    }

    /// Shows `read` some of the next rows. It returns how many of them it took, and so does this.
    pub fn take(&mut self, read: impl FnOnce(&Chunk) -> Result<usize>) -> Result<usize> {
        let mut rows = self.left();
        // SAFETY: the chunk is attached. A vector is read only when it and its children are flat, and a copy stays
        // unchanged until the next call.
        unsafe {
            let sources: Vec<_> = (0..self.names.len())
                .map(|index| ffi::duckdb_data_chunk_get_vector(self.chunk, index as u64))
                .collect();
            let types: Vec<_> = sources.iter().map(|&raw| Logical(ffi::duckdb_vector_get_column_type(raw))).collect();
            let kinds: Vec<_> = types.iter().map(Logical::read).collect();
            let copied: Vec<_> = sources.iter().zip(&kinds).map(|(&raw, ty)| !self.is_flat(raw, ty)).collect();
            if copied.iter().zip(&kinds).any(|(&copied, ty)| copied && !ty.is_integer()) {
                rows = rows.min(self.piece_rows);
            }
            let copies = if copied.contains(&true) { Some(self.select(&types, rows)?) } else { None };

            let (mut columns, mut bytes) = (Vec::with_capacity(sources.len()), 0);
            for (index, name) in self.names.iter().enumerate() {
                columns.push(match copies.filter(|_| copied[index]) {
                    None => Vector::new(sources[index], self.next..self.next + rows, (*name).into()),
                    Some((chunk, selection)) => {
                        let target = ffi::duckdb_data_chunk_get_vector(chunk, index as u64);
                        (self.host.selections.copy)(sources[index], target, selection, rows as u64, 0, 0);
                        let copy = Vector::new(target, 0..rows, (*name).into());
                        bytes += weight(&copy);
                        copy
                    }
                });
            }
            self.piece_rows = (rows * PIECE_BYTES / bytes.max(1)).clamp(1, PIECE_ROWS.min(16 * rows));
            let taken = read(&Chunk { rows, columns, database: self.database })?;
            assert!(taken <= rows);
            self.next += taken;
            Ok(taken)
        }
    }

    /// # Safety
    /// `vector` is live and of type `ty`, which is no STRUCT.
    unsafe fn is_flat(&self, vector: ffi::duckdb_vector, ty: &Type) -> bool {
        // SAFETY: a child is asked only of a flat vector of its kind.
        unsafe {
            match ty {
                Type::Null => true,
                _ if !self.host.is_flat(vector) => false,
                Type::List(element) => self.is_flat(ffi::duckdb_list_vector_get_child(vector), element),
                Type::Array(element, _) => self.is_flat(ffi::duckdb_array_vector_get_child(vector), element),
                _ => true,
            }
        }
    }

    /// An empty chunk of these types, and a selection of the next `rows` rows.
    fn select(&mut self, types: &[Logical], rows: usize) -> Result<(ffi::duckdb_data_chunk, *mut c_void)> {
        // SAFETY: the selection has room for a whole chunk, and the types are the same at every call.
        unsafe {
            let copies = match &mut self.copies {
                Some(copies) => copies,
                none => {
                    let mut types: Vec<_> = types.iter().map(|ty| ty.0).collect();
                    let chunk = ffi::duckdb_create_data_chunk(types.as_mut_ptr(), types.len() as u64);
                    if chunk.is_null() {
                        return Err("out of memory for a copy of the input".into());
                    }
                    none.insert(Copies { chunk, selection: (self.host.selections.create)(chunk_rows() as u64) })
                }
            };
            ffi::duckdb_data_chunk_reset(copies.chunk);
            let indexes = std::slice::from_raw_parts_mut((self.host.selections.indexes)(copies.selection), rows);
            indexes.iter_mut().zip(self.next as u32..).for_each(|(index, row)| *index = row);
            Ok((copies.chunk, copies.selection))
        }
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        if let Some(copies) = &mut self.copies {
            // SAFETY: we own both.
            unsafe {
                ffi::duckdb_destroy_data_chunk(&mut copies.chunk);
                (self.host.selections.destroy)(copies.selection);
            }
        }
    }
}

/// About how many bytes a flat vector holds.
fn weight(vector: &Vector) -> usize {
    let content = match vector.ty() {
        Type::Blob | Type::Varchar => {
            vector.bytes().map(|cells| (0..vector.rows()).filter_map(|row| cells.get(row)).map(<[u8]>::len).sum())
        }
        Type::List(_) | Type::Array(..) => vector.lists().map(|lists| weight(lists.elements())),
        _ => Ok(0),
    };
    16 * vector.rows() + content.unwrap_or(0)
}
