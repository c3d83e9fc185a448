//! One key argument, read as people paste it.

use k256::elliptic_curve::subtle::ConstantTimeEq;
use ufsecp_cpu::hex::{self, NotHex};
use zeroize::Zeroizing;

use crate::address::Network;
use crate::descriptor::{Descriptor, is_blank, is_json, tidy};
use crate::key_error::KeyError;

/// A hundred times the file that a wallet exports.
const MAX_BYTES: usize = 1 << 16;
/// An uncompressed key in WIF. No key is shorter as text.
const SHORTEST_TEXT: usize = 51;
/// A labels file has a line for each transaction and address. This is room for about 100,000 lines.
const MAX_JSON_BYTES: usize = 1 << 24;
/// An uncompressed point. No key is longer as bytes.
const LONGEST_BINARY: usize = 65;

/// What people give in place of an export: where its signature starts, the signature, and its name.
const OTHER_FILES: [(usize, &[u8], &str); 8] = [
    (0, b"SQLite format 3", "a wallet's database (SQLite)"),
    (12, b"b1\x05\x00", "a wallet's database (Berkeley DB)"),
    (0, b"H:2,", "a wallet's database (Sparrow's)"),
    (0, b"H2encrypt", "a wallet's database (Sparrow's, encrypted)"),
    (0, b"{\\rtf", "rich text"),
    (0, b"PK\x03\x04", "a zip archive or a Word document"),
    (0, b"%PDF", "a PDF"),
    (1, b"PNG\r\n", "a picture"),
];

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
    Address(Zeroizing<String>),
    Descriptor(&'a str),
    Wif(Zeroizing<String>),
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

    /// Whether the two have the same bytes. The time that this takes does not show how many of them are the same.
    pub fn is_same_secret(self, other: Pasted) -> bool {
        let (own, other) = (self.as_bytes(), other.as_bytes());
        std::ptr::eq(own, other) || own.ct_eq(other).into()
    }

    /// Whether it has the form of a descriptor, of an `spscan` or `spspend` key, or of JSON, which need no spend key.
    pub fn is_descriptor(self) -> bool {
        // Longer text is JSON, or is refused whatever it is.
        self.text().is_some_and(|text| text.len() > MAX_BYTES || Descriptor::is_meant_by(text))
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
        // The `echo` of Windows keeps the quotes around its argument.
        Some(text.trim_matches(|c| is_blank(c) || matches!(c, '"' | '\'' | '“' | '”')))
    }

    /// The name of the kind of file that it is, if that kind holds no key in a form that can be read.
    fn other_file(self) -> Option<&'static str> {
        let bytes = Some(self.as_bytes()).filter(|bytes| bytes.len() > LONGEST_BINARY)?;
        OTHER_FILES.iter().find(|(start, signature, _)| bytes[*start..].starts_with(signature)).map(|file| file.2)
    }

    /// `name` is the argument's, for messages.
    pub(crate) fn decode(self, name: &'static str) -> Result<Decoded<'a>, KeyError> {
        let text = self.text();
        if let Some(kind) = self.other_file().or(text.is_some_and(is_qr_text).then_some("the text of a QR code")) {
            return Err(KeyError::OtherFile(name, kind));
        }
        if self.as_bytes().len() > if text.is_some_and(is_json) { MAX_JSON_BYTES } else { MAX_BYTES } {
            return Err(KeyError::TooLong(name, self.as_bytes().len()));
        }
        let Some(text) = text else { return Ok(Decoded::Bytes(Zeroizing::new(self.as_bytes().to_vec()))) };
        if is_json(text) {
            return Ok(Decoded::Descriptor(text));
        }
        let tidied = tidy(text);
        if Network::of_address(&tidied).is_some() {
            return Ok(Decoded::Address(tidied));
        }
        let mut bytes = Zeroizing::new(Vec::with_capacity(text.len() / 2));
        let digits = tidied.strip_prefix("0x").or_else(|| tidied.strip_prefix("0X")).unwrap_or(&tidied);
        match hex::decode(tidied.as_bytes(), &mut bytes) {
            Ok(()) if bytes.is_empty() => Err(KeyError::Empty(name)),
            Ok(()) => Ok(Decoded::Bytes(bytes)),
            Err(NotHex::OddLength) => Err(KeyError::OddDigits(name, digits.len())),
            Err(_) if Descriptor::is_meant_by(text) => Ok(Decoded::Descriptor(text)),
            // A seed phrase can have a key's length and first letter.
            Err(_) if looks_like_wif(&tidied) && other_encoding(name, text).is_none() => Ok(Decoded::Wif(tidied)),
            Err(_) => {
                let after_0x = text.chars().skip(tidied.len() - digits.len());
                let at = tidied.len() - digits.len()
                    + after_0x.take_while(|&c| c.is_ascii_hexdigit() || is_blank(c)).count();
                Err(other_encoding(name, text).unwrap_or(KeyError::NotHex(name, at + 1)))
            }
        }
    }
}

/// Perhaps with a character lost or added.
fn looks_like_wif(text: &str) -> bool {
    matches!(text.len(), 50..=53) && text.starts_with(['5', '9', 'K', 'L', 'c'])
}

/// Uniform Resources and BBQr, in which signers and wallets show their exports.
fn is_qr_text(text: &str) -> bool {
    text.starts_with("B$") || text.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("ur:"))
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
