//! One queue and its buffers, served by a thread.

use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::device::Device;
use opencl3::event::{CL_COMPLETE, Event};
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_READ_WRITE, CL_MEM_USE_HOST_PTR, ClMem};
use opencl3::program::Program;
use opencl3::types::{CL_BLOCKING, CL_NON_BLOCKING};
use ufsecp_ipc::os::SharedMemory;
use ufsecp_ipc::{Answer, Buffers, Channel, Failure, Limits, PROOF_LANES, PROOF_WORDS, Reply, Run, Step};

use crate::error::{During, failure, system};
use crate::session::Session;

/// Some drivers compile a kernel at its first launch, on the calling thread.
const STACK_BYTES: usize = 64 << 20;

struct Slot {
    device: Device,
    limits: Limits,
    program: &'static Program,
    /// Each kernel with the largest work-group that it allows.
    kernels: HashMap<String, (Kernel, usize)>,
    queue: ManuallyDrop<CommandQueue>,
    timed: bool,
    buffers: Buffers,
    memory: SharedMemory,
    input: ManuallyDrop<Buffer<u32>>,
    scratch: ManuallyDrop<Buffer<u32>>,
    output: ManuallyDrop<Buffer<u32>>,
    proof: ManuallyDrop<Buffer<u32>>,
    table: &'static Buffer<u32>,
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
    #[allow(deprecated, reason = "its successor needs OpenCL 2.0")]
    let queue = CommandQueue::create_default(&session.context, properties).during("clCreateCommandQueue")?;
    let mut slot = Slot {
        device: session.device,
        limits: session.limits.clone(),
        program: session.program.ok_or_else(crate::out_of_order)?,
        kernels: HashMap::new(),
        queue: ManuallyDrop::new(queue),
        timed,
        buffers,
        memory,
        input: session.allocate(buffers.input as usize)?,
        scratch: session.allocate(buffers.scratch as usize)?,
        output: session.allocate(buffers.output as usize)?,
        proof: session.allocate(PROOF_WORDS)?,
        table: session.table.ok_or_else(crate::out_of_order)?,
    };
    if !slot.limits.is_cpu
        && let Err(failure) = slot.pin(session)
    {
        eprintln!("transfers use pageable memory: {}", failure.message);
    }
    let serve = move || {
        let mut slot = ManuallyDrop::new(slot);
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
        let flags = CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR;
        // SAFETY: the memory stays mapped until the process ends, and no kernel gets this buffer.
        unsafe {
            let buffer = Buffer::<u32>::create(&session.context, flags, words.len(), words.as_mut_ptr().cast());
            let buffer = ManuallyDrop::new(buffer.during("clCreateBuffer")?);
            let (access, bytes) = (CL_MAP_READ | CL_MAP_WRITE, size_of_val(words));
            let mapped = self.queue.enqueue_map_buffer(&buffer, CL_BLOCKING, access, 0, bytes, &mut null_mut(), &[]);
            mapped.map(drop).during("clEnqueueMapBuffer")
        }
    }

    fn run(&mut self, run: &Run) -> Answer {
        let mut events = Vec::new();
        if let Err(failure) = self.enqueue(run, &mut events).and_then(|()| self.wait(&events)) {
            // The host may reuse the shared memory as soon as it has the answer.
            events.last().map(Event::wait);
            std::mem::forget(events);
            return Err(failure);
        }
        let nanoseconds = |event: &Event| {
            Some(event.profiling_command_end().ok()?.saturating_sub(event.profiling_command_start().ok()?))
        };
        let timed =
            events.iter().skip(1 + usize::from(run.upload_proof)).take(if self.timed { run.steps.len() } else { 0 });
        Ok(Reply::Ran(timed.map(|event| nanoseconds(event).unwrap_or(0)).collect()))
    }

