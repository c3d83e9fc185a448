//! Who takes which rows: the CPU, a device, or both by their measured speeds.

use std::time::Instant;

use super::meter::DeviceMeter;
use super::queue::{Queue, State, Unit};
use super::work::Traits;
use crate::settings::Backend;

/// Under `auto` the CPU leaves a job to a device that is this many times as fast. What it could add is less than it
/// would cost the threads that read the input, and its last slice would hold up the end.
const DOMINANCE: f64 = 4.0;
/// The caller of a scalar function only waits, so it need only pick the faster side.
const INLINE_DOMINANCE: f64 = 1.25;
/// A device shares a job only if the CPU alone would take this many times as long as the launch.
const MARGIN: f64 = 2.0;

/// What a device may take from a job.
pub struct Grant {
    pub rows: usize,
    /// How long the launch should take. Infinite on a device whose speed is unknown.
    pub seconds: f64,
}

impl Unit {
    pub fn meter(&self, traits: &Traits) -> DeviceMeter {
        self.meters.get(&traits.meter).copied().unwrap_or_default()
    }
}

impl State {
    /// Whether the CPU may take the job's open rows now.
    pub fn cpu_may_take(&self, queue: &Queue) -> bool {
        let Some(traits) = queue.next() else { return false };
        let mut units = self.units.iter().filter(|(_, unit)| traits.runs_on(unit.program));
        match queue.job.plan.backend {
            Backend::Cpu => true,
            Backend::Gpu => units.next().is_none(),
            Backend::Auto => !units.any(|(&id, unit)| self.is_responsive(id) && self.dominates(unit, queue, &traits)),
        }
    }

    /// How much of the job's open rows one launch on this unit may take.
    pub fn grant(&self, id: usize, queue: &Queue) -> Option<Grant> {
        let unit = &self.units[&id];
        let traits = queue.next().filter(|traits| traits.runs_on(unit.program))?;
        let meter = unit.meter(&traits);
        let most = meter.most_rows(traits.cost).min(queue.job.plan.batch_size);
        let waiting_rows = (queue.waiting / traits.cost).ceil();
        let seconds = |rows: usize| meter.seconds((rows as f64).min(waiting_rows) * traits.cost);
        let timed = |rows: usize| Some(Grant { rows, seconds: seconds(rows).unwrap_or(f64::INFINITY) });
        // Devices share what waits by their speed, so that a slow one does not finish long after a fast one.
        let others = self.units.iter().filter(|(other, _)| **other != id && self.is_responsive(**other));
        let others_rate: f64 = others.filter_map(|(_, other)| other.meter(&traits).rate()).sum();
        let share = |rate_beside: f64| {
            meter
                .rate()
                .map_or(most, |rate| (waiting_rows * rate / (rate + rate_beside)).ceil() as usize)
                .clamp(1, most)
        };

        match queue.job.plan.backend {
            Backend::Cpu => None,
            Backend::Gpu => timed(share(others_rate)),
            Backend::Auto if !self.is_responsive(id) => None,
            Backend::Auto if self.dominates(unit, queue, &traits) => {
                timed(if others_rate > 0.0 { share(others_rate) } else { most })
            }
            Backend::Auto if unit.rests_until.is_some_and(|until| Instant::now() < until) => None,
            Backend::Auto => {
                let cpu_seconds = self.cpu_seconds(queue, &traits, queue.waiting)?;
                let is_worthwhile = |grant: &Grant| MARGIN * grant.seconds < cpu_seconds;
                let shared = timed((share(others_rate + queue.waiting / cpu_seconds) / 2).max(1));
                let probe = meter.probe().map(|(rows, seconds)| Grant { rows: rows.min(most), seconds });
                shared.filter(is_worthwhile).or(probe.filter(is_worthwhile))
            }
        }
    }

    /// The time that the job's CPU threads need for this much work.
    fn cpu_seconds(&self, queue: &Queue, traits: &Traits, work: f64) -> Option<f64> {
        Some(self.cpu_meters.get(&traits.meter)?.seconds(work)? / queue.job.plan.cores.threads.max(1) as f64)
    }

    /// Judged on all that the job has submitted, since a device that keeps up leaves little waiting.
    fn dominates(&self, unit: &Unit, queue: &Queue, traits: &Traits) -> bool {
        let alike = self.jobs.iter().filter(|other| other.next().is_some_and(|next| next.meter == traits.meter));
        let backlog: f64 = alike.map(|other| other.waiting).sum();
        let times =
            unit.meter(traits).seconds(queue.total.max(backlog)).zip(self.cpu_seconds(queue, traits, queue.total));
        let dominance = if queue.job.is_inline { INLINE_DOMINANCE } else { DOMINANCE };
        times.is_some_and(|(device, cpu)| dominance * device < cpu)
    }

    fn is_responsive(&self, unit: usize) -> bool {
        !self.flights.iter().any(|flight| flight.unit == unit && flight.is_overdue())
    }
}
