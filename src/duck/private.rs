//! The only file that knows DuckDB's private layout.
//!
//! The C API cannot declare a function that takes a subquery. So we declare an ordinary table function, move its body
//! to the in-out callbacks, and read what the API does not show. All of it needs a [`Layout`], and only a release in
//! [`VERIFIED`] has one. `extension-ci/check_duckdb.py` measures a release's row.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use libduckdb_sys as ffi;

use super::types::Logical;
use super::{Result, Type};

type Ptr = *mut c_void;

/// What differs between releases. Offsets are in bytes.
pub struct Layout {
    version: &'static str,
    /// Of `bind` in a `TableFunction`.
    callbacks: usize,
    /// Of `config.options.maximum_threads` in a `DatabaseInstance`.
    threads: usize,
    /// The index of `duckdb_vector_copy_sel` in the API table.
    copy_sel: usize,
    /// Of `bind_data` and of `projected_input` in a `PhysicalTableInOutFunction`.
    operator: (usize, usize),
    /// Whether a `LogicalType` is one pointer, and a `Vector` keeps its `VectorType` in its buffer.
    boxed: bool,
}

const VERIFIED: &[Layout] = &[
    Layout { version: "v1.4.4", callbacks: 264, threads: 328, copy_sel: 458, operator: (656, 688), boxed: false },
    Layout { version: "v1.5.6", callbacks: 264, threads: 176, copy_sel: 544, operator: (696, 728), boxed: false },
    // What JDBC 2.0.0.1 holds.
    Layout { version: "v2.0.0", callbacks: 176, threads: 304, copy_sel: 544, operator: (640, 704), boxed: true },
    Layout { version: "v2.0.1", callbacks: 176, threads: 304, copy_sel: 544, operator: (640, 704), boxed: true },
];

/// The rows above, and the offsets below that are the same in all of them, hold for this platform's C++ library.
const PLATFORM_IS_VERIFIED: bool = cfg!(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"));

/// Four neighbours in the unstable part of the API table. The crate's wrappers know only where 1.4 keeps them.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Selections {
    pub create: unsafe extern "C" fn(u64) -> Ptr,
    pub destroy: unsafe extern "C" fn(Ptr),
    pub indexes: unsafe extern "C" fn(Ptr) -> *mut u32,
    /// Source, target, selection, count, and the first index to use in the selection and in the target.
    pub copy: unsafe extern "C" fn(ffi::duckdb_vector, ffi::duckdb_vector, Ptr, u64, u64, u64),
}

/// A verified release. One loaded copy of this library serves one DuckDB library.
pub struct Host {
    layout: &'static Layout,
    pub selections: Selections,
}

static HOST: OnceLock<Option<Host>> = OnceLock::new();

/// # Safety
/// `api` is the table that `get_api` returned.
pub unsafe fn identify(api: *const c_void) {
    HOST.get_or_init(|| {
        let layout = VERIFIED.iter().find(|layout| PLATFORM_IS_VERIFIED && layout.version == version())?;
        // SAFETY: this release's table has the four functions there.
        Some(Host { layout, selections: unsafe { *api.cast::<Ptr>().add(layout.copy_sel - 3).cast() } })
    });
}

fn version() -> String {
    // SAFETY: DuckDB returns a static string.
    unsafe { CStr::from_ptr(ffi::duckdb_library_version()) }.to_string_lossy().into_owned()
}

pub fn host() -> Result<&'static Host> {
    HOST.get().and_then(Option::as_ref).ok_or_else(|| {
        let versions: Vec<_> = VERIFIED.iter().map(|layout| layout.version).collect();
        let (versions, this) = (versions.join(", "), version());
        let (os, arch) = (std::env::consts::OS, std::env::consts::ARCH);
        format!(
            "a subquery argument needs DuckDB {versions} on linux x86_64, and this is {this} on {os} {arch}. \
             The scalar function scan_silent_payments does the same test on any version"
        )
        .into()
    })
}

/// # Safety
/// `object` has a `T` at this offset.
unsafe fn field<T: Copy>(object: Ptr, offset: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { object.byte_add(offset).cast::<T>().read() }
}

