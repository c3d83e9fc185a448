//! Routing at speeds that no device in the tests has, and the pool on a real job.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ufsecp_cpu::{Form, Kernel, Matching, Rows, Scanner};

use super::meter::DeviceMeter;
use super::queue::{Flight, Queue, Shared, State, Unit};
use super::work::{Piece, Submitted, Work};
use super::{Cores, Job, Operation, Plan};
use crate::ops::scan::{PROGRAM, Scan};
use crate::settings::Backend;

const UNIT: usize = 1;
const THREADS: usize = 4;
const CPU_RATE: f64 = 200_000.0;

fn plan(backend: Backend, database: usize) -> Plan {
    Plan { backend, batch_size: 300_000, cores: Cores { database, threads: THREADS } }
}

/// One job of so many rows, beside a device with a latency of 1 ms that is `speed` times as fast as the CPU.
fn state(backend: Backend, count: usize, speed: f64) -> State {
    let mut rows = Rows::default();
    (0..count).for_each(|_| rows.end_row([0; 64], Form::Full));
    let op = Arc::new(Scan::new(Scanner::new(Vec::new(), Matching::Prefixes), Kernel::Portable));
    let work = Arc::new(Submitted::new(&op, rows.into()));
    let (key, cost) = (work.traits().meter, work.traits().cost);

    let mut state = State::default();
    let job = Shared { plan: plan(backend, 0), is_inline: false, fallback: OnceLock::new() };
    state.jobs.push_back(Queue::new(job.into()));
    state.jobs[0].push(Piece { work, rows: 0..count });
    state.cpu_meters.entry(key).or_default().record(cost * CPU_RATE / THREADS as f64, 1.0);
    let mut meter = DeviceMeter::default();
    meter.record(cost, 0.001);
    meter.record(cost * CPU_RATE * speed * 0.1, 0.1);
    let unit = Unit { program: &PROGRAM, is_cpu: false, feeders: 1, meters: [(key, meter)].into(), rests_until: None };
    state.units.insert(UNIT, unit);
    state
}

/// Whether the CPU may work, and the rows that the device may take.
fn routing(state: &State) -> (bool, Option<usize>) {
    (state.cpu_may_take(&state.jobs[0]), state.grant(UNIT, &state.jobs[0]).map(|grant| grant.rows))
}

#[test]
fn a_fast_device_gets_all_but_a_tiny_job() {
    assert_eq!(routing(&state(Backend::Auto, 50_000, 100.0)), (false, Some(300_000)));
    assert_eq!(routing(&state(Backend::Auto, 100, 100.0)), (true, None));
    assert_eq!(routing(&state(Backend::Gpu, 100, 100.0)), (false, Some(100)));
    assert_eq!(routing(&state(Backend::Cpu, 50_000, 100.0)), (true, None));
}

#[test]
fn a_slow_device_takes_only_what_it_finishes_before_the_cpu() {
    for count in [2_000, 20_000, 200_000] {
        let (cpu_works, Some(rows)) = routing(&state(Backend::Auto, count, 0.1)) else { panic!("the device idles") };
        assert!(cpu_works && rows as f64 / 0.1 < (count - rows) as f64, "{rows} of {count} rows");
    }
}

#[test]
fn auto_stops_counting_on_a_device_that_is_late() {
    for (backend, reclaimed) in [(Backend::Auto, 1), (Backend::Gpu, 0)] {
        let mut state = state(backend, 50_000, 100.0);
        let (job, piece) = (state.jobs[0].job.clone(), state.jobs[0].take(0, 10_000));
        state.flights.push(Flight::new(UNIT, vec![(job.clone(), piece)], 0.0));
        while !state.flights[0].is_overdue() {
            std::thread::sleep(Duration::from_millis(5));
        }
        assert_eq!(routing(&state).0, backend == Backend::Auto);
        state.jobs[0].take(0, 40_000);
        state.reclaim(&job);
        assert_eq!((state.jobs[0].cpu_only.len(), state.flights[0].pieces.len()), (reclaimed, 1 - reclaimed));
    }
}

/// Doubles numbers, panics on 0, and notes how many threads were in it at once.
#[derive(Default)]
struct Double {
    inside: AtomicUsize,
    most_inside: AtomicUsize,
}

impl Operation for Double {
    type Batch = Vec<usize>;
    type Answer = usize;

    fn name(&self) -> &'static str {
        "double"
    }

    fn rows(batch: &Vec<usize>) -> usize {
        batch.len()
    }

    fn cpu(&self, batch: &Vec<usize>, rows: Range<usize>, answers: &mut [usize]) {
        self.most_inside.fetch_max(self.inside.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        std::thread::sleep(Duration::from_millis(5));
        self.inside.fetch_sub(1, Ordering::SeqCst);
        for (answer, number) in answers.iter_mut().zip(&batch[rows]) {
            assert_ne!(*number, 0, "a zero");
            *answer = 2 * number;
        }
    }

    fn cpu_slice(&self, _: &Vec<usize>, _: Range<usize>) -> usize {
        7
    }
}

#[test]
fn jobs_of_one_database_share_exactly_its_threads() {
    let (op, numbers) = (Arc::new(Double::default()), Arc::new((1..=1000).collect::<Vec<_>>()));
    let tickets = [(); 3].map(|()| Job::new(plan(Backend::Cpu, 1)).submit(&op, numbers.clone()));
    for ticket in tickets {
        assert!(ticket.finish().answers.into_iter().eq((2..=2000).step_by(2)));
    }
    assert_eq!(op.most_inside.load(Ordering::SeqCst), THREADS);
}

#[test]
#[should_panic = "a zero"]
fn a_panic_in_the_pool_reaches_the_caller() {
    Job::new(plan(Backend::Cpu, 2)).submit(&Arc::new(Double::default()), Arc::new((0..100).collect())).finish();
}
