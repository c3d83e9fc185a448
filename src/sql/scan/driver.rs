//! One execution of a scan. DuckDB's threads copy rows into batches and write out hits, and the engine does the rest.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use ufsecp_cpu::{Form, INVALID, MAX_WALLETS, Rows, reference};

use super::batch::{self, Batch, Limit, Tally};
use super::flights::{Collected, Flights};
use super::history::{Entry, ScanState};
use super::options::{Account, Options, Run};
use super::{Hit, Scanning};
use crate::duck::{Arguments, Database, Ending, Input, Output, Result, Stream, Type};
use ufsecp_engine::ops::scan::Scan;
use ufsecp_engine::scheduler::{Cores, Done, Job, Operation, Origin, Plan};
use ufsecp_engine::settings;
use ufsecp_engine::sync::lock;

/// How long a call works before DuckDB gets to look for a cancel.
const SLICE: Duration = Duration::from_millis(10);
/// How long a thread waits for one batch before it looks at the others.
const WAIT: Duration = Duration::from_millis(2);
/// An input with this many invalid tweaks and no valid one is a mistake, not data.
const ALL_INVALID: u64 = 32;

pub struct Driver<S: Scanning> {
    /// Dropped before the job.
    flights: Flights,
    job: Job,
    account: Account,
    threads: usize,
    setup: Mutex<S::Setup>,
    prepared: OnceLock<S>,
    admitted: AtomicBool,
    has_ended: AtomicBool,
    /// Held while a row that is over a batch's limit is copied, so that only one at a time passes the window.
    large_row: Mutex<()>,
    /// How many tweaks were invalid, and the first of them.
    invalid: Mutex<(u64, Vec<u8>)>,
}

pub struct Local<S: Scanning> {
    filling: Option<Batch>,
    /// A collected batch with the hits still to write, the next one last.
    landed: Option<(Batch, Vec<Hit>)>,
    emitting: S::Emitting,
}

impl<S: Scanning> Default for Local<S> {
    fn default() -> Self {
        Self { filling: None, landed: None, emitting: S::Emitting::default() }
    }
}

impl<S: Scanning> Stream for Driver<S> {
    type Local = Local<S>;

    const INPUT: &'static [&'static str] = &batch::COLUMNS;

    fn check(arguments: &Arguments, input: &[Type]) -> Result<()> {
        Options::parse(arguments)?;
        batch::check_columns(input, S::LENIENT)
    }

    fn start(arguments: &Arguments, input: &[Type], database: Database) -> Result<Self> {
        let Options { backend, batch_size, total_rows, strict } = Options::parse(arguments)?;
        let account = Account { entry: Entry::begin(backend, total_rows), strict };
        let run = Run { arguments, kernel: settings::current().kernel(), account: &account };
        let setup = S::setup(&arguments.positional, &input[3], &run)
            .inspect_err(|error| account.entry.fail(&error.to_string()))?;
        let cores = Cores { database: database.id(), threads: database.threads() };
        Ok(Self {
            flights: Flights::new(),
            job: Job::new(Plan { backend, batch_size, cores }),
            account,
            threads: cores.threads,
            setup: Mutex::new(setup),
            prepared: OnceLock::new(),
            admitted: AtomicBool::new(false),
            has_ended: AtomicBool::new(false),
            large_row: Mutex::new(()),
            invalid: Mutex::default(),
        })
    }

    fn feed(&self, local: &mut Local<S>, input: &mut Input, output: &mut Output) -> Result<bool> {
        if self.has_ended.load(Ordering::Relaxed) && self.has_ended.swap(false, Ordering::Relaxed) {
            self.account.entry.change_state(ScanState::Running);
        }
        let Some(scan) = self.ready()? else { return Ok(false) };
        let deadline = Instant::now() + SLICE;
        while self.emit(scan, local, output, deadline)? {
            if input.is_empty() {
                return Ok(true);
            }
            if Instant::now() > deadline {
                break;
            }
            // A batch that is begun is finished whatever the window, so a thread holds up to one beyond it.
            let may_read = local.filling.is_some() || self.flights.has_room();
            if may_read {
                self.read(scan, local, input)?;
            }
            match self.flights.collect(if may_read { Duration::ZERO } else { WAIT }) {
                Collected::Landed(batch, answers) => local.landed = Some(self.account_for(batch, &answers)?),
                Collected::NotYet => {}
                Collected::Nothing => std::thread::sleep(WAIT / 4),
            }
        }
        Ok(false)
    }

    fn hand_over(&self, local: &mut Local<S>) -> Result<bool> {
        let Some(scan) = self.ready()? else { return Ok(false) };
        self.submit(scan, local);
        Ok(true)
    }

    fn drain(&self, local: &mut Local<S>, output: &mut Output) -> Result<bool> {
        let Some(scan) = self.ready()? else { return Ok(false) };
        let deadline = Instant::now() + SLICE;
        while self.emit(scan, local, output, deadline)? && Instant::now() < deadline {
            match self.flights.collect(WAIT) {
                Collected::Landed(batch, answers) => local.landed = Some(self.account_for(batch, &answers)?),
                Collected::NotYet => {}
                Collected::Nothing => return Ok(true),
            }
        }
        Ok(false)
    }

    fn end(&self, ending: Ending) -> Result<()> {
        // A prepared statement keeps this state until it runs again, so its memory is given back now.
        self.flights.abandon();
        batch::trim_spares();
        self.note_fallback();
        self.has_ended.store(true, Ordering::Relaxed);
        let (invalid, example) = &*lock(&self.invalid);
        let valid = self.account.entry.count(|counts| counts.cpu + counts.gpu);
        if ending == Ending::Complete && *invalid >= ALL_INVALID && valid == 0 {
            return Err(format!(
                "all {invalid} tweaks in the input are invalid: the first {}. The usual causes are byte order \
                 (a 64-byte point is x, then y, each little-endian), hex text that needs unhex(), and column order ({})",
                diagnose(example),
                batch::COLUMNS.join(", ")
            )
            .into());
        }
        self.account.entry.change_state(if ending == Ending::Stopped {
            ScanState::Stopped
        } else {
            ScanState::Finished
        });
        Ok(())
    }

    fn failed(&self, error: &str) {
        self.account.entry.fail(error);
    }
}

