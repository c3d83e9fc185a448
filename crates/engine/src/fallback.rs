//! Counts the rows that fell back to the CPU, for `gpu_info()`.

use crate::device::{self, Program};
use crate::scheduler::Origin;
use crate::settings::Backend;

/// Takes a finished batch's numbers of rows, each with where its answers came from.
pub fn count(program: &Program, backend: Backend, parts: impl Iterator<Item = (usize, Origin)>) {
    let (mut on_cpu, mut redone) = (0, 0);
    for (rows, origin) in parts {
        on_cpu += if origin == Origin::Device { 0 } else { rows as u64 };
        redone += if origin == Origin::Redone { rows as u64 } else { 0 };
    }
    if backend != Backend::Cpu && on_cpu > 0 {
        device::count_fallback(program, on_cpu, redone);
    }
}
