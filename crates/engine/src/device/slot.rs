//! One queue of one worker: runs a launch and proves that all of it ran.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use ufsecp_ipc::os::SharedMemory;
use ufsecp_ipc::{Buffers, Channel, Limits, PROOF_LANES, PROOF_WORDS, Reply, Run, Step};
use zeroize::Zeroize;

use super::damage::Verdict;
use super::fault::{Fault, Kind};
use super::launch::checksum::{checksum, total};
use super::launch::{Launch, Size};
use super::running::Running;
use super::worker::Deadline;

/// The words that one work-item of the guard kernels covers: few where the wait for one work-item is what counts, and
/// more once there are [`MANY_ITEMS`], whose atomics then cost more.
const WORDS_PER_ITEM: [usize; 2] = [16, 128];
const MANY_ITEMS: usize = 1 << 14;

/// Each step's kernel and its time on the device. Only a slot from [`Slot::open`] takes these times.
pub type Timing = Vec<(String, Duration)>;

/// A launch whose input is in a slot's shared memory.
#[derive(Default)]
pub struct Packed {
    steps: Vec<Step>,
    used: Size,
    input_sum: u32,
}

/// One queue of a worker, with its buffers.
pub struct Slot {
    pub(super) running: Arc<Running>,
    /// Until the device is ready, all launches share the build's deadline.
    pub(super) starting: Option<Deadline>,
    channel: Channel,
    memory: SharedMemory,
    buffers: Buffers,
    /// The device's proof counters, or `None` when they are unknown.
    proof: Option<Vec<u32>>,
    /// The last launch's output. The worker could still write to the shared memory, so this copy is what is checked.
    output: Vec<u32>,
    /// How much of each buffer may hold a key.
    dirty: Size,
    owes_repair: bool,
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
            output: Vec::new(),
            dirty: Size::default(),
            owes_repair: false,
            random: fastrand::Rng::with_seed(RandomState::new().hash_one(Instant::now())),
        })
    }

    /// The device's.
    pub fn limits(&self) -> &Limits {
        &self.running.info.limits
    }

    /// The most that one launch can hold.
    pub fn room(&self) -> Size {
        let Buffers { input, scratch, output } = self.buffers;
        Size { input: input as usize, scratch: scratch as usize, output: output as usize }
    }

    /// Whether the device must get one launch at a time.
    pub fn is_serial(&self) -> bool {
        // PoCL 3 aborts now and then when two queues run one kernel on grids of different sizes.
        self.limits().is_cpu || self.running.info.platform == "Portable Computing Language"
    }

    /// [`Self::pack`] and [`Self::execute`] in one.
    pub fn run(&mut self, write: impl FnOnce(&mut Launch)) -> Result<(&[u32], Timing), Fault> {
        let packed = self.pack(write);
        self.execute(packed, || ())
    }

    /// Writes a launch's input to the shared memory.
    pub fn pack(&mut self, write: impl FnOnce(&mut Launch)) -> Packed {
        let (room, dirty) = (self.room(), self.dirty);
        // Should `write` panic, anything may have been written.
        self.dirty.input = room.input;
        let input = &mut self.memory.words()[self.buffers.input_range()];
        let others = self.running.launches.load(Ordering::Relaxed);
        let mut launch = Launch::new(&self.running.info.limits, others, room, input);
        write(&mut launch);
        let (used, mut steps, input_sum) = launch.finish();
        self.dirty = dirty.max(used);
        steps.push(guard_step("launch_checksum", &[used.input, used.output]));
        Packed { steps, used, input_sum }
    }

    /// Whether a launch has run since the last wipe.
    pub fn is_dirty(&self) -> bool {
        self.dirty != Size::default()
    }

    /// Zeroes whatever launches have written, in shared memory and on the device.
    pub fn wipe(&mut self) -> Result<(), Fault> {
        let Size { input, scratch, output } = self.dirty;
        self.wipe_shared_memory();
        let steps = vec![guard_step("launch_wipe", &[input, scratch, output])];
        self.execute(Packed { steps, ..Packed::default() }, || ())?;
        self.dirty = Size::default();
        Ok(())
    }

    fn wipe_shared_memory(&mut self) {
        let words = self.memory.words();
        words[self.buffers.input_range()][..self.dirty.input].fill(0);
        words[self.buffers.output_range()][..self.dirty.output].fill(0);
        zeroize::optimization_barrier(words);
        self.output.zeroize();
    }

    /// Runs the launch that was packed last, checks that every work-item ran, and returns its output. Calls
    /// `meanwhile` while the device works.
    pub fn execute(&mut self, packed: Packed, meanwhile: impl FnOnce()) -> Result<(&[u32], Timing), Fault> {
        let Packed { steps, used, input_sum, .. } = packed;
        let (doing, error_kind) = match self.starting {
            Some(_) => ("running its first launches", Kind::Wrong),
            None => ("running a launch", Kind::Call),
        };
        let nonce = self.random.u32(..) | 1;
        let run = Run {
            nonce,
            upload_proof: self.proof.is_none(),
            // Once a proof is spoilt, the device has a fault, so the next launch that fails names the cause.
            ask_each_status: self.starting.is_some() || self.running.counters.faults.load(Ordering::Relaxed) > 0,
            input: used.input as u32,
            output: used.output as u32,
            steps,
        };
        let words = self.memory.words();
        let mut proof = self.proof.take().unwrap_or_else(|| {
            words[..PROOF_WORDS].fill(0);
            vec![0; PROOF_WORDS]
        });

        let deadline = self.starting.unwrap_or_else(Deadline::driver);
        let Running { worker, launches, .. } = &*self.running;
        launches.fetch_add(1, Ordering::Relaxed);
        let answer = worker.send(&self.channel, &run, doing, deadline).and_then(|()| {
            meanwhile();
            worker.answer(&self.channel, doing, deadline)
        });
        launches.fetch_sub(1, Ordering::Relaxed);
        let Reply::Ran(times) = answer?.map_err(|failure| Fault::from_failure(&failure, error_kind))? else {
            return Err(Fault::new(Kind::Crash, "the worker did not answer the launch"));
        };

        if self.output.capacity() < used.output {
            // Growing would leave a copy of the old output behind.
            self.output.zeroize();
            self.output = Vec::with_capacity(used.output.next_power_of_two());
        }
        self.output.clear();
        self.output.extend_from_slice(&words[self.buffers.output_range()][..used.output]);
        let counters = words[..(run.steps.len() + 1) * PROOF_LANES].to_vec();
        let added: Vec<u32> = counters.iter().zip(&proof).map(|(now, before)| now.wrapping_sub(*before)).collect();
        verify(&run, &added, input_sum, checksum(&self.output, 0))?;
        proof[..counters.len()].copy_from_slice(&counters);
        self.proof = Some(proof);
        let kernels = run.steps.into_iter().map(|step| step.kernel);
        Ok((&self.output, kernels.zip(times.into_iter().map(Duration::from_nanos)).collect()))
    }

    /// Tells the slots of one worker from those of others.
    pub fn worker_id(&self) -> usize {
        Arc::as_ptr(&self.running).addr()
    }

    /// Counts rows whose answers were accepted.
    pub fn count_rows(&self, rows: usize) {
        self.running.counters.rows.fetch_add(rows as u64, Ordering::Relaxed);
    }

    /// Counts a fault that the device recovers from.
    pub fn count_fault(&self) {
        self.running.counters.faults.fetch_add(1, Ordering::Relaxed);
    }

    /// Counts `faults` that the checks found in a launch that `began` then. A device that keeps failing them is taken
    /// out of service.
    pub fn note_damage(&mut self, faults: usize, reason: &str, began: Instant) {
        self.running.counters.faults.fetch_add(faults as u64, Ordering::Relaxed);
        tracing::debug!(target: "ufsecp::device", faults, "{}: {reason}", self.running.info.name);
        match self.running.damage.record(reason, began, Instant::now()) {
            Verdict::Known => {}
            Verdict::Repair => self.owes_repair = true,
            Verdict::SetAside(fault) => _ = self.running.retire(fault),
        }
    }

    /// Notes a fault of the kind [`Kind::Damaged`], and hands back any other.
    pub fn absorb(&mut self, fault: Fault, began: Instant) -> Result<(), Fault> {
        if fault.kind != Kind::Damaged {
            return Err(fault);
        }
        self.note_damage(1, &fault.reason, began);
        Ok(())
    }

    /// Whether [`Self::repair`] should be this slot's next launch.
    pub fn owes_repair(&self) -> bool {
        self.owes_repair
    }

    /// Fills the table again, since a flipped bit there would damage every later launch. Other slots may go on reading
    /// it, because each entry that was right is written with the same bits.
    pub fn repair(&mut self) -> Result<(), Fault> {
        let filled = self.run(self.running.program.fill_table).map(drop);
        self.owes_repair = false;
        self.running.damage.repaired(Instant::now());
        filled.or_else(|fault| self.absorb(fault, Instant::now()))
    }

    /// Takes the whole worker out of service.
    pub fn fail(&self, fault: Fault) {
        self.running.fail(fault);
    }

    /// False once any slot has seen the worker fail. It takes no lock.
    pub fn is_in_service(&self) -> bool {
        !self.running.is_retired()
    }

    /// The device's name and why it is out of service, if it is.
    pub fn retirement(&self) -> Option<String> {
        self.running.fault().map(|fault| self.describe(fault))
    }

    /// The device's name and the fault.
    pub fn describe(&self, fault: &Fault) -> String {
        format!("{}: {fault}", self.running.info.name)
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

/// `added` is what this run added to the proof counters.
fn verify(run: &Run, added: &[u32], input_sum: u32, output_sum: u32) -> Result<(), Fault> {
    let (checksums, steps) = added.split_at(PROOF_LANES);
    for (step, lanes) in run.steps.iter().zip(steps.chunks(PROOF_LANES)) {
        let items = u64::from(step.items);
        if total(lanes) != run.nonce.wrapping_mul((items * (items + 1) / 2) as u32) {
            let kernel = &step.kernel;
            return Err(Fault::damaged(format!(
                "the driver reported success, but there is no proof that all of {kernel} ran"
            )));
        }
    }
    let (input, output) = checksums.split_at(PROOF_LANES / 2);
    match (total(input) == input_sum, total(output) == output_sum) {
        (false, _) => Err(Fault::damaged("the input on the device differs from the input sent".into())),
        (_, false) => Err(Fault::damaged("the output received differs from the output on the device".into())),
        _ => Ok(()),
    }
}
