//! The benchmarks' peer: libsecp256k1 doing a scan's work for one label. Prints rows a second.
//!
//! Usage: `libsecp256k1_scan ROWS_PER_THREAD THREADS`

use std::time::Instant;

use secp256k1::{PublicKey, Scalar, Secp256k1, SecretKey};
use sha2::{Digest, Sha256};

fn main() {
    let arguments: Option<Vec<usize>> = std::env::args().skip(1).map(|text| text.parse().ok()).collect();
    let Some(&[rows @ (1..), threads @ (1..)]) = arguments.as_deref() else {
        eprintln!("usage: libsecp256k1_scan ROWS_PER_THREAD THREADS");
        std::process::exit(2);
    };
    let context = Secp256k1::new();
    let secret = |name: &str| SecretKey::from_byte_array(Sha256::digest(name).into()).unwrap();
    let point = |name: &str| secret(name).public_key(&context);
    let (scan_key, spend_key, label) = (Scalar::from(secret("scan")), point("spend"), point("label"));
    let tag = Sha256::digest("BIP0352/SharedSecret");
    let tagged = Sha256::new().chain_update(tag).chain_update(tag);

    let prefixes = |tweak: &[u8; 65]| {
        let shared = PublicKey::from_slice(tweak).unwrap().mul_tweak(&context, &scan_key).unwrap();
        let hash = tagged.clone().chain_update(shared.serialize()).chain_update([0; 4]).finalize();
        let output = spend_key.add_exp_tweak(&context, &Scalar::from_be_bytes(hash.into()).unwrap()).unwrap();
        [output, output.combine(&label).unwrap()].map(|key| <[u8; 8]>::try_from(&key.serialize()[1..9]).unwrap())
    };
    let tweaks: Vec<_> = (0..rows).map(|row| point(&row.to_string()).serialize_uncompressed()).collect();
    let listed = prefixes(&tweaks[0])[1];

    let start = Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| assert_eq!(tweaks.iter().filter(|tweak| prefixes(tweak).contains(&listed)).count(), 1));
        }
    });
    println!("{}", (rows * threads) as f64 / start.elapsed().as_secs_f64());
}
