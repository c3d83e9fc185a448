//! The pause before a failed driver or device is tried again.

use std::time::{Duration, Instant};

const FIRST: Duration = Duration::from_secs(10);
const LONGEST: Duration = Duration::from_secs(3600);

/// Doubles with each failure.
#[derive(Default)]
pub struct BackOff {
    failures: u32,
    until: Option<Instant>,
}

impl BackOff {
    pub fn extend(&mut self) {
        self.until = Some(Instant::now() + (FIRST * (1 << self.failures.min(16))).min(LONGEST));
        self.failures += 1;
    }

    pub fn is_over(&self) -> bool {
        self.until.is_none_or(|until| Instant::now() >= until)
    }
}
