//! A wallet's keys, read as people paste them, with the likely cause of each mistake.

use k256::elliptic_curve::ops::MulByGenerator;
use k256::{ProjectivePoint, PublicKey, Scalar, SecretKey};
use ufsecp_cpu::hex::{self, NotHex};
use zeroize::Zeroizing;

use super::address::{Address, AddressError};
use super::hash_to_scalar;

/// A key argument.
#[derive(Clone, Copy)]
pub enum Pasted<'a> {
    Bytes(&'a [u8]),
    Text(&'a str),
}

/// What it takes to see a wallet's payments. The scan key is wiped on drop.
#[derive(Clone)]
pub struct Keys {
    pub(super) scan: SecretKey,
    pub(super) spend: PublicKey,
}

/// No message quotes any part of either argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    #[error("{0} is empty")]
    Empty(&'static str),
    #[error("{0} is not hex: character {1} is not a hex digit")]
    NotHex(&'static str, usize),
    #[error("{0} has an odd number of hex digits ({1}), so one was lost or added")]
    OddDigits(&'static str, usize),
    #[error("{0} looks like {1}; give the key itself, as hex")]
    Encoding(&'static str, &'static str),
    #[error(
        "scan_key is a public key or an address and spend_key is 32 bytes, so they look swapped: \
         the scan secret key comes first, then the spend public key or the address"
    )]
    Swapped,
    #[error("scan_key is {0}, but scanning needs the scan secret key (32 bytes)")]
    ScanIsPublic(&'static str),
    #[error("scan_key must be 32 bytes (64 hex digits), got {0} bytes")]
    ScanLength(usize),
    #[error("scan_key is not a secret key: it is 0, or not below the order of the curve")]
    ScanRange,
    #[error(
        "spend_key is 32 bytes, as a secret key is; give the spend public key (33 bytes, starting 02 or 03) \
         or the wallet's address. Scanning never needs the spend secret key"
    )]
    SpendIsSecret,
    #[error("spend_key must be a public key (33, 64 or 65 bytes) or an sp1 or tsp1 address, got {0} bytes")]
    SpendLength(usize),
    #[error("spend_key is not a public key: it is not a point on the curve")]
    SpendOffCurve,
    #[error("spend_key is an ordinary Bitcoin address; a Silent Payments address starts with sp1 or tsp1")]
    OrdinaryAddress,
    #[error("spend_key is not a valid address: {0}")]
    Address(AddressError),
    #[error("the address in spend_key belongs to another scan key than scan_key")]
    OtherScanKey,
    #[error(
        "scan_key is the spend secret key of the address in spend_key, so the two secrets are swapped; \
         give the scan secret key"
    )]
    ScanIsSpendSecret,
    #[error("scan_key fits the address in spend_key only with its bytes reversed; give it big-endian")]
    ScanReversed,
}

enum Decoded<'a> {
    Bytes(Zeroizing<Vec<u8>>),
    Address(&'a str),
}

impl Keys {
    /// `spend` is a point or the wallet's unlabelled address.
    pub fn parse(scan: Pasted, spend: Pasted) -> Result<Self, KeyError> {
        let (scan, spend) = (decode("scan_key", scan)?, decode("spend_key", spend));
        let public = match scan {
            Decoded::Address(_) => "an address",
            Decoded::Bytes(bytes) if point(&bytes).is_some() => "a public key",
            Decoded::Bytes(bytes) if bytes.len() != 32 => return Err(KeyError::ScanLength(bytes.len())),
            Decoded::Bytes(bytes) => {
                return Self::with_spend(SecretKey::from_slice(&bytes).map_err(|_| KeyError::ScanRange)?, spend?);
            }
        };
        let swapped = matches!(spend, Ok(Decoded::Bytes(bytes)) if bytes.len() == 32);
        Err(if swapped { KeyError::Swapped } else { KeyError::ScanIsPublic(public) })
    }

    fn with_spend(scan: SecretKey, spend: Decoded) -> Result<Self, KeyError> {
        let spend = match spend {
            Decoded::Address(text) => spend_half(&scan, &Address::decode(text).map_err(KeyError::Address)?)?,
            Decoded::Bytes(bytes) => point(&bytes).ok_or(match bytes.len() {
                32 => KeyError::SpendIsSecret,
                33 | 64 | 65 => KeyError::SpendOffCurve,
                length => KeyError::SpendLength(length),
            })?,
        };
        Ok(Self { scan, spend })
    }

