//! Which inputs of a transaction count, and the tweak that they give.

use k256::elliptic_curve::point::DecompressPoint;
use k256::elliptic_curve::sec1::ToEncodedPoint;
use k256::{AffinePoint, ProjectivePoint, PublicKey, Scalar};
use ripemd::Ripemd160;
use sha2::{Digest, Sha256};
use ufsecp_cpu::sums::{Sum, Sums};
use ufsecp_cpu::{Form, Kernel, RawPoint, reference};

use super::hash_to_scalar;
use super::outputs::{taproot_key, witness_version};

/// The x of BIP-341's point H, whose secret key nobody knows.
const NUMS: [u8; 32] = [
    0x50, 0x92, 0x9b, 0x74, 0xc1, 0xa0, 0x49, 0x54, 0xb7, 0x8b, 0x4b, 0x60, 0x35, 0xe9, 0x7a, 0x5e, 0x07, 0x8a, 0x5a,
    0x0f, 0x28, 0xec, 0x96, 0xd5, 0x47, 0xbf, 0xee, 0x9a, 0xce, 0x80, 0x3a, 0xc0,
];

/// One input of a transaction, with the script that it spends.
pub struct Input<'a> {
    /// A txid in display order, and an output's index.
    pub outpoint: Option<([u8; 32], u32)>,
    pub prevout_script: &'a [u8],
    pub script_sig: &'a [u8],
    pub witness: &'a [Vec<u8>],
}

/// The inputs of one transaction, taken in any order.
#[derive(Default)]
pub struct Transaction {
    sum: ProjectivePoint,
    smallest_outpoint: Option<[u8; 36]>,
    inputs: usize,
    unknown: Option<UnknownOutpoint>,
    spends_later_segwit: bool,
}

/// An eligible transaction has an input whose outpoint is not known, and every outpoint bears on the tweak.
#[derive(Clone, Copy, Debug)]
pub struct UnknownOutpoint {
    /// Counted from 0.
    pub input: usize,
}

impl Transaction {
    pub fn add(&mut self, input: &Input) {
        match input.outpoint {
            Some((txid, vout)) => {
                let outpoint = std::array::from_fn(|i| if i < 32 { txid[31 - i] } else { vout.to_le_bytes()[i - 32] });
                self.smallest_outpoint = Some(self.smallest_outpoint.map_or(outpoint, |other| other.min(outpoint)));
            }
            None => self.unknown = Some(UnknownOutpoint { input: self.inputs }),
        }
        self.inputs += 1;
        self.spends_later_segwit |= witness_version(input.prevout_script) > Some(1);
        if let Some(key) = input.public_key() {
            self.sum += key;
        }
    }

    /// The sum of the input keys and the input hash, whose product is the tweak. `None` if the BIP rules it out.
    fn factors(&self) -> Result<Option<(AffinePoint, Scalar)>, UnknownOutpoint> {
        let sum = self.sum.to_affine();
        if self.spends_later_segwit || sum == AffinePoint::IDENTITY {
            return Ok(None);
        }
        let outpoint = self.unknown.map_or(Ok(self.smallest_outpoint), Err)?.expect("a key came from an input");
        let hash = hash_to_scalar("BIP0352/Inputs", [&outpoint, sum.to_encoded_point(true).as_bytes()]);
        Ok(hash.map(|hash| (sum, hash)))
    }
}

/// The tweaks of transactions, computed together. They stay off devices: there only a sample of answers is checked,
/// and one wrong tweak in an index hides a payment for good.
#[derive(Default)]
pub struct Tweaks {
    products: Sums,
    is_eligible: Vec<bool>,
}

impl Tweaks {
    pub fn push(&mut self, transaction: &Transaction) -> Result<(), UnknownOutpoint> {
        let factors = transaction.factors()?;
        self.is_eligible.push(factors.is_some());
        if let Some((sum, hash)) = factors {
            self.products.push_point((reference::encode(&sum).expect("the sum is not infinity"), Form::Full));
            self.products.scalars.push(hash.to_bytes().into());
            self.products.end_row();
        }
        Ok(())
    }

    /// One for each transaction; `None` if the BIP rules it out.
    pub fn finish(self, kernel: Kernel) -> impl Iterator<Item = Option<RawPoint>> {
        let mut products = vec![Sum::default(); self.products.len()];
        self.products.evaluate_var(kernel, 0..products.len(), &mut products);
        let mut products = products.into_iter();
        self.is_eligible.into_iter().map(move |is_eligible| is_eligible.then(|| products.next())??.point().copied())
    }
}

impl Input<'_> {
    fn public_key(&self) -> Option<AffinePoint> {
        let is_p2wpkh = |script: &[u8]| matches!(script, [0x00, 0x14, hash @ ..] if hash.len() == 20);
        let last_item = || compressed_key(self.witness.last()?);
        match self.prevout_script {
            // P2PKH. Anyone can pad its script_sig, so the key is whichever 33 bytes have the right hash.
            [0x76, 0xa9, 0x14, hash @ .., 0x88, 0xac] if hash.len() == 20 => (self.script_sig.windows(33).rev())
                .find(|key| matches!(key[0], 2 | 3) && Ripemd160::digest(Sha256::digest(key))[..] == *hash)
                .and_then(compressed_key),
            // P2SH, which counts only around P2WPKH.
            [0xa9, 0x14, hash @ .., 0x87] if hash.len() == 20 => {
                self.script_sig.strip_prefix(&[0x16]).filter(|redeem| is_p2wpkh(redeem)).and_then(|_| last_item())
            }
            script if is_p2wpkh(script) => last_item(),
            script => self.taproot_public_key(taproot_key(script)?),
        }
    }

    fn taproot_public_key(&self, key: &[u8; 32]) -> Option<AffinePoint> {
        let stack = match self.witness {
            [rest @ .., annex] if !rest.is_empty() && annex.starts_with(&[0x50]) => rest,
            stack => stack,
        };
        match stack {
            [] => None,
            [_, .., control_block] if control_block.get(1..33) == Some(&NUMS) => None,
            _ => AffinePoint::decompress(key.into(), 0.into()).into(),
        }
    }
}

fn compressed_key(bytes: &[u8]) -> Option<AffinePoint> {
    let is_compressed = bytes.len() == 33 && matches!(bytes[0], 2 | 3);
    is_compressed.then(|| PublicKey::from_sec1_bytes(bytes).ok())?.map(Into::into)
}
