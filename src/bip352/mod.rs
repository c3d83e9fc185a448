//! BIP-352, the Silent Payments protocol, version 1.1.1.

mod address;
mod index;
mod inputs;
mod keys;
mod search;
mod sums;
#[cfg(test)]
mod tests;
mod wallet;

pub use address::{Address, Network};
pub use inputs::{Input, Transaction, UnknownOutpoint, taproot_key};
pub use keys::{KeyError, Keys, Pasted};
pub use search::{K_MAX, Output, Payment, Search};
pub use wallet::Wallet;

use k256::elliptic_curve::PrimeField;
use k256::{NonZeroScalar, Scalar};
use sha2::{Digest, Sha256};

/// The tagged hash of `parts`. `None` if it is 0 or not below the group order, where the BIP says to fail.
fn hash_to_scalar(tag: &str, parts: [&[u8]; 2]) -> Option<Scalar> {
    let tag = Sha256::digest(tag);
    let hash = Sha256::new().chain_update(tag).chain_update(tag).chain_update(parts[0]).chain_update(parts[1]);
    Scalar::from_repr(hash.finalize()).and_then(NonZeroScalar::new).into_option().map(|scalar| *scalar)
}

/// The first 8 bytes of a big-endian x.
pub fn prefix(x: &[u8; 32]) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|i| x[i]))
}