    /// `None` where the BIP says to fail, which takes a spend key made for the purpose.
    pub fn address(&self, label: Option<u32>) -> Option<Address> {
        let mut spend = self.spend.to_projective();
        if let Some(label) = label {
            spend += ProjectivePoint::mul_by_generator(&self.label_tweak(label)?);
        }
        Some(Address { scan: self.scan.public_key(), spend: PublicKey::from_affine(spend.to_affine()).ok()? })
    }

    /// What a label adds to the spend secret key.
    pub(super) fn label_tweak(&self, label: u32) -> Option<Scalar> {
        hash_to_scalar("BIP0352/Label", [&*self.scan_bytes(), &label.to_be_bytes()])
    }

    /// Big-endian.
    pub fn scan_bytes(&self) -> Zeroizing<[u8; 32]> {
        Zeroizing::new(self.scan.to_bytes().into())
    }
}

fn spend_half(scan: &SecretKey, address: &Address) -> Result<PublicKey, KeyError> {
    let public = scan.public_key();
    if public == address.scan {
        return Ok(address.spend);
    }
    let mut reversed = Zeroizing::new(<[u8; 32]>::from(scan.to_bytes()));
    reversed.reverse();
    Err(if public == address.spend {
        KeyError::ScanIsSpendSecret
    } else if SecretKey::from_slice(&*reversed).is_ok_and(|key| key.public_key() == address.scan) {
        KeyError::ScanReversed
    } else {
        KeyError::OtherScanKey
    })
}

/// SEC1, or x and y in either byte order: at most one order is on the curve, but for a negligible chance.
fn point(bytes: &[u8]) -> Option<PublicKey> {
    let sec1 = |bytes: &[u8]| PublicKey::from_sec1_bytes(bytes).ok();
    match (bytes.len(), bytes.first()) {
        (33, Some(2 | 3)) | (65, Some(4)) => sec1(bytes),
        (64, _) => {
            let raw = ufsecp_cpu::reference::decode(bytes.try_into().ok()?, ufsecp_cpu::Form::Full);
            raw.and_then(|raw| PublicKey::from_affine(raw).ok()).or_else(|| sec1(&[&[4], bytes].concat()))
        }
        _ => None,
    }
}

fn decode<'a>(name: &'static str, pasted: Pasted<'a>) -> Result<Decoded<'a>, KeyError> {
    let text = match pasted {
        Pasted::Text(text) => text,
        // Text that was cast to BLOB, or read by `read_blob`. No binary key this long is UTF-8, but by design.
        Pasted::Bytes(bytes) => match str::from_utf8(bytes) {
            Ok(text) if bytes.len() >= 64 && !text.contains(|c: char| c.is_control() && !c.is_whitespace()) => text,
            _ if bytes.is_empty() => "",
            _ => return Ok(Decoded::Bytes(Zeroizing::new(bytes.to_vec()))),
        },
    };
    // Editors put a byte order mark at the start of a file, and web pages leave zero-width spaces.
    let text = text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'));
    if Address::is_meant_by(text) {
        return Ok(Decoded::Address(text));
    }
    let mut bytes = Zeroizing::new(Vec::with_capacity(text.len() / 2));
    let digits = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")).unwrap_or(text);
    match hex::decode(text.as_bytes(), &mut bytes) {
        Ok(()) if bytes.is_empty() => Err(KeyError::Empty(name)),
        Ok(()) => Ok(Decoded::Bytes(bytes)),
        Err(NotHex::OddLength) => Err(KeyError::OddDigits(name, digits.len())),
        Err(NotHex::BadDigit) => {
            let at = text.len() - digits.len() + digits.chars().take_while(char::is_ascii_hexdigit).count();
            Err(other_encoding(name, text).unwrap_or(KeyError::NotHex(name, at + 1)))
        }
    }
}

/// Recognises the other things that wallets print.
fn other_encoding(name: &'static str, text: &str) -> Option<KeyError> {
    let starts_with = |starts: &[&str]| {
        starts.iter().any(|start| text.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start)))
    };
    let encoding = if starts_with(&["xprv", "tprv", "xpub", "tpub"]) {
        "an extended (BIP-32) key"
    } else if starts_with(&["spscan1", "tspscan1", "spspend1", "tspspend1", "sp("]) {
        "a Silent Payments descriptor or its key expression"
    } else if matches!(text.len(), 51 | 52) && text.starts_with(['5', '9', 'K', 'L', 'c']) {
        "a secret key in WIF"
    } else if text.split_whitespace().count() >= 12 && !text.contains(|c: char| c.is_ascii_digit()) {
        "a seed phrase"
    } else {
        return (name == "spend_key" && starts_with(&["bc1", "tb1", "bcrt1"])).then_some(KeyError::OrdinaryAddress);
    };
    Some(KeyError::Encoding(name, encoding))
}
