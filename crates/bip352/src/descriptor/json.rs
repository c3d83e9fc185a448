//! Finds a wallet's keys in JSON: a signer's export, a BIP-329 labels file, or Bitcoin Core's `listdescriptors`.

use serde::de::IgnoredAny;
use zeroize::Zeroizing;

use super::error::DescriptorError;
use super::{key, text};

/// Fields that hold what a user typed, or BIP-329's `sp([deadbeef/352h/0h/0h])`, which has no key.
const OTHER_FIELDS: [&str; 4] = ["label", "name", "wallet_name", "origin"];
/// Far more than an export has. It bounds the memory that one string takes, and the time spent on deriving keys.
const MAX_WALLET_BYTES: usize = 1 << 16;

/// Whether the text starts as JSON does. A key's origin starts with `[` too, but goes on with hex digits.
pub fn is_json(text: &str) -> bool {
    text.starts_with('{') || text.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', '"', ']']))
}

/// The strings that are `sp()` descriptors, or `spscan` or `spspend` keys, in one JSON value or in one on each line.
///
/// `serde_json` only checks the syntax. If it read the strings, it would leave copies of the keys that nobody wipes.
pub fn wallet_strings(json: &str) -> Result<Vec<Zeroizing<String>>, DescriptorError> {
    for value in serde_json::Deserializer::from_str(json).into_iter::<IgnoredAny>() {
        value.map_err(|error| DescriptorError::Json { line: error.line() })?;
    }
    let (mut found, mut rest, mut previous) = (Vec::new(), json, "");
    while let Some((before, opened)) = rest.split_once('"') {
        let (string, after) = split_at_closing_quote(opened);
        if string.len() <= MAX_WALLET_BYTES && (before.trim() != ":" || !OTHER_FIELDS.contains(&previous)) {
            found.extend(Some(unescape(string)).filter(|string| text::entries(string).into_iter().any(is_wallet)));
        }
        (previous, rest) = (string, after);
    }
    let bytes: usize = found.iter().map(|string| string.len()).sum();
    if bytes <= MAX_WALLET_BYTES { Ok(found) } else { Err(DescriptorError::TooManyKeys) }
}

fn is_wallet(entry: &str) -> bool {
    let entry = text::tidy(entry);
    entry.starts_with("sp(") || key::is_pair(&entry)
}

fn split_at_closing_quote(text: &str) -> (&str, &str) {
    let mut is_escaped = false;
    let is_closing = |character| {
        let closes = !is_escaped && character == '"';
        is_escaped = !is_escaped && character == '\\';
        closes
    };
    text.split_once(is_closing).unwrap_or((text, ""))
}

/// Some writers escape `/`, `'`, `=` and `&`, which descriptors are full of.
fn unescape(string: &str) -> Zeroizing<String> {
    let (mut plain, mut characters) = (Zeroizing::new(String::with_capacity(string.len())), string.chars());
    while let Some(character) = characters.next() {
        let unescaped = match (character == '\\').then(|| characters.next()).flatten() {
            None => character,
            Some('n' | 'r') => '\n',
            Some('t' | 'b' | 'f') => ' ',
            Some('u') => {
                let code =
                    characters.by_ref().take(4).fold(0, |high, digit| high << 4 | digit.to_digit(16).unwrap_or(0));
                char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)
            }
            Some(itself) => itself,
        };
        plain.push(unescaped);
    }
    plain
}
