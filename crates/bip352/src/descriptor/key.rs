//! The key expressions of BIP-380 and BIP-392.

use bip32::{ChildNumber, ExtendedKey, ExtendedPrivateKey, ExtendedPublicKey, Prefix};
use k256::{PublicKey, SecretKey};
use ufsecp_cpu::hex;
use zeroize::Zeroizing;

use super::error::DescriptorError::{self, *};
use crate::address::{AddressError, Network, decode_version_0, has_prefix};
use crate::points::{Compressed, compress};

const PAIR_PREFIXES: [&str; 4] = ["spscan", "tspscan", "spspend", "tspspend"];

/// The first byte of a key in WIF, and the last byte of one whose public key is compressed.
const WIF_MAIN: u8 = 0x80;
const WIF_TEST: u8 = 0xef;
const WIF_COMPRESSED: u8 = 1;

pub enum Key {
    Secret(SecretKey),
    /// It may be off the curve.
    Public(Compressed),
}

/// Whether the text starts as an `spscan` or `spspend` key does, perhaps after its origin.
pub fn is_pair(text: &str) -> bool {
    let key = text.rsplit(']').next().unwrap_or(text);
    PAIR_PREFIXES.iter().any(|prefix| has_prefix(key, prefix))
}

/// Reads an `spscan` or `spspend` key into the scan key and the spend key.
pub fn pair(text: &str) -> Result<(SecretKey, Key, Network), DescriptorError> {
    let (prefix, payload) = decode_version_0(without_origin(text)?, &PAIR_PREFIXES).map_err(|error| match error {
        AddressError::MixedCase | AddressError::Character | AddressError::Checksum => KeyChecksum,
        AddressError::Prefix | AddressError::Version | AddressError::Payload => KeyForm,
    })?;
    let (scan, spend) = payload.split_at_checked(32).ok_or(KeyForm)?;
    let spend = if prefix.ends_with("scan") {
        Key::Public(spend.try_into().map_err(|_| KeyForm)?)
    } else {
        Key::Secret(secret(spend)?)
    };
    Ok((secret(scan)?, spend, if prefix.starts_with('t') { Network::Test } else { Network::Main }))
}

/// Reads a key in hex or WIF, or an extended key with its path. Hex has no network.
///
/// As the spend key, 32 bytes of hex could be a secret or an x-only key, and the wrong guess would find nothing.
pub fn single(text: &str, is_scan_key: bool) -> Result<(Key, Option<Network>), DescriptorError> {
    let (text, mut bytes) = (without_origin(text)?, Zeroizing::new(Vec::new()));
    if hex::decode(text.as_bytes(), &mut bytes).is_ok() {
        return match bytes.len() {
            32 if is_scan_key => Ok((Key::Secret(secret(&bytes)?), None)),
            32 => Err(AmbiguousHex),
            65 => Err(Uncompressed),
            _ => Ok((Key::Public(bytes[..].try_into().map_err(|_| KeyForm)?), None)),
        };
    }
    let (key, network) = if matches!(text.get(1..4), Some("prv" | "pub")) && text.len() > 52 {
        extended(text)?
    } else {
        from_wif(text).map(|(key, network)| (Key::Secret(key), network))?
    };
    Ok((key, Some(network)))
}

fn without_origin(text: &str) -> Result<&str, DescriptorError> {
    let Some(rest) = text.strip_prefix('[') else { return Ok(text) };
    let (origin, key) = rest.split_once(']').ok_or(Origin)?;
    let mut parts = origin.split('/');
    let is_fingerprint = |part: &str| part.len() == 8 && part.bytes().all(|digit| digit.is_ascii_hexdigit());
    let is_valid = parts.next().is_some_and(is_fingerprint) && parts.all(|part| step(part).is_ok());
    if is_valid { Ok(key) } else { Err(Origin) }
}

fn step(text: &str) -> Result<ChildNumber, DescriptorError> {
    text.parse().ok().filter(|_| !text.starts_with('+')).ok_or(Path)
}

fn extended(text: &str) -> Result<(Key, Network), DescriptorError> {
    let mut parts = text.split('/');
    let root: ExtendedKey = parts.next().unwrap_or(text).parse().map_err(|_| KeyChecksum)?;
    let network = match root.prefix {
        Prefix::XPRV | Prefix::XPUB => Network::Main,
        Prefix::TPRV | Prefix::TPUB => Network::Test,
        _ => return Err(KeyForm),
    };
    if root.prefix.is_private() {
        let mut key = ExtendedPrivateKey::<SecretKey>::try_from(root).map_err(|_| SecretRange)?;
        for part in parts {
            key = key.derive_child(step(part)?).map_err(|_| Path)?;
        }
        return Ok((Key::Secret(key.private_key().clone()), network));
    }
    let mut key = ExtendedPublicKey::<PublicKey>::try_from(root).map_err(|_| OffCurve)?;
    for part in parts {
        let step = step(part)?;
        key = key.derive_child(step).map_err(|_| if step.is_hardened() { HardenedFromPublic } else { Path })?;
    }
    Ok((Key::Public(compress(key.public_key().as_affine())), network))
}

fn secret(bytes: &[u8]) -> Result<SecretKey, DescriptorError> {
    if bytes.len() == 32 { SecretKey::from_slice(bytes).map_err(|_| SecretRange) } else { Err(KeyForm) }
}

pub fn from_wif(text: &str) -> Result<(SecretKey, Network), DescriptorError> {
    let mut bytes = Zeroizing::new([0; 38]);
    let length = bs58::decode(text).with_check(None).onto(&mut *bytes).map_err(|_| KeyChecksum)?;
    let network = match bytes[0] {
        WIF_MAIN => Network::Main,
        WIF_TEST => Network::Test,
        _ => return Err(KeyForm),
    };
    match (length, bytes[33]) {
        (34, WIF_COMPRESSED) => Ok((secret(&bytes[1..33])?, network)),
        (33, _) => Err(Uncompressed),
        _ => Err(KeyForm),
    }
}

pub fn to_wif(key: &SecretKey, network: Network) -> Zeroizing<String> {
    let (mut bytes, mut text) = (Zeroizing::new([WIF_COMPRESSED; 34]), Zeroizing::new([0; 52]));
    bytes[0] = if network == Network::Main { WIF_MAIN } else { WIF_TEST };
    bytes[1..33].copy_from_slice(&Zeroizing::new(key.to_bytes()));
    bs58::encode(&*bytes).with_check().onto(&mut text[..]).expect("a compressed key has 52 characters");
    Zeroizing::new(str::from_utf8(&*text).expect("Base58 is ASCII").to_owned())
}
