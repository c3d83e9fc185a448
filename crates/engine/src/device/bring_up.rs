//! From a listed device to tested slots: builds each variant in turn until one passes its self-test.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant, SystemTime};

use ufsecp_ipc::{Code, DeviceInfo, Limits, Reply, Request};

use super::cache::{Cache, Key, Recorded};
use super::drivers::Driver;
use super::fault::{Fault, Kind};
use super::launch::Size;
use super::program::{Program, Variant};
use super::running::{Counters, Running};
use super::slot::Slot;
use super::worker::{Deadline, Worker};
use crate::settings;

/// A program takes at most this much of a device's memory, and at most half of it.
const MAX_BYTES: u64 = 1_000_000_000;
/// How often the memory budget is halved when the driver runs out.
const MAX_HALVINGS: u32 = 7;

/// A device, as a new worker finds it again.
#[derive(Clone)]
pub struct Target {
    pub driver: Driver,
    pub index: u32,
    pub info: DeviceInfo,
    pub counters: Arc<Counters>,
}

impl Target {
    pub fn suits(&self, variant: &Variant, is_named: bool) -> bool {
        let extensions: Vec<_> = self.info.extensions.split_whitespace().collect();
        variant.needs.is_none_or(|name| extensions.contains(&name)) && (is_named || (variant.pays)(&extensions))
    }
}

/// Where a bring-up starts.
#[derive(Clone, Copy, Default)]
pub struct Order {
    /// Those before it gave wrong results in service.
    pub first_variant: usize,
    /// Whether to ignore recorded failures.
    pub is_retry: bool,
}

/// What `gpu_info()` shows of a program's last build.
#[derive(Default)]
pub struct Build {
    /// Its position in [`Program::variants`], and its description.
    pub variant: Option<(usize, String)>,
    pub seconds: Option<f64>,
    pub from_cache: Option<bool>,
    pub log: String,
    /// Each variant that was passed over for a cause that may pass, and until when.
    pub skipped: Vec<String>,
    /// Why the next process will have to build it again.
    pub cache_problem: Option<String>,
}

impl Build {
    pub fn note(&mut self, line: impl std::fmt::Display) {
        writeln!(self.log, "{line}").ok();
    }

    fn note_cache_problem(&mut self, problem: String) {
        self.note(&problem);
        self.cache_problem = Some(problem);
    }

    /// DuckDB's clients take text up to its first NUL.
    pub fn quote(&mut self, heading: &str, text: &str) {
        if !text.trim().is_empty() {
            self.note(format_args!("{heading}:\n{}", text.trim_end().replace('\0', "\u{fffd}")));
        }
    }
}

/// How far an attempt got.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Opening,
    Compiling,
    Testing,
    Saving,
}

pub struct BringUp<'a> {
    target: Target,
    program: &'static Program,
    /// A worker that has listed this driver's devices and done nothing else.
    spare: Option<Worker>,
    cache: Option<Cache>,
    allowed: Duration,
    halvings: u32,
    /// What caused the last halving.
    out_of_memory: Option<Fault>,
    stage: Stage,
    /// When the last step ended.
    lap: Instant,
    build: &'a mut Build,
}

impl<'a> BringUp<'a> {
    pub fn new(target: Target, program: &'static Program, spare: Option<Worker>, build: &'a mut Build) -> Self {
        let cache =
            Cache::open().map_err(|error| build.note_cache_problem(format!("the cache is not used: {error}"))).ok();
        let allowed = settings::current().build_timeout;
        Self {
            target,
            program,
            spare,
            cache,
            allowed,
            halvings: 0,
            out_of_memory: None,
            stage: Stage::Opening,
            lap: Instant::now(),
            build,
        }
    }

