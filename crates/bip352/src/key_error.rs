//! The mistakes that people make with keys.

use crate::address::AddressError;
use crate::descriptor::DescriptorError;

/// Why arguments give no wallet. No message quotes any part of them; a leading string is an argument's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum KeyError {
    #[error("{0} has {1} bytes, far more than any key or descriptor")]
    TooLong(&'static str, usize),
    #[error("{0} is {1}; have the wallet export its sp(...) descriptor or its spscan key, and save that as plain text")]
    OtherFile(&'static str, &'static str),
    #[error("{0} is empty")]
    Empty(&'static str),
    #[error("{0} is not hex: character {1} is not a hex digit")]
    NotHex(&'static str, usize),
    #[error("{0} has an odd number of hex digits ({1}), so one was lost or added")]
    OddDigits(&'static str, usize),
    #[error("{0} looks like {1}; give the key itself, as hex, or export the wallet's sp(...) descriptor as scan_key")]
    Encoding(&'static str, &'static str),
    #[error("{0} is not a valid descriptor: {1}")]
    Descriptor(&'static str, DescriptorError),
    #[error("wallet looks like {0}; export the wallet's sp(...) descriptor, or its spscan or spspend key")]
    NoDescriptor(&'static str),
    #[error("scan_key looks like a secret key in WIF, but {0}")]
    Wif(&'static str),
    #[error(
        "spend_key is NULL, as getvariable is for a variable that was never set; \
         it may be left out only when scan_key is a descriptor, or an spscan or spspend key"
    )]
    NoSpendKey,
    #[error("spend_key does not agree with the spend key that scan_key holds; pass NULL to use that one")]
    OtherSpendKey,
    #[error(
        "scan_key is a public key or an address and spend_key is 32 bytes, so they look swapped: \
         the scan secret key comes first, then the spend public key or the address"
    )]
    Swapped,
    #[error("scan_key is {0}, but scanning needs the scan secret key (32 bytes)")]
    ScanIsPublic(&'static str),
    #[error("scan_key must be 32 bytes (64 hex digits), got {0} bytes")]
    ScanLength(usize),
    #[error("scan_key is not a secret key: it is 0, or not below the order of the curve")]
    ScanRange,
    #[error(
        "spend_key is 32 bytes, as a secret key is; give the spend public key (33 bytes, starting 02 or 03) \
         or the wallet's address. Scanning never needs the spend secret key"
    )]
    SpendIsSecret,
    #[error("spend_key must be a public key (33, 64 or 65 bytes) or an sp1 or tsp1 address, got {0} bytes")]
    SpendLength(usize),
    #[error("spend_key is not a public key: it is not a point on the curve")]
    SpendOffCurve,
    #[error("spend_key is an ordinary Bitcoin address; a Silent Payments address starts with sp1 or tsp1")]
    OrdinaryAddress,
    #[error("spend_key is not a valid address: {0}")]
    Address(AddressError),
    #[error("the address in spend_key belongs to another scan key than scan_key")]
    OtherScanKey,
    #[error(
        "scan_key is the spend secret key of the address in spend_key, so the two secrets are swapped; \
         give the scan secret key"
    )]
    ScanIsSpendSecret,
    #[error("scan_key fits the address in spend_key only with its bytes reversed; give it big-endian")]
    ScanReversed,
}
