//! BIP-392's `sp()` descriptors, with BIP-393's annotations.

mod checksum;
mod error;
mod json;
mod key;
mod text;

use std::collections::BTreeMap;

use k256::SecretKey;

use crate::address::Network;
use crate::points::{Compressed, compress};
pub use checksum::checksum;
pub use error::DescriptorError;
use error::DescriptorError::*;
pub use json::is_json;
use key::Key;
pub use key::{from_wif, to_wif};
pub use text::{is_blank, tidy};

/// A wallet as it is exported. Its secrets are wiped on drop.
pub struct Descriptor {
    pub scan: SecretKey,
    /// It may be off the curve.
    pub spend: Compressed,
    pub spend_secret: Option<SecretKey>,
    /// `None` if both keys are in hex.
    pub network: Option<Network>,
    pub birth_height: Option<i32>,
    pub max_label: Option<u32>,
}

impl Descriptor {
    /// Whether the text starts as JSON does, as a descriptor of any kind, or as an `spscan` or `spspend` key.
    pub fn is_meant_by(text: &str) -> bool {
        is_json(text) || text::entries(text).first().is_some_and(|entry| text::starts_descriptor(&tidy(entry)))
    }

    /// Reads a descriptor, a bare `spscan` or `spspend` key, or a file of them for one wallet, as text or in JSON.
    /// Sparrow, for one, exports both forms of the descriptor, each under a comment.
    pub fn parse(text: &str) -> Result<Self, DescriptorError> {
        if !is_json(text) {
            return Self::parse_entries(text::entries(text), NotSilentPayments);
        }
        let strings = json::wallet_strings(text)?;
        Self::parse_entries(strings.iter().flat_map(|string| text::entries(string)).collect(), NoKeyInJson)
    }

    fn parse_entries(entries: Vec<&str>, if_none: DescriptorError) -> Result<Self, DescriptorError> {
        let mut descriptors = entries.into_iter().map(Self::parse_entry);
        let first = descriptors.next().ok_or(if_none)??;
        descriptors.try_fold(first, |merged, next| merged.merge(next?))
    }

    fn parse_entry(entry: &str) -> Result<Self, DescriptorError> {
        let (written, given) = entry.split_once('#').map_or((entry, None), |(written, given)| (written, Some(given)));
        let tidied = tidy(written);
        let [line, with_apostrophes] = ['h', '\''].map(|marker| text::with_hardened_marker(&tidied, marker));
        // The checksum is that of the wallet's own spelling, which may be any of these.
        let spellings = [written, &tidied, &line, &with_apostrophes];
        if given.map(tidy).is_some_and(|given| !spellings.iter().any(|text| checksum(text).as_ref() == Some(&given))) {
            return Err(Checksum);
        }
        let (script, annotations) = match line.split_once('?') {
            Some((script, pairs)) => (script, annotations(pairs)?),
            None => (line.as_str(), BTreeMap::new()),
        };
        let (scan, spend, network) = keys(script)?;
        let (spend, spend_secret) = match spend {
            Key::Public(public) => (public, None),
            Key::Secret(secret) => (compress(secret.public_key().as_affine()), Some(secret)),
        };
        let (birth_height, max_label) = (number(&annotations, "bh")?, number(&annotations, "ml")?);
        Ok(Self { scan, spend, spend_secret, network, birth_height, max_label })
    }

    /// Covers the heights and labels that either one names.
    fn merge(mut self, other: Self) -> Result<Self, DescriptorError> {
        let networks_differ = self.network.zip(other.network).is_some_and(|(own, other)| own != other);
        if self.scan != other.scan || self.spend != other.spend || networks_differ {
            return Err(SeveralWallets);
        }
        self.network = self.network.or(other.network);
        self.birth_height = self.birth_height.into_iter().chain(other.birth_height).min();
        self.max_label = self.max_label.max(other.max_label);
        if other.spend_secret.is_some() {
            self.spend_secret.clone_from(&other.spend_secret);
        }
        Ok(self)
    }
}

/// The scan key and the spend key of `sp(KEY)`, `sp(KEY,KEY)` or a bare `KEY`.
fn keys(script: &str) -> Result<(SecretKey, Key, Option<Network>), DescriptorError> {
    let arguments = match script.split_once('(') {
        Some(("sp", rest)) => rest.strip_suffix(')').ok_or(Unclosed)?,
        None if key::is_pair(script) => script,
        _ => return Err(NotSilentPayments),
    };
    if arguments.contains("musig(") {
        return Err(Musig);
    }
    let mut arguments = arguments.split(',');
    match [(); 3].map(|()| arguments.next()) {
        [Some(pair), None, None] if key::is_pair(pair) => {
            key::pair(pair).map(|(scan, spend, network)| (scan, spend, Some(network)))
        }
        [Some(scan), Some(spend), None] if !key::is_pair(scan) && !key::is_pair(spend) => two_keys(scan, spend),
        _ => Err(Arguments),
    }
}

fn two_keys(scan: &str, spend: &str) -> Result<(SecretKey, Key, Option<Network>), DescriptorError> {
    let (Key::Secret(scan), scan_network) = key::single(scan, true)? else { return Err(ScanIsPublic) };
    let (spend, spend_network) = key::single(spend, false)?;
    match (scan_network, spend_network) {
        (Some(first), Some(second)) if first != second => Err(MixedNetworks),
        _ => Ok((scan, spend, scan_network.or(spend_network))),
    }
}

/// The digits of each annotation, by its name.
fn annotations(pairs: &str) -> Result<BTreeMap<&str, &str>, DescriptorError> {
    let mut annotations = BTreeMap::new();
    for pair in pairs.split('&') {
        let (name, value) = pair.split_once('=').ok_or(Annotations)?;
        let is_name = !name.is_empty() && name.bytes().all(|letter| letter.is_ascii_lowercase());
        let is_number =
            matches!(value.as_bytes(), [b'0'] | [b'1'..=b'9', ..]) && value.bytes().all(|c| c.is_ascii_digit());
        if !is_name || !is_number || annotations.insert(name, value).is_some() {
            return Err(Annotations);
        }
    }
    Ok(annotations)
}

fn number<T: std::str::FromStr>(
    annotations: &BTreeMap<&str, &str>,
    name: &'static str,
) -> Result<Option<T>, DescriptorError> {
    annotations.get(name).map(|digits| digits.parse().map_err(|_| AnnotationRange(name))).transpose()
}
