//! `gpu_self_test`, `gpu_benchmark` and `ufsecp_duckdb`.

use std::sync::mpsc::{self, RecvTimeoutError};

use crate::duck::{self, Arguments, FunctionRegistry, Query, Result, Row, Table, Type};
use crate::row;
use crate::sql::catalog::DEVICES;
use ufsecp_engine::device::{self, Fault, Report, Slot, State};
use ufsecp_engine::ops::diagnostics::{SUITES, Speed, Suite, Trial};
use ufsecp_engine::ops::{scan, shared};

pub fn register(registry: &mut FunctionRegistry) -> Result<()> {
    let findings = |_: &_, _: &_| Ok(duck::findings().into_iter().map(|(name, value)| row![name, value]).collect());
    let table = Table::new("ufsecp_duckdb")
        .about(
            DEVICES,
            "What the extension has learnt about this DuckDB, for a bug report.",
            "SELECT value FROM ufsecp_duckdb() WHERE name = 'subquery scans';\n\
             -- => available",
        )
        .column("name", Type::Varchar)
        .column("value", Type::Varchar);
    registry.table(table, findings)?;
    let of_trials = |name| {
        let table = Table::new(name)
            .named("variant", Type::Varchar)
            .column("id", Type::Integer)
            .column("device", Type::Varchar);
        table.column("variant", Type::Varchar).column("program", Type::Varchar).column("name", Type::Varchar)
    };
    let table = of_trials("gpu_self_test")
        .about(
            DEVICES,
            "Tests the arithmetic of every selected device against an independent library. It can take minutes.",
            "SELECT bool_and(passed) FROM gpu_self_test(variant := 'portable');\n\
             -- => true",
        )
        .column("passed", Type::Boolean)
        .column("cases", Type::BigInt)
        .column("error", Type::Varchar);
    registry.table(table, self_test)?;
    let table = of_trials("gpu_benchmark")
        .about(
            DEVICES,
            "Times the kernels alone on every selected device, without transfers or SQL. It can take minutes.",
            "SELECT name, rows_per_second FROM gpu_benchmark(variant := 'portable');",
        )
        .column("rows_per_second", Type::Double)
        .column("launch_rows", Type::BigInt)
        .column("step_milliseconds", Type::Varchar)
        .column("error", Type::Varchar);
    registry.table(table, benchmark)
}

fn self_test(arguments: &Arguments, query: &Query) -> Result<Vec<Row>> {
    run(arguments, query, |suite| suite.checks, |cases| row![cases.is_some(), cases.map(|&cases| cases as u64)])
}

fn benchmark(arguments: &Arguments, query: &Query) -> Result<Vec<Row>> {
    let figures = |speed: Option<&Speed>| {
        row![speed.map(Speed::rows_per_second), speed.map(|speed| speed.rows as u64), speed.map(Speed::profile)]
    };
    run(arguments, query, |suite| suite.benchmarks, figures)
}

/// Runs the `trials` of each suite, and makes `columns` of each result.
///
/// Builds and launches block, so they run on a thread of their own, which stops after the trial that a cancel meets.
fn run<T>(
    arguments: &Arguments,
    query: &Query,
    trials: fn(&Suite) -> &'static [Trial<T>],
    columns: fn(Option<&T>) -> Row,
) -> Result<Vec<Row>> {
    let names: Vec<_> = shared::VARIANTS.iter().map(|variant| variant.name).collect();
    let find = |name: &str| {
        let known = names.iter().copied().find(|known| known.eq_ignore_ascii_case(name.trim()));
        known.ok_or_else(|| format!("variant must be one of {}, got '{name}'", names.join(", ")))
    };
    let named = arguments.text("variant").map(find).transpose()?;
    query.wait(|slice| device::start(&scan::PROGRAM, slice))?;
    let mut devices = device::reports(&scan::PROGRAM);
    devices.retain(|report| report.id.is_some() && !matches!(report.state, State::NotSelected | State::Unsupported));
    if devices.is_empty() {
        return Err(format!("no device is selected: {}. See gpu_info()", device::summary(&scan::PROGRAM)).into());
    }

    let (sender, receiver) = mpsc::sync_channel(0);
    let try_device = move |device: Report| {
        let id = device.id?;
        for suite in SUITES.iter().filter(|suite| !trials(suite).is_empty()) {
            let wanted = suite.program.variants.iter().filter(|variant| named.is_none_or(|name| name == variant.name));
            for variant in wanted.filter(|variant| device::offers(id, variant, named.is_some())) {
                let mut slot = Slot::open(id, suite.program, variant);
                for &(name, trial) in trials(suite) {
                    let outcome = slot.as_mut().map_err(|fault| Fault::clone(fault)).and_then(trial);
                    let subject = row![id, device.device.clone(), variant.name, suite.program.name, name];
                    let error = row![outcome.as_ref().err().map(Fault::to_string)];
                    sender.send([subject, columns(outcome.as_ref().ok()), error].concat()).ok()?;
                }
            }
        }
        Some(())
    };
    let try_all = move || devices.into_iter().try_for_each(try_device);
    let thread = std::thread::Builder::new().name("ufsecp-trials".into()).spawn(try_all)?;
    let mut rows = Vec::new();
    query
        .wait(|slice| receiver.recv_timeout(slice).map(|row| rows.push(row)) == Err(RecvTimeoutError::Disconnected))?;
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    // No rows would look like no failures.
    if rows.is_empty() { Err("no selected device can run this variant".into()) } else { Ok(rows) }
}
