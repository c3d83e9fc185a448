//! `sp_address`.

use ufsecp_bip352::{Keys, Network};

use super::arguments::{key_column, network};
use super::error::ArgumentError;
use crate::duck::{Chunk, Registry, Result, Scalar, Type, Vector, Writer};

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
        let (spend_key, name) = (spend_keys(row), networks.map(|networks| networks.get(row)));
        let scan_key = scan_keys(row).filter(|scan_key| spend_key.is_some() || scan_key.is_descriptor());
        let Some(scan_key) = scan_key.filter(|_| name != Some(None)) else {
            out.set_null(row);
            continue;
        };
        let network = name.flatten().map(network).transpose()?;
        let label = labels.and_then(|labels| labels.get(row)).map(u32::try_from).transpose();
        let label = label.map_err(|_| ArgumentError::AddressLabelRange)?;
        let keys = Keys::parse(scan_key, spend_key)?;
        let address = keys.address(label).ok_or(ArgumentError::LabelCancels)?;
        out.set(row, address.encode(network.or(keys.network()).unwrap_or(Network::Main)));
    }
    Ok(())
}
