//! Where OpenCL drivers register.

use std::path::{Path, PathBuf};

use winreg::RegKey;
use winreg::enums::{HKEY_LOCAL_MACHINE, REG_DWORD};

use crate::os::Registration;

/// The system's own way into OpenCL.
pub const LOADER: &str = "OpenCL.dll";

/// Completes the sentence "no OpenCL driver is registered in …".
pub const REGISTERED_IN: &str = "the Windows registry";

/// Each value's name is a library, which is enabled if the value is a DWORD of 0.
const VENDORS: &str = r"SOFTWARE\Khronos\OpenCL\Vendors";

/// Display adapters, and their software components. Each installed one has a numbered key in its class.
const DEVICE_CLASSES: [&str; 2] = [
    r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}",
    r"SYSTEM\CurrentControlSet\Control\Class\{5c4c3332-344d-483c-8739-259e934c9cc8}",
];

/// The folders of `.icd` files, which Windows does not have.
pub fn vendor_folders() -> Vec<PathBuf> {
    Vec::new()
}

/// The drivers in the registry. Any others that the loader knows of, such as app packages, are left to it.
pub fn registered_drivers() -> Vec<Registration> {
    let open = |path: &str| RegKey::predef(HKEY_LOCAL_MACHINE).open_subkey(path).ok();
    let mut libraries = Vec::new();
    for class in DEVICE_CLASSES.into_iter().filter_map(open) {
        let devices = class.enum_keys().map_while(Result::ok).filter_map(|name| class.open_subkey(name).ok());
        let names = devices.filter_map(|device| device.get_value::<String, _>("OpenCLDriverName").ok());
        // The value may be a list, of which a loader reads the first. A removed card's key can outlast its library.
        let first = names.filter_map(|names| names.lines().next().map(str::to_owned));
        libraries.extend(first.filter(|library| Path::new(library).is_relative() || Path::new(library).exists()));
    }
    if let Some(vendors) = open(VENDORS) {
        let values = vendors.enum_values().map_while(Result::ok);
        let enabled = values.filter(|(_, value)| value.vtype == REG_DWORD && *value.bytes == [0; 4]);
        libraries.extend(enabled.map(|(library, _)| library));
    }
    libraries.into_iter().map(|library| Registration { library, is_guess: false }).collect()
}
