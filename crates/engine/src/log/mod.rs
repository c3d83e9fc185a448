//! The log: `tracing` events and panic messages, filtered by the `log` setting, on the host's standard error.

#[cfg(unix)]
mod stderr;

use std::backtrace::{Backtrace, BacktraceStatus};
use std::panic::PanicHookInfo;

use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::prelude::*;

use crate::settings;

/// Starts the log, and says what was wrong in the environment. Later calls do nothing.
///
/// The subscriber and the panic hook are global only to this library's own copies of `tracing` and the standard
/// library, so a Rust host keeps its own.
pub fn start() {
    #[cfg(unix)]
    let writer = std::sync::Arc::new(stderr::Stderr::find());
    #[cfg(not(unix))]
    let writer = std::io::stderr;
    let wanted = dynamic_filter_fn(|event, _| settings::current().log.would_enable(event.target(), event.level()));
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).log_internal_errors(false).with_filter(wanted);
    if tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines)).is_ok() {
        std::panic::set_hook(Box::new(log_panic));
        for (_, cause) in &settings::current().ignored {
            tracing::warn!(target: "ufsecp::settings", "{cause}");
        }
    }
}

/// The default hook writes to descriptor 2, whatever that is.
fn log_panic(panic: &PanicHookInfo) {
    tracing::error!(target: "ufsecp", "{panic}");
    let backtrace = Backtrace::capture();
    if backtrace.status() == BacktraceStatus::Captured {
        tracing::error!(target: "ufsecp", "{backtrace}");
    }
}
