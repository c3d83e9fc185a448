//! Measured speeds. Work is rows times the operation's cost, and times are in seconds.

use std::time::{Duration, Instant};

/// A display's watchdog resets a GPU after a few seconds of queued work.
const LAUNCH_SECONDS: f64 = 0.1;
/// What a device gets while its speed is unknown.
const PROBE_ROWS: usize = 64;
/// The round trip that an unmeasured device is credited with.
const PROBE_SECONDS: f64 = 0.001;
/// A device that has been passed over for this long is measured again.
const STALE: Duration = Duration::from_secs(5);

/// One CPU thread. Slices count by their length, so that a few tiny ones change little.
#[derive(Clone, Copy, Default)]
pub struct CpuMeter {
    work: f64,
    seconds: f64,
}

impl CpuMeter {
    pub fn record(&mut self, work: f64, seconds: f64) {
        let kept = (-seconds / 0.2).exp();
        (self.work, self.seconds) = (self.work * kept + work, self.seconds * kept + seconds);
    }

    pub fn seconds(&self, work: f64) -> Option<f64> {
        (self.work > 0.0).then(|| work * self.seconds / self.work)
    }
}

/// One slot of a device, checks included. A launch takes the longer of a fixed latency and its work at a fixed rate.
#[derive(Clone, Copy, Default)]
pub struct DeviceMeter {
    measured: Option<(Speed, Instant)>,
    /// Set when a launch ran out of memory. It creeps up again, since the shortage may pass.
    most_work: Option<f64>,
}

#[derive(Clone, Copy)]
struct Speed {
    latency: f64,
    rate: f64,
}

impl DeviceMeter {
    /// Better figures are believed at once, since a first launch may include a compile; worse ones little by little.
    pub fn record(&mut self, work: f64, seconds: f64) {
        let seen = Speed { latency: seconds, rate: work / seconds };
        let speed = self.measured.map_or(seen, |(Speed { mut latency, mut rate }, _)| {
            if work / rate > latency {
                rate += (seen.rate - rate) * if seconds > 3.0 * LAUNCH_SECONDS { 1.0 } else { 0.25 };
            } else {
                latency += (seconds.min(2.0 * latency) - latency) * 0.25;
            }
            Speed { latency: latency.min(seen.latency), rate: rate.max(seen.rate) }
        });
        self.measured = Some((speed, Instant::now()));
        self.most_work = self.most_work.map(|most| most * 1.1).filter(|most| most.is_finite());
    }

    pub fn ran_out_of_memory(&mut self, work: f64) {
        self.most_work = Some(work / 2.0);
    }

    pub fn seconds(&self, work: f64) -> Option<f64> {
        self.measured.map(|(speed, _)| speed.latency.max(work / speed.rate))
    }

    pub fn rate(&self) -> Option<f64> {
        self.measured.map(|(speed, _)| speed.rate)
    }

    /// The rows and the expected time of a launch that measures the device, if it is due for one.
    pub fn probe(&self) -> Option<(usize, f64)> {
        self.measured.is_none_or(|(_, at)| at.elapsed() > STALE).then_some((PROBE_ROWS, PROBE_SECONDS))
    }

    /// The most rows that keep a launch short and within the device's memory.
    pub fn most_rows(&self, cost: f64) -> usize {
        let in_time = |(speed, _): (Speed, _)| speed.rate * (2.0 * speed.latency).clamp(LAUNCH_SECONDS, 1.0) / cost;
        let rows = self.measured.map_or(PROBE_ROWS as f64, in_time);
        (rows.min(self.most_work.map_or(f64::MAX, |work| work / cost)) as usize).max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Launches as large as the meter allows on a device with this latency and rate, and returns the last one's time.
    fn settle(meter: &mut DeviceMeter, latency: f64, rate: f64, launches: usize) -> f64 {
        (0..launches).fold(0.0, |_, _| {
            let rows = meter.most_rows(1.0) as f64;
            meter.record(rows, latency + rows / rate);
            latency + rows / rate
        })
    }

    #[test]
    fn launches_settle_near_their_target_on_any_device() {
        for (latency, rate) in [(0.001, 6e7), (0.01, 1e6), (0.002, 5e3), (0.04, 3e4)] {
            let seconds = settle(&mut DeviceMeter::default(), latency, rate, 8);
            assert!((0.08..0.13).contains(&seconds), "{seconds} s at {rate} rows/s");
        }
    }

    #[test]
    fn a_slow_first_launch_is_forgotten_and_a_slowdown_is_followed() {
        let mut meter = DeviceMeter::default();
        meter.record(64.0, 5.0);
        assert!((0.08..0.13).contains(&settle(&mut meter, 0.001, 1e7, 6)));
        assert!((0.08..0.13).contains(&settle(&mut meter, 0.001, 1e6, 3)));
    }

    #[test]
    fn running_out_of_memory_halves_the_launch_for_a_while() {
        let mut meter = DeviceMeter::default();
        settle(&mut meter, 0.001, 1e7, 6);
        meter.ran_out_of_memory(3000.0);
        assert_eq!(meter.most_rows(3.0), 500);
        assert!(settle(&mut meter, 0.001, 1e7, 100) > 0.08);
    }
}
