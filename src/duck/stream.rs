//! Table functions that take a subquery. DuckDB's threads push its rows through one shared [`Stream`].

use std::sync::{Arc, Mutex, MutexGuard};

use libduckdb_sys as ffi;

use super::crew::{Crew, Ending};
use super::private::{self, Database, Place};
use super::table::Declared;
use super::{Arguments, Input, Put, Registry, Result, Table, Type, Writer, chunk_rows, give, guard};

/// One execution. A method that returns `Ok(false)` is called again, and returns within milliseconds so that DuckDB
/// can see a cancel in between.
pub trait Stream: Send + Sync + Sized + 'static {
    /// One thread's state.
    type Local: Default + Send;

    /// The names, for messages, of the subquery's columns that are read. `start` refuses a STRUCT in them.
    const INPUT: &'static [&'static str];

    /// Runs at bind. DuckDB adds the query's text to its errors, so keys are checked in `start`.
    fn check(arguments: &Arguments, input: &[Type]) -> Result<()>;

    fn start(arguments: &Arguments, input: &[Type], database: Database) -> Result<Self>;

    /// Returns whether it has taken all of `input`, and has no row waiting in `local`.
    fn feed(&self, local: &mut Self::Local, input: &mut Input, output: &mut Output) -> Result<bool>;

    /// Passes what `local` holds to whichever thread drains. Returns whether that is done.
    fn hand_over(&self, local: &mut Self::Local) -> Result<bool>;

    /// Returns whether every result of what was handed over has been written.
    fn drain(&self, local: &mut Self::Local, output: &mut Output) -> Result<bool>;

    /// No thread is left. More input can still come, and then this is called again. Only [`Ending::Complete`] may fail.
    fn end(&self, ending: Ending) -> Result<()>;

    /// One of the methods above returned this error.
    fn failed(&self, error: &str);
}

/// The rows that one call returns.
pub struct Output<'a> {
    columns: Vec<Writer<'a>>,
    rows: usize,
    room: usize,
}

impl Output<'_> {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn is_full(&self) -> bool {
        self.rows == self.room
    }

    /// Adds a row, unless it [`is_full`](Self::is_full), which is a bug.
    pub fn push(&mut self, cells: &[&dyn Put]) {
        assert_eq!(cells.len(), self.columns.len());
        self.columns.iter_mut().zip(cells).for_each(|(column, cell)| column.set(self.rows, cell));
        self.rows += 1;
    }
}

struct Shared<S> {
    stream: S,
    crew: Mutex<Crew>,
}

impl<S> Shared<S> {
    fn crew(&self) -> MutexGuard<'_, Crew> {
        ufsecp_engine::sync::lock(&self.crew)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    BetweenChunks,
    Feeding,
    /// Only where the final call may not come: nothing is held back from one chunk to the next.
    DrainingChunk,
    Draining,
    Left,
}

/// One thread's part. DuckDB may drop it before or after the shared state.
struct Member<S: Stream> {
    shared: Arc<Shared<S>>,
    local: S::Local,
    input: Input,
    place: Place,
    phase: Phase,
}

impl<S: Stream> Member<S> {
    /// Returns whether the chunk is done with.
    fn feed(&mut self, output: &mut Output) -> Result<bool> {
        let stream = &self.shared.stream;
        if self.phase == Phase::BetweenChunks {
            self.shared.crew().took_input(self.place.source.id());
            self.phase = Phase::Feeding;
        }
        if self.phase == Phase::Feeding && stream.feed(&mut self.local, &mut self.input, output)? {
            self.phase = if self.place.may_miss_final_call { Phase::DrainingChunk } else { Phase::BetweenChunks };
        }
        if self.phase == Phase::DrainingChunk
            && stream.hand_over(&mut self.local)?
            && stream.drain(&mut self.local, output)?
        {
            self.phase = Phase::BetweenChunks;
        }
        Ok(self.phase == Phase::BetweenChunks)
    }

    /// Returns whether the thread is done. DuckDB may ask again after that.
    fn flush(&mut self, output: &mut Output) -> Result<bool> {
        let stream = &self.shared.stream;
        let done = match self.phase {
            Phase::Left => return Ok(true),
            Phase::Draining => stream.drain(&mut self.local, output)?,
            _ if !stream.hand_over(&mut self.local)? => false,
            _ => {
                self.phase = Phase::Draining;
                !self.shared.crew().input_ended(self.place.source.id())
            }
        };
        if done {
            self.leave(Ending::Complete)?;
        }
        Ok(done)
    }

    fn leave(&mut self, ending: Ending) -> Result<()> {
        self.phase = Phase::Left;
        // The lock is held so that no thread joins while the stream ends.
        let mut crew = self.shared.crew();
        crew.leave(ending).map_or(Ok(()), |ending| self.shared.stream.end(ending))
    }
}

impl<S: Stream> Drop for Member<S> {
    /// Without a final call, the subquery ended itself (a LIMIT, a join with an empty side) or the query was stopped.
    fn drop(&mut self) {
        if self.phase != Phase::Left {
            let holds_nothing = self.place.may_miss_final_call || !self.shared.crew().owes(self.place.source.id());
            let complete = self.phase == Phase::BetweenChunks && holds_nothing && !self.place.client.is_interrupted();
            let _ = self.leave(if complete { Ending::Unconfirmed } else { Ending::Stopped });
        }
    }
}

