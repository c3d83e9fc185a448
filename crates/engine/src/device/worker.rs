//! One worker process: starting it, talking to it under a time limit, and learning how it ended.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::{Duration, Instant};

use borsh::BorshSerialize;
use ufsecp_ipc::os::{self, Output, SharedMemory, Socket};
use ufsecp_ipc::{Answer, Buffers, Channel, Request};

use super::cache::Cache;
use super::fault::{Fault, Kind};
use crate::settings;
use crate::sync::lock;

const IMAGE: &[u8] = include_bytes!(env!("UFSECP_WORKER_IMAGE"));

/// Bytes kept from each end of a driver's output.
const OUTPUT_KEPT: usize = 256 << 10;

/// When a call must have been answered, and the setting that says so.
#[derive(Clone, Copy)]
pub struct Deadline {
    at: Option<Instant>,
    allowed: Duration,
    kind: Kind,
}

impl Deadline {
    pub fn driver() -> Self {
        Self::new(settings::current().driver_timeout, Kind::DriverTimeout)
    }

    pub fn build(allowed: Duration) -> Self {
        Self::new(allowed, Kind::BuildTimeout)
    }

    fn new(allowed: Duration, kind: Kind) -> Self {
        Self { at: Instant::now().checked_add(allowed), allowed, kind }
    }
}

/// Dropping it ends the process.
pub struct Worker {
    control: Channel,
    process: Arc<Process>,
}

struct Process {
    child: Mutex<Child>,
    /// Set when the child has been reaped: how it ended, and whether from outside.
    exit: OnceLock<(String, bool)>,
    output: Output,
    written: Mutex<Vec<u8>>,
}

impl Worker {
    /// Starts a worker whose OpenCL loader sees `library` alone.
    pub fn start(library: Option<&str>) -> Result<Self, Fault> {
        let library = library.map(str::to_owned);
        let (sender, receiver) = mpsc::channel();
        // The worker dies with the thread that started it, so that thread stays to collect its output and reap it.
        let keep = move || {
            let worker = spawn(library.as_deref());
            let process = worker.as_ref().ok().map(|worker| worker.process.clone());
            sender.send(worker).ok();
            process.inspect(|process| process.keep());
        };
        let thread = std::thread::Builder::new().name("ufsecp-keeper".into()).spawn(keep);
        let worker = thread.and_then(|_| receiver.recv().map_err(io::Error::other)?);
        worker.map_err(|error| Fault::new(Kind::NoWorker, format!("cannot start the worker process: {error}")))
    }

    /// `doing` completes the sentence "the worker crashed while …".
    pub fn request(&self, request: &Request, doing: &str, deadline: Deadline) -> Result<Answer, Fault> {
        self.control.send(request, deadline.at).map_err(|error| self.lost(&error, doing, deadline))?;
        self.answer(&self.control, doing, deadline)
    }

    /// Has the worker serve a new slot, and returns this side of it.
    pub fn add_slot(
        &self,
        buffers: Buffers,
        timed: bool,
        deadline: Deadline,
    ) -> Result<(Answer, Channel, SharedMemory), Fault> {
        let doing = "allocating buffers";
        let parts = Socket::pair().and_then(|pair| Ok((pair, SharedMemory::new(buffers.shared_words())?)));
        let ((near, far), (memory, file)) = parts
            .map_err(|error| Fault::new(Kind::NoWorker, format!("cannot share memory with the worker: {error}")))?;
        self.send(&self.control, &Request::Slot { buffers, timed }, doing, deadline)?;
        self.control.0.send_slot(&far, file).map_err(|error| self.lost(&error, doing, deadline))?;
        Ok((self.answer(&self.control, doing, deadline)?, Channel(near), memory))
    }

    pub fn send(
        &self,
        channel: &Channel,
        message: &impl BorshSerialize,
        doing: &str,
        deadline: Deadline,
    ) -> Result<(), Fault> {
        channel.send(message, deadline.at).map_err(|error| self.lost(&error, doing, deadline))
    }

    pub fn answer(&self, channel: &Channel, doing: &str, deadline: Deadline) -> Result<Answer, Fault> {
        channel.receive(deadline.at).map_err(|error| self.lost(&error, doing, deadline))
    }

