//! BIP-352's three tagged hashes.

use k256::elliptic_curve::PrimeField;
use k256::{NonZeroScalar, Scalar};
use sha2::{Digest, Sha256};
use ufsecp_cpu::encoding::tagged;

/// A hash that has taken in its tag.
pub struct TaggedHash(Sha256);

impl TaggedHash {
    pub fn inputs() -> Self {
        Self(tagged(b"BIP0352/Inputs"))
    }

    pub fn label() -> Self {
        Self(tagged(b"BIP0352/Label"))
    }

    pub fn shared_secret() -> Self {
        Self(tagged(b"BIP0352/SharedSecret"))
    }

    /// `None` if the hash is 0 or not below the group order, where the BIP says to fail.
    pub fn scalar(&self, first: &[u8], second: &[u8]) -> Option<Scalar> {
        let hash = self.0.clone().chain_update(first).chain_update(second).finalize();
        Scalar::from_repr(hash).and_then(NonZeroScalar::new).into_option().map(|scalar| *scalar)
    }
}
