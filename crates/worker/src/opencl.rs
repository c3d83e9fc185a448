//! Calls into OpenCL, either straight into one driver or through the system's loader.
//!
//! Windows' loader cannot be told to load one driver alone, and the Rust wrappers can only call a loader. So a driver
//! is called as a loader would call it (`cl_khr_icd`): each of its objects starts with a pointer to its functions.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use bytemuck::Pod;
use libloading::Library;
use opencl_sys::CL_SUCCESS;
use opencl_sys::cl_icd::_cl_icd_dispatch as Table;

/// An OpenCL error code.
pub type Result<T> = std::result::Result<T, i32>;

/// The loader's functions, or null while calls go straight to a driver.
static LOADER: AtomicPtr<Table> = AtomicPtr::new(null_mut());

/// Sends all later calls through `loader`, whose objects need not start with a table (those of macOS do not).
pub fn use_loader(loader: &'static Library) {
    // SAFETY: the table holds only optional functions and raw pointers, for which zero is valid.
    let table: &mut Table = Box::leak(Box::new(unsafe { std::mem::zeroed() }));
    macro_rules! find {
        ($($name:ident)*) => {$(
            // SAFETY: the table gives each function the type that OpenCL specifies for its name.
            table.$name = unsafe { loader.get(stringify!($name).as_bytes()) }.ok().and_then(|symbol| *symbol);
        )*};
    }
    find! {
        clGetPlatformInfo clGetDeviceIDs clGetDeviceInfo clCreateContext clCreateCommandQueue clCreateBuffer
        clCreateProgramWithSource clCreateProgramWithBinary clBuildProgram clGetProgramBuildInfo clGetProgramInfo
        clCreateKernel clGetKernelWorkGroupInfo clSetKernelArg clEnqueueNDRangeKernel clEnqueueMapBuffer
        clEnqueueWriteBuffer clEnqueueReadBuffer clFlush clWaitForEvents clGetEventInfo clGetEventProfilingInfo
        clFinish clReleaseEvent
    }
    LOADER.store(table, Ordering::Release);
}

/// # Safety
/// `object` is a live OpenCL object.
pub unsafe fn table(object: *mut c_void) -> *const Table {
    let loader = LOADER.load(Ordering::Acquire);
    // SAFETY: with no loader, the object is a driver's own, and starts with its table.
    if loader.is_null() { unsafe { *object.cast() } } else { loader }
}

/// The function of this name for an object, which must be alive. Only that entry of the table is read, since an old
/// driver's table is shorter than today's.
macro_rules! function {
    ($name:ident, $object:expr) => {
        (*$crate::opencl::table($object)).$name.expect(concat!("the driver lacks ", stringify!($name)))
    };
}

/// Calls a function that takes an object first and returns an error code.
macro_rules! call {
    ($name:ident($object:expr $(, $argument:expr)*)) => {
        $crate::opencl::check($crate::opencl::function!($name, $object)($object $(, $argument)*))
    };
}

/// Calls a function that takes an object first, and last the place for an error code.
macro_rules! create {
    ($name:ident($object:expr $(, $argument:expr)*)) => {{
        let mut code = 0;
        let created = $crate::opencl::function!($name, $object)($object $(, $argument)*, &mut code);
        $crate::opencl::check(code).map(|()| created)
    }};
}

/// Calls a `clGet…Info` function with its first arguments, and reads the answer with [`value`], [`list`] or [`text`].
macro_rules! query {
    ($read:ident, $name:ident($($argument:expr),*)) => {
        $crate::opencl::$read(|room, to, size| $crate::opencl::call!($name($($argument),*, room, to, size)))
    };
}

pub(crate) use {call, create, function, query};

pub fn check(code: i32) -> Result<()> {
    if code == CL_SUCCESS { Ok(()) } else { Err(code) }
}

/// Takes the room in bytes, where to write, and where to put the size of the whole answer.
pub trait Query: Fn(usize, *mut c_void, *mut usize) -> Result<()> {}
impl<F: Fn(usize, *mut c_void, *mut usize) -> Result<()>> Query for F {}

pub fn value<T: Pod>(query: impl Query) -> Result<T> {
    let mut value = T::zeroed();
    query(size_of::<T>(), (&raw mut value).cast(), null_mut()).map(|()| value)
}

pub fn list<T: Pod>(query: impl Query) -> Result<Vec<T>> {
    let mut bytes = 0;
    query(0, null_mut(), &mut bytes)?;
    let mut list = vec![T::zeroed(); bytes.div_ceil(size_of::<T>())];
    if bytes > 0 {
        query(bytes, list.as_mut_ptr().cast(), null_mut())?;
    }
    Ok(list)
}

pub fn text(query: impl Query) -> Result<String> {
    Ok(String::from_utf8_lossy(&list(query)?).trim_end_matches('\0').to_owned())
}

/// Reads a list of platforms or devices from a function that takes the room, the list and the place for the count.
pub fn objects(query: impl Fn(u32, *mut *mut c_void, *mut u32) -> Result<()>) -> Result<Vec<*mut c_void>> {
    let mut count = 0;
    query(0, null_mut(), &mut count)?;
    let mut objects = vec![null_mut(); count as usize];
    if count > 0 {
        query(count, objects.as_mut_ptr(), null_mut())?;
    }
    Ok(objects)
}