    /// Why a channel broke. The caller drops or kills the worker.
    fn lost(&self, error: &io::Error, doing: &str, deadline: Deadline) -> Fault {
        if error.kind() == ErrorKind::TimedOut {
            let seconds = deadline.allowed.as_secs_f64();
            return Fault::new(deadline.kind, format!("the driver timed out after {seconds} s while {doing}"));
        }
        // A process closes its sockets before it can be reaped, and a GPU's context takes a while to tear down.
        let patience = Instant::now() + Duration::from_secs(2);
        while !self.process.reap() && Instant::now() < patience {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.ended(doing)
            .unwrap_or_else(|| Fault::new(Kind::Crash, format!("the worker's channel broke while {doing}: {error}")))
    }

    /// How the process ended, if it has.
    pub fn ended(&self, doing: &str) -> Option<Fault> {
        let (how, outside) = self.process.exit.get()?;
        Some(Fault::new(if *outside { Kind::Killed } else { Kind::Crash }, format!("the worker {how} while {doing}")))
    }

    pub fn kill(&self) {
        let child = lock(&self.process.child);
        if self.process.exit.get().is_none() {
            os::kill_group(&child);
        }
    }

    /// What the driver has written to stdout and stderr since the last call.
    pub fn take_output(&self) -> String {
        self.process.collect();
        String::from_utf8_lossy(&std::mem::take(&mut *lock(&self.process.written))).into_owned()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Process {
    fn keep(&self) {
        let mut pause = Duration::from_millis(1);
        while !self.reap() {
            if self.collect() {
                self.output.wait(Duration::from_secs(1));
            } else {
                std::thread::sleep(pause);
                pause = (pause * 2).min(Duration::from_millis(250));
            }
        }
    }

    /// Whether the process has ended.
    fn reap(&self) -> bool {
        let mut child = lock(&self.child);
        if self.exit.get().is_none() {
            let exit = match child.try_wait() {
                Ok(None) => return false,
                Ok(Some(status)) => os::describe_exit(status),
                // The host ignores SIGCHLD, or reaped the worker itself.
                Err(_) => ("ended".into(), true),
            };
            os::kill_group(&child);
            self.exit.set(exit).ok();
        }
        true
    }

    /// Reads the output that is waiting, up to a bound. Returns whether more can come.
    fn collect(&self) -> bool {
        let mut written = lock(&self.written);
        let mut buffer = [0; 16 << 10];
        for _ in 0..64 {
            match self.output.read(&mut buffer) {
                None => return false,
                Some(0) => break,
                Some(read) => written.extend(&buffer[..read]),
            }
            if written.len() > 3 * OUTPUT_KEPT {
                let middle = OUTPUT_KEPT..written.len() - OUTPUT_KEPT;
                written.splice(middle, *b"\n[output left out]\n");
            }
        }
        true
    }
}

fn spawn(library: Option<&str>) -> io::Result<Worker> {
    let run = |path: &Path| {
        let mut command = Command::new(path);
        if let Some(library) = library {
            // ocl-icd reads the first, and the Khronos loader the second.
            command.env("OCL_ICD_VENDORS", library).env("OCL_ICD_FILENAMES", library);
        }
        // Otherwise PoCL compiles a kernel again for each shape of launch, in the middle of a scan.
        command.env("POCL_WORK_GROUP_SPECIALIZATION", "0");
        command.env_remove("UFSECP_SCAN_KEY");
        os::spawn(command)
    };
    let (child, control, output) = match os::memory_executable(IMAGE).and_then(|(_open, path)| run(&path)) {
        Ok(started) => started,
        Err(from_memory) => Cache::open().and_then(|cache| run(&cache.executable(IMAGE)?)).map_err(|from_cache| {
            io::Error::other(format!("from memory: {from_memory}; from the cache folder: {from_cache}"))
        })?,
    };
    let process = Process { child: child.into(), exit: OnceLock::new(), output, written: Mutex::default() };
    Ok(Worker { control: Channel(control), process: process.into() })
}
