//! A set of kernels that is built, tested and run as one.

use ufsecp_ipc::{Limits, PROOF_LANES};

use super::fault::Fault;
use super::launch::{Launch, Size};
use super::slot::Slot;

/// Each program gets a worker process of its own on each device, so that one build never holds up another.
pub struct Program {
    /// Names it in messages and in the cache.
    pub name: &'static str,
    /// Values that the kernels share with Rust, in groups. Each becomes a `#define`.
    pub constants: &'static [&'static [(&'static str, u32)]],
    /// The files of `kernels/` that follow `prelude.cl`, in order.
    pub sources: &'static [&'static str],
    /// Tried in order until one builds and passes the self-test.
    pub variants: &'static [Variant],
    /// How many launches may be in flight on one device.
    pub slots: usize,
    /// The buffers of each slot. A small device gets a fraction of this.
    pub slot_size: Size,
    /// The words of the table that all slots share.
    pub table_words: fn(&Limits) -> usize,
    /// Adds the steps that fill the table. It runs before the self-test, and again after a launch was damaged.
    pub fill_table: fn(&mut Launch),
    /// Launches of every kernel, at production loop length, compared with known answers.
    pub self_test: fn(&mut Slot) -> Result<(), Fault>,
}

/// One way to build a program.
#[derive(Clone, Copy, Debug)]
pub struct Variant {
    /// As `gpu_info()` shows it.
    pub name: &'static str,
    /// Source text that goes before everything else.
    pub defines: &'static str,
    /// For `clBuildProgram`.
    pub options: &'static str,
    /// The variant is tried only on a device that reports this OpenCL extension.
    pub needs: Option<&'static str>,
    /// Whether it is worth trying on a device with these extensions. On others it runs only when it is named.
    pub pays: fn(&[&str]) -> bool,
}

impl Program {
    /// The whole text that a driver compiles.
    pub fn source(&self, variant: &Variant) -> String {
        let constants = self.constants.iter().copied().flatten().chain(&[("PROOF_LANES", PROOF_LANES as u32)]);
        let constants: String = constants.map(|(name, value)| format!("#define {name} {value:#x}u\n")).collect();
        let head = [
            variant.defines,
            &constants,
            include_str!("../../../../kernels/prelude.cl"),
            include_str!("../../../../kernels/launch.cl"),
        ];
        [&head, self.sources].concat().join("\n")
    }
}
