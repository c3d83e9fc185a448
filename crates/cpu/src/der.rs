//! ECDSA signatures in DER.

use k256::ecdsa::Signature;

use crate::encoding::{ScalarBytes, nonzero_scalar_bytes, padded};

const SEQUENCE: u8 = 0x30;
const INTEGER: u8 = 0x02;
/// Set in a length's first byte when the other bits count the bytes of the length.
const LONG_FORM: u8 = 0x80;

/// Reads r and s, both from 1 to n - 1. The look at the first byte spares most compact signatures the parser.
pub fn strict(signature: &[u8]) -> Option<(ScalarBytes, ScalarBytes)> {
    let (r, s) = signature.starts_with(&[SEQUENCE]).then(|| Signature::from_der(signature))?.ok()?.split_bytes();
    Some((r.into(), s.into()))
}

/// The same from all that Bitcoin Core's `ecdsa_signature_parse_der_lax` reads. The sequence's length and the bytes
/// after s are ignored, integers are unsigned, and any number may have spare zeros.
pub fn lax(mut signature: &[u8]) -> Option<(ScalarBytes, ScalarBytes)> {
    header(&mut signature, SEQUENCE)?;
    Some((integer(&mut signature)?, integer(&mut signature)?))
}

/// Takes a tag and a length off `rest`, and returns the length's big-endian bytes.
fn header<'a>(rest: &mut &'a [u8], tag: u8) -> Option<&'a [u8]> {
    rest.split_off_first().filter(|&&found| found == tag)?;
    match rest.split_off(..1)? {
        &[first] if first >= LONG_FORM => rest.split_off(..usize::from(first - LONG_FORM)),
        short => Some(short),
    }
}

fn integer(rest: &mut &[u8]) -> Option<ScalarBytes> {
    let length = u32::from_be_bytes(unsigned(header(rest, INTEGER)?)?);
    nonzero_scalar_bytes(&unsigned::<32>(rest.split_off(..length as usize)?)?)
}

/// `None` for a number that does not fit `N` bytes.
fn unsigned<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
    padded(&bytes[bytes.iter().take_while(|&&byte| byte == 0).count()..])
}

#[cfg(test)]
mod tests {
    use k256::elliptic_curve::bigint::Encoding;

    use super::*;
    use crate::testing::Draw;

    /// A tag and its content, with the length in the short form or in a long one.
    fn field(draw: &mut Draw, tag: u8, content: &[u8]) -> Vec<u8> {
        let length = match draw.0.u8(..4) {
            0 => [vec![LONG_FORM + 10], vec![0; 2], (content.len() as u64).to_be_bytes().to_vec()].concat(),
            1 => vec![LONG_FORM + 1, content.len() as u8],
            _ => vec![content.len() as u8],
        };
        [&[tag], &length[..], content].concat()
    }

    fn sloppy(draw: &mut Draw) -> Vec<u8> {
        let integers = [0, 1].map(|_| {
            let number = [vec![0; draw.0.usize(..3)], draw.integer().to_be_bytes().to_vec()].concat();
            let skipped = draw.0.usize(..2) * draw.0.usize(..=number.len());
            field(draw, INTEGER, &number[skipped..])
        });
        let mut bytes = field(draw, SEQUENCE, &integers.concat());
        let at = draw.0.usize(..bytes.len());
        match draw.0.u8(..8) {
            0 => bytes.truncate(at),
            1 => bytes.push(1),
            2 => bytes[at] = draw.0.u8(..),
            3 => bytes[at % 6] = [0, 1, LONG_FORM, LONG_FORM + 1, 0xff][draw.0.usize(..5)],
            _ => {}
        }
        bytes
    }

    #[test]
    fn both_parsers_read_what_those_of_libsecp256k1_read() {
        use secp256k1::ecdsa::Signature;
        let parts = |signature: Option<Signature>| {
            let [r, s] = bytemuck::cast(signature?.serialize_compact());
            (r != [0; 32] && s != [0; 32]).then_some((r, s))
        };
        let (mut draw, mut counts) = (Draw::new(66), [0; 3]);
        for _ in 0..100_000 {
            let bytes = sloppy(&mut draw);
            assert_eq!(lax(&bytes), parts(Signature::from_der_lax(&bytes).ok()), "{bytes:02x?}");
            assert_eq!(strict(&bytes), parts(Signature::from_der(&bytes).ok()), "{bytes:02x?}");
            counts[usize::from(lax(&bytes).is_some()) + usize::from(strict(&bytes).is_some())] += 1;
        }
        assert!(counts.iter().all(|&count| count > 100), "{counts:?}");
    }
}
