//! `bitcoin_script` and `bitcoin_address`.

use ufsecp_bip352::script::{self, Prefixes};
use ufsecp_cpu::encoding::{Format, x};
use ufsecp_engine::ops::curve::keys;

use super::hashes::hash160;
use super::keys::{Keys, X_ONLY_BYTES};
use crate::duck::{Chunk, Result, Vector, Writer};
use crate::sql::binary::Binary;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    P2pkh,
    P2shP2wpkh,
    P2wpkh,
    P2tr,
}

const KINDS: [(&str, Kind); 4] =
    [("p2pkh", Kind::P2pkh), ("p2sh-p2wpkh", Kind::P2shP2wpkh), ("p2wpkh", Kind::P2wpkh), ("p2tr", Kind::P2tr)];

/// The last four are what Bitcoin Core calls its chains.
const NETWORKS: [(&str, Prefixes); 8] = [
    ("mainnet", Prefixes::MAIN),
    ("testnet", Prefixes::TEST),
    ("signet", Prefixes::TEST),
    ("regtest", Prefixes::REGTEST),
    ("main", Prefixes::MAIN),
    ("test", Prefixes::TEST),
    ("testnet3", Prefixes::TEST),
    ("testnet4", Prefixes::TEST),
];

/// What each row's text names, in either case. The error does not quote it, since swapped arguments could make it a key.
fn named<T: Copy>(vector: &Vector, names: &[(&str, T)], error: &'static str) -> Result<Vec<Option<T>>> {
    let cells = vector.texts()?;
    let find = |text: &[u8]| names.iter().find(|(name, _)| text.trim_ascii().eq_ignore_ascii_case(name.as_bytes()));
    let read = |text| find(text).map(|&(_, value)| value).ok_or(error);
    Ok((0..vector.rows()).map(|row| cells.get(row).map(read).transpose()).collect::<Result<_, _>>()?)
}

pub fn script_of_key(args: &Chunk, out: &mut Writer) -> Result<()> {
    let kinds = named(&args[1], &KINDS, "kind must be 'p2pkh', 'p2sh-p2wpkh', 'p2wpkh' or 'p2tr'")?;
    let taproot_keys = keys::taproot_output_key(Keys::new(&args[0], |row, _| kinds[row] == Some(Kind::P2tr))?)?;
    let mut formats = vec![Format::Compressed; args.rows()];
    let points = keys::decode(Keys::new(&args[0], |row, key| {
        // SegWit allows only compressed keys.
        if kinds[row] == Some(Kind::P2pkh) && key.len() == 65 {
            formats[row] = Format::Uncompressed;
        }
        kinds[row].is_some_and(|kind| kind != Kind::P2tr) && key.len() != X_ONLY_BYTES
    })?)?;
    out.fill((0..args.rows()).map(|row| {
        let hash = || Some(hash160(formats[row].write(points[row].point()?, &mut [0; 65])));
        Some(match kinds[row]? {
            Kind::P2pkh => script::p2pkh(&hash()?),
            Kind::P2shP2wpkh => script::p2sh(&hash160(&script::segwit(0, &hash()?))),
            Kind::P2wpkh => script::segwit(0, &hash()?),
            Kind::P2tr => script::segwit(1, &x(taproot_keys[row].point()?)),
        })
    }));
    Ok(())
}

pub fn script_of_address(args: &Chunk, out: &mut Writer) -> Result<()> {
    let addresses = args[0].texts().map_err(|_| args[0].mismatch("VARCHAR (for a key, give a kind too)"))?;
    out.fill((0..args.rows()).map(|row| script::of_address(addresses.get(row)?)));
    Ok(())
}

pub fn address(args: &Chunk, out: &mut Writer) -> Result<()> {
    let mut scripts = Binary::new(&args[0])?;
    let networks = match args.get(1) {
        Some(names) => named(names, &NETWORKS, "network must be 'mainnet', 'testnet', 'signet' or 'regtest'")?,
        None => vec![Some(Prefixes::MAIN); args.rows()],
    };
    out.fill((0..args.rows()).map(|row| script::to_address(scripts.get(row)?.ok()?, networks[row]?)));
    Ok(())
}
