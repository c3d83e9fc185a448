//! The CRC-32 of a whole file, which the file itself holds as text.

use std::ops::Range;

/// What a file holds until [`seal`] fills in the digits.
pub const BLANK: &str = "crc32=00000000";
const MARK: &str = "crc32=";

/// Where the digits are, and what they must be. Rows come before the last mark, so they cannot fake it.
fn expected(file: &[u8]) -> Option<(Range<usize>, String)> {
    let start = memchr::memmem::rfind(file, MARK.as_bytes())?;
    let mut crc = crc32fast::Hasher::new();
    for piece in [&file[..start], BLANK.as_bytes(), file.get(start + BLANK.len()..)?] {
        crc.update(piece);
    }
    Some((start + MARK.len()..start + BLANK.len(), format!("{:08x}", crc.finalize())))
}

pub fn seal(file: &mut [u8]) {
    let (place, digits) = expected(file).expect("the file holds a blank checksum");
    file[place].copy_from_slice(digits.as_bytes());
}

pub fn is_sound(file: &[u8]) -> bool {
    expected(file).is_some_and(|(place, digits)| file[place] == *digits.as_bytes())
}
