//! Loads one driver and describes its devices.

use std::error::Error;
use std::ffi::{c_char, c_void};

use libloading::Library;
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, Device};
use opencl3::error_codes::{CL_DEVICE_NOT_FOUND, CL_SUCCESS, ClError};
use opencl3::platform::{Platform, get_platforms};
use ufsecp_ipc::{Cause, DeviceInfo, Failure, Limits, os};

use crate::error::{During, failure};

const CL_PLATFORM_NOT_FOUND_KHR: i32 = -1001;
const CL_DEVICE_PCI_DOMAIN_ID_NV: u32 = 0x400A;
const CL_DEVICE_PCI_BUS_INFO_KHR: u32 = 0x410F;

/// The host has pointed the loader at `library` alone, through the environment. The loader passes over a broken driver
/// in silence, so the library is also opened here, to learn why.
pub fn devices(library: Option<&str>) -> Result<Vec<(Device, DeviceInfo)>, Failure> {
    load(os::LOADER, Cause::NoLoader)?;
    let driver = library.map(|name| load(name, Cause::NoDriver)).transpose()?;
    let platforms = match get_platforms() {
        Err(ClError(CL_PLATFORM_NOT_FOUND_KHR)) => Vec::new(),
        other => other.during("clGetPlatformIDs")?,
    };
    let Some(first) = platforms.first() else {
        return Err(driver
            .and_then(own_error)
            .unwrap_or(Failure::new(Cause::NoDevice, "the driver offers no platform")));
    };

    let mut found = Vec::new();
    let mut problem = None;
    for platform in &platforms {
        match platform.get_devices(CL_DEVICE_TYPE_ALL) {
            Ok(ids) => {
                found.extend(ids.into_iter().map(Device::new).map(|device| (device, describe(platform, device))))
            }
            Err(ClError(CL_DEVICE_NOT_FOUND)) => {}
            Err(ClError(code)) => problem = Some(failure("clGetDeviceIDs", code)),
        }
    }
    if found.is_empty() {
        let empty = format!("the platform '{}' has no device", first.name().unwrap_or_default());
        return Err(problem.unwrap_or(Failure::new(Cause::NoDevice, empty)));
    }
    Ok(found)
}

fn load(name: &str, cause: Cause) -> Result<&'static Library, Failure> {
    // SAFETY: a driver's initializers may do anything, which is why this is a process of its own.
    match unsafe { Library::new(name) } {
        Ok(library) => Ok(Box::leak(Box::new(library))),
        Err(error) => {
            let detail = error.source().map_or_else(|| error.to_string(), ToString::to_string);
            Err(Failure::new(cause, format!("cannot load {name}: {detail}")))
        }
    }
}

/// What the driver says when asked for its platforms directly.
fn own_error(driver: &Library) -> Option<Failure> {
    type Lookup = unsafe extern "C" fn(*const c_char) -> Option<List>;
    type List = unsafe extern "C" fn(u32, *mut c_void, *mut u32) -> i32;
    // SAFETY: cl_khr_icd gives both functions these signatures, and a count may be asked for with no list.
    let code = unsafe {
        let lookup = driver.get::<Lookup>(b"clGetExtensionFunctionAddress\0").ok();
        let Some(list) = lookup.and_then(|lookup| lookup(c"clIcdGetPlatformIDsKHR".as_ptr())) else {
            return Some(Failure::new(
                Cause::NoDriver,
                "the library is no OpenCL driver: it lacks clIcdGetPlatformIDsKHR",
            ));
        };
        list(0, std::ptr::null_mut(), &mut 0)
    };
    (![CL_SUCCESS, CL_PLATFORM_NOT_FOUND_KHR].contains(&code)).then(|| failure("clIcdGetPlatformIDsKHR", code))
}

fn describe(platform: &Platform, device: Device) -> DeviceInfo {
    let text = |value: opencl3::Result<String>| value.unwrap_or_default().replace('\0', " ").trim().to_owned();
    let extensions = text(device.extensions());
    let has = |name: &str| extensions.split_whitespace().any(|extension| extension == name);
    let limits = limits(device);
    let unusable = match &limits {
        Err(failure) => Some(failure.message.clone()),
        _ if device.available().is_ok_and(|yes| !yes) => Some("the driver reports it as not available".into()),
        _ if device.compiler_available().is_ok_and(|yes| !yes) => Some("the driver has no compiler".into()),
        _ if device.endian_little().is_ok_and(|yes| !yes) => Some("it is big-endian".into()),
        _ => None,
    };
    DeviceInfo {
        platform: text(platform.name()),
        platform_version: text(platform.version()),
        name: text(device.name()),
        vendor: text(device.vendor()),
        vendor_id: device.vendor_id().unwrap_or(0),
        driver_version: text(device.driver_version()),
        opencl_c_version: text(device.opencl_c_version()),
        is_gpu: device.dev_type().is_ok_and(|kind| kind & CL_DEVICE_TYPE_GPU != 0),
        pci: pci_address(device, has),
        uuid: has("cl_khr_device_uuid")
            .then(|| device.get_data(opencl3::device::CL_DEVICE_UUID_KHR).ok()?.try_into().ok())
            .flatten(),
        limits: limits.unwrap_or_default(),
        unusable,
        extensions,
    }
}

pub fn limits(device: Device) -> Result<Limits, Failure> {
    let query = || {
        let first_dimension = device.max_work_item_sizes()?.first().copied().unwrap_or(1);
        Ok(Limits {
            is_cpu: device.dev_type()? & (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU) == CL_DEVICE_TYPE_CPU,
            compute_units: device.max_compute_units()?.max(1),
            memory_bytes: device.global_mem_size()?,
            max_allocation: device.max_mem_alloc_size()?,
            cache_bytes: device.global_mem_cache_size().unwrap_or(0),
            local_memory_bytes: device.local_mem_size().unwrap_or(0),
            max_group: device.max_work_group_size()?.min(first_dimension).clamp(1, 1 << 16) as u32,
        })
    };
    query().during("clGetDeviceInfo")
}

/// Domain, bus and device, from whichever extension the driver has.
fn pci_address(device: Device, has: impl Fn(&str) -> bool) -> Option<[u32; 3]> {
    let word = |query: u32, index: usize| {
        let bytes = device.get_data(query).ok()?;
        Some(u32::from_ne_bytes(*bytes.get(index * 4..)?.first_chunk()?))
    };
    if has("cl_khr_pci_bus_info") {
        let field = |index| word(CL_DEVICE_PCI_BUS_INFO_KHR, index);
        Some([field(0)?, field(1)?, field(2)?])
    } else if has("cl_nv_device_attribute_query") {
        let domain = word(CL_DEVICE_PCI_DOMAIN_ID_NV, 0).unwrap_or(0);
        Some([domain, device.pci_bus_id_nv().ok()?, device.pci_slot_id_nv().ok()? >> 3])
    } else if has("cl_amd_device_attribute_query") {
        let topology = device.topology_amd().ok()?;
        Some([0, topology.bus.into(), topology.device.into()])
    } else {
        None
    }
}
