//! One queue and its buffers, served by a thread.

use std::collections::HashMap;
use std::ffi::CString;
use std::mem::ManuallyDrop;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::time::{Duration, Instant};

use opencl_sys::*;
use ufsecp_ipc::os::SharedMemory;
use ufsecp_ipc::{Answer, Buffers, Cause, Channel, Failure, Limits, PROOF_LANES, PROOF_WORDS, Reply, Run, Step};

use crate::clock;
use crate::error::{During, failure, out_of_order, system};
use crate::event::Event;
use crate::opencl::{self, call, create, query};
use crate::order::{self, Turn};
use crate::session::Session;

/// Some drivers compile a kernel at its first launch, on the calling thread.
const STACK_BYTES: usize = 64 << 20;

/// A command's event, if one was asked for.
type Queued = Result<Option<Arc<Event>>, Failure>;

/// Like a [`Session`]'s, its OpenCL objects last until the process ends.
struct Slot {
    device: cl_device_id,
    limits: Limits,
    program: cl_program,
    /// Each kernel with the largest work-group that it allows.
    kernels: HashMap<String, (cl_kernel, usize)>,
    queue: cl_command_queue,
    /// The nanoseconds in a tick of the device's clock, if the slot is timed and the device has a clock.
    tick: Option<f64>,
    buffers: Buffers,
    /// Stays mapped, since the driver may hold its address.
    memory: ManuallyDrop<SharedMemory>,
    input: cl_mem,
    scratch: cl_mem,
    output: cl_mem,
    proof: cl_mem,
    table: cl_mem,
}

// SAFETY: OpenCL objects may move between threads. The one call that is not thread-safe, clSetKernelArg, is made only
// on kernels that this slot created.
unsafe impl Send for Slot {}

pub fn start(
    session: &Session,
    buffers: Buffers,
    timed: bool,
    channel: Channel,
    memory: SharedMemory,
) -> Result<(), Failure> {
    let properties = if timed { CL_QUEUE_PROFILING_ENABLE } else { 0 };
    // SAFETY: the device belongs to the context.
    let queue = unsafe { create!(clCreateCommandQueue(session.context, session.device, properties)) };
    let mut slot = Slot {
        device: session.device,
        limits: session.limits.clone(),
        program: session.program.ok_or_else(out_of_order)?,
        kernels: HashMap::new(),
        queue: queue.during("clCreateCommandQueue")?,
        tick: None,
        buffers,
        memory: ManuallyDrop::new(memory),
        input: session.allocate(buffers.input as usize)?,
        scratch: session.allocate(buffers.scratch as usize)?,
        output: session.allocate(buffers.output as usize)?,
        proof: session.allocate(PROOF_WORDS)?,
        table: session.table.ok_or_else(out_of_order)?,
    };
    if !slot.limits.is_cpu
        && let Err(failure) = slot.pin(session)
    {
        eprintln!("transfers use pageable memory: {}", failure.message);
    }
    if timed {
        slot.tick = clock::tick_nanoseconds(|| slot.upload(slot.proof, buffers.proof_range().start, 1, true).ok()?);
    }
    let serve = move || {
        while let Ok(run) = channel.receive(None) {
            if channel.send(&slot.run(&run), None).is_err() {
                break;
            }
        }
    };
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(serve).map(drop).map_err(system)
}

impl Slot {
    /// A mapped buffer over the shared memory makes the driver lock its pages, and transfers ten times as fast.
    fn pin(&mut self, session: &Session) -> Result<(), Failure> {
        let words = self.memory.words();
        let (bytes, address) = (size_of_val(words), words.as_mut_ptr().cast());
        let (flags, access) = (CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, CL_MAP_READ | CL_MAP_WRITE);
        // SAFETY: the memory stays mapped until the process ends, and no kernel gets this buffer.
        unsafe {
            let buffer = create!(clCreateBuffer(session.context, flags, bytes, address)).during("clCreateBuffer")?;
            create!(clEnqueueMapBuffer(self.queue, buffer, CL_BLOCKING, access, 0, bytes, 0, null(), null_mut()))
                .map(drop)
                .during("clEnqueueMapBuffer")
        }
    }