impl<S: Scanning> Driver<S> {
    /// The function, once it is prepared and the engine takes its batches. Each call works or waits for one slice.
    fn ready(&self) -> Result<Option<&S>> {
        if self.prepared.get().is_none() {
            // Threads that queued for the lock would each run a slice before they saw a cancel.
            let Ok(mut setup) = self.setup.try_lock() else {
                std::thread::sleep(WAIT / 20);
                return Ok(None);
            };
            if self.prepared.get().is_none()
                && let Some(scan) = S::prepare(&mut setup, Instant::now() + SLICE)?
            {
                let _ = self.prepared.set(scan);
            }
        }
        let Some(scan) = self.prepared.get() else { return Ok(None) };
        if !self.admitted.load(Ordering::Relaxed) {
            if !self.job.admit(&*scan.operations(&Rows::default())[0], SLICE)? {
                return Ok(None);
            }
            self.admitted.store(true, Ordering::Relaxed);
        }
        Ok(Some(scan))
    }

    /// Batches of costly rows are shorter, so that progress moves. All threads' unfinished ones hold about 48 MB.
    fn limit(&self, scan: &S) -> Limit {
        let cost: f64 = scan.operations(&Rows::default()).iter().map(|operation| operation.cost()).sum();
        Limit {
            rows: ((65_536.0 / cost) as usize).next_power_of_two().clamp(1024, 8192),
            bytes: ((48 << 20) / self.threads).clamp(16 << 10, 2 << 20),
        }
    }

    /// Copies some input, and submits the batch if that fills it.
    fn read(&self, scan: &S, local: &mut Local<S>, input: &mut Input) -> Result<()> {
        let (batch, limit) = (local.filling.get_or_insert_with(Batch::recycled), self.limit(scan));
        let (mut tally, mut is_full, mut turn) = (Tally::default(), false, None);
        input.take(|chunk| {
            tally = batch.read(scan, chunk, limit, false)?;
            if tally.taken == 0 && tally.met_large_row {
                turn = Some(lock(&self.large_row));
                if self.flights.has_room() {
                    tally = batch.read(scan, chunk, limit, true)?;
                }
            }
            is_full = tally.taken < chunk.rows() || batch.rows.len() >= limit.rows || turn.is_some();
            Ok(tally.taken)
        })?;
        if is_full {
            self.submit(scan, local);
        }
        drop(turn);

        self.account.entry.count(|counts| {
            counts.read += tally.taken as u64;
            counts.finished += tally.skipped;
            counts.invalid += tally.malformed_tweaks + tally.flawed;
        });
        if let Some((cell, height)) = tally.flaw {
            let problem = format!("{} has {cell} that cannot be read", a_row(height));
            self.account.complain(
                cell,
                &problem,
                "the rest of such a row is scanned, and it counts in rows_invalid",
            )?;
        }
        tally.example.map_or(Ok(()), |(example, height)| self.note_invalid(tally.malformed_tweaks, example, height))
    }

    fn submit(&self, scan: &S, local: &mut Local<S>) {
        match local.filling.take() {
            Some(batch) if batch.rows.is_empty() => batch.recycle(),
            Some(batch) => self.flights.submit(&self.job, scan.operations(&batch.rows), batch),
            None => {}
        }
    }

