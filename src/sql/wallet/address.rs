//! `sp_address`.

use crate::duck::{Chunk, Registry, Result, Scalar, Type, Vector, Writer};
use ufsecp_bip352::{Keys, Network, Pasted};

pub fn register(registry: &mut Registry) -> Result<()> {
    // Every parameter is ANY, because DuckDB's own error for a wrong type quotes the query, keys and all.
    let keys = Scalar::new("sp_address", Type::Varchar, address)
        .parameter("scan_key", Type::Any)
        .parameter("spend_key", Type::Any);
    registry.scalar(keys.optional("label", Type::Any).optional("network", Type::Any).sees_null())
}

fn address(args: &Chunk, out: &mut Writer) -> Result<()> {
    let (scan_keys, spend_keys) = (key_column(&args[0])?, key_column(&args[1])?);
    let expected = "an integer or NULL (the network is the fourth argument)";
    let labels = args.get(2).map(|labels| labels.integers().map_err(|_| labels.mismatch(expected))).transpose()?;
    let networks = args.get(3).map(Vector::texts).transpose()?;
    for row in 0..args.rows() {
        let network = networks.map_or(Some(b"mainnet".as_slice()), |networks| networks.get(row));
        let (Some(scan_key), Some(spend_key), Some(network)) = (scan_keys(row), spend_keys(row), network) else {
            out.set_null(row);
            continue;
        };
        let network = match network.trim_ascii().to_ascii_lowercase().as_slice() {
            b"mainnet" => Network::Main,
            b"testnet" | b"signet" | b"regtest" => Network::Test,
            _ => return Err("network must be 'mainnet', 'testnet', 'signet' or 'regtest'".into()),
        };
        let label = labels.and_then(|labels| labels.get(row)).map(u32::try_from).transpose();
        let label = label.map_err(|_| "label must be from 0 to 4294967295")?;
        let address = Keys::parse(scan_key, spend_key)?.address(label).ok_or("the label cancels spend_key")?;
        out.set(row, address.encode(network));
    }
    Ok(())
}

fn key_column<'a>(vector: &Vector<'a>) -> Result<impl Fn(usize) -> Option<Pasted<'a>> + use<'a>> {
    let cells = vector.bytes().map_err(|_| vector.mismatch("BLOB or hex text"))?;
    let is_text = *vector.ty() == Type::Varchar;
    Ok(move |row| {
        let cell = cells.get(row)?;
        Some(str::from_utf8(cell).ok().filter(|_| is_text).map_or(Pasted::Bytes(cell), Pasted::Text))
    })
}
