//! A panic on a thread that lists devices, brings one up or feeds it ends as a fault with a reason, and costs no row.
//! The first two come from a `tracing` layer, which those threads call.
#![cfg(target_os = "linux")]

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;
use ufsecp_engine::device::{self, Launch, Program, Report, Size, State, Variant};
use ufsecp_engine::scheduler::{self, Kernels, Known, Operation, Origin, Segment};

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

static PROGRAM: Program = Program {
    name: "double",
    constants: &[],
    sources: &[],
    variants: &[Variant { name: "only", defines: "", options: "", needs: None, pays: |_| true }],
    slots: 2,
    slot_size: Size { input: 1 << 12, scratch: 1 << 12, output: 1 << 12 },
    table_words: |_| 0,
    fill_table: |_| (),
    self_test: |_| Ok(()),
};

/// Doubles numbers on the CPU, and panics when a feeder packs them.
struct Double(Known<Self>);

impl Operation for Double {
    type Batch = Vec<u32>;
    type Answer = u32;

    fn name(&self) -> &'static str {
        "double"
    }

    fn rows(batch: &Vec<u32>) -> usize {
        batch.len()
    }

    fn cpu(&self, batch: &Vec<u32>, rows: Range<usize>, answers: &mut [u32]) {
        answers.iter_mut().zip(&batch[rows]).for_each(|(answer, number)| *answer = 2 * number);
    }

    fn cpu_slice(&self, _: &Vec<u32>, rows: Range<usize>) -> usize {
        rows.len()
    }

    fn kernels(&self) -> Option<&dyn Kernels<Self>> {
        Some(self)
    }
}

impl Kernels<Self> for Double {
    fn program(&self) -> &'static Program {
        &PROGRAM
    }

    fn known_answers(&self) -> &Known<Self> {
        &self.0
    }

    fn largest_known_row(&self) -> Size {
        self.size(&self.0.batch, 0..1)
    }

    fn must_recheck(&self, _: &u32) -> bool {
        false
    }

    fn gather(&self, rows: &[(&Vec<u32>, usize)]) -> Vec<u32> {
        rows.iter().map(|(batch, row)| batch[*row]).collect()
    }

    fn overhead(&self) -> Size {
        Size::default()
    }

    fn size(&self, _: &Vec<u32>, rows: Range<usize>) -> Size {
        Size { input: rows.len(), scratch: 0, output: rows.len() }
    }

    fn pack(&self, _: &[Segment<Self>], _: &mut Launch) {
        panic!("on request");
    }

    fn unpack(&self, _: &[u32], _: Range<usize>, _: &mut Vec<u32>) {}
}

fn start(spared: usize) {
    SPARED.store(spared, Ordering::Relaxed);
    device::retry();
    assert!(device::start(&PROGRAM, Duration::from_secs(300)), "it never settled");
}

fn crashed(doing: &str) -> Report {
    let [report] = device::reports(&PROGRAM).try_into().expect("PoCL has one device");
    let reason = format!("internal error while {doing}: on request");
    assert_eq!((report.state, &report.reason), (State::Crashed, &Some(reason)));
    report
}

#[test]
fn a_panic_on_a_device_thread_is_a_fault_with_a_reason() {
    if !Path::new(POCL).exists() && std::env::var_os("CI").is_none() {
        return eprintln!("skipped: {POCL} is missing");
    }
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/thread-panics");
    let settings = [("UFSECP_DEVICES", "all"), ("UFSECP_BACKEND", "gpu"), ("UFSECP_CACHE_DIR", cache)];
    for (name, value) in settings.into_iter().chain([("OCL_ICD_VENDORS", POCL)]) {
        // SAFETY: this is the program's only test, and it has started no thread.
        unsafe { std::env::set_var(name, value) };
    }
    tracing_subscriber::registry().with(Panics).init();

    start(0);
    assert_eq!(crashed("listing devices").id, None);

    start(1);
    assert!(crashed("starting the device").build_log.is_some_and(|log| log.contains("variant only")));

    start(usize::MAX);
    let double = Arc::new(Double(Known { batch: vec![1], answers: vec![2] }));
    let done = scheduler::run(&double, (0..1000).collect()).expect("the device was ready");
    assert_eq!(done.answers(), (0..2000).step_by(2).collect::<Vec<u32>>());
    assert!(done.parts().any(|(_, origin, _)| origin == Origin::Redone));
    assert_eq!(crashed("running a launch").faults, 1);
}
