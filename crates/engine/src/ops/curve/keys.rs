//! Functions from keys to keys.

use std::sync::LazyLock;

use sha2::{Digest, Sha256};
use ufsecp_cpu::Form;

use super::operation::{Formula, WHOLE};
use super::secret;
use super::vector::{Operands, Points, Rows, points};
use crate::scheduler::NoDevice;
use crate::settings;
use ufsecp_cpu::encoding::{self, nonzero_scalar_bytes, scalar_bytes, tagged, x_only};

/// `secret * G`, in constant time on the CPU unless the `variable_time` setting is on.
pub fn create(rows: impl Rows<1>) -> Result<Points, NoDevice> {
    if !settings::current().variable_time {
        return Ok(secret::create(rows));
    }
    points(Formula::Base.operation(), rows, |[secret]| {
        Some(Operands { base: Some(nonzero_scalar_bytes(secret)?), ..Operands::default() })
    })
}

/// `scalar * point`, in constant time on the CPU unless the `variable_time` setting is on.
pub fn tweak_mul(rows: impl Rows<2>) -> Result<Points, NoDevice> {
    if !settings::current().variable_time {
        return Ok(secret::multiply(rows));
    }
    points(Formula::Multiple.operation(), rows, |[point, scalar]| {
        Some(Operands {
            point: Some(encoding::point(point)?),
            scalar: Some(nonzero_scalar_bytes(scalar)?),
            ..Operands::default()
        })
    })
}

/// `point + scalar * G`.
pub fn tweak_add(rows: impl Rows<2>) -> Result<Points, NoDevice> {
    points(Formula::Shift.operation(), rows, |[point, scalar]| {
        Some(Operands {
            point: Some(encoding::point(point)?),
            base: Some(scalar_bytes(scalar)?),
            ..Operands::default()
        })
    })
}

/// The point itself, checked and with its y. An x-only key has the even y.
pub fn decode(rows: impl Rows<1>) -> Result<Points<WHOLE>, NoDevice> {
    points(Formula::Decode.whole_operation(), rows, |[point]| {
        Some(Operands { point: Some(encoding::point(point).or(x_only(point, Form::EvenY))?), ..Operands::default() })
    })
}

/// BIP-341's output key for an x-only key and a Merkle root, which is empty for none.
pub fn taproot_output_key(rows: impl Rows<2>) -> Result<Points, NoDevice> {
    static TAP_TWEAK: LazyLock<Sha256> = LazyLock::new(|| tagged(b"TapTweak"));
    points(Formula::Shift.operation(), rows, |[key, root]| {
        let point = x_only(key, Form::EvenY).filter(|_| matches!(root.len(), 0 | 32))?;
        let tweak = TAP_TWEAK.clone().chain_update(key).chain_update(root).finalize();
        Some(Operands { point: Some(point), base: Some(scalar_bytes(&tweak)?), ..Operands::default() })
    })
}
