//! Table functions whose few rows are computed at once.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use duckdb::ffi;

use super::{Registry, Result, Type, Value, Writer, c_string, chunk_rows, give, guard};

/// One value for each column.
pub type Row = Vec<Value>;

/// Runs at each execution, not at bind.
type Body = fn(&Arguments, &Query) -> Result<Vec<Row>>;

pub struct Table {
    name: &'static str,
    body: Body,
    parameters: Vec<Type>,
    named: Vec<(&'static str, Type)>,
    columns: Vec<(&'static str, Type)>,
}

impl Table {
    pub fn new(name: &'static str, body: Body) -> Self {
        Self { name, body, parameters: Vec::new(), named: Vec::new(), columns: Vec::new() }
    }

    pub fn parameter(mut self, ty: Type) -> Self {
        self.parameters.push(ty);
        self
    }

    pub fn named(mut self, name: &'static str, ty: Type) -> Self {
        self.named.push((name, ty));
        self
    }

    pub fn column(mut self, name: &'static str, ty: Type) -> Self {
        self.columns.push((name, ty));
        self
    }
}

/// A table function's arguments.
pub struct Arguments {
    pub positional: Vec<Value>,
    named: Vec<(&'static str, Value)>,
}

impl Arguments {
    /// [`Value::Null`] when the call left it out.
    pub fn named(&self, name: &str) -> &Value {
        self.named.iter().find(|named| named.0 == name).map_or(&Value::Null, |named| &named.1)
    }

    /// A parameter declared BOOLEAN.
    pub fn flag(&self, name: &str) -> Option<bool> {
        if let Value::Boolean(flag) = self.named(name) { Some(*flag) } else { None }
    }

    /// A parameter declared as an integer.
    pub fn integer(&self, name: &str) -> Option<i128> {
        if let Value::Integer(integer) = self.named(name) { Some(*integer) } else { None }
    }

    /// A parameter declared VARCHAR.
    pub fn text(&self, name: &str) -> Option<&str> {
        if let Value::Text(text) = self.named(name) { Some(text) } else { None }
    }
}

/// The running query.
pub struct Query(());

impl Query {
    /// Calls `ready` with a short timeout until it is true. An error means that the query was cancelled: return it.
    pub fn wait(&self, mut ready: impl FnMut(Duration) -> bool) -> Result<()> {
        while !ready(Duration::from_millis(10)) {}
        Ok(())
    }
}

/// The rows not yet returned, once they are computed.
type Pending = Mutex<Option<std::vec::IntoIter<Row>>>;

impl Registry {
    pub fn table(&mut self, table: Table) -> Result<()> {
        let name = table.name;
        // SAFETY: DuckDB copies the names, the types and the function, which is destroyed once.
        let state = unsafe {
            let mut function = ffi::duckdb_create_table_function();
            ffi::duckdb_table_function_set_name(function, c_string(name).as_ptr());
            for ty in &table.parameters {
                ffi::duckdb_table_function_add_parameter(function, ty.logical().0);
            }
            for (name, ty) in &table.named {
                ffi::duckdb_table_function_add_named_parameter(function, c_string(name).as_ptr(), ty.logical().0);
            }
            let (info, destroy) = give(table);
            ffi::duckdb_table_function_set_extra_info(function, info, destroy);
            ffi::duckdb_table_function_set_bind(function, Some(bind));
            ffi::duckdb_table_function_set_init(function, Some(init));
            ffi::duckdb_table_function_set_function(function, Some(next));
            let state = ffi::duckdb_register_table_function(self.connection, function);
            ffi::duckdb_destroy_table_function(&mut function);
            state
        };
        Self::check(state, name)
    }
}

unsafe extern "C" fn bind(info: ffi::duckdb_bind_info) {
    // SAFETY: the extra info is the `Table` given above, and we own the values that DuckDB returns.
    unsafe {
        let table = &*ffi::duckdb_bind_get_extra_info(info).cast::<Table>();
        let body = || {
            let positional = |index| Value::take(ffi::duckdb_bind_get_parameter(info, index));
            let named = |name| Value::take(ffi::duckdb_bind_get_named_parameter(info, c_string(name).as_ptr()));
            let (arguments, destroy) = give(Arguments {
                positional: (0..ffi::duckdb_bind_get_parameter_count(info)).map(positional).collect(),
                named: table.named.iter().map(|&(name, _)| (name, named(name))).collect(),
            });
            ffi::duckdb_bind_set_bind_data(info, arguments, destroy);
            for (name, ty) in &table.columns {
                ffi::duckdb_bind_add_result_column(info, c_string(name).as_ptr(), ty.logical().0);
            }
            Ok(())
        };
        guard(table.name, body, |message| ffi::duckdb_bind_set_error(info, message));
    }
}

unsafe extern "C" fn init(info: ffi::duckdb_init_info) {
    let (pending, destroy) = give(Pending::default());
    // SAFETY: `info` is DuckDB's.
    unsafe { ffi::duckdb_init_set_init_data(info, pending, destroy) }
}

unsafe extern "C" fn next(info: ffi::duckdb_function_info, output: ffi::duckdb_data_chunk) {
    // SAFETY: the three pointers are those given above, and the output is a fresh chunk of the declared columns.
    unsafe {
        let table = &*ffi::duckdb_function_get_extra_info(info).cast::<Table>();
        let arguments = &*ffi::duckdb_function_get_bind_data(info).cast::<Arguments>();
        let pending = &*ffi::duckdb_function_get_init_data(info).cast::<Pending>();
        let body = || {
            let mut pending = pending.lock().unwrap_or_else(PoisonError::into_inner);
            if pending.is_none() {
                *pending = Some((table.body)(arguments, &Query(()))?.into_iter());
            }
            let rows: Vec<Row> = pending.iter_mut().flatten().take(chunk_rows()).collect();
            for column in 0..table.columns.len() {
                let mut writer = Writer::new(ffi::duckdb_data_chunk_get_vector(output, column as u64), rows.len());
                writer.fill(rows.iter().map(|row| &row[column]));
            }
            ffi::duckdb_data_chunk_set_size(output, rows.len() as u64);
            Ok(())
        };
        guard(table.name, body, |message| ffi::duckdb_function_set_error(info, message));
    }
}

/// A [`Row`] from values of different types.
#[macro_export]
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($crate::duck::Value::from($cell)),*] };
}