    fn enqueue(&mut self, run: &Run, events: &mut Vec<Event>) -> Result<(), Failure> {
        let (words, queue) = (self.memory.words(), &self.queue);
        let proof = run.upload_proof.then(|| (&mut self.proof, &words[self.buffers.proof_range()]));
        let input = (&mut self.input, &words[self.buffers.input_range()][..run.input.max(1) as usize]);
        for (buffer, words) in proof.into_iter().chain([input]) {
            // SAFETY: the words fit the buffer, and the host leaves them alone until `run` has answered.
            let event = unsafe { queue.enqueue_write_buffer(buffer, CL_NON_BLOCKING, 0, words, &[]) };
            events.push(event.during("clEnqueueWriteBuffer")?);
        }
        for (row, step) in (1..).zip(&run.steps) {
            events.push(self.enqueue_step(step, run.nonce, row)?);
        }
        let output = (&self.output, self.buffers.output_range().start, run.output as usize);
        let proof = (&self.proof, self.buffers.proof_range().start, (run.steps.len() + 1) * PROOF_LANES);
        for (buffer, start, length) in [output, proof].into_iter().filter(|(.., length)| *length > 0) {
            let words = &mut self.memory.words()[start..][..length];
            // SAFETY: as for the upload.
            let event = unsafe { self.queue.enqueue_read_buffer(buffer, CL_NON_BLOCKING, 0, words, &[]) };
            events.push(event.during("clEnqueueReadBuffer")?);
        }
        self.queue.flush().during("clFlush")
    }

    fn enqueue_step(&mut self, step: &Step, nonce: u32, row: u32) -> Result<Event, Failure> {
        let call = |name: &str| format!("{name} for {}", step.kernel);
        if !self.kernels.contains_key(&step.kernel) {
            let kernel = Kernel::create(self.program, &step.kernel).during(&call("clCreateKernel"))?;
            let largest = kernel.get_work_group_size(self.device.id()).during(&call("clGetKernelWorkGroupInfo"))?;
            for (index, buffer) in (0..).zip([&*self.input, &self.scratch, &self.output, self.table, &self.proof]) {
                // SAFETY: every kernel has the parameters of `kernels/launch.cl`.
                unsafe { kernel.set_arg(index, &buffer.get()) }.during(&call("clSetKernelArg"))?;
            }
            self.kernels.insert(step.kernel.clone(), (kernel, largest.min(self.limits.max_group as usize)));
        }
        let (kernel, largest) = &self.kernels[&step.kernel];
        let local = 1 << (step.group as usize).min(*largest).max(1).ilog2();
        let global = (step.items as usize).next_multiple_of(local);
        // SAFETY: as above, and both sizes have one dimension.
        unsafe {
            let words = (5..).zip([nonce, row, step.items]).try_for_each(|(index, word)| kernel.set_arg(index, &word));
            words.and_then(|()| kernel.set_arg(8, &step.args)).during("clSetKernelArg")?;
            let event = self.queue.enqueue_nd_range_kernel(kernel.get(), 1, null(), &global, &local, &[]);
            event.map_err(|error| failure(&call("clEnqueueNDRangeKernel"), error.0))
        }
    }

    /// NVIDIA's blocking calls spin a whole core, so a GPU is polled, at a pace that adds a sixteenth to the wait at
    /// most. The blocking call still follows, for a driver that makes progress only inside it.
    fn wait(&self, events: &[Event]) -> Result<(), Failure> {
        let status = |event: &Event| event.command_execution_status().during("clGetEventInfo").map(|status| status.0);
        let started = Instant::now();
        if let Some(last) = events.last().filter(|_| !self.limits.is_cpu) {
            while status(last)? > CL_COMPLETE && started.elapsed() < Duration::from_secs(2) {
                std::thread::sleep((started.elapsed() / 16).max(Duration::from_micros(30)));
            }
        }
        // Rusticl's clFinish returns at once after a clFlush, in Mesa 22.
        let waited = events.last().map_or(Ok(()), Event::wait).during("clWaitForEvents");
        for event in events {
            if let code @ ..0 = status(event)? {
                return Err(failure("a queued command", code));
            }
        }
        waited
    }
}