/// The TABLE parameter type: an ANY of our own, with its `LogicalTypeId` changed.
///
/// Without it DuckDB refuses a subquery before we can say why, so this alone is tried on any release. The byte is
/// changed only where three known types have their ids, and only in an object that nothing else refers to.
pub fn table_type() -> Option<Logical> {
    const IDS: [(Type, u8); 3] = [(Type::Any, 3), (Type::BigInt, 14), (Type::Blob, 26)];
    const TABLE: u8 = 103;
    let types = IDS.map(|(ty, _)| ty.logical());
    // SAFETY: a type is at least a word. Either it starts with its id, or that word points to a shared object with
    // the id at 9. Setting and clearing an alias makes that object a private copy.
    unsafe {
        let holds_ids = |ids: [*mut u8; 3]| ids.iter().zip(IDS).all(|(&id, known)| *id == known.1).then_some(ids[0]);
        let object = |ty: &Logical| field::<*mut u8>(ty.0.cast(), 0);
        let id = holds_ids(types.each_ref().map(|ty| ty.0.cast())).or_else(|| {
            let shared = object(&types[0]);
            ffi::duckdb_logical_type_set_alias(types[0].0, c"table".as_ptr());
            ffi::duckdb_logical_type_set_alias(types[0].0, c"".as_ptr());
            let objects = types.each_ref().map(object);
            let are_pointers = objects.iter().all(|object| object.addr() % 8 == 0 && object.addr() > 1 << 20);
            (are_pointers && objects[0] != shared).then(|| holds_ids(objects.map(|object| object.add(9))))?
        })?;
        *id = TABLE;
    }
    types.into_iter().next()
}

// Indexes into the callbacks of a `TableFunction`.
const BIND: usize = 0;
const LOCAL_INIT: usize = 4;
const FUNCTION: usize = 5;
const IN_OUT: usize = 6;
const IN_OUT_FINAL: usize = 7;

/// One of DuckDB's adapters from a C++ callback to a C one. Each takes up to five pointers, all in registers, of which
/// the first is the place for a result that is an object. An error leaves it as a C++ exception.
type Adapter = unsafe extern "C-unwind" fn(Ptr, Ptr, Ptr, Ptr, Ptr) -> Ptr;

static ADAPTERS: [OnceLock<Adapter>; 6] = [const { OnceLock::new() }; 6];

thread_local! {
    /// The first arguments of the C++ callback that this thread is in.
    static ARGUMENTS: Cell<[Ptr; 4]> = const { Cell::new([std::ptr::null_mut(); 4]) };
    /// The input of the in-out call that this thread is in, or `None` in a final call.
    pub static INPUT: Cell<Option<ffi::duckdb_data_chunk>> = const { Cell::new(None) };
    /// Set by the function's body: whether the same call must be made again.
    pub static AGAIN: Cell<bool> = const { Cell::new(false) };
}

unsafe extern "C-unwind" fn noting<const CALLBACK: usize>(a: Ptr, b: Ptr, c: Ptr, d: Ptr, e: Ptr) -> Ptr {
    ARGUMENTS.set([a, b, c, d]);
    // SAFETY: the adapter gets the registers that DuckDB meant for it.
    ADAPTERS[CALLBACK].get().map_or(a, |adapter| unsafe { adapter(a, b, c, d, e) })
}

/// Returns 0 for `NEED_MORE_INPUT` and 1 for `HAVE_MORE_OUTPUT`.
unsafe extern "C-unwind" fn in_out(execution: Ptr, data: Ptr, input: Ptr, output: Ptr) -> u8 {
    INPUT.set((!input.is_null()).then_some(input.cast()));
    // SAFETY: an `ExecutionContext` starts with the `ClientContext` that the ordinary callback takes.
    unsafe { noting::<FUNCTION>(field(execution, 0), data, output, output, output) };
    AGAIN.get().into()
}

/// Returns 0 for `HAVE_MORE_OUTPUT` and 1 for `FINISHED`.
unsafe extern "C-unwind" fn in_out_final(execution: Ptr, data: Ptr, output: Ptr) -> u8 {
    // SAFETY: the arguments are DuckDB's.
    1 - unsafe { in_out(execution, data, std::ptr::null_mut(), output) }
}

