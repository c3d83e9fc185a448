//! The peer of `bench_block.py`: libsecp256k1 computing tweaks from keys that are already picked out.
//!
//! Usage: `libsecp256k1_tweaks < rows`. A row is hex fields: the right tweak, the smallest outpoint, then the keys.
//! Prints processor seconds.

use secp256k1::{PublicKey, Scalar, Secp256k1};
use sha2::{Digest, Sha256};

fn processor_seconds() -> f64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes `now`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) };
    now.tv_sec as f64 + now.tv_nsec as f64 / 1e9
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let fields = |line: &str| line.split(' ').map(hex::decode).collect::<Result<Vec<_>, _>>();
    let rows = std::io::read_to_string(std::io::stdin())?.lines().map(fields).collect::<Result<Vec<_>, _>>()?;
    let (context, tagged) = (Secp256k1::new(), Sha256::new_with_prefix(Sha256::digest("BIP0352/Inputs").repeat(2)));
    let start = processor_seconds();
    for row in &rows {
        let [expected, outpoint, keys @ ..] = &row[..] else { return Err("a row is too short".into()) };
        let keys = keys.iter().map(|key| PublicKey::from_slice(key)).collect::<Result<Vec<_>, _>>()?;
        let sum = PublicKey::combine_keys(&keys.iter().collect::<Vec<_>>())?;
        let hash = tagged.clone().chain_update(outpoint).chain_update(sum.serialize()).finalize();
        if sum.mul_tweak(&context, &Scalar::from_be_bytes(hash.into())?)?.serialize() != expected[..] {
            return Err("a tweak is wrong".into());
        }
    }
    println!("{}", processor_seconds() - start);
    Ok(())
}
