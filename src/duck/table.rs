//! Table functions whose few rows are computed at once.

use std::sync::Mutex;
use std::time::Duration;

use libduckdb_sys as ffi;

use super::private::{self, Client};
use super::types::Logical;
use super::{Registry, Result, Type, Value, Writer, c_string, chunk_rows, give, guard};

/// One value for each column.
pub type Row = Vec<Value>;

/// Runs at each execution, not at bind.
type Body = fn(&Arguments, &Query) -> Result<Vec<Row>>;

pub struct Table<B = Body> {
    pub(super) name: &'static str,
    pub(super) body: B,
    parameters: Vec<Type>,
    named: Vec<(&'static str, Type)>,
    columns: Vec<(&'static str, Type)>,
}

impl Table {
    pub fn new(name: &'static str, body: Body) -> Self {
        Self::with(name, body)
    }
}

impl Table<()> {
    /// For [`Registry::stream`].
    pub fn over_subquery(name: &'static str) -> Self {
        Self::with(name, ())
    }

    pub(super) fn carrying<B>(self, body: B) -> Table<B> {
        Table { name: self.name, body, parameters: self.parameters, named: self.named, columns: self.columns }
    }
}

impl<B> Table<B> {
    fn with(name: &'static str, body: B) -> Self {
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

    /// Declares the columns and reads the arguments.
    ///
    /// # Safety
    /// `info` is the argument of this function's bind callback.
    pub(super) unsafe fn bind(&self, info: ffi::duckdb_bind_info) -> Arguments {
        // SAFETY: DuckDB copies the names and types, and we own the values that it returns.
        unsafe {
            for (name, ty) in &self.columns {
                ffi::duckdb_bind_add_result_column(info, c_string(name).as_ptr(), ty.logical().0);
            }
            let positional = |index| Value::take(ffi::duckdb_bind_get_parameter(info, index));
            let named = |&(name, _): &(&'static str, Type)| {
                let value = ffi::duckdb_bind_get_named_parameter(info, c_string(name).as_ptr());
                (!value.is_null()).then(|| (name, Value::take(value)))
            };
            Arguments {
                positional: (0..ffi::duckdb_bind_get_parameter_count(info)).map(positional).collect(),
                named: self.named.iter().filter_map(named).collect(),
            }
        }
    }

    /// # Safety
    /// `chunk` is this function's fresh output, with room for `rows` rows, and outlives the writers.
    pub(super) unsafe fn writers<'a>(&self, chunk: ffi::duckdb_data_chunk, rows: usize) -> Vec<Writer<'a>> {
        // SAFETY: the caller's promise.
        let writer = |column| unsafe { Writer::new(ffi::duckdb_data_chunk_get_vector(chunk, column), rows) };
        (0..self.columns.len() as u64).map(writer).collect()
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

    /// Whether the call passed NULL for it, which is not the same as leaving it out.
    pub fn is_given_null(&self, name: &str) -> bool {
        self.named.iter().any(|named| named.0 == name && named.1 == Value::Null)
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

/// The running query. On a DuckDB whose layout we do not know, it never looks cancelled.
pub struct Query(Option<Client>);

impl Query {
    /// Calls `ready` with a short timeout until it is true. An error means that the query was cancelled: return it.
    pub fn wait(&self, mut ready: impl FnMut(Duration) -> bool) -> Result<()> {
        while !ready(Duration::from_millis(10)) {
            if self.is_cancelled() {
                return Err("cancelled".into());
            }
        }
        Ok(())
    }

    fn is_cancelled(&self) -> bool {
        self.0.as_ref().is_some_and(Client::is_interrupted)
    }
}

/// Owns a table function that is not yet registered. Its extra info is its `Table`.
pub(super) struct Declared {
    name: &'static str,
    pub function: ffi::duckdb_table_function,
}

impl Declared {
    pub fn new<B>(table: Table<B>, first: Option<Logical>, bind: unsafe extern "C" fn(ffi::duckdb_bind_info)) -> Self {
        let name = table.name;
        // SAFETY: DuckDB copies the names and the types.
        unsafe {
            let function = ffi::duckdb_create_table_function();
            ffi::duckdb_table_function_set_name(function, c_string(name).as_ptr());
            for ty in first.into_iter().chain(table.parameters.iter().map(Type::logical)) {
                ffi::duckdb_table_function_add_parameter(function, ty.0);
            }
            for (name, ty) in &table.named {
                ffi::duckdb_table_function_add_named_parameter(function, c_string(name).as_ptr(), ty.logical().0);
            }
            let (info, destroy) = give(table);
            ffi::duckdb_table_function_set_extra_info(function, info, destroy);
            ffi::duckdb_table_function_set_bind(function, Some(bind));
            Self { name, function }
        }
    }

    pub fn register(self, registry: &mut Registry, has_subquery: bool) -> Result<()> {
        // SAFETY: the function is ours, and DuckDB registers a copy.
        unsafe {
            if let Ok(host) = private::host() {
                host.adapt(self.function, has_subquery)?;
            }
            Registry::check(ffi::duckdb_register_table_function(registry.connection, self.function), self.name)
        }
    }
}

impl Drop for Declared {
    fn drop(&mut self) {
        // SAFETY: we own it.
        unsafe { ffi::duckdb_destroy_table_function(&mut self.function) }
    }
}

/// The rows not yet returned, once they are computed.
type Pending = Mutex<Option<std::vec::IntoIter<Row>>>;

impl Registry {
    pub fn table(&mut self, table: Table) -> Result<()> {
        let declared = Declared::new(table, None, bind);
        // SAFETY: the callbacks match the data that `Declared` and `bind` give.
        unsafe {
            ffi::duckdb_table_function_set_init(declared.function, Some(init));
            ffi::duckdb_table_function_set_function(declared.function, Some(next));
        }
        declared.register(self, false)
    }
}

unsafe extern "C" fn bind(info: ffi::duckdb_bind_info) {
    // SAFETY: the extra info is the `Table`.
    unsafe {
        let table = &*ffi::duckdb_bind_get_extra_info(info).cast::<Table>();
        let body = || {
            let (arguments, destroy) = give(table.bind(info));
            ffi::duckdb_bind_set_bind_data(info, arguments, destroy);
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
            let mut pending = ufsecp_engine::sync::lock(pending);
            if pending.is_none() {
                let query = Query(private::host().ok().map(|host| host.client()));
                let rows = match (table.body)(arguments, &query) {
                    // DuckDB raises its own INTERRUPT error before it passes a row on. No row would mean the end.
                    Err(_) if query.is_cancelled() => vec![vec![Value::Null; table.columns.len()]],
                    rows => rows?,
                };
                *pending = Some(rows.into_iter());
            }
            let rows: Vec<Row> = pending.iter_mut().flatten().take(chunk_rows()).collect();
            for (column, mut writer) in table.writers(output, rows.len()).into_iter().enumerate() {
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
