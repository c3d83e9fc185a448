//! One queue of one worker: runs a launch and proves that all of it ran.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use ufsecp_ipc::os::SharedMemory;
use ufsecp_ipc::{Buffers, Channel, Limits, PROOF_LANES, PROOF_WORDS, Reply, Run, Step};

use super::fault::{Fault, Kind};
use super::running::Running;
use super::worker::Deadline;
use super::{Launch, Size};

/// The words that one work-item of the guard kernels covers: few where the wait for one work-item is what counts, and
/// more once there are [`MANY_ITEMS`], whose atomics then cost more.
const WORDS_PER_ITEM: [usize; 2] = [16, 128];
const MANY_ITEMS: usize = 1 << 14;

/// How long a launch took.
#[derive(Clone, Debug, Default)]
pub struct Timing {
    pub wall: Duration,
    /// Each step's kernel and its time on the device. Empty except on a slot from [`Slot::open`].
    pub steps: Vec<(String, Duration)>,
}

pub struct Slot {
    pub(super) running: Arc<Running>,
    /// Until the device is ready, all launches share the build's deadline.
    pub(super) starting: Option<Deadline>,
    channel: Channel,
    memory: SharedMemory,
    buffers: Buffers,
    /// The device's proof counters, or `None` when they are unknown.
    proof: Option<Vec<u32>>,
    /// How much of each buffer may hold a key.
    dirty: Size,
    random: fastrand::Rng,
}

impl Slot {
    pub(super) fn new(running: &Arc<Running>, room: Size, timed: bool, deadline: Deadline) -> Result<Self, Fault> {
        let buffers = Buffers { input: room.input as u32, scratch: room.scratch as u32, output: room.output as u32 };
        let (answer, channel, memory) = running.worker.add_slot(buffers, timed, deadline)?;
        answer.map_err(|failure| Fault::from_failure(&failure, Kind::Unusable))?;
        Ok(Self {
            running: running.clone(),
            starting: Some(deadline),
            channel,
            memory,
            buffers,
            proof: None,
            dirty: Size::default(),
            random: fastrand::Rng::with_seed(RandomState::new().hash_one(Instant::now())),
        })
    }

    pub fn limits(&self) -> &Limits {
        &self.running.limits
    }

    /// The most that one launch can hold.
    pub fn room(&self) -> Size {
        let Buffers { input, scratch, output } = self.buffers;
        Size { input: input as usize, scratch: scratch as usize, output: output as usize }
    }

    /// Runs the launch that `write` describes, checks that every work-item ran, and returns its output.
    pub fn run(&mut self, write: impl FnOnce(&mut Launch)) -> Result<(&[u32], Timing), Fault> {
        self.run_while(write, || ())
    }

    /// Like [`Self::run`], and calls `meanwhile` while the device works.
    pub fn run_while(
        &mut self,
        write: impl FnOnce(&mut Launch),
        meanwhile: impl FnOnce(),
    ) -> Result<(&[u32], Timing), Fault> {
        let started = Instant::now();
        let (room, dirty) = (self.room(), self.dirty);
        // Should `write` panic, anything may have been written.
        self.dirty.input = room.input;
        let mut launch = Launch::new(&self.running.limits, room, &mut self.memory.words()[self.buffers.input_range()]);
        write(&mut launch);
        let Launch { used, mut steps, .. } = launch;
        self.dirty = dirty.max(used);
        steps.push(guard_step("launch_checksum", &[used.input, used.output]));
        let packing = started.elapsed();
        let mut timing = self.exchange(steps, used, meanwhile)?;
        timing.wall = started.elapsed();
        tracing::trace!(target: "ufsecp::device", words = used.input, ?packing, on_device = ?(timing.wall - packing), "launch");
        Ok((&self.memory.words()[self.buffers.output_range()][..used.output], timing))
    }

    pub fn is_dirty(&self) -> bool {
        self.dirty != Size::default()
    }

    /// Zeroes whatever launches have written, in shared memory and on the device.
    pub fn wipe(&mut self) -> Result<(), Fault> {
        let Size { input, scratch, output } = self.dirty;
        self.wipe_shared_memory();
        self.exchange(vec![guard_step("launch_wipe", &[input, scratch, output])], Size::default(), || ())?;
        self.dirty = Size::default();
        Ok(())
    }

    fn wipe_shared_memory(&mut self) {
        let words = self.memory.words();
        words[self.buffers.input_range()][..self.dirty.input].fill(0);
        words[self.buffers.output_range()][..self.dirty.output].fill(0);
        zeroize::optimization_barrier(words);
    }

