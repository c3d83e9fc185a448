//! Output scripts, and the addresses that stand for them.

use bech32::hrp::{BC, BCRT, TB};
use bech32::primitives::decode::SegwitHrpstring;
use bech32::{Fe32, Hrp};

/// The opcode that starts a script which only holds data.
pub const OP_RETURN: u8 = 0x6a;

/// The output key of a taproot script.
#[inline]
pub fn taproot_key(script: &[u8]) -> Option<&[u8; 32]> {
    script.strip_prefix(&[0x51, 0x20])?.try_into().ok()
}

/// The version of a SegWit script: OP_0 to OP_16, then one push of 2 to 40 bytes.
pub(crate) fn witness_version(script: &[u8]) -> Option<u8> {
    let [opcode @ (0 | 0x51..=0x60), length @ 2..=40, program @ ..] = script else { return None };
    (program.len() == usize::from(*length)).then(|| opcode.saturating_sub(0x50))
}

pub(crate) fn is_p2wpkh(script: &[u8]) -> bool {
    matches!(script, [0x00, 0x14, hash @ ..] if hash.len() == 20)
}

pub(crate) fn is_p2sh(script: &[u8]) -> bool {
    matches!(script, [0xa9, 0x14, hash @ .., 0x87] if hash.len() == 20)
}

/// The hash of the key that a P2PKH script pays.
pub(crate) fn p2pkh_hash(script: &[u8]) -> Option<&[u8; 20]> {
    script.strip_prefix(&[0x76, 0xa9, 0x14])?.strip_suffix(&[0x88, 0xac])?.try_into().ok()
}

/// Whether the script is P2WPKH or taproot, which no input can spend without a witness.
pub fn needs_witness(script: &[u8]) -> bool {
    is_p2wpkh(script) || taproot_key(script).is_some()
}

/// Whether every opcode is defined and every push is complete.
pub fn has_whole_pushes(mut bytes: &[u8]) -> bool {
    while let Some((&opcode, rest)) = bytes.split_first() {
        let pushed = match opcode {
            0..=0x4b => Some(opcode.into()),
            // OP_PUSHDATA1, 2 and 4 are followed by a little-endian length of so many bytes.
            0x4c..=0x4e => (rest.get(..1 << (opcode - 0x4c)))
                .map(|length| length.len() + length.iter().rfold(0, |high, &low| high << 8 | usize::from(low))),
            0x4f..=0xb9 => Some(0),
            _ => None,
        };
        let Some(after) = pushed.and_then(|pushed| rest.get(pushed..)) else { return false };
        bytes = after;
    }
    true
}

/// Whether the bytes are a taproot script after its length. As a script, that is one push, which anyone can spend.
#[inline]
pub fn is_taproot_after_length(bytes: &[u8]) -> bool {
    bytes.strip_prefix(&[0x22]).and_then(taproot_key).is_some()
}

/// Whether the bytes start with the length of the rest, as a raw transaction writes it. No standard script does.
#[inline]
pub fn has_length(bytes: &[u8]) -> bool {
    match bytes {
        [length @ ..0xfd, rest @ ..] => usize::from(*length) == rest.len(),
        [0xfd, low, high, rest @ ..] => usize::from(u16::from_le_bytes([*low, *high])) == rest.len(),
        _ => false,
    }
}

/// Whether the script is P2PKH.
pub fn is_p2pkh(script: &[u8]) -> bool {
    p2pkh_hash(script).is_some()
}

/// A P2PKH, P2SH or SegWit script without the length byte that precedes it in a raw transaction.
/// Other bytes come back as they are.
#[inline]
pub fn without_length(bytes: &[u8]) -> &[u8] {
    let is_standard = |script| witness_version(script).is_some() || is_p2sh(script) || p2pkh_hash(script).is_some();
    match bytes {
        [length, script @ ..] if usize::from(*length) == script.len() && is_standard(script) => script,
        _ => bytes,
    }
}

/// The script of a Bitcoin address of any network. `None` for all else, an address with a wrong checksum too.
#[inline]
pub fn of_address(text: &[u8]) -> Option<Vec<u8>> {
    match text.trim_ascii() {
        text @ ([b'b' | b'B', b'c' | b'C', ..] | [b't' | b'T', b'b' | b'B', ..]) => of_bech32(text),
        text @ [b'1' | b'3' | b'm' | b'n' | b'2', ..] if matches!(text.len(), 26..=35) => of_base58(text),
        _ => None,
    }
}

fn of_bech32(text: &[u8]) -> Option<Vec<u8>> {
    let address = SegwitHrpstring::new(str::from_utf8(text).ok()?).ok();
    let address = address.filter(|address| [BC, TB, BCRT].contains(&address.hrp()))?;
    Some(segwit(address.witness_version().to_u8(), &address.byte_iter().collect::<Vec<_>>()))
}

fn of_base58(text: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = [0; 25];
    let length = bs58::decode(text).with_check(None).onto(&mut bytes).ok()?;
    let (&version, hash) = bytes[..length].split_first()?;
    let hash = hash.try_into().ok()?;
    [Prefixes::MAIN, Prefixes::TEST].into_iter().find_map(|network| match version {
        _ if version == network.p2pkh => Some(p2pkh(hash)),
        _ if version == network.p2sh => Some(p2sh(hash)),
        _ => None,
    })
}

/// The script that pays the key with this hash.
pub fn p2pkh(hash: &[u8; 20]) -> Vec<u8> {
    [&[0x76, 0xa9, 0x14], &hash[..], &[0x88, 0xac]].concat()
}

/// The script that pays the script with this hash.
pub fn p2sh(hash: &[u8; 20]) -> Vec<u8> {
    [&[0xa9, 0x14], &hash[..], &[0x87]].concat()
}

/// The SegWit script of a version from 0 to 16 and a program of 2 to 40 bytes.
pub fn segwit(version: u8, program: &[u8]) -> Vec<u8> {
    [&[if version == 0 { 0 } else { 0x50 + version }, program.len() as u8], program].concat()
}

/// How the addresses of one network begin.
#[derive(Clone, Copy)]
pub struct Prefixes {
    p2pkh: u8,
    p2sh: u8,
    segwit: Hrp,
}

impl Prefixes {
    /// `1`, `3` and `bc1`.
    pub const MAIN: Self = Self { p2pkh: 0x00, p2sh: 0x05, segwit: BC };
    /// `m` or `n`, `2` and `tb1`, on the testnets and on signet.
    pub const TEST: Self = Self { p2pkh: 0x6f, p2sh: 0xc4, segwit: TB };
    /// The same, but with `bcrt1`.
    pub const REGTEST: Self = Self { segwit: BCRT, ..Self::TEST };
}

/// The address of a P2PKH, P2SH or SegWit script. Other scripts have none.
pub fn to_address(script: &[u8], network: Prefixes) -> Option<String> {
    let (version, hash) = if let Some(hash) = p2pkh_hash(script) {
        (network.p2pkh, &hash[..])
    } else if is_p2sh(script) {
        (network.p2sh, &script[2..22])
    } else {
        let version = Fe32::try_from(witness_version(script)?).ok()?;
        return bech32::segwit::encode(network.segwit, version, &script[2..]).ok();
    };
    Some(bs58::encode(hash).with_check_version(version).into_string())
}
