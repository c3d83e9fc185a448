//! BIP-352, the Silent Payments protocol, version 1.1.1.

mod address;
mod index;
mod inputs;
mod keys;
mod outputs;
mod search;
#[cfg(test)]
mod tests;
mod wallet;

pub use address::{Address, Network};
pub use inputs::{Input, Transaction, Tweaks, UnknownOutpoint};
pub use keys::{KeyError, Keys, Pasted};
pub use outputs::{Output, Unreadable, is_short_data_script, taproot_key};
pub use search::{Payment, Search};
pub use wallet::Wallet;

use k256::elliptic_curve::PrimeField;
use k256::{NonZeroScalar, Scalar};
use sha2::Digest;

use ufsecp_cpu::encoding::tagged;

/// The tagged hash of `parts`. `None` if it is 0 or not below the group order, where the BIP says to fail.
fn hash_to_scalar(tag: &str, parts: [&[u8]; 2]) -> Option<Scalar> {
    let hash = tagged(tag.as_bytes()).chain_update(parts[0]).chain_update(parts[1]);
    Scalar::from_repr(hash.finalize()).and_then(NonZeroScalar::new).into_option().map(|scalar| *scalar)
}