    fn exchange(&mut self, steps: Vec<Step>, used: Size, meanwhile: impl FnOnce()) -> Result<Timing, Fault> {
        let (doing, error_kind) = match self.starting {
            Some(_) => ("running its first launches", Kind::Wrong),
            None => ("running a launch", Kind::Call),
        };
        let nonce = self.random.u32(..) | 1;
        let run = Run {
            nonce,
            upload_proof: self.proof.is_none(),
            input: used.input as u32,
            output: used.output as u32,
            steps,
        };
        let words = self.memory.words();
        let mut proof = self.proof.take().unwrap_or_else(|| {
            words[..PROOF_WORDS].fill(0);
            vec![0; PROOF_WORDS]
        });

        let turn = self.running.wait_for_turn(used.scratch as f64 / f64::from(self.buffers.scratch.max(1)));
        let deadline = self.starting.unwrap_or_else(Deadline::driver);
        self.running.worker.send(&self.channel, &run, doing, deadline)?;
        let input_sum = checksum(&words[self.buffers.input_range()][..used.input]);
        meanwhile();
        let answer = self.running.worker.answer(&self.channel, doing, deadline)?;
        drop(turn);
        let Reply::Ran(times) = answer.map_err(|failure| Fault::from_failure(&failure, error_kind))? else {
            return Err(Fault::new(Kind::Crash, "the worker did not answer the launch"));
        };

        let touched = (run.steps.len() + 1) * PROOF_LANES;
        let added: Vec<u32> =
            words[..touched].iter().zip(&proof).map(|(now, before)| now.wrapping_sub(*before)).collect();
        verify(&run, &added, input_sum, checksum(&words[self.buffers.output_range()][..used.output]))?;
        proof[..touched].copy_from_slice(&words[..touched]);
        self.proof = Some(proof);

        let times = times.into_iter().map(Duration::from_nanos);
        Ok(Timing { wall: Duration::ZERO, steps: run.steps.into_iter().map(|step| step.kernel).zip(times).collect() })
    }

    /// Tells the slots of one worker from those of others.
    pub fn worker_id(&self) -> usize {
        Arc::as_ptr(&self.running).addr()
    }

    pub fn count_rows(&self, rows: usize) {
        self.running.counters.rows.fetch_add(rows as u64, Ordering::Relaxed);
    }

    /// Counts a fault that the device recovers from.
    pub fn count_fault(&self) {
        self.running.counters.faults.fetch_add(1, Ordering::Relaxed);
    }

    /// Takes the whole worker out of service.
    pub fn fail(&self, fault: Fault) {
        self.running.fail(fault);
    }

    /// The device's name and why it is out of service, if it is.
    pub fn retirement(&self) -> Option<String> {
        self.running.fault().map(|fault| format!("{}: {fault}", self.running.device_name))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.wipe_shared_memory();
    }
}

fn guard_step(kernel: &str, words: &[usize]) -> Step {
    let [most, fewest] = WORDS_PER_ITEM.map(|each| words.iter().max().unwrap_or(&0).div_ceil(each));
    let items = MANY_ITEMS.clamp(fewest, most).next_multiple_of(32).max(32);
    let args = std::array::from_fn(|i| words.get(i).map_or(0, |&count| count as u32));
    Step { kernel: kernel.into(), items: items as u32, group: 64, args }
}

/// As `weighted_sum` in `kernels/launch.cl`, with no multiplication in the loop: summing a lane's running sums counts
/// each word once for every block from its own to the last.
fn checksum(words: &[u32]) -> u32 {
    const LANES: usize = 16;
    let (blocks, rest) = words.as_chunks::<LANES>();
    let (mut sums, mut sums_of_sums) = ([0u32; LANES], [0u32; LANES]);
    for block in blocks {
        for lane in 0..LANES {
            sums[lane] = sums[lane].wrapping_add(block[lane]);
            sums_of_sums[lane] = sums_of_sums[lane].wrapping_add(sums[lane]);
        }
    }
    let at_end = |words: &[u32]| {
        let terms = (blocks.len() * LANES..).zip(words).map(|(i, word)| word.wrapping_mul((2 * i + 1) as u32));
        terms.fold(0, u32::wrapping_add)
    };
    at_end(&sums).wrapping_add(at_end(rest)).wrapping_sub(total(&sums_of_sums).wrapping_mul(2 * LANES as u32))
}

fn total(words: &[u32]) -> u32 {
    words.iter().copied().fold(0, u32::wrapping_add)
}

/// `added` is what this run added to the proof counters.
fn verify(run: &Run, added: &[u32], input_sum: u32, output_sum: u32) -> Result<(), Fault> {
    let (checksums, steps) = added.split_at(PROOF_LANES);
    for (step, lanes) in run.steps.iter().zip(steps.chunks(PROOF_LANES)) {
        let items = u64::from(step.items);
        if total(lanes) != run.nonce.wrapping_mul((items * (items + 1) / 2) as u32) {
            let kernel = &step.kernel;
            return Err(Fault::wrong(format!(
                "the driver reported success, but there is no proof that all of {kernel} ran"
            )));
        }
    }
    let (input, output) = checksums.split_at(PROOF_LANES / 2);
    match (total(input) == input_sum, total(output) == output_sum) {
        (false, _) => Err(Fault::wrong("the input on the device differs from the input sent".into())),
        (_, false) => Err(Fault::wrong("the output received differs from the output on the device".into())),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn checksum_is_the_kernels_weighted_sum() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in (0..70).chain([100_003]) {
            let words: Vec<u32> = (0..length).map(|_| random.u32(..)).collect();
            let weighted: Vec<u32> = (0..).zip(&words).map(|(i, word)| word.wrapping_mul(2 * i + 1)).collect();
            assert_eq!(super::checksum(&words), super::total(&weighted), "{length} words");
        }
    }
}
