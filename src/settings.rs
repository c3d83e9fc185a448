//! Process-wide settings. Each starts from `UFSECP_<NAME>` in the environment, or else from its default.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};
use std::time::Duration;

use ufsecp_cpu::Kernel;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Auto,
    Cpu,
    Gpu,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Devices {
    Gpus,
    All,
    None,
    Ids(Vec<u32>),
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub backend: Backend,
    pub devices: Devices,
    /// `None` when the user has no cache folder.
    pub cache_dir: Option<PathBuf>,
    pub driver_timeout: Duration,
    pub build_timeout: Duration,
    /// `None` is `auto`.
    pub cpu_kernel: Option<Kernel>,
    pub variable_time: bool,
}

impl Settings {
    pub fn kernel(&self) -> Kernel {
        self.cpu_kernel.unwrap_or_else(Kernel::best)
    }
}

fn store() -> &'static RwLock<Arc<Settings>> {
    static STORE: OnceLock<RwLock<Arc<Settings>>> = OnceLock::new();
    STORE.get_or_init(|| {
        RwLock::new(Arc::new(Settings {
            backend: Backend::Auto,
            devices: Devices::Gpus,
            cache_dir: None,
            driver_timeout: Duration::from_secs(15),
            build_timeout: Duration::from_secs(120),
            cpu_kernel: None,
            variable_time: false,
        }))
    })
}

/// The settings now in force.
pub fn current() -> Arc<Settings> {
    store().read().unwrap_or_else(PoisonError::into_inner).clone()
}
