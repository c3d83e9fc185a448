//! Where OpenCL drivers register.

use std::path::{Path, PathBuf};

use crate::os::Registration;

const IS_MACOS: bool = cfg!(target_os = "macos");

/// The system's own way into OpenCL. On macOS it is also the driver.
pub const LOADER: &str = if IS_MACOS { "/System/Library/Frameworks/OpenCL.framework/OpenCL" } else { "libOpenCL.so.1" };

/// Completes the sentence "no OpenCL driver is registered in …".
pub const REGISTERED_IN: &str = if IS_MACOS { LOADER } else { "/etc/OpenCL/vendors" };

/// The folders of `.icd` files. NixOS and conda have loaders of their own, which only their own programs find.
pub fn vendor_folders() -> Vec<PathBuf> {
    let conda = std::env::var_os("CONDA_PREFIX").map(PathBuf::from);
    let roots = [Path::new("/"), Path::new("/run/opengl-driver")].into_iter().chain(conda.as_deref());
    roots.filter(|root| root.is_absolute()).map(|root| root.join("etc/OpenCL/vendors")).collect()
}

/// The drivers that are known without an `.icd` file. NVIDIA's containers often have its library and no file for it.
pub fn registered_drivers() -> Vec<Registration> {
    let nvidia = Registration { library: "libnvidia-opencl.so.1".into(), is_guess: true };
    if IS_MACOS { Vec::new() } else { vec![nvidia] }
}
