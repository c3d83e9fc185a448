//! Process-wide settings. Each starts from `UFSECP_<NAME>` in the environment, or else from its default.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Once, PoisonError, RwLock};
use std::time::Duration;

use tracing::Level;
use tracing_subscriber::filter::{Targets, dynamic_filter_fn};
use tracing_subscriber::prelude::*;
use ufsecp_cpu::Kernel;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Auto,
    Cpu,
    Gpu,
}

impl Backend {
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Cpu => "cpu",
            Self::Gpu => "gpu",
        }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let named = |backend: &Self| backend.name().eq_ignore_ascii_case(text.trim());
        let found = [Self::Auto, Self::Cpu, Self::Gpu].into_iter().find(named);
        found.ok_or_else(|| format!("backend must be 'cpu', 'gpu', or 'auto', got {}", quoted(text)))
    }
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
    pub log: Targets,
}

impl Settings {
    pub fn kernel(&self) -> Kernel {
        self.cpu_kernel.unwrap_or_else(Kernel::best)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            backend: Backend::Auto,
            devices: Devices::Gpus,
            cache_dir: dirs::cache_dir().filter(|folder| folder.is_absolute()).map(|folder| folder.join("ufsecp")),
            driver_timeout: Duration::from_secs(15),
            build_timeout: Duration::from_secs(120),
            cpu_kernel: None,
            variable_time: false,
            log: Targets::new().with_default(Level::WARN),
        }
    }
}

/// One setting, as users name it.
struct Entry {
    name: &'static str,
    description: &'static str,
    show: fn(&Settings) -> String,
    /// Leaves the settings alone when it fails.
    set: fn(&mut Settings, &str) -> Result<(), String>,
}

const ENTRIES: [Entry; 8] = [
    Entry {
        name: "backend",
        description: "Where work runs unless a scan names a backend: auto, cpu or gpu",
        show: |s| s.backend.name().into(),
        set: |s, text| Backend::parse(text).map(|backend| s.backend = backend),
    },
    Entry {
        name: "devices",
        description: "Which OpenCL devices are used: gpus, all, none, or a list of ids from gpu_info()",
        show: |s| match &s.devices {
            Devices::Gpus => "gpus".into(),
            Devices::All => "all".into(),
            Devices::None => "none".into(),
            Devices::Ids(ids) => ids.iter().map(u32::to_string).collect::<Vec<_>>().join(","),
        },
        set: |s, text| parse_devices(text).map(|devices| s.devices = devices),
    },
    Entry {
        name: "cache_dir",
        description: "The folder for built kernels and recorded failures",
        show: |s| s.cache_dir.as_ref().map(|folder| folder.display().to_string()).unwrap_or_default(),
        set: |s, text| parse_folder(text).map(|folder| s.cache_dir = folder),
    },
    Entry {
        name: "driver_timeout",
        description: "Seconds that a driver may take to list its devices, or to finish one launch",
        show: |s| s.driver_timeout.as_secs_f64().to_string(),
        set: |s, text| parse_seconds("driver_timeout", text).map(|time| s.driver_timeout = time),
    },
    Entry {
        name: "build_timeout",
        description: "Seconds that a device may take for its build, first launch and self-test",
        show: |s| s.build_timeout.as_secs_f64().to_string(),
        set: |s, text| parse_seconds("build_timeout", text).map(|time| s.build_timeout = time),
    },
    Entry {
        name: "cpu_kernel",
        description: "The arithmetic of a scan on the CPU: auto, portable, avx2 or ifma",
        show: |s| s.cpu_kernel.map_or_else(|| format!("auto ({})", s.kernel().name()), |kernel| kernel.name().into()),
        set: |s, text| parse_kernel(text).map(|kernel| s.cpu_kernel = kernel),
    },
    Entry {
        name: "variable_time",
        description: "Whether pubkey_create and tweak_mul may use a device, where they are not constant-time",
        show: |s| s.variable_time.to_string(),
        set: |s, text| parse_flag("variable_time", text).map(|flag| s.variable_time = flag),
    },
    Entry {
        name: "log",
        description: "What is written to stderr: a tracing filter, such as warn, debug or ufsecp::device=debug",
        show: |s| s.log.to_string(),
        set: |s, text| parse_log(text).map(|log| s.log = log),
    },
];

/// For a message. Text long enough to be a misplaced key is not shown.
fn quoted(text: &str) -> String {
    if text.len() < 32 { format!("'{text}'") } else { format!("'…' ({} bytes)", text.len()) }
}

fn parse_devices(text: &str) -> Result<Devices, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "gpus" => Ok(Devices::Gpus),
        "all" => Ok(Devices::All),
        "none" => Ok(Devices::None),
        list => {
            let words = list.trim_matches(['[', ']']).split([',', ' ']).filter(|word| !word.is_empty());
            let ids = words.map(str::parse).collect::<Result<Vec<u32>, _>>().ok().filter(|ids| !ids.is_empty());
            let choices = "'gpus', 'all', 'none', or a list of ids from gpu_info()";
            ids.map(Devices::Ids).ok_or_else(|| format!("devices must be {choices}, got {}", quoted(text)))
        }
    }
}