    fn run(&mut self, run: &Run) -> Answer {
        let mut events = Vec::new();
        if let Err(failure) = self.enqueue(run, &mut events).and_then(|()| self.wait(&events)) {
            // The host may reuse the shared memory as soon as it has the answer. Both waits are needed, since a command
            // may have no event, and Rusticl's clFinish may return too soon.
            events.last().map(|last| last.wait());
            // SAFETY: the queue is alive.
            unsafe { call!(clFinish(self.queue)) }.ok();
            std::mem::forget(events);
            return Err(failure);
        }
        // A slot with a clock has an event for every command.
        let Some(tick) = self.tick else { return Ok(Reply::Ran(Vec::new())) };
        let nanoseconds = |event: &Arc<Event>| {
            let ticks = event.ticks()?;
            Some((ticks.end.saturating_sub(ticks.start) as f64 * tick) as u64)
        };
        let downloads = 1 + usize::from(run.output > 0);
        let steps = &events[events.len() - downloads - run.steps.len()..][..run.steps.len()];
        Ok(Reply::Ran(steps.iter().map(nanoseconds).collect::<Option<_>>().unwrap_or_default()))
    }

    /// Whether every command gets an event, and not just the last. NVIDIA's driver serves one thread at a time, and on
    /// an H200 events cost a stream of small launches 8% of its rate.
    fn wants_events(&self, run: &Run) -> bool {
        run.ask_each_status || self.tick.is_some() || order::is_large(run, &self.limits)
    }

    fn enqueue(&mut self, run: &Run, events: &mut Vec<Arc<Event>>) -> Result<(), Failure> {
        let (proof, wants_events) = (self.buffers.proof_range().start, self.wants_events(run));
        let (input, output) = (self.buffers.input_range().start, self.buffers.output_range().start);
        if run.upload_proof {
            events.extend(self.upload(self.proof, proof, PROOF_WORDS, wants_events)?);
        }
        events.extend(self.upload(self.input, input, run.input.max(1) as usize, wants_events)?);
        self.enqueue_steps(run, events)?;
        if run.output > 0 {
            events.extend(self.download(self.output, output, run.output as usize, wants_events)?);
        }
        events.extend(self.download(self.proof, proof, (run.steps.len() + 1) * PROOF_LANES, true)?);
        self.flush()
    }

    fn enqueue_steps(&mut self, run: &Run, events: &mut Vec<Arc<Event>>) -> Result<(), Failure> {
        let turn = Turn::take(run, &self.limits);
        let mut after = turn.as_ref().and_then(Turn::after);
        // Should that launch fail, this one fails too. Its error then comes first, since it names the cause.
        events.splice(..0, after.clone());
        for (row, step) in (1..).zip(&run.steps) {
            events.extend(self.enqueue_step(run, step, row, after.take().as_deref())?);
        }
        if let Some((turn, end)) = turn.zip(events.last()) {
            self.flush()?;
            turn.finish(end.clone());
        }
        Ok(())
    }

    fn flush(&self) -> Result<(), Failure> {
        // SAFETY: the queue is alive.
        unsafe { call!(clFlush(self.queue)) }.during("clFlush")
    }

