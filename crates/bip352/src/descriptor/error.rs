//! What can be wrong with a descriptor.

/// Why text is no wallet's descriptor. No message quotes any part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum DescriptorError {
    #[error("it is not of the form sp(...); export the descriptor of a Silent Payments wallet")]
    NotSilentPayments,
    #[error("it does not end with a closing bracket, so it was cut short, or other text follows it")]
    Unclosed,
    #[error("the checksum after # is wrong, so the descriptor was edited, mistyped or cut short")]
    Checksum,
    #[error("its annotations must look like ?bh=840000&ml=5: each name once, in lower case, and no leading zeros")]
    Annotations,
    #[error("its annotation {0} is too large")]
    AnnotationRange(&'static str),
    #[error("a key origin must look like [deadbeef/352h/0h/0h]")]
    Origin,
    #[error("a derivation path must look like /1h/0, and lead to one key: * and <a;b> lead to several")]
    Path,
    #[error("a hardened step cannot be derived from an extended public key")]
    HardenedFromPublic,
    #[error("musig() is not supported; export the wallet's spscan key, or put the aggregate public key in its place")]
    Musig,
    #[error("sp() takes one spscan or spspend key, or a scan secret key and a spend key")]
    Arguments,
    #[error(
        "the first of two keys must be the scan secret key, and it is a public key; export it with its private keys"
    )]
    ScanIsPublic,
    #[error("BIP-352 allows compressed keys only, and it has an uncompressed one")]
    Uncompressed,
    #[error("its spend key is 32 bytes of hex; give the public key (33 bytes), or the secret key in WIF")]
    AmbiguousHex,
    #[error("a key in it has a wrong checksum or a stray character, so it was mistyped or cut short")]
    KeyChecksum,
    #[error("a key in it is of an unknown kind, version or length")]
    KeyForm,
    #[error("a secret key in it is 0, or not below the order of the curve")]
    SecretRange,
    #[error("its spend key is not a point on the curve")]
    OffCurve,
    #[error("one of its keys is for mainnet and the other for a test network")]
    MixedNetworks,
    #[error("it holds the keys of different wallets; give one at a time")]
    SeveralWallets,
    #[error("it starts as JSON does, but line {line} is not valid JSON, so it was edited or cut short")]
    Json { line: usize },
    #[error(
        "it is JSON without an sp(...) descriptor or an spscan or spspend key; \
         export one of those from a Silent Payments wallet"
    )]
    NoKeyInJson,
    #[error("it is JSON with far more Silent Payments keys than one wallet has")]
    TooManyKeys,
}
