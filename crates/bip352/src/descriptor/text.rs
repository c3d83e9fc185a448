//! Finds the descriptors in text, and undoes what a PDF, an e-mail or a word processor does to them.

use bech32::Fe32;
use zeroize::Zeroizing;

use super::key;

/// White space, and the invisible characters that editors and web pages leave. No key or descriptor needs one.
pub fn is_blank(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
}

/// The text without blanks, and with a straight apostrophe for each curly one.
pub fn tidy(text: &str) -> Zeroizing<String> {
    let straighten =
        |character| if matches!(character, '‘' | '’' | 'ʼ' | '′' | '´') { '\'' } else { character };
    // Growing would leave a copy behind.
    let mut tidied = Zeroizing::new(String::with_capacity(text.len()));
    tidied.extend(text.chars().filter(|&character| !is_blank(character)).map(straighten));
    tidied
}

/// The text with `marker` for each `H` that marks a step of a derivation path as hardened.
pub fn with_hardened_marker(text: &str, marker: char) -> Zeroizing<String> {
    let (mut marked, mut is_in_step) = (Zeroizing::new(String::with_capacity(text.len())), false);
    for character in text.chars() {
        marked.push(if is_in_step && character == 'H' { marker } else { character });
        is_in_step = character == '/' || (is_in_step && character.is_ascii_digit());
    }
    marked
}

/// Whether the text starts as a descriptor of any kind does, or as an `spscan` or `spspend` key.
pub fn starts_descriptor(text: &str) -> bool {
    let is_function = |name: &str| name.ends_with("sp") || name.bytes().all(|c| c.is_ascii_alphabetic());
    key::is_pair(text) || text.split_once('(').is_some_and(|parts| is_function(parts.0))
}

/// Each descriptor or key in the text, with the line breaks inside it. Comments are left out.
pub fn entries(text: &str) -> Vec<&str> {
    let (mut entries, mut current, mut end) = (Vec::new(), None::<Entry>, 0);
    for whole_line in text.split_inclusive(['\n', '\r']) {
        let (start, line) = (end, whole_line.trim_matches(is_blank));
        end += whole_line.len();
        if line.is_empty() {
            continue;
        }
        if !current.as_ref().is_some_and(|entry| entry.goes_on_in(line)) {
            entries.extend(current.take().map(|entry| text[entry.start..start].trim_matches(is_blank)));
            current = (!line.starts_with('#')).then(|| Entry { start, ..Entry::default() });
        }
        if let Some(entry) = &mut current {
            entry.add(line);
        }
    }
    entries.extend(current.map(|entry| text[entry.start..].trim_matches(is_blank)));
    entries
}

/// What the lines of an entry have been so far.
#[derive(Default)]
struct Entry {
    start: usize,
    length: usize,
    open_brackets: isize,
    ends_with_origin: bool,
    has_checksum: bool,
}

impl Entry {
    fn add(&mut self, line: &str) {
        self.length += line.len();
        self.open_brackets += line.matches(['(', '[']).count().cast_signed();
        self.open_brackets -= line.matches([')', ']']).count().cast_signed();
        self.ends_with_origin = line.ends_with(']');
        self.has_checksum |= line.contains('#');
    }

    fn goes_on_in(&self, line: &str) -> bool {
        // A break just before the checksum makes it look like a comment.
        if let Some(rest) = line.strip_prefix('#') {
            return !self.has_checksum && rest.len() == 8 && rest.chars().all(|c| Fe32::from_char(c).is_ok());
        }
        let is_unfinished = self.length < "sp(".len() || self.open_brackets > 0 || self.ends_with_origin;
        is_unfinished || !(line.starts_with('[') || starts_descriptor(line))
    }
}