impl Registry {
    /// `table` lists the parameters that follow the subquery.
    pub fn stream<S: Stream>(&mut self, table: Table<()>) -> Result<()> {
        let subquery = private::table_type().unwrap_or_else(|| Type::Any.logical());
        let declared = Declared::new(table.carrying(self.database), Some(subquery), bind::<S>);
        // SAFETY: the callbacks match the data that `Declared` and `bind` give, and run only on a verified host.
        unsafe {
            ffi::duckdb_table_function_set_init(declared.function, Some(init::<S>));
            ffi::duckdb_table_function_set_local_init(declared.function, Some(local_init::<S>));
            ffi::duckdb_table_function_set_function(declared.function, Some(call::<S>));
        }
        declared.register(self, true)
    }
}

struct Bound {
    arguments: Arguments,
    input: Vec<Type>,
}

unsafe extern "C" fn bind<S: Stream>(info: ffi::duckdb_bind_info) {
    // SAFETY: the extra info is the `Table`, and on a verified host the function is adapted.
    unsafe {
        let table = &*ffi::duckdb_bind_get_extra_info(info).cast::<Table<Database>>();
        let body = || {
            let input = private::host()?.input_types();
            let mut arguments = table.bind(info);
            // Given a column in the subquery's place, DuckDB 2.0 makes all the arguments the input.
            if input.is_empty() || arguments.positional.is_empty() {
                return Err("the first argument must be a subquery, in parentheses of its own".into());
            }
            arguments.positional.remove(0);
            S::check(&arguments, &input)?;
            let (bound, destroy) = give(Bound { arguments, input });
            ffi::duckdb_bind_set_bind_data(info, bound, destroy);
            Ok(())
        };
        guard(table.name, body, |message| ffi::duckdb_bind_set_error(info, message));
    }
}

unsafe extern "C" fn init<S: Stream>(info: ffi::duckdb_init_info) {
    // SAFETY: the pointers are those given above.
    unsafe {
        let table = &*ffi::duckdb_init_get_extra_info(info).cast::<Table<Database>>();
        let bound = &*ffi::duckdb_init_get_bind_data(info).cast::<Bound>();
        let body = || {
            let stream = S::start(&bound.arguments, &bound.input, table.body)?;
            assert!(bound.input.len() >= S::INPUT.len());
            let (shared, destroy) = give(Arc::new(Shared { stream, crew: Mutex::default() }));
            ffi::duckdb_init_set_init_data(info, shared, destroy);
            // The default of 1 holds the whole pipeline to one thread.
            ffi::duckdb_init_set_max_threads(info, 1 << 20);
            Ok(())
        };
        guard(table.name, body, |message| ffi::duckdb_init_set_error(info, message));
    }
}

unsafe extern "C" fn local_init<S: Stream>(info: ffi::duckdb_init_info) {
    // SAFETY: the extra info is the `Table`. The place is kept in the local state.
    unsafe {
        let table = &*ffi::duckdb_init_get_extra_info(info).cast::<Table<Database>>();
        let body = || {
            let host = private::host()?;
            let place = host.place()?;
            let shared = Arc::clone(&*host.init_data().cast::<Arc<Shared<S>>>());
            if place.is_correlated {
                let error = "the subquery must not be correlated: it refers to a column of an outer query";
                shared.stream.failed(error);
                return Err(error.into());
            }
            shared.crew().join(&place);
            let (local, input) = (S::Local::default(), Input::new(host, table.body, S::INPUT));
            let (member, destroy) = give(Member { shared, local, input, place, phase: Phase::BetweenChunks });
            ffi::duckdb_init_set_init_data(info, member, destroy);
            Ok(())
        };
        guard(table.name, body, |message| ffi::duckdb_init_set_error(info, message));
    }
}

unsafe extern "C" fn call<S: Stream>(info: ffi::duckdb_function_info, chunk: ffi::duckdb_data_chunk) {
    // SAFETY: the pointers are those given above, and one thread at a time has a member. The output is a fresh chunk
    // that starts with the declared columns, and the input has the columns that `init` checked.
    unsafe {
        let table = &*ffi::duckdb_function_get_extra_info(info).cast::<Table<Database>>();
        let member = &mut *ffi::duckdb_function_get_local_init_data(info).cast::<Member<S>>();
        let shared = &*ffi::duckdb_function_get_init_data(info).cast::<Arc<Shared<S>>>();
        let body = || {
            let room = chunk_rows();
            let mut output = Output { columns: table.writers(chunk, room), rows: 0, room };
            let done = match private::INPUT.get() {
                Some(input) => {
                    member.input.attach(input, member.phase == Phase::BetweenChunks);
                    member.feed(&mut output)?
                }
                None => member.flush(&mut output)?,
            };
            ffi::duckdb_data_chunk_set_size(chunk, output.rows as u64);
            private::AGAIN.set(!done);
            Ok(())
        };
        guard(table.name, body, |message| {
            shared.stream.failed(&std::ffi::CStr::from_ptr(message).to_string_lossy());
            ffi::duckdb_function_set_error(info, message);
        });
    }
}