    /// The slots of the first variant that passes, or the last one's fault.
    pub fn run(mut self, order: Order) -> Result<Vec<Slot>, Fault> {
        let started = Instant::now();
        let mut result = Err(Fault::new(Kind::Unusable, "no kernel variant suits this device"));
        for (index, variant) in self.program.variants.iter().enumerate() {
            if !self.target.suits(variant, false) {
                continue;
            }
            if index < order.first_variant {
                self.skip(variant, None, "wrong results in service");
                continue;
            }
            let options = if variant.options.is_empty() { "no options" } else { variant.options };
            let description = format!("{} ({options})", variant.name);
            self.build.note(format_args!("== {}, variant {description}", self.program.name));
            self.build.variant = Some((index, description));
            let key = self.key(variant);
            self.stage = Stage::Compiling;
            result = match self.recorded(&key).filter(|_| !order.is_retry) {
                Some(record) => Err(self.repeat(record)),
                None => self.try_variant(variant, &key, order.is_retry),
            };
            match &result {
                // No other variant would get further.
                Err(_) if self.stage == Stage::Opening => break,
                Err(fault) if fault.kind == Kind::Build => {}
                Err(fault) => {
                    self.skip(variant, self.recorded(&key).and_then(|record| record.until), fault.kind.outcome().1)
                }
                Ok(_) => {
                    let (device, program) = (&self.target.info.name, self.program.name);
                    tracing::info!(target: "ufsecp::device", "{device}: {program} kernels are ready");
                    break;
                }
            }
        }
        self.build.seconds = Some(started.elapsed().as_secs_f64());
        result
    }

    /// One timed slot of one variant, not self-tested.
    pub fn run_untested(&mut self, variant: &Variant) -> Result<Slot, Fault> {
        let cached = self.cache.as_ref().and_then(|cache| cache.binary(&self.key(variant)));
        let deadline = Deadline::build(self.allowed);
        let running = self.open(deadline)?;
        self.compile(&running, cached, variant, deadline)?;
        let mut slot = self.allocate(&running, true, deadline)?.remove(0);
        slot.starting = Some(Deadline::build(self.allowed));
        Ok(slot)
    }

    fn key(&self, variant: &Variant) -> Key {
        let DeviceInfo { platform, platform_version, name, driver_version, .. } = &self.target.info;
        let (source, driver) = (self.program.source(variant), self.target.driver.stamp());
        Key::new(&[&source, variant.options, &driver, platform, platform_version, name, driver_version])
    }

    fn recorded(&self, key: &Key) -> Option<Recorded> {
        self.cache.as_ref()?.failure(key, self.allowed)
    }

    /// The fault of an earlier build, in place of a new attempt.
    fn repeat(&mut self, Recorded { fault, log, until, .. }: Recorded) -> Fault {
        self.build.quote("not tried again, since an earlier build recorded this", &log);
        self.build.from_cache = Some(true);
        let reason = format!("{fault} (recorded by an earlier build); skipped until {}", until_text(until));
        Fault::new(fault.kind, reason)
    }

    fn skip(&mut self, variant: &Variant, until: Option<SystemTime>, why: &str) {
        let (variant, program, until) = (variant.name, self.program.name, until_text(until));
        let line = format!("variant {variant} of the {program} kernels is skipped until {until} ({why})");
        self.build.note(&line);
        self.build.skipped.push(line);
    }

    /// Repeats the attempt for as long as its failure suggests another way: no saving, less memory, or from source.
    fn try_variant(&mut self, variant: &Variant, key: &Key, is_retry: bool) -> Result<Vec<Slot>, Fault> {
        let mut cached = self.cache.as_ref().and_then(|cache| cache.binary(key));
        let mut save = self.cache.as_ref().is_some_and(|cache| is_retry || !cache.is_unsavable(key));
        loop {
            let (started, log_start) = (Instant::now(), self.build.log.len());
            self.build.from_cache = Some(cached.is_some());
            let how = if cached.is_some() { "from the cache" } else { "from source" };
            let result = self.attempt(cached.clone(), variant, (save && cached.is_none()).then_some(key));
            let seconds = started.elapsed().as_secs_f64();
            let Err(fault) = result else {
                self.build.note(format_args!("built {how} and self-tested in {seconds:.2} s"));
                return result;
            };
            self.build.note(format_args!("failed {how} after {seconds:.2} s: {fault}"));
            self.target.counters.faults.fetch_add(1, Ordering::Relaxed);
            match self.stage {
                Stage::Opening => return Err(fault),
                Stage::Saving => {
                    self.store(|cache| cache.store_binary(key, &[]));
                    save = false;
                }
                Stage::Testing if fault.kind == Kind::OutOfMemory && self.halvings < MAX_HALVINGS => {
                    self.halvings += 1;
                    self.out_of_memory = Some(fault);
                    self.build.note("trying again with half the memory");
                }
                _ if cached.take().is_some() => self.cache.iter().for_each(|cache| cache.remove(key)),
                _ => {
                    self.record(key, &fault, log_start);
                    return Err(fault);
                }
            }
        }
    }

