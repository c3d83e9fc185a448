//! Rows whose answers k256 supplies, for the self-test and for every launch.

use k256::elliptic_curve::ops::MulByGenerator;
use k256::{ProjectivePoint, Scalar};
use sha2::{Digest, Sha256};
use ufsecp_cpu::Form;
use ufsecp_cpu::encoding::Unchecked;
use ufsecp_cpu::reference::encode;
use ufsecp_cpu::sums::{Sums, reference};

use super::operation::{Evaluate, Formula, MAX_TERMS};
use crate::scheduler::Known;

/// The same random-looking scalar for a seed in every run.
fn scalar(seed: usize) -> Scalar {
    reference::reduce(&Sha256::digest((seed as u64).to_le_bytes()).into())
}

fn point(logarithm: Scalar, form: Form) -> Unchecked {
    (encode(&ProjectivePoint::mul_by_generator(&logarithm).to_affine()).expect("not infinity"), form)
}

/// Adds a row with as much of these operands as the formula has.
fn push(sums: &mut Sums, formula: Formula, terms: &[(Unchecked, Scalar)], base: Scalar) {
    let most = if formula == Formula::Terms { MAX_TERMS } else { usize::from(formula.has_points()) };
    for (point, scalar) in terms.iter().take(most) {
        sums.push_point(*point);
        sums.scalars.extend(formula.has_scalars().then(|| <[u8; 32]>::from(scalar.to_bytes())));
    }
    let divisor = scalar(sums.len() + (1 << 31));
    sums.bases.extend(formula.has_bases().then(|| <[u8; 32]>::from(base.to_bytes())));
    sums.divisors.extend(formula.has_divisors().then(|| <[u8; 32]>::from(divisor.to_bytes())));
    sums.end_row();
}

/// Rows that all have a point for an answer, with points in every form.
pub fn ordinary(formula: Formula, rows: usize) -> Sums {
    let mut sums = Sums::default();
    for row in 0..rows {
        let term = |seed: usize| (point(scalar(seed), [Form::EvenY, Form::OddY, Form::Full][seed % 3]), scalar(!seed));
        let terms = if formula == Formula::Terms { [MAX_TERMS, 2, 3][row.min(2)] } else { 1 };
        let terms: Vec<_> = (0..terms).map(|i| term(row + (i << 20))).collect();
        push(&mut sums, formula, &terms, scalar(row + (1 << 30)));
    }
    sums
}

/// Ordinary rows, then sums that double, cancel or hold a point that is off the curve.
///
/// A launch takes 8 rows with different answers. With no more answers than that, each kind goes with every launch.
pub(super) fn answers<const N: usize>(formula: Formula) -> Known<Evaluate<N>> {
    let mut batch = ordinary(formula, 3);
    let (k, factor) = (scalar(1 << 29), if formula.has_scalars() { scalar(1 << 28) } else { Scalar::ONE });
    let good = point(k, Form::Full);
    let mut add = |terms: &[(Unchecked, Scalar)], base| push(&mut batch, formula, terms, base);
    add(&[(good, factor), (good, factor)], k * factor);
    add(&[(good, factor), (good, -factor)], -k * factor);
    add(&[(good, Scalar::ZERO), (good, -Scalar::ONE)], -Scalar::ONE);
    add(&[(good, -Scalar::ONE)], Scalar::ZERO);

    let (mut wrong_y, mut no_root) = (good, ([0; 64], Form::EvenY));
    wrong_y.0[40] ^= 1;
    no_root.0[0] = 5;
    // p + 1, where 1 is the x of a point.
    let mut too_large = ([0xff; 64], Form::OddY);
    too_large.0[..5].copy_from_slice(&[0x30, 0xfc, 0xff, 0xff, 0xfe]);
    for bad in [wrong_y, no_root, too_large] {
        add(&[(bad, factor), (good, factor)], k);
    }

    let answers = (0..batch.len()).map(|row| reference::sum(&batch, row).leading()).collect();
    Known { batch, answers }
}

#[cfg(test)]
mod tests {
    use ufsecp_cpu::sums::Sum;

    use super::*;
    use crate::scheduler::{Kernels, Operation};

    #[test]
    fn every_launch_gets_valid_and_invalid_rows_on_which_the_cpu_agrees() {
        for formula in Formula::ALL {
            let operation = formula.operation();
            let Known { batch, answers } = operation.known_answers();
            let distinct: Vec<_> = (0..answers.len()).filter(|&i| !answers[..i].contains(&answers[i])).collect();
            assert!((5..=8).contains(&distinct.len()), "{formula:?}");
            assert_eq!(answers.contains(&Sum::Invalid), formula.has_points());
            assert_eq!(answers.contains(&Sum::Infinity), formula != Formula::Decode);

            let mut computed = vec![Sum::Invalid; answers.len()];
            operation.cpu(batch, 0..answers.len(), &mut computed);
            assert_eq!(computed, *answers);
        }
    }
}
