//! Measured speeds. Work is rows times the operation's cost, and times are in seconds.

use std::time::{Duration, Instant};

/// A display's watchdog resets a GPU after a few seconds of queued work.
const LAUNCH_SECONDS: f64 = 0.1;
/// What a device gets while its speed is unknown. Only a lack of memory makes launches smaller.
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

    pub fn rate(&self) -> Option<f64> {
        (self.work > 0.0 && self.seconds > 0.0).then(|| self.work / self.seconds)
    }
}

/// What one launch took.
#[derive(Clone, Copy)]
pub struct Sample {
    pub rows: usize,
    pub work: f64,
    /// Its share of the device's time: while n launches are on the device, each is charged an nth. So the wait behind
    /// other slots is not counted, whether the driver runs launches side by side or one at a time.
    pub device_seconds: f64,
    /// From packing to its answer, less the wait for its turn.
    pub round_trip: f64,
}

/// One device. A launch takes the longer of a fixed latency and its work at a fixed rate.
#[derive(Clone, Copy, Default)]
pub struct DeviceMeter {
    measured: Option<Measured>,
    /// Set when a launch ran out of memory. It creeps up again, since the shortage may pass.
    most_work: Option<f64>,
}

#[derive(Clone, Copy)]
struct Measured {
    latency: f64,
    rate: f64,
    /// The largest launch since they began to take too long.
    long: Option<Sample>,
    at: Instant,
}

impl DeviceMeter {
    /// Better figures are believed at once, since a first launch may include a compile; worse ones little by little.
    pub fn record(&mut self, sample: Sample, now: Instant) {
        let seconds = sample.device_seconds.max(1e-6);
        let seen_rate = sample.work / seconds;
        let long = self.measured.and_then(|before| before.long).filter(|_| seconds > LAUNCH_SECONDS);
        let (latency, rate) = self.measured.map_or((sample.round_trip, seen_rate), |before| {
            let Measured { mut latency, mut rate, .. } = before;
            let shrank_in_vain = |long: &Sample| sample.work < 0.5 * long.work && seconds > 0.8 * long.device_seconds;
            if let Some(long) = long.filter(|long| shrank_in_vain(long) || sample.rows <= PROBE_ROWS) {
                // The time is the launch's and not the rows', so fewer rows would only waste it.
                latency = seconds.min(long.device_seconds).max(latency);
            } else if sample.work / rate > latency {
                rate += (seen_rate - rate) * if seconds > 3.0 * LAUNCH_SECONDS { 1.0 } else { 0.25 };
            } else {
                latency += (sample.round_trip.min(2.0 * latency) - latency) * 0.25;
            }
            (latency.min(sample.round_trip), rate.max(seen_rate))
        });
        let long = long.filter(|long| long.work > sample.work).or((seconds > LAUNCH_SECONDS).then_some(sample));
        self.measured = Some(Measured { latency, rate, long, at: now });
        self.most_work = self.most_work.map(|most| most * 1.1).filter(|most| most.is_finite());
    }

    pub fn ran_out_of_memory(&mut self, work: f64) {
        self.most_work = Some(work / 2.0);
    }

    pub fn seconds(&self, work: f64) -> Option<f64> {
        self.measured.map(|measured| measured.latency.max(work / measured.rate))
    }

    pub fn rate(&self) -> Option<f64> {
        self.measured.map(|measured| measured.rate)
    }

    /// The rows and the expected time of a launch that measures the device, if it is due for one.
    pub fn probe(&self, now: Instant) -> Option<(usize, f64)> {
        self.measured.is_none_or(|measured| now > measured.at + STALE).then_some((PROBE_ROWS, PROBE_SECONDS))
    }

    /// The most rows that keep a launch short and within the device's memory.
    pub fn most_rows(&self, cost: f64) -> usize {
        let in_time = self.measured.map_or(0.0, |Measured { latency, rate, .. }| {
            rate * (2.0 * latency).clamp(LAUNCH_SECONDS, 1.0).max(1.25 * latency) / cost
        });
        let in_memory = self.most_work.map_or(f64::MAX, |work| work / cost);
        (in_time.max(PROBE_ROWS as f64).min(in_memory) as usize).max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(meter: &mut DeviceMeter, rows: usize, seconds: f64) {
        meter.record(Sample { rows, work: rows as f64, device_seconds: seconds, round_trip: seconds }, Instant::now());
    }

    /// Launches as large as the meter allows on a device with this latency and rate, and returns the last one's time.
    fn settle(meter: &mut DeviceMeter, latency: f64, rate: f64, launches: usize) -> f64 {
        (0..launches).fold(0.0, |_, _| {
            let rows = meter.most_rows(1.0);
            record(meter, rows, latency + rows as f64 / rate);
            latency + rows as f64 / rate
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
        record(&mut meter, 64, 5.0);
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
