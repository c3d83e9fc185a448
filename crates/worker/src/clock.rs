//! The unit of a device's profiling clock. OpenCL promises nanoseconds, but Apple's driver counts ticks of about 42.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::event::Event;

/// The time between the two readings that are compared.
const PAUSE: Duration = Duration::from_millis(50);
/// How far a clock may drift from the host's and still count nanoseconds.
const DRIFT: f64 = 0.02;

/// What the device's clock showed at some moment between two readings of the host's.
struct Reading {
    before: Instant,
    ticks: u64,
    after: Instant,
}

/// The nanoseconds in one tick, measured against the host's clock, or `None` if the device has no clock that runs.
/// `enqueue` queues a short command.
pub fn tick_nanoseconds(mut enqueue: impl FnMut() -> Option<Arc<Event>>) -> Option<f64> {
    let first = read(&mut enqueue)?;
    std::thread::sleep(PAUSE);
    let second = read(&mut enqueue)?;
    let ticks = second.ticks.checked_sub(first.ticks).filter(|&ticks| ticks > 0)? as f64;
    let [least, most] = [second.before - first.after, second.after - first.before].map(|time| time.as_nanos() as f64);
    let counts_nanoseconds = (least * (1.0 - DRIFT)..most * (1.0 + DRIFT)).contains(&ticks);
    Some(if counts_nanoseconds { 1.0 } else { least.midpoint(most) / ticks })
}

/// The most exact of several readings, since a busy host can hold up any one.
fn read(enqueue: &mut impl FnMut() -> Option<Arc<Event>>) -> Option<Reading> {
    let once = |_| {
        let before = Instant::now();
        let event = enqueue()?;
        event.wait().ok()?;
        Some(Reading { before, after: Instant::now(), ticks: event.ticks()?.end })
    };
    (0..16).filter_map(once).min_by_key(|reading| reading.after - reading.before)
}
