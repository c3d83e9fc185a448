//! The pool's real threads.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::scheduler::{Cores, Job, Next, Operation, Plan};
use crate::settings::Backend;

const THREADS: usize = 4;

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

fn submit(op: &Arc<Double>, numbers: Range<usize>, database: usize) -> Job<Double, ()> {
    let cores = Some(Cores { database, threads: THREADS });
    let job = Job::new(Plan { backend: Backend::Cpu, batch_size: 300_000, cores });
    job.submit(op, numbers.collect(), (), 0);
    job
}

fn answers(job: &Job<Double, ()>) -> Vec<usize> {
    let Next::Done(done) = job.next(false, Duration::MAX) else { panic!("the batch is lost") };
    done.answers()
}

#[test]
fn jobs_of_one_database_share_exactly_its_threads() {
    let op = Arc::new(Double::default());
    for job in [(); 3].map(|()| submit(&op, 1..1001, 1)) {
        assert!(answers(&job).into_iter().eq((2..=2000).step_by(2)));
    }
    assert_eq!(op.most_inside.load(Ordering::SeqCst), THREADS);
}

#[test]
#[should_panic = "a zero"]
fn a_panic_in_the_pool_reaches_the_caller() {
    answers(&submit(&Arc::new(Double::default()), 0..100, 2));
}
