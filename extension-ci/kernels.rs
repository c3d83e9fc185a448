//! Writes out the programs' sources, and runs edited copies of them. For the compiler gates and for tuning.
//!
//! ```text
//! kernels dump FOLDER      writes PROGRAM.VARIANT.cl, the whole text that a driver compiles
//! kernels start FILE...    builds each file on the first selected device and runs its program's self-test
//! kernels check FILE...    runs the checks of gpu_self_test() on each
//! kernels bench FILE...    runs the cases of gpu_benchmark() on each
//! ```
//!
//! A file's name starts with `PROGRAM.VARIANT.`, and the variant gives the build options, unless the file starts with
//! a line such as `// options: -cl-nv-maxrregcount=96`.

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use ufsecp_engine::device::{self, Fault, Program, Slot, State, Variant};
use ufsecp_engine::ops::diagnostics::{SUITES, Suite, Trial};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let outcomes = match &arguments[..] {
        [command, folder] if command == "dump" => vec![dump(Path::new(folder))],
        [command, files @ ..] if ["start", "check", "bench"].contains(&command.as_str()) => {
            files.iter().map(|file| run(command, Path::new(file))).collect()
        }
        _ => vec![Err("usage: kernels dump FOLDER | kernels start|check|bench FILE...".into())],
    };
    let failures = outcomes.into_iter().filter_map(Result::err).inspect(|error| eprintln!("{error}")).count();
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn builds() -> impl Iterator<Item = (String, &'static Suite, &'static Variant)> {
    let variants = SUITES.iter().flat_map(|suite| suite.program.variants.iter().map(move |variant| (suite, variant)));
    variants.map(|(suite, variant)| (format!("{}.{}.", suite.program.name, variant.name), suite, variant))
}

fn dump(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    for (stem, suite, variant) in builds() {
        std::fs::write(folder.join(stem + "cl"), suite.program.source(variant))?;
    }
    Ok(())
}

/// Finds the devices without building any of the real programs.
static EMPTY: Program = Program {
    name: "empty",
    constants: &[],
    sources: &[],
    variants: &[],
    slots: 1,
    slot_size: device::Size { input: 0, scratch: 0, output: 0 },
    table_words: |_| 0,
    fill_table: |_| (),
    self_test: |_| Ok(()),
};

fn run(command: &str, file: &Path) -> Result<()> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let build = builds().find(|(stem, ..)| name.starts_with(stem));
    let (_, suite, variant) = build.ok_or_else(|| format!("{name} does not start with a program and a variant"))?;
    // The file takes the place of all the built-in text.
    let defines = (std::fs::read_to_string(file)? + "\n#if 0").leak() as &str;
    let options = defines.lines().next().and_then(|line| line.strip_prefix("// options:")).unwrap_or(variant.options);
    let program = Box::leak(Box::new(Program { sources: &["#endif"], ..*suite.program }));

    while !device::start(&EMPTY, Duration::from_secs(1)) {}
    let mut selected = device::reports(&EMPTY).into_iter().filter(|report| report.state != State::NotSelected);
    let (id, device) = selected.find_map(|report| report.id.zip(report.device)).ok_or("no device is selected")?;
    let started = Instant::now();
    let mut slot = Slot::open(id, program, &Variant { defines, options, needs: None, ..*variant })?;
    println!("{name}: built on {device} in {:.1?}", started.elapsed());
    match command {
        "start" => Ok((program.self_test)(&mut slot)?),
        "check" => trials(suite.checks, &mut slot, |cases| format!("{cases} cases")),
        _ => trials(suite.benchmarks, &mut slot, |speed| {
            format!("{:.4}M rows/s, {} rows: {}", speed.rows_per_second() / 1e6, speed.rows, speed.profile())
        }),
    }
}

fn trials<T>(trials: &[Trial<T>], slot: &mut Slot, describe: fn(T) -> String) -> Result<()> {
    for (name, trial) in trials {
        println!("  {name}: {}", describe(trial(slot).map_err(|fault: Fault| format!("{name}: {fault}"))?));
    }
    Ok(())
}
