//! Everything that is specific to an operating system: sockets, shared memory, processes and private files.

mod files;
mod process;
mod sharing;

pub use files::{create_private, make_private_folder, open_private};
pub use process::{Output, become_worker, describe_exit, kill_group, memory_executable, spawn};
pub use sharing::{SharedMemory, Socket};

/// The library through which OpenCL is called.
pub const LOADER: &str =
    if cfg!(target_os = "macos") { "/System/Library/Frameworks/OpenCL.framework/OpenCL" } else { "libOpenCL.so.1" };

/// Where drivers register. `None` where the loader is itself the only driver.
pub const VENDORS_FOLDER: Option<&str> = if cfg!(target_os = "macos") { None } else { Some("/etc/OpenCL/vendors") };
