//! The hashes that tie a block's transactions and witnesses to its header.

use bitcoin_slices::Error;
use bitcoin_slices::bsl::{Transaction, TxIns, TxOuts};
use sha2::{Digest, Sha256};

use super::reader::Sections;
use crate::inputs::Input;

pub type Hash = [u8; 32];

/// How BIP-141's commitment starts: OP_RETURN, a push of 36 bytes, and a tag.
const COMMITMENT: [u8; 6] = [0x6a, 0x24, 0xaa, 0x21, 0xa9, 0xed];

pub fn sha256d(parts: &[&[u8]]) -> Hash {
    Sha256::digest(parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part)).finalize()).into()
}

pub fn txid(transaction: &Transaction) -> Hash {
    sha256d(&<[_; 3]>::from(transaction.txid_preimage()))
}

/// Overwrites `hashes`. `None` if there is none, or two siblings are equal: a list with its end repeated has the
/// root of the true list (CVE-2012-2459).
pub fn merkle_root(mut hashes: &mut [Hash]) -> Option<Hash> {
    while hashes.len() > 1 {
        let parents = hashes.len().div_ceil(2);
        for parent in 0..parents {
            let (left, right) = (&hashes[2 * parent], hashes.get(2 * parent + 1));
            if right == Some(left) {
                return None;
            }
            hashes[parent] = sha256d(&[left, right.unwrap_or(left)]);
        }
        hashes = &mut hashes[..parents];
    }
    hashes.first().copied()
}

/// Whether the coinbase commits to these witness txids, the first of which is its own. `None` if it has no commitment.
pub fn commits_to(coinbase: &Transaction, wtxids: &mut [Hash]) -> Result<Option<bool>, Error> {
    let Sections { mut body, witnesses } = Sections::of(coinbase);
    body.read::<TxIns>()?;
    let outputs: TxOuts = body.read()?;
    let committed = |script: &[u8]| script.strip_prefix(&COMMITMENT)?.first_chunk::<32>().copied();
    let Some(commitment) = outputs.iter().filter_map(|output| committed(output.script_pubkey())).last() else {
        return Ok(None);
    };
    let mut items = [&[][..]; Input::WITNESS_ITEMS];
    let nonce: &[u8] = match witnesses.map(|mut witnesses| witnesses.witness(&mut items)).transpose()? {
        Some([nonce]) if nonce.len() == 32 => nonce,
        _ => return Ok(Some(false)),
    };
    wtxids[0] = Hash::default();
    Ok(Some(merkle_root(wtxids).is_some_and(|root| sha256d(&[&root, nonce]) == commitment)))
}
