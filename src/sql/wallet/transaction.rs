//! `sp_tweak` and `sp_outputs`, which make a raw transaction into a row to scan.

use crate::duck::{Chunk, Integers, Lists, Registry, Result, Scalar, Structs, Type, Vector, Writer};
use crate::sql::binary::Binary;
use ufsecp_bip352::{Input, Output, Transaction, Tweaks, taproot_key};
use ufsecp_cpu::encoding::Format;
use ufsecp_engine::settings;

pub fn register(registry: &mut Registry) -> Result<()> {
    registry.scalar(Scalar::new("sp_tweak", Type::Blob, tweak).parameter("inputs", Type::Any))?;
    registry.scalar(Scalar::new("sp_outputs", Type::list(Type::BigInt), outputs).parameter("scripts", Type::Any))
}

fn outputs(args: &Chunk, out: &mut Writer) -> Result<()> {
    let lists = args[0].lists()?;
    let mut scripts = Binary::new(lists.elements())?;
    let mut prefixes = Vec::new();
    for row in 0..args.rows() {
        let Some(list) = lists.get(row) else {
            out.set_null(row);
            continue;
        };
        prefixes.clear();
        for (position, element) in (1..).zip(list) {
            let script = scripts.get(element).transpose().map_err(|cause| format!("script {position} {cause}"))?;
            prefixes.extend(script.and_then(taproot_key).map(|&key| Output::Key(key).prefix().cast_signed()));
        }
        out.set_list(row, &prefixes);
    }
    Ok(())
}

fn tweak(args: &Chunk, out: &mut Writer) -> Result<()> {
    let lists = args[0].lists()?;
    let (mut inputs, mut tweaks) = (Inputs::new(lists.elements())?, Tweaks::default());
    for row in 0..args.rows() {
        let mut transaction = Transaction::default();
        lists.get(row).unwrap_or_default().for_each(|input| inputs.add(input, &mut transaction));
        tweaks.push(&transaction).map_err(|unknown| {
            let position = unknown.input + 1;
            format!(
                "input {position} of a transaction lacks a 32-byte txid or a vout from 0 to 4294967295, \
                 and the tweak depends on every input's outpoint"
            )
        })?;
    }
    let mut buffer = [0; 65];
    for (row, tweak) in tweaks.finish(settings::current().kernel()).enumerate() {
        out.set(row, tweak.map(|tweak| Format::Compressed.write(&tweak, &mut buffer)));
    }
    Ok(())
}

/// The inputs of all of a chunk's transactions.
struct Inputs<'a> {
    structs: Structs<'a>,
    txids: Binary<'a>,
    vouts: Integers<'a>,
    script_sigs: Binary<'a>,
    witnesses: Lists<'a>,
    witness_items: Binary<'a>,
    prevout_scripts: Binary<'a>,
}

impl<'a> Inputs<'a> {
    fn new(vector: &Vector<'a>) -> Result<Self> {
        let structs = vector.structs()?;
        let witnesses = structs.field("witness")?.lists()?;
        Ok(Self {
            txids: Binary::new(&structs.field("txid")?)?,
            vouts: structs.field("vout")?.integers()?,
            script_sigs: Binary::new(&structs.field("script_sig")?)?,
            witness_items: Binary::new(witnesses.elements())?,
            prevout_scripts: Binary::new(&structs.field("prevout_script")?)?,
            witnesses,
            structs,
        })
    }

    fn add(&mut self, row: usize, transaction: &mut Transaction) {
        let mut input = Input { outpoint: None, prevout_script: &[], script_sig: &[], witness: &[] };
        if self.structs.is_null(row) {
            return transaction.add(&input);
        }
        let txid = cell(&mut self.txids, row).and_then(|txid| txid.try_into().ok());
        input.outpoint = txid.zip(self.vouts.get(row).and_then(|vout| vout.try_into().ok()));
        input.prevout_script = cell(&mut self.prevout_scripts, row).unwrap_or_default();
        let items = self.witnesses.get(row).unwrap_or_default();
        let witness: Option<Vec<_>> = items.map(|item| cell(&mut self.witness_items, item).map(Vec::from)).collect();
        // With neither, no kind of input shows a key.
        if let (Some(script_sig), Some(witness)) = (cell(&mut self.script_sigs, row), &witness) {
            (input.script_sig, input.witness) = (script_sig, witness);
        }
        transaction.add(&input);
    }
}

/// Exports write no bytes as NULL. `None` is text that is not hex.
fn cell<'a>(column: &'a mut Binary, row: usize) -> Option<&'a [u8]> {
    column.get(row).map_or(Some(&[]), Result::ok)
}