impl Host {
    /// Lets the function's callbacks use the readers below, and makes it an in-out function if it has a subquery.
    ///
    /// # Safety
    /// `function` is from `duckdb_create_table_function`, and is not yet registered.
    pub unsafe fn adapt(&self, function: ffi::duckdb_table_function, has_subquery: bool) -> Result<()> {
        // SAFETY: this release keeps eight nullable function pointers there.
        let callbacks = unsafe { &mut *function.byte_add(self.layout.callbacks).cast::<[Option<Adapter>; 8]>() };
        if callbacks.map(|callback| u8::from(callback.is_some())) != [1, 0, 0, 1, 1, 1, 0, 0] {
            return Err(format!("this build of DuckDB {} is laid out unlike the official one", version()).into());
        }
        for (saved, callback) in ADAPTERS.iter().zip(*callbacks) {
            let _ = callback.map(|adapter| saved.set(adapter));
        }
        callbacks[BIND] = Some(noting::<BIND>);
        callbacks[LOCAL_INIT] = Some(noting::<LOCAL_INIT>);
        callbacks[FUNCTION] = Some(noting::<FUNCTION>);
        if has_subquery {
            callbacks[FUNCTION] = None;
            // SAFETY: DuckDB calls these two with their own signatures.
            unsafe {
                callbacks[IN_OUT] = std::mem::transmute::<Ptr, Option<Adapter>>(in_out as Ptr);
                callbacks[IN_OUT_FINAL] = std::mem::transmute::<Ptr, Option<Adapter>>(in_out_final as Ptr);
            }
        }
        Ok(())
    }

    /// The types of the subquery's columns.
    ///
    /// # Safety
    /// The caller is the bind callback of an adapted function.
    pub unsafe fn input_types(&self) -> Vec<Type> {
        let size = if self.layout.boxed { 8 } else { 24 };
        // SAFETY: word 2 of a `TableFunctionBindInput` points to a vector, which starts with its two bounds.
        unsafe {
            let [first, end] = field::<[Ptr; 2]>(field(ARGUMENTS.get()[2], 16), 0);
            (0..end.addr() - first.addr()).step_by(size).map(|at| Type::of(first.byte_add(at).cast())).collect()
        }
    }

    /// # Safety
    /// `connection` is live, and the result is used only by the functions of its database.
    pub unsafe fn database(&self, connection: ffi::duckdb_connection) -> Database {
        // SAFETY: a `Connection` starts with its `ClientContext`, which has its `DatabaseInstance` at 16.
        unsafe {
            let instance: Ptr = field(field(connection.cast(), 0), 16);
            Database(Some(instance.byte_add(self.layout.threads).expose_provenance()))
        }
    }

    /// # Safety
    /// The caller is the body of an adapted function, and uses the result only until it returns.
    pub unsafe fn client(&self) -> Client {
        Client(ARGUMENTS.get()[0])
    }

    /// Whether the C API reads this vector rightly, leaving its children aside.
    ///
    /// # Safety
    /// `vector` is live.
    pub unsafe fn is_flat(&self, vector: ffi::duckdb_vector) -> bool {
        // SAFETY: the `VectorType` starts the vector, or is at 24 in the buffer that follows its type.
        unsafe {
            if !self.layout.boxed {
                return field::<u8>(vector.cast(), 0) == 0;
            }
            let buffer: Ptr = field(vector.cast(), 8);
            !buffer.is_null() && field::<u8>(buffer, 24) == 0
        }
    }

    /// What the init callback gave DuckDB.
    ///
    /// # Safety
    /// The caller is the local init callback of an adapted function.
    pub unsafe fn init_data(&self) -> Ptr {
        // SAFETY: the C API's global state is a vtable and then that pointer.
        unsafe { field(ARGUMENTS.get()[3], 8) }
    }

