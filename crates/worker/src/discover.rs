//! Loads one driver, or the system's loader, and finds its devices.

use std::ffi::c_char;
use std::path::Path;

use libloading::Library;
use opencl_sys::{
    CL_DEVICE_NOT_FOUND, CL_DEVICE_TYPE_ALL, CL_PLATFORM_NAME, CL_PLATFORM_NOT_FOUND_KHR, cl_platform_id,
};
use ufsecp_ipc::{Cause, Failure, Source, os};

use crate::device::Device;
use crate::error::{During, failure};
use crate::opencl::{self, call, query};

/// The type of `clGetPlatformIDs`, and of a driver's `clIcdGetPlatformIDsKHR`.
type ListPlatforms = unsafe extern "C" fn(u32, *mut cl_platform_id, *mut u32) -> i32;

pub fn devices(source: &Source) -> Result<Vec<Device>, Failure> {
    let platforms = match source {
        Source::Driver(library) => driver_platforms(load(library, Cause::NoDriver)?)?,
        Source::Loader { except } => loader_platforms(except)?,
    };
    let &first = platforms.first().ok_or(Failure::new(Cause::NoDevice, "the driver offers no platform"))?;

    let mut found = Vec::new();
    let mut problem = None;
    for platform in platforms {
        // SAFETY: platforms last as long as their driver, which is never unloaded.
        let list = |room, to, count| unsafe { call!(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, room, to, count)) };
        match opencl::objects(list) {
            Ok(ids) => found.extend(ids.into_iter().map(|id| Device { platform, id })),
            Err(CL_DEVICE_NOT_FOUND) => {}
            Err(code) => problem = Some(failure("clGetDeviceIDs", code)),
        }
    }
    if found.is_empty() {
        // SAFETY: as above.
        let name = unsafe { query!(text, clGetPlatformInfo(first, CL_PLATFORM_NAME)) }.unwrap_or_default();
        return Err(problem.unwrap_or(Failure::new(Cause::NoDevice, format!("the platform '{name}' has no device"))));
    }
    Ok(found)
}

fn driver_platforms(driver: &Library) -> Result<Vec<cl_platform_id>, Failure> {
    type Lookup = unsafe extern "C" fn(*const c_char) -> Option<ListPlatforms>;
    // SAFETY: cl_khr_icd gives both functions these signatures.
    let list = unsafe {
        let lookup = driver.get::<Lookup>(b"clGetExtensionFunctionAddress").ok();
        lookup.and_then(|lookup| lookup(c"clIcdGetPlatformIDsKHR".as_ptr()))
    };
    let no_driver = Failure::new(Cause::NoDriver, "the library is no OpenCL driver: it lacks clIcdGetPlatformIDsKHR");
    platforms(list.ok_or(no_driver)?).during("clIcdGetPlatformIDsKHR")
}

/// The loader's platforms, less those of the drivers in `except`. A loader hands out its drivers' own objects.
fn loader_platforms(except: &[String]) -> Result<Vec<cl_platform_id>, Failure> {
    // Once the loader has loaded a library, its bare name finds it, even where that library's own worker could not.
    let is_found = |library: &&String| Path::new(library).is_absolute() || load(library, Cause::NoDriver).is_ok();
    let except: Vec<_> = except.iter().filter(is_found).collect();
    let loader = load(os::LOADER, Cause::NoLoader)?;
    opencl::use_loader(loader);
    // SAFETY: OpenCL gives the function this signature.
    let list = unsafe { loader.get::<ListPlatforms>(b"clGetPlatformIDs") };
    let list = list.map_err(|error| cannot_load(os::LOADER, Cause::NoLoader, &error))?;
    let mut found = platforms(*list).during("clGetPlatformIDs")?;
    for driver in except.iter().filter_map(|library| already_loaded(library)) {
        let known = driver_platforms(&driver).unwrap_or_default();
        found.retain(|platform| !known.contains(platform));
    }
    Ok(found)
}

fn platforms(list: ListPlatforms) -> opencl::Result<Vec<cl_platform_id>> {
    // SAFETY: `objects` passes a list with that much room.
    match opencl::objects(|room, to, count| opencl::check(unsafe { list(room, to, count) })) {
        Err(CL_PLATFORM_NOT_FOUND_KHR) => Ok(Vec::new()),
        other => other,
    }
}

fn load(name: &str, cause: Cause) -> Result<&'static Library, Failure> {
    // SAFETY: a driver's initializers may do anything, which is why this is a process of its own.
    let library = unsafe { Library::new(name) }.map_err(|error| cannot_load(name, cause, &error))?;
    Ok(Box::leak(Box::new(library)))
}

fn cannot_load(name: &str, cause: Cause, error: &dyn std::error::Error) -> Failure {
    Failure::new(cause, format!("cannot load {name}: {}", error.source().unwrap_or(error)))
}

#[cfg(unix)]
fn already_loaded(name: &str) -> Option<Library> {
    // SAFETY: with RTLD_NOLOAD no initializer runs.
    unsafe { libloading::os::unix::Library::open(Some(name), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.ok().map(Into::into)
}

#[cfg(windows)]
fn already_loaded(name: &str) -> Option<Library> {
    libloading::os::windows::Library::open_already_loaded(name).ok().map(Into::into)
}
