//! Sums of every shape against the reference.

use k256::elliptic_curve::bigint::Encoding;
use k256::elliptic_curve::ops::MulByGenerator;
use k256::{ProjectivePoint, Scalar};

use super::*;
use crate::Simd;
use crate::reference::encode;
use crate::testing::{Draw, N, lambda, raw};

/// Points and scalars come from small pools, with either sign, so that sums often double and cancel.
fn rows(draw: &mut Draw, terms: Range<usize>, [scalars, bases, divisors]: [bool; 3]) -> Sums {
    let pool = [Scalar::ZERO, Scalar::ONE, -Scalar::ONE, draw.scalar()];
    let logarithms = [Scalar::ONE, pool[3], -pool[3], draw.scalar()];
    let points = logarithms.map(|k| encode(&ProjectivePoint::mul_by_generator(&k).to_affine()).unwrap());
    let scalar = |draw: &mut Draw| match pool.get(draw.0.usize(..8)) {
        Some(scalar) => scalar.to_bytes().into(),
        None => draw.integer().to_be_bytes(),
    };
    let mut sums = Sums::default();
    for _ in 0..400 {
        for _ in 0..draw.0.usize(terms.clone()) {
            let mut point = points[draw.0.usize(..4)];
            if draw.0.u8(..16) == 0 {
                point[draw.0.usize(..2) * 32..][..32].copy_from_slice(&draw.integer().to_le_bytes());
            }
            sums.push_point((point, [Form::Full, Form::EvenY, Form::OddY][draw.0.usize(..3)]));
            sums.scalars.extend(scalars.then(|| scalar(draw)));
        }
        sums.bases.extend(bases.then(|| scalar(draw)));
        sums.divisors.extend(divisors.then(|| ScalarBytes::from(draw.scalar().to_bytes())));
        sums.end_row();
    }
    sums
}

#[test]
fn every_shape_of_row_agrees_with_k256() {
    let mut draw = Draw::new(6);
    let shapes = [[false; 3], [true, false, false], [false, true, false], [true, true, false], [true; 3]];
    for (columns, terms) in shapes.map(|columns| (columns, 0..4)).into_iter().chain([([true; 3], 1..2)]) {
        let sums = rows(&mut draw, terms, columns);
        let expected: Vec<_> = (0..sums.len()).map(|row| reference::sum(&sums, row)).collect();
        assert!(expected.contains(&Sum::Invalid) && expected.contains(&Sum::Infinity));
        let supported = Simd::ALL.into_iter().filter(|simd| simd.is_supported());
        for (simd, range) in supported.flat_map(|simd| [0..0, 7..8, 10..40, 3..400].map(|range| (simd, range))) {
            let mut answers = vec![Sum::default(); range.len()];
            sums.evaluate_var(simd, range.clone(), &mut answers);
            assert_eq!(answers, expected[range]);
        }
    }
}

#[test]
fn products_in_lanes_agree_with_k256() {
    let mut draw = Draw::new(7);
    let small = (0..81u64).map(|i| Scalar::from(i % 9) - Scalar::from(4u64) + lambda() * Scalar::from(i / 9));
    let drawn: Vec<_> = (0..1000).map(|_| draw.scalar()).collect();
    let mut sums = Sums::default();
    for scalar in Draw::edge_scalars().into_iter().chain(small).chain(drawn) {
        sums.push_point((encode(&draw.point().to_affine()).unwrap(), Form::Full));
        sums.scalars.push(scalar.to_bytes().into());
        sums.end_row();
    }
    let expected: Vec<_> = (0..sums.len()).map(|row| reference::sum(&sums, row)).collect();
    for simd in Simd::ALL.into_iter().filter(|simd| simd.is_supported()) {
        assert_eq!(sums.answers_var(simd), expected);
    }
}

#[test]
fn rows_with_one_scalar_agree_with_k256() {
    let mut draw = Draw::new(8);
    let mut sums = rows(&mut draw, 1..2, [true, true, false]);
    for scalar in [[0; 32], N.to_be_bytes(), [0xff; 32], draw.scalar().to_bytes().into()] {
        sums.scalars.fill(scalar);
        let expected: Vec<_> = (0..40).map(|row| reference::sum(&sums, row)).collect();
        let mut answers = vec![Sum::default(); 40];
        sums.evaluate_var(Simd::best(), 0..40, &mut answers);
        assert_eq!(answers, expected);
    }
}

#[test]
fn a_row_that_is_longer_than_a_group_is_added_in_pieces() {
    let mut draw = Draw::new(9);
    let (point, factor, base, divisor) = (draw.point(), draw.scalar(), draw.scalar(), draw.scalar());
    let (term, length) = ((raw(point), Form::Full), evaluate::GROUP_TERMS + 5);
    let mut sums = Sums::default();
    for terms in [1, length, length, 1] {
        (0..terms).for_each(|_| sums.push_point(term));
        sums.end_row();
    }
    sums.points[length + 9] = [0; 64];
    let check = |sums: &Sums, of_terms: &dyn Fn(Scalar) -> ProjectivePoint| {
        let [one, long] = [1, length as u64].map(|terms| Sum::Point(raw(of_terms(terms.into()))));
        assert_eq!(sums.answers_var(Simd::best()), [one, long, Sum::Invalid, one]);
    };
    check(&sums, &|terms| point * terms);
    sums.scalars = vec![factor.to_bytes().into(); sums.points.len()];
    (sums.bases, sums.divisors) = (vec![base.to_bytes().into(); 4], vec![divisor.to_bytes().into(); 4]);
    check(&sums, &|terms| (point * (terms * factor) + ProjectivePoint::GENERATOR * base) * divisor.invert().unwrap());
}
