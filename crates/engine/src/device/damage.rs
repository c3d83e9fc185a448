//! How often a device may fail the checks that one flipped bit fails, before it is taken out of service.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::fault::Fault;
use crate::sync::lock;

/// A healthy card flips a bit far more seldom than this. One that does it more often may also flip two in one row,
/// which the checks do not promise to catch.
const MOST_LAUNCHES: usize = 5;
const WITHIN_MINUTES: u64 = 10;

/// The damaged launches of one worker.
#[derive(Default)]
pub struct Damage(Mutex<Record>);

#[derive(Default)]
struct Record {
    recent: Vec<Instant>,
    is_repairing: bool,
    repaired_at: Option<Instant>,
}

/// What follows from a damaged launch.
pub enum Verdict {
    /// It ran before the table was filled again, so it may have met the same bit as the launch that was counted last.
    Known,
    /// The caller must fill the table again, and then call [`Damage::repaired`].
    Repair,
    SetAside(Fault),
}

impl Damage {
    pub fn record(&self, reason: &str, began: Instant, now: Instant) -> Verdict {
        let mut record = lock(&self.0);
        if record.is_repairing || record.repaired_at.is_some_and(|repaired| began < repaired) {
            return Verdict::Known;
        }
        record.recent.retain(|&then| now.duration_since(then) < Duration::from_secs(60 * WITHIN_MINUTES));
        record.recent.push(now);
        if record.recent.len() < MOST_LAUNCHES {
            record.is_repairing = true;
            return Verdict::Repair;
        }
        Verdict::SetAside(Fault::damaged(format!(
            "{MOST_LAUNCHES} launches failed their checks within {WITHIN_MINUTES} minutes, so the device's memory or \
             clocks are suspect. In the last, {reason}"
        )))
    }

    pub fn repaired(&self, now: Instant) {
        let mut record = lock(&self.0);
        (record.is_repairing, record.repaired_at) = (false, Some(now));
    }

    pub fn forget(&self) {
        lock(&self.0).recent.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After how many launches, each damaged and then repaired, the device is set aside.
    fn launches_until_set_aside(seconds_apart: u64) -> Option<u64> {
        let (damage, start) = (Damage::default(), Instant::now());
        (1..100).find(|launch| {
            let now = start + Duration::from_secs(launch * seconds_apart);
            let verdict = damage.record("", now, now);
            damage.repaired(now);
            matches!(verdict, Verdict::SetAside(_))
        })
    }

    #[test]
    fn only_frequent_damage_sets_a_device_aside() {
        assert_eq!([1, 149, 150].map(launches_until_set_aside), [Some(5), Some(5), None]);
    }

    #[test]
    fn launches_that_ran_before_the_repair_count_once() {
        let (damage, start) = (Damage::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        assert!(matches!(damage.record("", at(0), at(1)), Verdict::Repair));
        assert!(matches!(damage.record("", at(2), at(3)), Verdict::Known));
        damage.repaired(at(5));
        assert!((0..9).all(|_| matches!(damage.record("", at(4), at(6)), Verdict::Known)));
        assert!(matches!(damage.record("", at(6), at(7)), Verdict::Repair));
    }
}