    /// Counts a batch's rows, once however many operations ran, and finds its hits.
    fn account_for(&self, batch: Batch, answers: &[Done<Scan>]) -> Result<(Batch, Vec<Hit>)> {
        let (mut hits, mut invalid) = (Vec::new(), Vec::new());
        for (operation, done) in answers.iter().enumerate() {
            // Nearly every answer is 0, and a group of them is tested at once.
            let groups = done.answers.chunks(64).zip((0..).step_by(64));
            let groups = groups.filter(|(group, _)| group.iter().fold(0, |all, answer| all | answer) != 0);
            for (&answer, row) in groups.flat_map(|(group, first)| group.iter().zip(first..)) {
                if answer & INVALID == 0 {
                    let wallets = (0..MAX_WALLETS).filter(|wallet| answer >> wallet & 1 == 1);
                    hits.extend(wallets.map(|wallet| Hit { row, operation, wallet }));
                } else if operation == 0 {
                    invalid.push(row);
                }
            }
        }
        hits.sort_unstable_by(|a, b| b.cmp(a));

        let invalid_before = |end: usize| invalid.partition_point(|&row| row < end);
        self.account.entry.count(|counts| {
            counts.finished += batch.rows.len() as u64;
            counts.invalid += invalid.iter().filter(|&&row| !batch.is_flawed(row)).count() as u64;
            for (rows, origin) in &answers[0].origins {
                let valid = (rows.len() - (invalid_before(rows.end) - invalid_before(rows.start))) as u64;
                *(if *origin == Origin::Device { &mut counts.gpu } else { &mut counts.cpu }) += valid;
                counts.redone += if *origin == Origin::Redone { valid } else { 0 };
            }
        });
        if answers[0].origins.iter().any(|(_, origin)| *origin == Origin::Redone) {
            self.note_fallback();
        }
        if let Some(&row) = invalid.first() {
            self.note_invalid(invalid.len() as u64, batch.tweak(row), batch.height(row).map(i128::from))?;
        }
        Ok((batch, hits))
    }

    /// Returns whether every hit that this thread holds is written.
    fn emit(&self, scan: &S, local: &mut Local<S>, output: &mut Output, deadline: Instant) -> Result<bool> {
        let Some((batch, hits)) = &mut local.landed else { return Ok(true) };
        let before = output.rows();
        while let Some(&hit) = hits.last().filter(|_| !output.is_full()) {
            if !scan.emit(batch, hit, &mut local.emitting, output, deadline)? {
                break;
            }
            local.emitting = S::Emitting::default();
            hits.pop();
            if Instant::now() > deadline {
                break;
            }
        }
        self.account.entry.count(|counts| counts.matches += (output.rows() - before) as u64);
        if let Some((batch, _)) = local.landed.take_if(|(_, hits)| hits.is_empty()) {
            batch.recycle();
        }
        Ok(local.landed.is_none())
    }

    fn note_invalid(&self, count: u64, example: Vec<u8>, height: Option<i128>) -> Result<()> {
        let mut invalid = lock(&self.invalid);
        invalid.0 += count;
        if invalid.0 > count && !self.account.strict {
            return Ok(());
        }
        let problem = format!("{} has an invalid tweak: it {}", a_row(height), diagnose(&example));
        invalid.1 = example;
        self.account.complain("tweak", &problem, "such rows are skipped, and counted in rows_invalid")
    }

    fn note_fallback(&self) {
        if let Some(reason) = self.job.fallback() {
            self.account.entry.warn("fallback", reason);
        }
    }
}

fn a_row(height: Option<i128>) -> String {
    height.map_or_else(|| "a row with a NULL height".into(), |height| format!("a row at height {height}"))
}

/// What is wrong with an invalid tweak. Its bytes are not shown: in the wrong column there can be anything.
fn diagnose(tweak: &[u8]) -> String {
    match tweak.len() {
        0 => "is empty, or is text that is not hex".into(),
        32.. if tweak.iter().all(u8::is_ascii_hexdigit) => "looks like hex text".into(),
        64 if tweak.try_into().is_ok_and(is_big_endian_point) => "is on the curve only when read big-endian".into(),
        33 | 64 | 65 => "is not a point of the curve".into(),
        1024.. => "has a wrong length (over 1,000 bytes, not 33, 64 or 65)".into(),
        length => format!("has a wrong length ({length} bytes, not 33, 64 or 65)"),
    }
}

/// Whether a raw point is on the curve once each coordinate, or the whole, is reversed.
pub fn is_big_endian_point(mut raw: [u8; 64]) -> bool {
    raw.reverse();
    let whole = raw;
    raw.rotate_left(32);
    [raw, whole].iter().any(|raw| reference::decode(raw, Form::Full).is_some())
}
