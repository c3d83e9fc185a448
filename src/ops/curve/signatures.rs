//! ECDSA and BIP-340. The engine computes each signature's point R, and the verdict is reached here: a device is
//! never asked whether a signature is valid.

use std::sync::LazyLock;

use k256::Scalar;
use k256::ecdsa::Signature;
use k256::elliptic_curve::bigint::{CheckedAdd, Encoding, U256};
use k256::elliptic_curve::scalar::IsHigh;
use k256::elliptic_curve::{Curve, PrimeField};
use sha2::{Digest, Sha256};
use ufsecp_cpu::Form;
use ufsecp_cpu::sums::ScalarBytes;
use ufsecp_cpu::sums::reference::reduce;

use super::encoding::{self, has_even_y, scalar_bytes, tagged, x, x_only};
use super::operation::Formula;
use super::vector::{Operands, Points, Rows, Vector, for_each, points};
use crate::engine::NoDevice;

fn bytes(scalar: &Scalar) -> ScalarBytes {
    scalar.to_repr().into()
}

/// Verifies rows of public key, hash and signature: valid when the x of `(hash G + r key) / s` is r modulo n.
pub fn ecdsa_verify(rows: impl Rows<3>, allow_high_s: impl Fn(usize) -> bool) -> Result<Vec<bool>, NoDevice> {
    let mut valid = vec![false; rows.count()];
    let mut vector = Vector::new(Formula::Quotient, rows.count());
    for_each(rows, |row, [key, hash, signature]| {
        let (point, base) = (Some(encoding::point(key)?), Some(hash.try_into().ok()?));
        // 64 bytes can be read both ways.
        for signature in [Signature::from_slice(signature), Signature::from_der(signature)].into_iter().flatten() {
            let (r, s) = signature.split_scalars();
            if !bool::from(s.is_high()) || allow_high_s(row) {
                vector.push(Operands { point, base, scalar: Some(bytes(&r)), divisor: Some(bytes(&s)) }, (row, *r));
            }
        }
        Some(())
    });
    vector.run(|(row, r), point| valid[row] |= reduce(&x(point)) == r)?;
    Ok(valid)
}

/// The signer's key for rows of hash and (r, s, v): `(s R - hash G) / r`.
pub fn ecdsa_recover(rows: impl Rows<2>) -> Result<Points, NoDevice> {
    points(Formula::Quotient, rows, |[hash, signature]| {
        let (v, compact) = signature.split_last()?;
        let (r, s) = Signature::from_slice(compact).ok()?.split_scalars();
        let id = match v {
            0..=3 => *v,
            27..=30 => v - 27,
            _ => return None,
        };
        // Bit 1 says that R's x is r + n. An x of p or more is no point, which the engine finds out.
        let above = if id & 2 == 0 { U256::ZERO } else { k256::Secp256k1::ORDER };
        let x = Option::<U256>::from(U256::from(*r).checked_add(&above))?;
        Some(Operands {
            point: x_only(&x.to_be_bytes(), if id & 1 == 0 { Form::EvenY } else { Form::OddY }),
            scalar: Some(bytes(&s)),
            base: Some(bytes(&-reduce(hash.try_into().ok()?))),
            divisor: Some(bytes(&r)),
        })
    })
}

/// Verifies rows of x-only key, message and signature: valid when `s G - e key` has the x r and an even y.
pub fn schnorr_verify(rows: impl Rows<3>) -> Result<Vec<bool>, NoDevice> {
    static CHALLENGE: LazyLock<Sha256> = LazyLock::new(|| tagged(b"BIP0340/challenge"));
    let mut valid = vec![false; rows.count()];
    let mut vector = Vector::new(Formula::Combination, rows.count());
    for_each(rows, |row, [key, message, signature]| {
        let (r, s) = signature.split_first_chunk::<32>()?;
        // The odd y negates the key.
        let (point, base) = (Some(x_only(key, Form::OddY)?), Some(scalar_bytes(s)?));
        let e = CHALLENGE.clone().chain_update(r).chain_update(key).chain_update(message).finalize();
        vector.push(Operands { point, base, scalar: Some(e.into()), divisor: None }, (row, *r));
        Some(())
    });
    vector.run(|(row, r), point| valid[row] = has_even_y(point) && x(point) == r)?;
    Ok(valid)
}
