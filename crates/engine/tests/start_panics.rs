//! A panic on a thread that lists devices or brings one up ends as a fault with a reason. The panics come from a
//! `tracing` layer, which those threads call.
#![cfg(target_os = "linux")]

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;
use ufsecp_engine::device::{self, Report, State};
use ufsecp_engine::ops::scan::PROGRAM;

const POCL: &str = "/etc/OpenCL/vendors/pocl.icd";

/// How many debug events pass before one panics.
static SPARED: AtomicUsize = AtomicUsize::new(0);

struct Panics;

impl<S: tracing::Subscriber> Layer<S> for Panics {
    fn on_event(&self, event: &tracing::Event, _: Context<S>) {
        if *event.metadata().level() == tracing::Level::DEBUG && SPARED.fetch_sub(1, Ordering::Relaxed) == 0 {
            panic!("on request");
        }
    }
}

fn start(spared: usize) -> Report {
    SPARED.store(spared, Ordering::Relaxed);
    device::retry();
    assert!(device::start(&PROGRAM, Duration::from_secs(300)), "it never settled");
    let [report] = device::reports(&PROGRAM).try_into().expect("PoCL has one device");
    assert_eq!(report.state, State::Crashed, "{report:?}");
    report
}

#[test]
fn a_panic_while_starting_is_a_fault_with_a_reason() {
    if !Path::new(POCL).exists() && std::env::var_os("CI").is_none() {
        return eprintln!("skipped: {POCL} is missing");
    }
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/start-panics");
    for (name, value) in [("OCL_ICD_VENDORS", POCL), ("UFSECP_DEVICES", "all"), ("UFSECP_CACHE_DIR", cache)] {
        // SAFETY: this is the program's only test, and it has started no thread.
        unsafe { std::env::set_var(name, value) };
    }
    tracing_subscriber::registry().with(Panics).init();

    let driver = start(0);
    assert_eq!((driver.id, driver.reason.as_deref()), (None, Some("internal error while listing devices: on request")));

    let device = start(1);
    assert_eq!(device.reason.as_deref(), Some("internal error while starting the device: on request"));
    assert!(device.id.is_some() && device.build_log.is_some_and(|log| log.contains("variant portable")));
    assert!(!device::ready(&PROGRAM) && device::claim(&PROGRAM).is_empty());
}
