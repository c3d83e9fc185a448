//! Every program, with the checks and the benchmarks that run on a device of the user's own.

use super::curve::{self, Formula};
use super::trial::measure;
pub use super::trial::{Speed, Trial};
use super::{primitives, scan};
use crate::device::{Fault, Program, Slot};
use crate::scheduler::Operation;

/// The one list of programs. The compiler gates fail on a kernel file that none of these includes.
pub static SUITES: &[Suite] = &[
    Suite { program: &primitives::PROGRAM, checks: primitives::CHECKS, benchmarks: &[] },
    Suite { program: &scan::PROGRAM, checks: scan::CHECKS, benchmarks: scan::BENCHMARKS },
    Suite {
        program: &curve::PROGRAM,
        checks: &[("every formula", known_formulas)],
        benchmarks: &[
            ("ECDSA verify", |slot| formula(Formula::Quotient, slot)),
            ("Schnorr verify", |slot| formula(Formula::Combination, slot)),
            ("pubkey_create", |slot| formula(Formula::Base, slot)),
            ("tweak_mul", |slot| formula(Formula::Multiple, slot)),
        ],
    },
];

fn known_formulas(slot: &mut Slot) -> Result<usize, Fault> {
    (curve::PROGRAM.self_test)(slot)?;
    let kernels = Formula::ALL.into_iter().filter_map(|formula| formula.operation().kernels());
    Ok(kernels.map(|kernels| kernels.known_answers().answers.len()).sum())
}

fn formula(formula: Formula, slot: &mut Slot) -> Result<Speed, Fault> {
    measure(&**formula.operation(), &curve::ordinary(formula, 2048), slot)
}

/// One program's trials.
pub struct Suite {
    /// What the slot must have built.
    pub program: &'static Program,
    /// Each compares the device with k256 and returns how many cases agreed.
    pub checks: &'static [Trial<usize>],
    /// Each times the program's kernels.
    pub benchmarks: &'static [Trial<Speed>],
}
