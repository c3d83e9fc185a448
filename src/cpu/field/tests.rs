//! Every field operation against k256.

use k256::elliptic_curve::bigint::Encoding;
use k256::{FieldElement, U256};

use super::*;
use crate::testing::{Draw, P};

/// The same value in both libraries. Ours is not reduced.
fn pair(value: U256) -> (Fe, FieldElement) {
    let reduced = if value >= P { value.wrapping_sub(&P) } else { value };
    (Fe::from_limbs(value.to_words()), FieldElement::from_bytes(&reduced.to_be_bytes().into()).unwrap())
}

#[track_caller]
fn assert_same(ours: Fe, theirs: FieldElement) {
    assert_eq!(ours.to_be_bytes(), <[u8; 32]>::from(theirs.to_bytes()));
}

#[test]
fn one_element() {
    let mut draw = Draw::new(2);
    for _ in 0..100_000 {
        let integer = draw.integer();
        let ((a, x), (b, y), small) = (pair(integer), pair(draw.integer()), draw.0.u32(..) >> draw.0.u8(..32));
        assert_same(a + b, x + y);
        assert_same(a - b, x - y);
        assert_same(a * b, x * y);
        assert_same(-a, -x);
        assert_same(a.square(), x.square());
        assert_same(a.half().double(), x);
        assert_same(a.times(small), x * FieldElement::from_u64(small.into()));
        assert_eq!((a.is_odd(), a.is_zero(), a == b), (x.is_odd().into(), x.is_zero().into(), x == y));
        assert_eq!(Fe::from_be_bytes(&integer.to_be_bytes()), (integer < P).then_some(a));
        assert_eq!(Fe::from_le_bytes(&integer.to_le_bytes()), (integer < P).then_some(a));
        assert_eq!(Fe::from_le_bytes(&a.to_le_bytes()), Some(a));
        assert_eq!(a * a.invert_var(), if a.is_zero() { Fe::ZERO } else { Fe::ONE });
    }
}

#[test]
fn roots_and_shared_inversions() {
    let mut draw = Draw::new(3);
    for length in 0..50 {
        let mut pairs: Vec<_> = (0..length).map(|_| pair(draw.integer())).collect();
        pairs.insert(length / 2, pair([U256::ZERO, P][length % 2]));
        let mut inverses: Vec<_> = pairs.iter().map(|pair| pair.0).collect();
        Fe::invert_all_var(&mut inverses);
        for ((a, x), inverse) in pairs.into_iter().zip(inverses) {
            assert_same(inverse, x.invert().unwrap_or(FieldElement::ZERO));
            assert_same(a.invert_var(), x.invert().unwrap_or(FieldElement::ZERO));
            assert_eq!(a.sqrt().map(Fe::to_be_bytes), x.sqrt().into_option().map(|root| root.to_bytes().into()));
        }
    }
}
