//! BIP-352's three tagged hashes.

use k256::elliptic_curve::PrimeField;
use k256::elliptic_curve::ops::Reduce;
use k256::{NonZeroScalar, Scalar, U256};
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

    /// The hash of a secret and a number, in constant time. The BIP says to fail if it is 0 or not below the group
    /// order, but nobody can find such a hash, and testing for it would be a branch on a secret.
    pub fn secret_scalar(&self, secret: &[u8], number: u32) -> Scalar {
        let hash = self.0.clone().chain_update(secret).chain_update(number.to_be_bytes()).finalize();
        <Scalar as Reduce<U256>>::reduce_bytes(&hash)
    }

    /// The hash of public values. `None` if the hash is 0 or not below the group order, where the BIP says to fail.
    pub fn scalar(&self, first: &[u8], second: &[u8]) -> Option<Scalar> {
        let hash = self.0.clone().chain_update(first).chain_update(second).finalize();
        Scalar::from_repr(hash).and_then(NonZeroScalar::new).into_option().map(|scalar| *scalar)
    }
}
