//! What the programs have in common: their variants, the arithmetic layers, the generator's table and inversion.

use k256::U256;
use k256::elliptic_curve::bigint::Encoding;
use ufsecp_cpu::{Form, generator};

use crate::device::{Launch, Limits, Variant};

/// From the fastest to the plainest.
pub const VARIANTS: &[Variant] = &[NVIDIA_PTX, INTEL_FLOAT, PORTABLE, PLAIN];
/// For a program that has too few registers to spare for floats.
pub const INTEGER_VARIANTS: &[Variant] = &[NVIDIA_PTX, PORTABLE, PLAIN];

const NVIDIA_PTX: Variant = Variant {
    name: "nvidia-ptx",
    defines: "#define USE_PTX",
    // Four groups then fit a compute unit.
    options: "-cl-std=CL1.2 -cl-nv-maxrregcount=128",
    needs: Some("cl_nv_device_attribute_query"),
    ..PORTABLE
};
const INTEL_FLOAT: Variant = Variant {
    name: "intel-float",
    defines: "#define USE_FLOAT",
    // From Ice Lake to Arc A, Intel's GPUs have neither doubles nor a 64-bit addition. The first name means Intel's
    // own driver. `cl_intel_subgroups` does not, since Rusticl can report it too.
    pays: |has| has.contains(&"cl_intel_device_attribute_query") && !has.contains(&"cl_khr_fp64"),
    ..PORTABLE
};
const PORTABLE: Variant =
    Variant { name: "portable", defines: "", options: "-cl-std=CL1.2", needs: None, pays: |_| true };
const PLAIN: Variant = Variant { name: "plain", defines: "#define PLAIN", options: "", ..PORTABLE };

/// What [`LAYERS`] needs.
pub const CONSTANTS: &[(&str, u32)] = &[("FORM_EVEN_Y", Form::EvenY as u32), ("FORM_ODD_Y", Form::OddY as u32)];

/// The source that every program starts with.
pub const LAYERS: &str = concat!(
    include_str!("../../../../kernels/limbs.cl"),
    include_str!("../../../../kernels/ptx.cl"),
    include_str!("../../../../kernels/limbs_ptx.cl"),
    include_str!("../../../../kernels/divide.cl"),
    include_str!("../../../../kernels/field.cl"),
    include_str!("../../../../kernels/lazy.cl"),
    include_str!("../../../../kernels/lazy_int.cl"),
    include_str!("../../../../kernels/lazy_float.cl"),
    include_str!("../../../../kernels/lazy_mul.cl"),
    include_str!("../../../../kernels/quick.cl"),
    include_str!("../../../../kernels/point.cl"),
    include_str!("../../../../kernels/quick_sum.cl"),
    include_str!("../../../../kernels/lazy_sum.cl"),
    include_str!("../../../../kernels/sha256.cl"),
    include_str!("../../../../kernels/invert.cl"),
    include_str!("../../../../kernels/generator.cl"),
);

/// The words of a field element.
pub const FE: usize = 8;
/// The work-group size that suits kernels with many registers.
pub const GROUP: usize = 128;

/// The `bits` argument of `generator_add`. A processor fills a table slowly and keeps only a small one in its cache.
pub fn window_bits(limits: &Limits) -> u32 {
    match (is_tiny(limits), limits.is_cpu) {
        (true, _) => 4,
        (false, true) => 8,
        (false, false) => 16,
    }
}

/// Whether the device has under 256 MB, as a simulator or an embedded GPU does.
pub fn is_tiny(limits: &Limits) -> bool {
    limits.memory_bytes / 4 < 64 << 20 || limits.max_allocation < 64 << 20
}

/// The size of the generator's table.
pub fn table_words(limits: &Limits) -> usize {
    let bits = window_bits(limits);
    ((256 / bits) << (bits - 1)) as usize * 2 * FE
}

/// One step for each window, so that none is long enough for a display's watchdog.
pub fn fill_table(launch: &mut Launch) {
    let bits = window_bits(launch.limits());
    let scalars: Vec<_> = (0..256).map(|i| U256::ONE.shl_vartime(i).to_be_bytes()).collect();
    let (powers, words) = launch.input(scalars.len() * 2 * FE);
    for (entry, power) in bytemuck::cast_slice_mut(words).iter_mut().zip(generator::multiply_var(&scalars)) {
        *entry = power.expect("the group's order is odd");
    }
    for window in 0..256 / bits {
        launch.step("generator_fill", 1 << (bits - 1), GROUP, &[powers, window, bits]);
    }
}

/// About how many work-items the device computes at one time.
pub fn lanes(limits: &Limits) -> usize {
    limits.compute_units.max(1) as usize * if limits.is_cpu || is_tiny(limits) { 1 } else { GROUP }
}

/// Adds a step that writes the inverses of `count` field elements at scratch offset `from` to scratch offset `to`.
/// Zero gives zero. The two arrays must not overlap.
pub fn invert(launch: &mut Launch, from: u32, to: u32, count: usize) {
    // An inversion is one long chain, so sharing it among more elements pays only once the device is full. Then other
    // launches are under way too, and use the lanes that this one leaves. So a full device shares each inversion
    // among more elements than its lanes require, up to `MOST_UNFORCED`. A longer chain would delay the launch.
    const MOST_UNFORCED: usize = 10;
    let to_fill = count.div_ceil(lanes(launch.limits()));
    let each = to_fill.saturating_pow(2).min(MOST_UNFORCED).max(to_fill).clamp(1, 64);
    launch.step("invert", count.div_ceil(each), GROUP, &[from, to, count as u32]);
}