/// Empty text is the default. A relative path is fixed now, since the host may change its directory.
fn parse_folder(text: &str) -> Result<Option<PathBuf>, String> {
    if text.trim().is_empty() {
        return Ok(Settings::default().cache_dir);
    }
    if text.contains('\0') {
        return Err("cache_dir must not contain a NUL character".into());
    }
    let in_home = Path::new(text).strip_prefix("~").ok().and_then(|rest| Some(dirs::home_dir()?.join(rest)));
    let folder = std::path::absolute(in_home.unwrap_or_else(|| text.into()));
    folder.map(Some).map_err(|error| format!("cache_dir must be a path: {error}"))
}

fn parse_seconds(name: &str, text: &str) -> Result<Duration, String> {
    let seconds = text.trim().parse().ok().filter(|seconds| (0.001..=86_400.0).contains(seconds));
    let error = || format!("{name} must be a number of seconds from 0.001 to 86400, got {}", quoted(text));
    seconds.map(Duration::from_secs_f64).ok_or_else(error)
}

fn parse_kernel(text: &str) -> Result<Option<Kernel>, String> {
    let name = text.trim().to_ascii_lowercase();
    match Kernel::ALL.into_iter().find(|kernel| kernel.name() == name) {
        Some(kernel) if kernel.is_supported() => Ok(Some(kernel)),
        Some(_) => {
            let usable = Kernel::ALL.into_iter().filter(|kernel| kernel.is_supported());
            let choices: Vec<_> = usable.map(|kernel| quoted(kernel.name())).collect();
            Err(format!("this processor does not support cpu_kernel '{name}'; use 'auto', {}", choices.join(", ")))
        }
        // What `ufsecp_settings()` shows can be set again.
        None if name == "auto" || name == format!("auto ({})", Kernel::best().name()) => Ok(None),
        None => Err(format!("cpu_kernel must be 'auto', 'portable', 'avx2', or 'ifma', got {}", quoted(text))),
    }
}

fn parse_flag(name: &str, text: &str) -> Result<bool, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(format!("{name} must be 'true' or 'false', got {}", quoted(text))),
    }
}

/// Any word parses as a target, so a misspelt level would silence the log. Only our own targets are taken.
fn parse_log(text: &str) -> Result<Targets, String> {
    let ours = |log: &Targets| log.iter().all(|(target, _)| target.starts_with("ufsecp"));
    let log = Some(text.replace(' ', "")).filter(|text| !text.is_empty()).and_then(|text| text.parse().ok());
    let choices = "'off', 'error', 'warn', 'info', 'debug', 'trace', or a filter such as 'warn,ufsecp::device=debug'";
    log.filter(ours).ok_or_else(|| format!("log must be {choices}, got {}", quoted(text)))
}

struct Store {
    settings: Arc<Settings>,
    /// For each setting, why a value in the environment was ignored, until the setting is set.
    ignored: Vec<(&'static str, String)>,
}

static STORE: LazyLock<RwLock<Store>> = LazyLock::new(|| {
    let (mut settings, mut ignored) = (Settings::default(), Vec::new());
    for entry in &ENTRIES {
        let earlier_name = (entry.name == "cache_dir").then(|| "SECP256K1_CACHE_DIR".to_owned());
        for variable in earlier_name.into_iter().chain([format!("UFSECP_{}", entry.name.to_uppercase())]) {
            let Some(value) = std::env::var_os(&variable).filter(|value| !value.is_empty()) else { continue };
            let text = value.to_str().ok_or_else(|| "it is not UTF-8".to_owned());
            if let Err(cause) = text.and_then(|text| (entry.set)(&mut settings, text)) {
                ignored.push((entry.name, format!("{variable} is ignored: {cause}")));
            }
        }
    }
    RwLock::new(Store { settings: Arc::new(settings), ignored })
});

/// The settings now in force.
pub fn current() -> Arc<Settings> {
    STORE.read().unwrap_or_else(PoisonError::into_inner).settings.clone()
}

/// Returns the value now in force.
pub fn set(name: &str, text: &str) -> Result<String, String> {
    let entry = ENTRIES.iter().find(|entry| entry.name.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
        format!("unknown setting {}; the settings are {}", quoted(name), ENTRIES.map(|entry| entry.name).join(", "))
    })?;
    let mut store = STORE.write().unwrap_or_else(PoisonError::into_inner);
    (entry.set)(Arc::make_mut(&mut store.settings), text)?;
    store.ignored.retain(|ignored| ignored.0 != entry.name);
    Ok((entry.show)(&store.settings))
}

/// Each setting's name, value and description.
pub fn list() -> Vec<(&'static str, String, String)> {
    let store = STORE.read().unwrap_or_else(PoisonError::into_inner);
    let describe = |entry: &Entry| {
        let notes = store.ignored.iter().filter(|ignored| ignored.0 == entry.name);
        notes.fold(entry.description.to_owned(), |text, note| format!("{text}. {}", note.1))
    };
    ENTRIES.iter().map(|entry| (entry.name, (entry.show)(&store.settings), describe(entry))).collect()
}

/// Sends the log to stderr, and says what was wrong in the environment.
///
/// The subscriber is global only to this library's own copy of `tracing`, so a Rust host keeps its own.
pub fn start_log() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let wanted = dynamic_filter_fn(|event, _| current().log.would_enable(event.target(), event.level()));
        let stderr = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
        let _ =
            tracing::subscriber::set_global_default(tracing_subscriber::registry().with(stderr.with_filter(wanted)));
        let ignored = STORE.read().unwrap_or_else(PoisonError::into_inner).ignored.clone();
        ignored.iter().for_each(|(_, cause)| tracing::warn!(target: "ufsecp::settings", "{cause}"));
    });
}
