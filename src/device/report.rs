//! What users are told about devices.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    Ready,
    Building,
    NotSelected,
    Unsupported,
    BuildFailed,
    SelfTestFailed,
    Crashed,
    TimedOut,
    #[default]
    NoDriver,
    NoDevice,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Building => "building",
            Self::NotSelected => "not_selected",
            Self::Unsupported => "unsupported",
            Self::BuildFailed => "build_failed",
            Self::SelfTestFailed => "self_test_failed",
            Self::Crashed => "crashed",
            Self::TimedOut => "timed_out",
            Self::NoDriver => "no_driver",
            Self::NoDevice => "no_device",
        }
    }
}

/// One row of `gpu_info()`.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub id: Option<u32>,
    pub platform: Option<String>,
    pub device: Option<String>,
    pub vendor: Option<String>,
    pub driver_version: Option<String>,
    pub opencl_c_version: Option<String>,
    pub driver: Option<String>,
    pub kind: Option<&'static str>,
    pub compute_units: Option<u32>,
    pub memory_bytes: Option<u64>,
    pub state: State,
    pub reason: Option<String>,
    pub hint: Option<String>,
    pub kernel_variant: Option<String>,
    pub build_seconds: Option<f64>,
    pub from_cache: Option<bool>,
    pub build_log: Option<String>,
    pub rows_processed: u64,
    pub faults: u64,
}
