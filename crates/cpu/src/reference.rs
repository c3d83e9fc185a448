//! The match test written plainly on k256: the oracle for the fast paths, and the source of known answers.

use k256::elliptic_curve::ops::{MulByGenerator, Reduce};
use k256::elliptic_curve::point::{AffineCoordinates, DecompressPoint};
use k256::elliptic_curve::sec1::{FromEncodedPoint, ToEncodedPoint};
use k256::{AffinePoint, EncodedPoint, ProjectivePoint, Scalar, U256};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::{Form, INVALID, Matching, RawPoint, Rows, Wallet};

/// `None` unless the bytes are a point of the curve.
pub fn decode(raw: &RawPoint, form: Form) -> Option<AffinePoint> {
    let coordinate = |at: usize| std::array::from_fn::<u8, 32, _>(|i| raw[at + 31 - i]).into();
    let (x, y) = (coordinate(0), coordinate(32));
    match form {
        Form::Full => AffinePoint::from_encoded_point(&EncodedPoint::from_affine_coordinates(&x, &y, false)).into(),
        Form::EvenY | Form::OddY => AffinePoint::decompress(&x, (form as u8 & 1).into()).into(),
    }
}

/// `None` for infinity.
pub fn encode(point: &AffinePoint) -> Option<RawPoint> {
    let encoded = point.to_encoded_point(false);
    let (x, y) = (encoded.x()?, encoded.y()?);
    Some(std::array::from_fn(|i| if i < 32 { x[31 - i] } else { y[63 - i] }))
}

/// The first 8 bytes of x, read big-endian. `None` for infinity.
pub fn prefix(point: &ProjectivePoint) -> Option<u64> {
    let x = point.to_affine().x();
    (*point != ProjectivePoint::IDENTITY).then(|| u64::from_be_bytes(std::array::from_fn(|i| x[i])))
}

/// The secret that the wallet shares with the sender of this tweak.
pub fn shared_point(wallet: &Wallet, tweak: &AffinePoint) -> AffinePoint {
    let scan_key = Zeroizing::new(<Scalar as Reduce<U256>>::reduce_bytes(wallet.scan_key.as_slice().into()));
    (*tweak * *scan_key).to_affine()
}

/// The point that a sender with this tweak pays first (k = 0, no label).
pub fn output_point(wallet: &Wallet, tweak: &AffinePoint) -> ProjectivePoint {
    let shared = shared_point(wallet, tweak).to_encoded_point(true);
    let tag = Sha256::digest("BIP0352/SharedSecret");
    let hash = Sha256::new().chain_update(tag).chain_update(tag).chain_update(shared).chain_update([0; 4]).finalize();
    ProjectivePoint::mul_by_generator(&<Scalar as Reduce<U256>>::reduce_bytes(&hash)) + checked(&wallet.spend_key)
}

/// What [`Scanner::scan`](crate::Scanner::scan) must answer for one row.
pub fn scan_row(wallets: &[Wallet], matching: Matching, rows: &Rows, row: usize) -> u32 {
    let Some(tweak) = decode(&rows.tweaks[row], rows.forms[row]) else { return INVALID };
    let outputs = rows.outputs(row..row + 1);
    let listed = |point| prefix(&point).is_some_and(|prefix| rows.prefixes[outputs.clone()].contains(&prefix));
    let matches = |wallet: &Wallet| {
        let point = output_point(wallet, &tweak);
        let is_label = |prefix: u64| wallet.labels.iter().any(|label| label[24..32] == prefix.to_le_bytes());
        listed(point)
            || match matching {
                Matching::Prefixes => wallet.labels.iter().any(|label| listed(point + checked(label))),
                Matching::Keys => rows.keys[outputs.clone()]
                    .iter()
                    .filter_map(|x| Option::<AffinePoint>::from(AffinePoint::decompress(x.into(), 0.into())))
                    .flat_map(|output| [point + output, point - output])
                    .any(|difference| prefix(&difference).is_some_and(is_label)),
            }
    };
    wallets.iter().enumerate().map(|(i, wallet)| u32::from(matches(wallet)) << i).sum()
}

fn checked(key: &RawPoint) -> AffinePoint {
    decode(key, Form::Full).expect("a wallet's points are on the curve")
}
