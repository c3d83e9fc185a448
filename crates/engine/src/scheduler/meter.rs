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

/// The work that a slice's rows share, such as its inversions. No slice is cut to less than this to share it out.
pub const SLICE_WORK: f64 = 128.0;
/// About how long a thread takes to wake. Those of the pool wake one another in turn.
const WAKE_SECONDS: f64 = 60e-6;

/// One CPU thread. Slices count by their length, so that a few tiny ones change little.
#[derive(Clone, Copy, Default)]
pub struct CpuMeter {
    work: f64,
    seconds: f64,
}

/// What a slice costs in all. Rows that are too few to share anything take about 13 times as long.
fn slice_work(work: f64) -> f64 {
    (work + SLICE_WORK).min(13.0 * work)
}

impl CpuMeter {
    pub fn record(&mut self, work: f64, seconds: f64) {
        let kept = (-seconds / 0.2).exp();
        (self.work, self.seconds) = (self.work * kept + slice_work(work), self.seconds * kept + seconds);
    }

    /// In long slices.
    pub fn rate(&self) -> Option<f64> {
        (self.work > 0.0 && self.seconds > 0.0).then(|| self.work / self.seconds)
    }

    /// How long this many idle threads take for a whole job, if the busiest gets `imbalance` times its share.
    pub fn job_seconds(&self, work: f64, threads: usize, imbalance: f64) -> Option<f64> {
        let used = (work / SLICE_WORK).ceil().clamp(1.0, threads as f64);
        let longest = (imbalance * work / used).min(work);
        self.rate().map(|rate| used * WAKE_SECONDS + slice_work(longest) / rate)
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
    /// For a job's first launch, how long its checks took. Its round trip also prepares keys and known answers.
    pub first_checks: Option<f64>,
}

/// One device. A launch takes the longer of a fixed latency and its work at a fixed rate.
#[derive(Clone, Copy, Default)]
pub struct DeviceMeter {
    measured: Option<Measured>,
    /// What a job takes beside its launches' time on the device.
    start: Option<f64>,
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
            } else if sample.work / rate < 0.25 * latency {
                // A larger launch's round trip also holds its packing, and the other launches that shared the device.
                latency += (sample.round_trip.min(2.0 * latency) - latency) * 0.25;
            }
            (latency.min(sample.round_trip), rate.max(seen_rate))
        });
        let long = long.filter(|long| long.work > sample.work).or((seconds > LAUNCH_SECONDS).then_some(sample));
        self.measured = Some(Measured { latency, rate, long, at: now });
        if let Some(checks) = sample.first_checks {
            let seen = (sample.round_trip - latency.max(sample.work / rate)).max(0.0) + checks + 3.0 * WAKE_SECONDS;
            let start = self.start.unwrap_or(seen).min(2.0 * seen + latency);
            self.start = Some(start + (seen.min(2.0 * start + latency) - start) * 0.25);
        }
        self.most_work = self.most_work.map(|most| most * 1.1).filter(|most| most.is_finite());
    }

    pub fn ran_out_of_memory(&mut self, work: f64) {
        self.most_work = Some(work / 2.0);
    }

    pub fn seconds(&self, work: f64) -> Option<f64> {
        self.measured.map(|measured| measured.latency.max(work / measured.rate))
    }

    /// How long a whole job takes.
    pub fn job_seconds(&self, work: f64) -> Option<f64> {
        self.seconds(work).map(|seconds| seconds + self.start.unwrap_or(0.0))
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
        let sample =
            Sample { rows, work: rows as f64, device_seconds: seconds, round_trip: seconds, first_checks: None };
        meter.record(sample, Instant::now());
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
    fn full_launches_that_share_the_device_do_not_raise_its_latency() {
        let mut meter = DeviceMeter::default();
        record(&mut meter, 64, 0.003);
        for _ in 0..100 {
            let sample =
                Sample { rows: 150_000, work: 15e4, device_seconds: 0.0025, round_trip: 0.01, first_checks: None };
            meter.record(sample, Instant::now());
        }
        assert_eq!(meter.seconds(1.0), Some(0.003));
    }

    #[test]
    fn a_jobs_time_includes_what_first_launches_took() {
        let mut meter = DeviceMeter::default();
        for _ in 0..30 {
            let first =
                Sample { rows: 64, work: 64.0, device_seconds: 0.001, round_trip: 0.004, first_checks: Some(0.002) };
            meter.record(first, Instant::now());
            record(&mut meter, 64, 0.001);
        }
        assert!((0.006..0.0065).contains(&meter.job_seconds(64.0).unwrap()));
    }

    #[test]
    fn rechecks_of_single_rows_do_not_make_the_cpu_look_slow() {
        let [mut long, mut single] = [CpuMeter::default(); 2];
        long.record(2048.0, 0.0128);
        single.record(1.0, 80e-6);
        assert!((0.9..1.1).contains(&(single.rate().unwrap() / long.rate().unwrap())));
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
