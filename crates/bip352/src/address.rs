//! Silent Payments addresses.

use bech32::primitives::decode::{CharError, CheckedHrpstring, CheckedHrpstringError, UncheckedHrpstringError};
use bech32::{Bech32m, ByteIterExt, Fe32, Fe32IterExt, Hrp};
use k256::PublicKey;
use k256::elliptic_curve::sec1::ToEncodedPoint;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    Main,
    /// Testnet, signet and regtest.
    Test,
}

/// A version 0 address, less its network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub scan: PublicKey,
    pub spend: PublicKey,
}

/// No message quotes the text, which may be a secret pasted in the wrong place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AddressError {
    #[error("it mixes upper and lower case")]
    MixedCase,
    #[error("it holds a character that no address has")]
    Character,
    #[error("its checksum is wrong, so it was mistyped or cut short")]
    Checksum,
    #[error("it is not of version 0 (sp1q... or tsp1q...), the only one that BIP-352 defines")]
    Version,
    #[error("it does not hold two public keys")]
    Payload,
}

impl Address {
    /// Whether the text starts as an address does.
    pub fn is_meant_by(text: &str) -> bool {
        ["sp1", "tsp1"].iter().any(|start| text.get(..start.len()).is_some_and(|s| s.eq_ignore_ascii_case(start)))
    }

    pub fn encode(&self, network: Network) -> String {
        let hrp = Hrp::parse_unchecked(if network == Network::Main { "sp" } else { "tsp" });
        let keys = [self.scan, self.spend].map(|key| key.to_encoded_point(true));
        let bytes = keys.iter().flat_map(|key| key.as_bytes()).copied();
        bytes.bytes_to_fes().with_checksum::<Bech32m>(&hrp).with_witness_version(Fe32::Q).chars().collect()
    }

    pub fn decode(text: &str) -> Result<Self, AddressError> {
        let mut checked = CheckedHrpstring::new::<Bech32m>(text).map_err(|error| match error {
            CheckedHrpstringError::Parse(UncheckedHrpstringError::Char(CharError::MixedCase)) => {
                AddressError::MixedCase
            }
            CheckedHrpstringError::Parse(_) => AddressError::Character,
            _ => AddressError::Checksum,
        })?;
        if checked.remove_witness_version() != Some(Fe32::Q) {
            return Err(AddressError::Version);
        }
        let bytes: Vec<u8> = checked.byte_iter().collect();
        if bytes.len() != 66 || checked.validate_segwit_padding().is_err() {
            return Err(AddressError::Payload);
        }
        let key = |bytes| PublicKey::from_sec1_bytes(bytes).map_err(|_| AddressError::Payload);
        Ok(Self { scan: key(&bytes[..33])?, spend: key(&bytes[33..])? })
    }
}
