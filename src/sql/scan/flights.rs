//! The batches that one scan has with the engine. Any of its threads may collect any of them.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use ufsecp_cpu::Rows;

use super::Batch;
use ufsecp_engine::ops::scan::Scan;
use ufsecp_engine::scheduler::{Done, Job, Ticket};
use ufsecp_engine::sync::lock;

/// The bounds of the bytes in flight. A fast GPU needs about 1.5M rows, of 130 bytes, to stay busy.
const WINDOW: std::ops::RangeInclusive<usize> = 24 << 20..=224 << 20;
/// The window grows while batches come back sooner than this, and shrinks while they come back later.
const LATENCY: std::ops::Range<Duration> = Duration::from_millis(60)..Duration::from_millis(150);

struct Flight {
    /// Without its rows, which are shared with the engine.
    batch: Batch,
    rows: Arc<Rows>,
    /// One for each operation.
    tickets: Vec<Ticket<Scan>>,
    bytes: usize,
    submitted: Instant,
}

impl Flight {
    fn wait(&self, timeout: Duration) -> bool {
        let waited_for = self.tickets.iter().rev().find(|ticket| !ticket.wait(Duration::ZERO));
        waited_for.is_none_or(|ticket| !timeout.is_zero() && ticket.wait(timeout) && self.wait(Duration::ZERO))
    }
}

pub struct Flights(Mutex<Queue>);

struct Queue {
    /// About the oldest first. A thread takes out the one that it waits for.
    flights: VecDeque<Flight>,
    bytes: usize,
    window: usize,
}

#[expect(clippy::large_enum_variant, reason = "it is returned and never stored")]
pub enum Collected {
    /// A batch, with what each operation answered.
    Landed(Batch, Vec<Done<Scan>>),
    NotYet,
    /// What is left is in the hands of other threads, which will see to it.
    Nothing,
}

impl Flights {
    pub fn new() -> Self {
        Self(Mutex::new(Queue { flights: VecDeque::new(), bytes: 0, window: *WINDOW.start() }))
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        lock(&self.0)
    }

    pub fn has_room(&self) -> bool {
        let queue = self.queue();
        queue.bytes < queue.window
    }

    pub fn submit(&self, job: &Job, operations: &[Arc<Scan>], mut batch: Batch) {
        let bytes = batch.held_bytes() + operations.len() * (batch.rows.len() * size_of::<u32>() + 256);
        let (rows, submitted) = (Arc::new(std::mem::take(&mut batch.rows)), Instant::now());
        let tickets = operations.iter().map(|operation| job.submit(operation, rows.clone())).collect();
        let mut queue = self.queue();
        queue.bytes += bytes;
        queue.flights.push_back(Flight { batch, rows, tickets, bytes, submitted });
    }

    /// The oldest batch, if it is done. With a timeout: any batch that is done, or else the oldest after that wait.
    pub fn collect(&self, timeout: Duration) -> Collected {
        let mut queue = self.queue();
        let searched = if timeout.is_zero() { 1 } else { usize::MAX };
        let done = queue.flights.iter().take(searched).position(|flight| flight.wait(Duration::ZERO));
        if done.is_none() && timeout.is_zero() {
            return Collected::NotYet;
        }
        let Some(flight) = queue.flights.remove(done.unwrap_or(0)) else { return Collected::Nothing };
        if done.is_none() {
            drop(queue);
            let is_done = flight.wait(timeout);
            queue = self.queue();
            if !is_done {
                let place = queue.flights.partition_point(|other| other.submitted < flight.submitted);
                queue.flights.insert(place, flight);
                return Collected::NotYet;
            }
        }
        queue.bytes -= flight.bytes;
        queue.window = match flight.submitted.elapsed() {
            latency if latency < LATENCY.start => (queue.window + flight.bytes).min(*WINDOW.end()),
            latency if latency > LATENCY.end => queue.window.saturating_sub(flight.bytes / 2).max(*WINDOW.start()),
            _ => queue.window,
        };
        drop(queue);

        let Flight { mut batch, rows, tickets, .. } = flight;
        let answers = tickets.into_iter().map(Ticket::finish).collect();
        batch.rows = Arc::unwrap_or_clone(rows);
        Collected::Landed(batch, answers)
    }

    /// Cancels what has not begun. No thread may be collecting.
    pub fn abandon(&self) {
        let mut queue = self.queue();
        queue.bytes = 0;
        queue.flights.clear();
    }
}
