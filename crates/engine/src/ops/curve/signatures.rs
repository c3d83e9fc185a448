//! ECDSA and BIP-340. The engine computes each signature's point R, and the verdict is reached here: a device is
//! never asked whether a signature is valid.

use std::sync::LazyLock;

use k256::ecdsa::Signature;
use k256::elliptic_curve::Curve;
use k256::elliptic_curve::bigint::{CheckedAdd, Encoding, U256};
use sha2::{Digest, Sha256};
use ufsecp_cpu::Form;
use ufsecp_cpu::sums::ScalarBytes;
use ufsecp_cpu::sums::reference::reduce;

use super::operation::Formula;
use super::vector::{Operands, Points, Rows, Vector, for_each, points, verdicts};
use crate::scheduler::NoDevice;
use ufsecp_cpu::encoding::{self, has_even_y, is_high, nonzero_scalar_bytes, scalar_bytes, tagged, x, x_only};

/// Reads r and s, both from 1 to n - 1.
fn compact(signature: &[u8]) -> Option<(ScalarBytes, ScalarBytes)> {
    let (r, s) = signature.split_at_checked(32)?;
    nonzero_scalar_bytes(r).zip(nonzero_scalar_bytes(s))
}

/// The same from strict DER. The look at the first byte spares most compact signatures the parser.
fn der(signature: &[u8]) -> Option<(ScalarBytes, ScalarBytes)> {
    let (r, s) = signature.starts_with(&[0x30]).then(|| Signature::from_der(signature))?.ok()?.split_bytes();
    Some((r.into(), s.into()))
}

/// Verifies rows of public key, hash and signature: valid when the x of `(hash G + r key) / s` is r modulo n.
pub fn ecdsa_verify(rows: impl Rows<3>, allow_high_s: impl Fn(usize) -> bool) -> Result<Vec<bool>, NoDevice> {
    let count = rows.count();
    let mut vector = Vector::new(Formula::Quotient.operation(), count);
    for_each(rows, |row, [key, hash, signature]| {
        let (point, base) = (Some(encoding::point(key)?), Some(hash.try_into().ok()?));
        // 64 bytes can be read both ways.
        for (r, s) in [compact(signature), der(signature)].into_iter().flatten() {
            if !is_high(&s) || allow_high_s(row) {
                vector.push(Operands { point, base, scalar: Some(r), divisor: Some(s) }, (row, r));
            }
        }
        Some(())
    });
    verdicts(vector, count, |point, r| x(point) == *r || reduce(&x(point)) == reduce(r))
}

/// The signer's key for rows of hash and (r, s, v): `(s R - hash G) / r`.
pub fn ecdsa_recover(rows: impl Rows<2>) -> Result<Points, NoDevice> {
    points(Formula::Quotient.operation(), rows, |[hash, signature]| {
        let (v, signature) = signature.split_last()?;
        let (r, s) = compact(signature)?;
        let id = match v {
            0..=3 => *v,
            27..=30 => v - 27,
            _ => return None,
        };
        // Bit 1 says that R's x is r + n. An x of p or more is no point, which the engine finds out.
        let above = if id & 2 == 0 { U256::ZERO } else { k256::Secp256k1::ORDER };
        let x = Option::<U256>::from(U256::from_be_bytes(r).checked_add(&above))?;
        Some(Operands {
            point: x_only(&x.to_be_bytes(), if id & 1 == 0 { Form::EvenY } else { Form::OddY }),
            scalar: Some(s),
            base: Some((-reduce(hash.try_into().ok()?)).to_bytes().into()),
            divisor: Some(r),
        })
    })
}

/// Verifies rows of x-only key, message and signature: valid when `s G - e key` has the x r and an even y.
pub fn schnorr_verify(rows: impl Rows<3>) -> Result<Vec<bool>, NoDevice> {
    static CHALLENGE: LazyLock<Sha256> = LazyLock::new(|| tagged(b"BIP0340/challenge"));
    let count = rows.count();
    let mut vector = Vector::new(Formula::Combination.operation(), count);
    for_each(rows, |row, [key, message, signature]| {
        let (r, s) = signature.split_first_chunk::<32>()?;
        // The odd y negates the key.
        let (point, base) = (Some(x_only(key, Form::OddY)?), Some(scalar_bytes(s)?));
        let e = CHALLENGE.clone().chain_update(r).chain_update(key).chain_update(message).finalize();
        vector.push(Operands { point, base, scalar: Some(e.into()), divisor: None }, (row, *r));
        Some(())
    });
    verdicts(vector, count, |point, r| has_even_y(point) && x(point) == *r)
}
