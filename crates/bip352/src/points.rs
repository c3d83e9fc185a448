//! Points in their compressed form, and batches of them on the fast arithmetic.

use k256::elliptic_curve::group::GroupEncoding;
use k256::{AffinePoint, PublicKey};
use ufsecp_cpu::encoding::{self, Format, Unchecked};
use ufsecp_cpu::sums::{Sum, Sums};
use ufsecp_cpu::{RawPoint, Simd};

/// A point in SEC1's 33 bytes.
pub type Compressed = [u8; 33];

pub fn compress(point: &AffinePoint) -> Compressed {
    point.to_bytes().into()
}

pub fn compress_raw(point: &RawPoint) -> Compressed {
    Format::Compressed.write(point, &mut [0; 65]).try_into().expect("the format has 33 bytes")
}

/// `None` unless the bytes have the compressed form. The point may be off the curve.
pub fn unchecked(bytes: &[u8]) -> Option<Unchecked> {
    encoding::point(bytes).filter(|_| bytes.len() == 33)
}

/// `None` unless the bytes are a compressed point of the curve.
pub fn decompress(bytes: &[u8]) -> Option<PublicKey> {
    unchecked(bytes).and_then(|_| PublicKey::from_sec1_bytes(bytes).ok())
}

/// Each row's answer, in variable time, so for public values only. `None` is infinity, or a row with a point off the
/// curve.
pub fn evaluate_var(sums: &Sums, simd: Simd) -> Vec<Option<RawPoint>> {
    let mut answers = vec![Sum::default(); sums.len()];
    sums.evaluate_var(simd, 0..sums.len(), &mut answers);
    answers.iter().map(|answer| answer.point().copied()).collect()
}
