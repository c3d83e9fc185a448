//! From a listed device to tested slots: builds each variant in turn until one passes its self-test.

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ufsecp_ipc::{Code, DeviceInfo, Limits, Reply, Request};

use super::cache::{Cache, Key, Recorded};
use super::drivers::Driver;
use super::fault::{Fault, Kind};
use super::running::{Counters, Running};
use super::worker::{Deadline, Worker};
use super::{Program, Size, Slot, Variant};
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
    pub fn suits(&self, variant: &Variant) -> bool {
        variant.needs.is_none_or(|name| self.info.extensions.split_whitespace().any(|extension| extension == name))
    }
}

/// What `gpu_info()` shows of a program's last build.
#[derive(Clone, Default)]
pub struct Build {
    /// Its position in [`Program::variants`], and its description.
    pub variant: Option<(usize, String)>,
    pub seconds: Option<f64>,
    pub from_cache: Option<bool>,
    pub log: String,
}

impl Build {
    pub fn note(&mut self, line: impl std::fmt::Display) {
        writeln!(self.log, "{line}").ok();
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

pub struct BringUp {
    target: Target,
    program: &'static Program,
    /// A worker that has listed this driver's devices and done nothing else.
    spare: Option<Worker>,
    cache: Option<Cache>,
    allowed: Duration,
    halvings: u32,
    stage: Stage,
    pub build: Build,
}

impl BringUp {
    pub fn new(target: Target, program: &'static Program, spare: Option<Worker>) -> Self {
        let mut build = Build::default();
        let cache = Cache::open().inspect_err(|error| build.note(format_args!("the cache is not used: {error}"))).ok();
        let allowed = settings::current().build_timeout;
        Self { target, program, spare, cache, allowed, halvings: 0, stage: Stage::Opening, build }
    }

    /// Tries the variants from `first` on. With `trust_records`, one that failed in an earlier process is passed over.
    pub fn run(&mut self, first: usize, trust_records: bool) -> Result<Vec<Slot>, Fault> {
        let started = Instant::now();
        let mut result = Err(Fault::new(Kind::Unusable, "no kernel variant suits this device"));
        for (index, variant) in self.program.variants.iter().enumerate().skip(first) {
            if !self.target.suits(variant) {
                continue;
            }
            let options = if variant.options.is_empty() { "no options" } else { variant.options };
            let description = format!("{} ({options})", variant.name);
            self.build.note(format_args!("== {}, variant {description}", self.program.name));
            self.build.variant = Some((index, description));
            self.stage = Stage::Compiling;
            result = self.try_variant(variant, trust_records);
            if result.is_ok() || self.stage == Stage::Opening {
                break;
            }
        }
        self.build.seconds = Some(started.elapsed().as_secs_f64());
        result
    }

    /// One timed slot of one variant, not self-tested.
    pub fn run_untested(&mut self, variant: &Variant) -> Result<Slot, Fault> {
        let source = self.program.source(variant);
        let cached = self.cache.as_ref().and_then(|cache| cache.binary(&self.key(&source, variant)));
        let deadline = Deadline::build(self.allowed);
        let running = self.open(deadline)?;
        self.compile(&running, cached.map_or(Code::Source(source), Code::Binary), variant, deadline)?;
        let mut slot = self.allocate(&running, true, deadline)?.remove(0);
        slot.starting = Some(Deadline::build(self.allowed));
        Ok(slot)
    }

    fn key(&self, source: &str, variant: &Variant) -> Key {
        let DeviceInfo { platform, platform_version, name, driver_version, .. } = &self.target.info;
        Key::new(&[
            source,
            variant.options,
            &self.target.driver.stamp(),
            platform,
            platform_version,
            name,
            driver_version,
        ])
    }

    fn try_variant(&mut self, variant: &Variant, trust_records: bool) -> Result<Vec<Slot>, Fault> {
        let source = self.program.source(variant);
        let key = self.key(&source, variant);
        let allowed_seconds = self.allowed.as_secs_f64();
        let stands =
            |record: &Recorded| record.fault.kind != Kind::BuildTimeout || record.allowed_seconds >= allowed_seconds;
        if let Some(record) =
            self.cache.as_ref().and_then(|cache| cache.failure(&key)).filter(|record| trust_records && stands(record))
        {
            self.build.quote("not tried again, since an earlier build recorded this", &record.log);
            self.build.from_cache = Some(true);
            return Err(Fault::new(record.fault.kind, format!("{} (recorded by an earlier build)", record.fault)));
        }

        let mut cached = self.cache.as_ref().and_then(|cache| cache.binary(&key));
        let mut save = self.cache.as_ref().is_some_and(|cache| !trust_records || !cache.is_unsavable(&key));
        loop {
            let (started, log_start) = (Instant::now(), self.build.log.len());
            self.build.from_cache = Some(cached.is_some());
            let how = if cached.is_some() { "from the cache" } else { "from source" };
            let save_as = (save && cached.is_none()).then_some(&key);
            let result = self.attempt(
                cached.clone().map_or_else(|| Code::Source(source.clone()), Code::Binary),
                variant,
                save_as,
            );
            let seconds = started.elapsed().as_secs_f64();
            let fault = match result {
                Ok(slots) => {
                    self.build.note(format_args!("built {how} and self-tested in {seconds:.2} s"));
                    return Ok(slots);
                }
                Err(fault) => fault,
            };
            self.build.note(format_args!("failed {how} after {seconds:.2} s: {fault}"));
            self.target.counters.faults.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            match self.stage {
                Stage::Opening => return Err(fault),
                Stage::Saving => {
                    self.cache.as_ref().map(|cache| cache.store_binary(&key, &[]));
                    save = false;
                }
                Stage::Testing if fault.kind == Kind::OutOfMemory && self.halvings < MAX_HALVINGS => {
                    self.halvings += 1;
                    self.build.note("trying again with half the memory");
                }
                _ if cached.take().is_some() => self.cache.iter().for_each(|cache| cache.remove(&key)),
                _ => {
                    // Some drivers compile at the first launch, so a hang there counts as the build's.
                    let will_recur = fault.kind == Kind::BuildTimeout
                        || self.stage == Stage::Compiling && matches!(fault.kind, Kind::Build | Kind::Crash);
                    if let Some(cache) = self.cache.as_ref().filter(|_| will_recur) {
                        let log = self.build.log[log_start..].to_owned();
                        cache.store_failure(&key, &Recorded { fault: fault.clone(), log, allowed_seconds }).ok();
                    }
                    return Err(fault);
                }
            }
        }
    }

    /// Each attempt has a new worker, since a failure may leave a driver in any state.
    fn attempt(&mut self, code: Code, variant: &Variant, save_as: Option<&Key>) -> Result<Vec<Slot>, Fault> {
        let deadline = Deadline::build(self.allowed);
        let running = self.open(deadline)?;
        let result = self.compile(&running, code, variant, deadline).and_then(|()| {
            let mut slots = self.allocate(&running, false, deadline)?;
            guarded(|| (self.program.self_test)(&mut slots[0]))?;
            // A driver may allocate a buffer only when a launch first uses it.
            for slot in &mut slots {
                slot.wipe()?;
                slot.starting = None;
            }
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
                worker
            }
        };
        let answer = worker.request(&Request::Open { device: index }, "creating a context", deadline);
        self.build.quote("the driver wrote", &worker.take_output());
        answer?.map_err(|failure| Fault::from_failure(&failure, Kind::Unusable))?;
        Ok(Arc::new(Running::new(worker, DeviceInfo { limits: halved(info.limits, self.halvings), ..info }, counters)))
    }

    fn compile(&mut self, running: &Running, code: Code, variant: &Variant, deadline: Deadline) -> Result<(), Fault> {
        self.stage = Stage::Compiling;
        let request = Request::Build { code, options: variant.options.into() };
        let answer = running.worker.request(&request, "building kernels", deadline)?;
        if let Ok(Reply::Built { log }) | Err(ufsecp_ipc::Failure { log, .. }) = &answer {
            self.build.quote("compiler log", log);
        }
        answer.map(drop).map_err(|failure| Fault::from_failure(&failure, Kind::Build))
    }

    /// The slots, with the table filled.
    fn allocate(&mut self, running: &Arc<Running>, timed: bool, deadline: Deadline) -> Result<Vec<Slot>, Fault> {
        self.stage = Stage::Testing;
        let table_words = (self.program.table_words)(&running.limits);
        let (count, room) = share_memory(self.program, &running.limits, table_words)?;
        let answer =
            running.worker.request(&Request::Table { words: table_words as u32 }, "allocating buffers", deadline)?;
        answer.map_err(|failure| Fault::from_failure(&failure, Kind::Unusable))?;
        // In service two full launches share the device. A timed slot stands for both.
        let is_doubled = timed && count > 2 && 8 * room.scratch.max(room.input) as u64 <= running.limits.max_allocation;
        let room = if is_doubled { room.map(|words| 2 * words) } else { room };
        let slots = (0..if timed { 1 } else { count }).map(|_| Slot::new(running, room, timed, deadline));
        let mut slots = slots.collect::<Result<Vec<_>, _>>()?;
        guarded(|| slots[0].run(self.program.fill_table).map(drop))?;
        Ok(slots)
    }

    fn save(&mut self, running: &Running, key: &Key) -> Result<(), Fault> {
        self.stage = Stage::Saving;
        let Some(cache) = &self.cache else { return Ok(()) };
        cache.remove(key);
        let problem =
            match running.worker.request(&Request::Binary, "saving the program", Deadline::build(self.allowed))? {
                Ok(Reply::Binary(binary)) => cache.store_binary(key, &binary).err().map(|error| error.to_string()),
                other => other.err().map(|failure| failure.message),
            };
        problem.inspect(|problem| self.build.note(format_args!("the build was not cached: {problem}")));
        Ok(())
    }
}

/// A program's launches panic when they outgrow a very small device.
fn guarded(launches: impl FnOnce() -> Result<(), Fault>) -> Result<(), Fault> {
    catch_unwind(AssertUnwindSafe(launches)).unwrap_or_else(|panic| Err(Fault::from_panic(Kind::Unusable, &*panic)))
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
