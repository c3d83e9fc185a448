//! One point plus each of many, for a single inversion.

use k256::{AffinePoint, FieldElement, ProjectivePoint};
use ufsecp_cpu::{Form, RawPoint, reference};

pub fn prefix_of(point: &RawPoint) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|i| point[24 + i]))
}

/// The point with this big-endian x and an even y.
pub fn lift(x: &[u8; 32]) -> Option<RawPoint> {
    let raw = std::array::from_fn(|i| if i < 32 { x[31 - i] } else { 0 });
    reference::encode(&reference::decode(&raw, Form::EvenY)?)
}

fn coordinates(point: &RawPoint) -> [FieldElement; 2] {
    [31, 63].map(|top| FieldElement::from_bytes(&std::array::from_fn::<u8, 32, _>(|i| point[top - i]).into()).unwrap())
}

/// Visits each position of `others` with the prefix of `point` plus it and, if `both_signs`, minus it.
/// A sum that is infinity has no prefix and is not visited.
pub fn prefixes(point: &AffinePoint, others: &[RawPoint], both_signs: bool, mut visit: impl FnMut(usize, u64)) {
    let Some(raw) = reference::encode(point) else {
        return others.iter().enumerate().for_each(|(i, other)| visit(i, prefix_of(other)));
    };
    let [x, y] = coordinates(&raw);
    let mut product = FieldElement::ONE;
    let mut chords = Vec::with_capacity(others.len());
    for (i, other) in others.iter().enumerate() {
        if other[..32] != raw[..32] {
            let [other_x, other_y] = coordinates(other);
            chords.push((i, other_x, other_y, product));
            product *= other_x - x;
        } else if both_signs || *other == raw {
            reference::prefix(&ProjectivePoint::from(point).double()).into_iter().for_each(|prefix| visit(i, prefix));
        }
    }
    let mut inverse = product.invert().unwrap();
    for &(i, other_x, other_y, before) in chords.iter().rev() {
        let run = inverse * before;
        inverse *= other_x - x;
        for rise in [other_y - y, other_y + y].into_iter().take(1 + usize::from(both_signs)) {
            visit(i, super::prefix(&((rise * run).square() - x - other_x).to_bytes().into()));
        }
    }
}
