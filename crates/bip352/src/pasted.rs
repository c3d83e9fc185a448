//! One key argument, read as people paste it.

use ufsecp_cpu::hex::{self, NotHex};
use zeroize::Zeroizing;

use crate::address::Network;
use crate::descriptor::Descriptor;
use crate::key_error::KeyError;

/// A hundred times the file that a wallet exports.
const MAX_BYTES: usize = 1 << 16;
/// An uncompressed key in WIF. No key is shorter as text.
const SHORTEST_TEXT: usize = 51;

/// A key argument.
#[derive(Clone, Copy)]
pub enum Pasted<'a> {
    /// A BLOB.
    Bytes(&'a [u8]),
    /// A VARCHAR.
    Text(&'a str),
}

/// What an argument holds, going by its form alone.
pub enum Decoded<'a> {
    Bytes(Zeroizing<Vec<u8>>),
    Address(&'a str),
    Descriptor(&'a str),
    Wif(&'a str),
}

impl Decoded<'_> {
    /// For a message.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Bytes(_) => "a single key",
            Self::Address(_) => "an address",
            Self::Descriptor(_) => "a Silent Payments descriptor or its key expression",
            Self::Wif(_) => "a secret key in WIF",
        }
    }
}

impl<'a> Pasted<'a> {
    /// The argument as it came.
    pub fn as_bytes(self) -> &'a [u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Text(text) => text.as_bytes(),
        }
    }

    /// Whether it has the form of a descriptor or of an `spscan` or `spspend` key, which need no spend key beside them.
    pub fn is_descriptor(self) -> bool {
        self.text().is_some_and(Descriptor::is_meant_by)
    }

    /// Trimmed. `None` for binary data.
    fn text(self) -> Option<&'a str> {
        let is_printable = |text: &&str| !text.contains(|c: char| c.is_control() && !c.is_whitespace());
        let text = match self {
            Self::Text(text) => text,
            Self::Bytes([]) => "",
            // Text that was cast to BLOB, or read by `read_blob`. No binary key this long is UTF-8, but by design.
            Self::Bytes(bytes) if bytes.len() >= SHORTEST_TEXT => str::from_utf8(bytes).ok().filter(is_printable)?,
            Self::Bytes(_) => return None,
        };
        // Editors put a byte order mark at the start of a file, and web pages leave zero-width spaces.
        Some(text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}')))
    }

    /// `name` is the argument's, for messages.
    pub(crate) fn decode(self, name: &'static str) -> Result<Decoded<'a>, KeyError> {
        if self.as_bytes().len() > MAX_BYTES {
            return Err(KeyError::TooLong(name, self.as_bytes().len()));
        }
        let Some(text) = self.text() else { return Ok(Decoded::Bytes(Zeroizing::new(self.as_bytes().to_vec()))) };
        if Network::of_address(text).is_some() {
            return Ok(Decoded::Address(text));
        }
        let mut bytes = Zeroizing::new(Vec::with_capacity(text.len() / 2));
        let digits = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")).unwrap_or(text);
        match hex::decode(text.as_bytes(), &mut bytes) {
            Ok(()) if bytes.is_empty() => Err(KeyError::Empty(name)),
            Ok(()) => Ok(Decoded::Bytes(bytes)),
            Err(NotHex::OddLength) => Err(KeyError::OddDigits(name, digits.len())),
            Err(_) if Descriptor::is_meant_by(text) => Ok(Decoded::Descriptor(text)),
            Err(_) if looks_like_wif(text) => Ok(Decoded::Wif(text)),
            Err(_) => {
                let at = text.len() - digits.len() + digits.chars().take_while(char::is_ascii_hexdigit).count();
                Err(other_encoding(name, text).unwrap_or(KeyError::NotHex(name, at + 1)))
            }
        }
    }
}

/// Perhaps with a character lost or added.
fn looks_like_wif(text: &str) -> bool {
    matches!(text.len(), 50..=53) && text.starts_with(['5', '9', 'K', 'L', 'c']) && !text.contains(' ')
}

/// Recognises the other things that wallets print.
fn other_encoding(name: &'static str, text: &str) -> Option<KeyError> {
    let starts_with = |starts: &[&str]| {
        starts.iter().any(|start| text.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start)))
    };
    let words = text.split_whitespace().filter(|word| word.chars().all(char::is_alphabetic));
    if starts_with(&["xprv", "tprv", "xpub", "tpub"]) {
        Some(KeyError::Encoding(name, "an extended (BIP-32) key"))
    } else if words.count() >= 12 {
        Some(KeyError::Encoding(name, "a seed phrase"))
    } else {
        (name == "spend_key" && starts_with(&["bc1", "tb1", "bcrt1"])).then_some(KeyError::OrdinaryAddress)
    }
}