    /// Spares later processes a failure that is the compiler's. Some drivers compile at the first launch, so a hang
    /// there counts too.
    fn record(&mut self, key: &Key, fault: &Fault, log_start: usize) {
        let failed_to_compile = self.stage == Stage::Compiling && matches!(fault.kind, Kind::Build | Kind::Crash);
        if failed_to_compile || fault.kind == Kind::BuildTimeout {
            let (log, allowed_seconds) = (self.build.log[log_start..].to_owned(), self.allowed.as_secs_f64());
            let record = Recorded { fault: fault.clone(), log, allowed_seconds, until: None };
            self.store(|cache| cache.store_failure(key, &record));
        }
    }

    fn store(&mut self, write: impl FnOnce(&Cache) -> std::io::Result<()>) {
        if let Some(Err(error)) = self.cache.as_ref().map(write) {
            self.build.note_cache_problem(format!("the build was not cached: {error}"));
        }
    }

    fn log_time(&mut self, step: &str) {
        let (device, program) = (&self.target.info.name, self.program.name);
        tracing::debug!(target: "ufsecp::device", "{device}: {program}: {step} took {:.1?}", self.lap.elapsed());
        self.lap = Instant::now();
    }

    /// Each attempt has a new worker, since a failure may leave a driver in any state.
    fn attempt(
        &mut self,
        cached: Option<Vec<u8>>,
        variant: &Variant,
        save_as: Option<&Key>,
    ) -> Result<Vec<Slot>, Fault> {
        self.log_time("preparing");
        let deadline = Deadline::build(self.allowed);
        let running = self.open(deadline)?;
        let result = self.compile(&running, cached, variant, deadline).and_then(|()| {
            let mut slots = self.allocate(&running, false, deadline)?;
            self.test(&mut slots)?;
            save_as.map_or(Ok(()), |key| self.save(&running, key))?;
            Ok(slots)
        });
        self.build.quote("the driver wrote", &running.worker.take_output());
        result
    }

    fn open(&mut self, deadline: Deadline) -> Result<Arc<Running>, Fault> {
        self.stage = Stage::Opening;
        let Target { driver, index, info, counters } = self.target.clone();
        let worker = match self.spare.take() {
            Some(worker) => worker,
            None => {
                let mut output = String::new();
                let listed = driver.enumerate(&mut output);
                self.build.quote("the driver wrote", &output);
                let (worker, devices) = listed?;
                if devices.get(index as usize).is_none_or(|device| device.name != info.name) {
                    return Err(Fault::new(Kind::NoDevice, "the driver no longer lists this device"));
                }
                self.log_time("starting a worker");
                worker
            }
        };
        let answer = worker.request(&Request::Open { device: index }, "creating a context", deadline);
        self.build.quote("the driver wrote", &worker.take_output());
        answer?.map_err(|failure| Fault::from_failure(&failure, Kind::NoContext))?;
        self.log_time("creating a context");
        let info = DeviceInfo { limits: halved(info.limits, self.halvings), ..info };
        Ok(Arc::new(Running::new(worker, self.program, info, counters)))
    }

    fn compile(
        &mut self,
        running: &Running,
        cached: Option<Vec<u8>>,
        variant: &Variant,
        deadline: Deadline,
    ) -> Result<(), Fault> {
        self.stage = Stage::Compiling;
        let code = cached.map_or_else(|| Code::Source(self.program.source(variant)), Code::Binary);
        let request = Request::Build { code, options: variant.options.into() };
        let answer = running.worker.request(&request, "building kernels", deadline)?;
        self.log_time("building kernels");
        if let Ok(Reply::Built { log }) | Err(ufsecp_ipc::Failure { log, .. }) = &answer {
            self.build.quote("compiler log", log);
        }
        answer.map(drop).map_err(|failure| Fault::from_failure(&failure, Kind::Build))
    }

