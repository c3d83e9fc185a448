//! [`Sums`] written plainly on k256: the oracle for the fast path, and the source of known answers.

use k256::elliptic_curve::ops::{MulByGenerator, Reduce};
use k256::{ProjectivePoint, Scalar, U256};

use super::{ScalarBytes, Sum, Sums};
use crate::reference::{decode, encode};

/// The integer modulo n.
pub fn reduce(bytes: &ScalarBytes) -> Scalar {
    <Scalar as Reduce<U256>>::reduce_bytes(bytes.into())
}

/// The right answer for one row.
pub fn sum(sums: &Sums, row: usize) -> Sum {
    let mut total = ProjectivePoint::IDENTITY;
    for term in sums.terms(row..row + 1) {
        let Some(point) = decode(&sums.points[term], sums.forms[term]) else { return Sum::Invalid };
        total += sums.scalars.get(term).map_or(point.into(), |scalar| point * reduce(scalar));
    }
    if let Some(base) = sums.bases.get(row) {
        total += ProjectivePoint::mul_by_generator(&reduce(base));
    }
    if let Some(divisor) = sums.divisors.get(row) {
        total *= reduce(divisor).invert().expect("a divisor is not 0");
    }
    encode(&total.to_affine()).map_or(Sum::Infinity, Sum::Point)
}