    fn upload(&mut self, buffer: cl_mem, start: usize, words: usize, wants_event: bool) -> Queued {
        let (queue, from) = (self.queue, self.memory.words()[start..][..words].as_ptr().cast());
        // SAFETY: the words are in the shared memory, which the host leaves alone until `run` has answered.
        unsafe {
            Event::of(wants_event, |event| {
                call!(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 4 * words, from, 0, null(), event))
            })
        }
        .during("clEnqueueWriteBuffer")
    }

    fn download(&mut self, buffer: cl_mem, start: usize, words: usize, wants_event: bool) -> Queued {
        let (queue, to) = (self.queue, self.memory.words()[start..][..words].as_mut_ptr().cast());
        // SAFETY: as for an upload.
        unsafe {
            Event::of(wants_event, |event| {
                call!(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, 4 * words, to, 0, null(), event))
            })
        }
        .during("clEnqueueReadBuffer")
    }

    fn enqueue_step(&mut self, run: &Run, step: &Step, row: u32, after: Option<&Event>) -> Queued {
        if !self.kernels.contains_key(&step.kernel) {
            self.kernels.insert(step.kernel.clone(), self.create_kernel(&step.kernel)?);
        }
        let (queue, (kernel, largest)) = (self.queue, self.kernels[&step.kernel]);
        let local = 1 << (step.group as usize).min(largest).max(1).ilog2();
        let global = (step.items as usize).next_multiple_of(local);
        let (waits, list) = after.map_or((0, null()), |event| (1, event.as_list()));
        // SAFETY: every kernel has the parameters of `kernels/launch.cl`, both sizes have one dimension, and the list
        // holds live events.
        unsafe {
            let words = (5..).zip([run.nonce, row, step.items]).try_for_each(|(index, word)| set(kernel, index, &word));
            words.and_then(|()| set(kernel, 8, &step.args)).during("clSetKernelArg")?;
            Event::of(self.wants_events(run), |event| {
                call!(clEnqueueNDRangeKernel(queue, kernel, 1, null(), &global, &local, waits, list, event))
            })
            .map_err(|code| failure(&format!("clEnqueueNDRangeKernel for {}", step.kernel), code))
        }
    }

    /// The kernel, with this slot's buffers as its arguments, and the largest work-group that it allows.
    fn create_kernel(&self, name: &str) -> Result<(cl_kernel, usize), Failure> {
        let call = |function: &str| format!("{function} for {name}");
        let name = CString::new(name).map_err(|error| Failure::new(Cause::Call, error.to_string()))?;
        // SAFETY: the program is built for the device, and every kernel has the parameters of `kernels/launch.cl`.
        unsafe {
            let kernel = create!(clCreateKernel(self.program, name.as_ptr())).during(&call("clCreateKernel"))?;
            let largest: usize =
                query!(value, clGetKernelWorkGroupInfo(kernel, self.device, CL_KERNEL_WORK_GROUP_SIZE))
                    .during(&call("clGetKernelWorkGroupInfo"))?;
            for (index, buffer) in (0..).zip([self.input, self.scratch, self.output, self.table, self.proof]) {
                set(kernel, index, &buffer).during(&call("clSetKernelArg"))?;
            }
            Ok((kernel, largest.min(self.limits.max_group as usize)))
        }
    }

    /// NVIDIA's blocking calls spin a whole core, so a GPU is polled, at a pace that adds a sixteenth to the wait at
    /// most. The blocking call still follows, for a driver that makes progress only inside it.
    fn wait(&self, events: &[Arc<Event>]) -> Result<(), Failure> {
        let started = Instant::now();
        if let Some(last) = events.last().filter(|_| !self.limits.is_cpu) {
            while last.status()? > CL_COMPLETE && started.elapsed() < Duration::from_secs(2) {
                std::thread::sleep((started.elapsed() / 16).max(Duration::from_micros(30)));
            }
        }
        // Rusticl's clFinish returns at once after a clFlush, in Mesa 22.
        let waited = events.last().map_or(Ok(()), |last| last.wait());
        for event in events {
            if let code @ ..0 = event.status()? {
                return Err(failure("a queued command", code));
            }
        }
        waited
    }
}

/// # Safety
/// The kernel is alive, no other thread uses it, and its parameter at `index` has the type `T`.
unsafe fn set<T>(kernel: cl_kernel, index: u32, value: &T) -> opencl::Result<()> {
    // SAFETY: the caller's promise.
    unsafe { call!(clSetKernelArg(kernel, index, size_of::<T>(), std::ptr::from_ref(value).cast())) }
}