    /// The slots, with the table filled.
    fn allocate(&mut self, running: &Arc<Running>, timed: bool, deadline: Deadline) -> Result<Vec<Slot>, Fault> {
        self.stage = Stage::Testing;
        let limits = &running.info.limits;
        let table_words = (self.program.table_words)(limits);
        // After a halving the limits are ours, so the driver's error is the true reason.
        let (count, room) = share_memory(self.program, limits, table_words)
            .map_err(|too_small| self.out_of_memory.clone().unwrap_or(too_small))?;
        let answer =
            running.worker.request(&Request::Table { words: table_words as u32 }, "allocating buffers", deadline)?;
        answer.map_err(|failure| Fault::from_failure(&failure, Kind::Unusable))?;
        // In service several full launches share the device. A timed slot stands for three.
        let is_tripled = timed && count > 2 && 12 * room.scratch.max(room.input) as u64 <= limits.max_allocation;
        let room = if is_tripled { room.map(|words| 3 * words) } else { room };
        let slots = (0..if timed { 1 } else { count }).map(|_| Slot::new(running, room, timed, deadline));
        let mut slots = slots.collect::<Result<Vec<_>, _>>()?;
        self.log_time("allocating buffers");
        guarded(|| slots[0].run(self.program.fill_table).map(drop))?;
        self.log_time("filling the table");
        Ok(slots)
    }

    fn test(&mut self, slots: &mut [Slot]) -> Result<(), Fault> {
        guarded(|| (self.program.self_test)(&mut slots[0]))?;
        self.log_time("the self-test");
        // A driver may allocate a buffer only when a launch first uses it.
        for slot in slots {
            slot.wipe()?;
            slot.starting = None;
        }
        self.log_time("a first launch on each slot");
        Ok(())
    }

    /// It comes before the device is ready, since a driver may crash in it, and a short-lived host would never save.
    fn save(&mut self, running: &Running, key: &Key) -> Result<(), Fault> {
        self.stage = Stage::Saving;
        self.cache.iter().for_each(|cache| cache.remove(key));
        match running.worker.request(&Request::Binary, "saving the program", Deadline::build(self.allowed))? {
            Ok(Reply::Binary(binary)) => self.store(|cache| cache.store_binary(key, &binary)),
            Ok(_) => {}
            Err(failure) => self.build.note(format_args!("the build was not cached: {}", failure.message)),
        }
        self.log_time("saving the program");
        Ok(())
    }
}

fn until_text(time: Option<SystemTime>) -> String {
    time.map_or_else(|| "a retry".into(), |time| humantime::format_rfc3339_seconds(time).to_string())
}

/// A program's launches panic when they outgrow a very small device.
fn guarded(launches: impl FnOnce() -> Result<(), Fault>) -> Result<(), Fault> {
    Fault::catch("running its first launches", launches)
        .map_err(|fault| if fault.kind == Kind::Internal { Fault { kind: Kind::Unusable, ..fault } } else { fault })
}

/// The limits of a device that has run out of memory this many times.
fn halved(limits: Limits, halvings: u32) -> Limits {
    if halvings == 0 {
        return limits;
    }
    let memory_bytes = limits.memory_bytes.min(2 * MAX_BYTES) >> halvings;
    Limits { memory_bytes, max_allocation: limits.max_allocation.min(memory_bytes / 4), ..limits }
}

/// How many slots the device gets, and their size.
fn share_memory(program: &Program, limits: &Limits, table_words: usize) -> Result<(usize, Size), Fault> {
    let budget = (MAX_BYTES.min(limits.memory_bytes / 2) / 4) as usize;
    let largest = (limits.max_allocation / 4).try_into().unwrap_or(usize::MAX);
    // A CPU runs one launch while the next is packed, and its buffers are the host's memory.
    let count = if limits.is_cpu { program.slots.min(2) } else { program.slots };
    // A driver may mirror the pinned input and output on the device.
    let fits = |room: &Size| {
        table_words + count * (2 * room.input + room.scratch + 2 * room.output) <= budget
            && [table_words, room.input, room.scratch, room.output].iter().all(|&words| words <= largest)
    };
    let eighths = (0..10).flat_map(|halvings| (5..=8).rev().map(move |eighths| (eighths, halvings)));
    let mut rooms = eighths.map(|(eighths, halvings)| program.slot_size.map(|words| (words / 8 * eighths) >> halvings));
    let Limits { memory_bytes, max_allocation, .. } = limits;
    let too_small = format!("{memory_bytes} bytes of memory, {max_allocation} in one buffer, are too few");
    rooms.find(fits).map(|room| (count, room)).ok_or(Fault::new(Kind::Unusable, too_small))
}
