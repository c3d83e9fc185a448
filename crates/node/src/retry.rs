//! Waits between tries, tells the user why, and gives up in the end.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::error::Cause;
use crate::gate::lock;
use crate::{Caller, NodeError};

/// How often a waiting thread asks whether it is cancelled.
pub(crate) const CANCEL_POLL: Duration = Duration::from_millis(20);
const FIRST_PAUSE: Duration = Duration::from_millis(25);
/// Jitter lengthens each pause by up to as much again.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A cause that comes and goes is reported again only after it has stayed away for this long.
const QUIET_TIME: Duration = Duration::from_secs(600);

/// What all the requests to one node share.
pub(crate) struct Retries {
    caller: Arc<dyn Caller>,
    pub patience: Option<Duration>,
    last_seen: Mutex<HashMap<Cause, Instant>>,
}

/// The pauses of one request.
pub(crate) struct Pauses<'a> {
    retries: &'a Retries,
    backoff: ExponentialBackoff,
    first_failure: Option<Instant>,
}

impl Retries {
    pub fn new(caller: Arc<dyn Caller>, patience: Option<Duration>) -> Self {
        Self { caller, patience, last_seen: Mutex::default() }
    }

    pub fn check_cancelled(&self) -> Result<(), NodeError> {
        if self.caller.is_cancelled() { Err(NodeError::Cancelled) } else { Ok(()) }
    }

    pub fn pauses(&self) -> Pauses<'_> {
        let backoff = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
        Pauses { retries: self, backoff: backoff.with_jitter().without_max_times().build(), first_failure: None }
    }

    /// The node is up, so its next restart is reported, however soon that comes.
    pub fn note_success(&self) {
        lock(&self.last_seen).retain(|cause, _| !matches!(cause, Cause::Unreachable | Cause::Login));
    }

    fn report(&self, cause: Cause, problem: &str) {
        let last_seen = lock(&self.last_seen).insert(cause, Instant::now());
        if last_seen.is_none_or(|time| time.elapsed() > QUIET_TIME) {
            self.caller.warn(&format!("{problem}. Waiting for the node"));
        }
    }
}

impl Pauses<'_> {
    /// Returns when it is time for the next try.
    pub fn wait(&mut self, cause: Cause, problem: String) -> Result<(), NodeError> {
        self.retries.check_cancelled()?;
        let failing_for = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        let mut pause = self.backoff.next().unwrap_or(LONGEST_PAUSE);
        match self.retries.patience {
            Some(patience) if failing_for >= patience => return Err(NodeError::GaveUp { problem, patience }),
            Some(patience) => pause = pause.min(patience - failing_for),
            None => {}
        }
        self.retries.report(cause, &problem);
        let end = Instant::now() + pause;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            thread::sleep(left.min(CANCEL_POLL));
            self.retries.check_cancelled()?;
        }
        Ok(())
    }
}
