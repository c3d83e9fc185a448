//! From keys to addresses: hashes, Bitcoin's scripts and addresses, Ethereum's addresses, and an xpub's keys.

mod bitcoin;
mod derive;
mod ethereum;
mod hashes;
mod keys;
mod xpub;

use ufsecp_engine::ops::curve::signatures;

use crate::duck::{Chunk, Fields, Registry, Result, Scalar, Type, Writer};
use crate::sql::binary::Binary;

type Body = fn(&Chunk, &mut Writer) -> Result<()>;

/// Each parameter takes any type, and the body says what it should have been.
fn function(name: &'static str, parameters: &[&'static str], returns: Type, body: Body) -> Scalar {
    parameters.iter().fold(Scalar::new(name, returns, body), |scalar, name| scalar.parameter(name, Type::Any))
}

pub fn register(registry: &mut Registry) -> Result<()> {
    let parts = Type::structure([("r", Type::Blob), ("s", Type::Blob)]);
    let functions = [
        vec![function("secp256k1_ecdsa_parse", &["sig"], parts, ecdsa_parse)],
        vec![function("secp256k1_bip32_derive", &["xpub", "path"], Type::Blob, derive::derive)],
        vec![function("keccak256", &["bytes"], Type::Blob, |args, out| hash(args, out, hashes::keccak256))],
        vec![function("hash160", &["bytes"], Type::Blob, |args, out| hash(args, out, hashes::hash160))],
        vec![function("ethereum_address", &["point"], Type::Varchar, ethereum::address)],
        vec![
            function("bitcoin_script", &["address"], Type::Blob, bitcoin::script_of_address),
            function("bitcoin_script", &["point", "kind"], Type::Blob, bitcoin::script_of_key),
        ],
        vec![function("bitcoin_address", &["script"], Type::Varchar, bitcoin::address).optional("network", Type::Any)],
    ];
    for forms in functions {
        // Other extensions have functions of these names. Theirs then stay, and the rest of ours are still of use.
        if let Err(error) = registry.overloads(&forms) {
            tracing::warn!("{error}");
        }
    }
    Ok(())
}

fn hash<const N: usize>(args: &Chunk, out: &mut Writer, hash: fn(&[u8]) -> [u8; N]) -> Result<()> {
    let mut cells = Binary::new(&args[0])?;
    out.fill((0..args.rows()).map(|row| Some(hash(cells.get(row)?.ok()?))));
    Ok(())
}

fn ecdsa_parse(args: &Chunk, out: &mut Writer) -> Result<()> {
    let mut cells = Binary::new(&args[0])?;
    for row in 0..args.rows() {
        match cells.get(row).and_then(|cell| signatures::ecdsa_parse(cell.ok()?)) {
            Some((r, s)) => out.set(row, Fields(&[&r, &s])),
            None => out.set_null(row),
        }
    }
    Ok(())
}
