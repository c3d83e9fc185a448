//! Columns of output scripts, and `sp_outputs`.

use ufsecp_bip352::{Output, script};
use ufsecp_cpu::hex::NotHex;

use crate::duck::{Bytes, Chunk, Registry, Result, Scalar, Type, Vector, Writer};
use crate::sql::binary::Binary;

pub fn register(registry: &mut Registry) -> Result<()> {
    registry.scalar(Scalar::new("sp_outputs", Type::list(Type::BigInt), outputs).parameter("scripts", Type::Any))
}

/// A column of BLOBs or of hex text, in which a Bitcoin address stands for its script.
pub struct Scripts<'a> {
    cells: Bytes<'a>,
    binary: Binary<'a>,
    of_address: Vec<u8>,
}

impl<'a> Scripts<'a> {
    pub fn new(vector: &Vector<'a>) -> Result<Self> {
        Ok(Self { binary: Binary::new(vector)?, cells: vector.bytes()?, of_address: Vec::new() })
    }

    /// `None` is NULL.
    #[inline]
    pub fn get(&mut self, row: usize) -> Option<Result<&[u8], NotHex>> {
        let Some(script) = script::of_address(self.cells.get(row)?) else { return self.binary.get(row) };
        self.of_address = script;
        Some(Ok(&self.of_address))
    }
}

fn outputs(args: &Chunk, out: &mut Writer) -> Result<()> {
    let lists = args[0].lists()?;
    let mut scripts = Scripts::new(lists.elements())?;
    let mut prefixes = Vec::new();
    for row in 0..args.rows() {
        let Some(list) = lists.get(row) else {
            out.set_null(row);
            continue;
        };
        prefixes.clear();
        prefixes.try_reserve(list.len())?;
        for (position, element) in (1..).zip(list) {
            let unreadable = |cause| format!("script {position} {cause}, and is no valid Bitcoin address");
            let bytes = scripts.get(element).transpose().map_err(unreadable)?;
            let key = bytes.map(script::without_length).and_then(script::taproot_key);
            prefixes.extend(key.map(|&key| Output::Key(key).prefix().cast_signed()));
        }
        out.set_list(row, &prefixes);
    }
    Ok(())
}
