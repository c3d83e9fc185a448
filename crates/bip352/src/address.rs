//! Silent Payments addresses, and the Bech32m form that they share with BIP-392's keys.

use bech32::primitives::decode::{CharError, CheckedHrpstring, CheckedHrpstringError, UncheckedHrpstringError};
use bech32::{Bech32m, ByteIterExt, Fe32, Fe32IterExt, Hrp};
use zeroize::Zeroizing;

use crate::points::Compressed;

/// The networks that an address's prefix tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    /// `sp`.
    Main,
    /// `tsp`, which BIP-352 gives to every test network.
    Test,
    /// `sprt`, as Bitcoin Core, Frigate and spdk write regtest.
    Regtest,
}

impl Network {
    const ALL: [Self; 3] = [Self::Main, Self::Test, Self::Regtest];

    fn prefix(self) -> &'static str {
        match self {
            Self::Main => "sp",
            Self::Test => "tsp",
            Self::Regtest => "sprt",
        }
    }

    /// `None` unless the text starts as an address does.
    pub(crate) fn of_address(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|network| has_prefix(text, network.prefix()))
    }

    /// Reads a network's name or its prefix, in either case.
    pub fn named(name: &[u8]) -> Option<Self> {
        let names = [("mainnet", Self::Main), ("testnet", Self::Test), ("signet", Self::Test), ("regtest", Self::Test)];
        let mut known = names.into_iter().chain(Self::ALL.map(|network| (network.prefix(), network)));
        known.find(|known| name.trim_ascii().eq_ignore_ascii_case(known.0.as_bytes())).map(|known| known.1)
    }
}

/// A version 0 address, less its network. The points of a decoded one may be off the curve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub(crate) scan: Compressed,
    pub(crate) spend: Compressed,
}

/// Why text is no address. No message quotes the text, which may be a secret pasted in the wrong place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum AddressError {
    #[error("it mixes upper and lower case")]
    MixedCase,
    #[error("it holds a character that no address has")]
    Character,
    #[error("its checksum is wrong, so it was mistyped or cut short")]
    Checksum,
    #[error("its prefix, all that stands before the last 1, is not sp, tsp or sprt")]
    Prefix,
    #[error("it is not of version 0 (sp1q... or tsp1q...), the only one that BIP-352 defines")]
    Version,
    #[error("it does not hold two public keys")]
    Payload,
}

impl Address {
    /// The address as it is handed out on this network.
    pub fn encode(&self, network: Network) -> String {
        let hrp = Hrp::parse_unchecked(network.prefix());
        let bytes = self.scan.into_iter().chain(self.spend);
        bytes.bytes_to_fes().with_checksum::<Bech32m>(&hrp).with_witness_version(Fe32::Q).chars().collect()
    }

    pub(crate) fn decode(text: &str) -> Result<Self, AddressError> {
        let (_, payload) = decode_version_0(text, &Network::ALL.map(Network::prefix))?;
        match payload.as_chunks() {
            (&[scan, spend], []) => Ok(Self { scan, spend }),
            _ => Err(AddressError::Payload),
        }
    }
}

/// Whether the text starts with `prefix` and Bech32's separator, in either case.
pub fn has_prefix(text: &str, prefix: &str) -> bool {
    let parts = text.split_at_checked(prefix.len());
    parts.is_some_and(|(start, rest)| start.eq_ignore_ascii_case(prefix) && rest.starts_with('1'))
}

/// Reads Bech32m whose data is the version 0 and a payload. Gives which of `prefixes` it has, and the payload.
pub fn decode_version_0<'a>(text: &str, prefixes: &[&'a str]) -> Result<(&'a str, Zeroizing<Vec<u8>>), AddressError> {
    let mut checked = CheckedHrpstring::new::<Bech32m>(text).map_err(|error| match error {
        CheckedHrpstringError::Parse(UncheckedHrpstringError::Char(CharError::MixedCase)) => AddressError::MixedCase,
        CheckedHrpstringError::Parse(_) => AddressError::Character,
        _ => AddressError::Checksum,
    })?;
    let hrp = checked.hrp();
    let prefix =
        prefixes.iter().find(|prefix| hrp.as_str().eq_ignore_ascii_case(prefix)).ok_or(AddressError::Prefix)?;
    if checked.remove_witness_version() != Some(Fe32::Q) {
        return Err(AddressError::Version);
    }
    checked.validate_segwit_padding().map_err(|_| AddressError::Payload)?;
    // Growing would leave a copy behind.
    let mut payload = Zeroizing::new(Vec::with_capacity(text.len()));
    payload.extend(checked.byte_iter());
    Ok((prefix, payload))
}
