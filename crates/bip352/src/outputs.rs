//! A transaction's outputs, in the forms that indexes and exports hold them.

use crate::script::{OP_RETURN, has_whole_pushes, taproot_key, witness_version};

/// A taproot output, as far as it is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// The first 8 bytes of its key, big-endian.
    Prefix(u64),
    /// Its x-only key.
    Key([u8; 32]),
}

/// Bytes that are no prefix, key or well-formed script. The chain allows even those as an output's script.
#[derive(Debug, PartialEq, Eq)]
pub struct Unreadable;

impl Output {
    /// Reads an 8-byte prefix, an x-only key or a script. `None` is a script that is not taproot.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Result<Option<Self>, Unreadable> {
        if let Some(&key) = bytes.try_into().ok().or_else(|| taproot_key(bytes)) {
            Ok(Some(Self::Key(key)))
        } else if let Ok(prefix) = bytes.try_into() {
            Ok(Some(Self::Prefix(u64::from_be_bytes(prefix))))
        } else if is_script(bytes) {
            Ok(None)
        } else {
            Err(Unreadable)
        }
    }

    /// The first 8 bytes of its key, big-endian.
    #[inline]
    pub fn prefix(&self) -> u64 {
        match self {
            Self::Prefix(prefix) => *prefix,
            Self::Key(key) => u64::from_be_bytes(key.as_chunks().0[0]),
        }
    }

    /// Whether all that is known of it fits this key.
    pub(crate) fn fits(&self, key: &[u8; 32]) -> bool {
        match self {
            Self::Prefix(prefix) => key.starts_with(&prefix.to_be_bytes()),
            Self::Key(own) => own == key,
        }
    }
}

/// Whether 8 bytes are OP_RETURN and one push that ends with them, perhaps after a small number.
/// Such scripts are common, and about one prefix in 60,000 looks like one.
pub fn is_short_data_script(bytes: [u8; 8]) -> bool {
    matches!(bytes, [OP_RETURN, 6, ..] | [OP_RETURN, 0 | 0x51..=0x60, 5, ..])
}

/// Whether the bytes are a well-formed script.
fn is_script(bytes: &[u8]) -> bool {
    // Anything may follow OP_RETURN.
    if bytes.first() == Some(&OP_RETURN) || witness_version(bytes).is_some() {
        return true;
    }
    // Far more likely a key with a byte lost or added, whatever it spells.
    !matches!(bytes.len(), 31 | 33) && has_whole_pushes(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scripts_are_told_from_damaged_keys() {
        let parse = |start: &str, filler, end: &str| {
            Output::parse(&hex::decode(format!("{start}{}{end}", "fe".repeat(filler))).unwrap())
        };
        let scripts = [("", 0, ""), ("76a914", 20, "88ac"), ("a914", 20, "87"), ("0020", 32, ""), ("5102", 2, "")];
        let rarer = [("41", 65, "ac"), ("5121", 33, "51ae"), ("6a", 32, ""), ("4d0101", 257, "75"), ("225120", 32, "")];
        for (start, filler, end) in scripts.into_iter().chain(rarer) {
            assert_eq!(parse(start, filler, end), Ok(None), "{start}");
        }
        for (start, filler) in [("5120", 31), ("5120", 30 + 3), ("02", 32), ("1e", 30), ("", 7), ("4e", 3), ("4c", 1)] {
            assert_eq!(parse(start, filler, ""), Err(Unreadable), "{start}");
        }
    }
}
