//! The words for what is wrong with a row.

use ufsecp_cpu::{Form, reference};

/// How a message names a row of a subquery.
pub fn a_row(height: Option<i128>) -> String {
    height.map_or_else(|| "a row with a NULL height".into(), |height| format!("a row at height {height}"))
}

pub fn invalid_tweak(row: &str, tweak: &[u8]) -> String {
    format!("{row} has an invalid tweak: it {}", tweak_fault(tweak))
}

/// `cell` is "a txid" or "an output".
pub fn unreadable(row: &str, cell: &str) -> String {
    format!("{row} has {cell} that cannot be read")
}

/// What is wrong with an invalid tweak. Its bytes are not shown: in the wrong column there can be anything.
pub fn tweak_fault(tweak: &[u8]) -> String {
    match tweak.len() {
        0 => "is empty, or is text that is not hex".into(),
        32.. if tweak.iter().all(u8::is_ascii_hexdigit) => "looks like hex text".into(),
        64 if tweak.try_into().is_ok_and(is_big_endian_point) => "is on the curve only when read big-endian".into(),
        33 | 64 | 65 => "is not a point of the curve".into(),
        1024.. => "has a wrong length (over 1,000 bytes, not 33, 64 or 65)".into(),
        length => format!("has a wrong length ({length} bytes, not 33, 64 or 65)"),
    }
}

/// Whether a raw point is on the curve once each coordinate, or the whole, is reversed.
pub fn is_big_endian_point(mut raw: [u8; 64]) -> bool {
    raw.reverse();
    let whole = raw;
    raw.rotate_left(32);
    [raw, whole].iter().any(|raw| reference::decode(raw, Form::Full).is_some())
}