    /// Where this thread's calls stand in the plan.
    ///
    /// # Safety
    /// The caller is the local init callback of an adapted function with a subquery, and uses the result only until
    /// its local state is dropped.
    pub unsafe fn place(&self) -> Result<Place> {
        let [_, execution, init, _] = ARGUMENTS.get();
        // SAFETY: word 2 of an `ExecutionContext` is its `Pipeline`, which has its source at 32 and a vector of
        // operators at 40. A `TableFunctionInitInput` starts with the bind data, which tells our operator from others.
        unsafe {
            let pipeline = Some(field::<Ptr>(execution, 16)).filter(|pipeline| !pipeline.is_null());
            let pipeline = pipeline.ok_or("DuckDB runs the function outside a pipeline")?;
            let [first, end] = field::<[*const Operator; 2]>(pipeline, 40);
            let operators: Vec<_> = (0..end.offset_from_unsigned(first)).map(|index| *first.add(index)).collect();
            let (bind_data, projected_input) = self.layout.operator;
            let is_ours = |it: &Operator| {
                it.is("PhysicalTableInOutFunction") && field::<Ptr>(it.0, bind_data) == field::<Ptr>(init, 0)
            };
            let index = operators.iter().position(is_ours).ok_or("the function is not in its own pipeline")?;
            let operator = operators[index];
            let [first, end] = field::<[Ptr; 2]>(operator.0, projected_input);
            let is_limited = operators[..index].iter().any(|it| it.is("PhysicalStreamingLimit"));
            Ok(Place {
                client: Client(field(execution, 0)),
                operator,
                source: field(pipeline, 32),
                joins: operators[..index].iter().filter(|it| it.is("Join")).map(|it| it.id()).collect(),
                is_correlated: first != end,
                may_miss_final_call: is_limited && self.layout.version.starts_with("v1.4."),
            })
        }
    }
}

/// The database that a function belongs to: the address of its `threads` setting. It does not keep the database open.
#[derive(Clone, Copy, Default)]
pub struct Database(Option<usize>);

impl Database {
    /// Tells one open database from another.
    pub fn id(self) -> usize {
        self.0.unwrap_or(0)
    }

    /// Its `threads` setting now, or 1 on a release that is not verified. Ask only during one of its queries.
    pub fn threads(self) -> usize {
        // SAFETY: a database outlives its queries. `SET threads` may write the count at any time.
        let read = |address| unsafe { AtomicU64::from_ptr(std::ptr::with_exposed_provenance_mut(address)) };
        self.0.map_or(1, |address| read(address).load(Relaxed).clamp(1, 4096) as usize)
    }
}

/// A live `ClientContext`.
pub struct Client(Ptr);

impl Client {
    /// Whether its query was cancelled, or has failed on another thread.
    pub fn is_interrupted(&self) -> bool {
        // SAFETY: the atomic state follows the pointer to the database, and is 1 when interrupted.
        unsafe { AtomicU8::from_ptr(self.0.byte_add(32).cast()).load(Relaxed) == 1 }
    }
}

pub struct Place {
    pub client: Client,
    pub operator: Operator,
    /// Each pipeline through the operator has a source of its own.
    pub source: Operator,
    /// The ids of the joins between the source and the operator.
    pub joins: Vec<usize>,
    /// DuckDB answers the final call for a correlated subquery with an error that invalidates the database.
    pub is_correlated: bool,
    /// DuckDB 1.4 makes no final call in a pipeline that a LIMIT in the subquery has ended.
    pub may_miss_final_call: bool,
}

/// A live `PhysicalOperator`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Operator(Ptr);

impl Operator {
    pub fn id(self) -> usize {
        self.0.addr()
    }

    pub fn is_union(self) -> bool {
        self.is("PhysicalUnion")
    }

    pub fn children(self) -> Vec<Self> {
        // SAFETY: the head of the linked list of children is at 16, and a node is its successor and then its value.
        unsafe {
            let present = |node: Ptr| (!node.is_null()).then_some(node);
            let nodes = std::iter::successors(present(field(self.0, 16)), |&node| present(field(node, 0)));
            nodes.map(|node| field(node, 8)).collect()
        }
    }

    fn is(self, class: &str) -> bool {
        // SAFETY: in the Itanium C++ ABI the word before a vtable points to a `type_info`, whose word 1 is the name.
        let name = unsafe {
            let type_info: Ptr = field(field::<Ptr>(self.0, 0).byte_sub(8), 0);
            CStr::from_ptr(field::<*const c_char>(type_info, 8))
        };
        name.to_bytes().strip_suffix(b"E").is_some_and(|name| name.ends_with(class.as_bytes()))
    }
}
