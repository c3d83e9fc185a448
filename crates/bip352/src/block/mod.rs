//! Makes a raw block into rows to scan.

mod commitments;
mod reader;
#[cfg(test)]
mod tests;

use std::collections::TryReserveError;
use std::ops::Range;

use bitcoin_slices::bsl::{BlockHeader, Transaction, TxIn, TxIns, TxOut, TxOuts};
use ufsecp_cpu::Simd;

use crate::inputs::{Input, Outpoint};
use crate::points::Compressed;
use crate::script::taproot_key;
use crate::tweaks::Tweaks;
use commitments::{Hash, sha256d};
use reader::{Reader, Sections};

/// Why a block cannot be indexed.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum BlockError {
    #[error("the block is cut short, or a length in it is damaged")]
    Cut,
    #[error("the block is damaged: a length or a SegWit flag in it is not well-formed")]
    Malformed,
    #[error("the block is damaged: {0} bytes follow its last transaction")]
    TrailingBytes(usize),
    #[error("the block is damaged: its transactions do not have the merkle root in its header")]
    MerkleRoot,
    #[error("the block is damaged: the merkle root of its witnesses does not match its witness commitment")]
    WitnessCommitment,
    #[error("the block has a witness commitment, but the witnesses that give its merkle root were stripped")]
    Stripped,
    #[error("the block is damaged: an output's amount is negative")]
    Amount,
    #[error("the spent outputs do not fit the block: they are cut short, or a length in them is damaged")]
    SpentDamaged,
    #[error("the spent outputs do not fit the block: they are for {given} transactions, and it has {expected}")]
    SpentTransactions { given: usize, expected: usize },
    #[error("the spent outputs do not fit the block: transaction {position} spends {expected}, and they list {given}")]
    SpentInputs { position: usize, given: usize, expected: usize },
    #[error("the spent outputs do not fit the block: {0} bytes follow the last of them")]
    SpentTrailingBytes(usize),
    #[error("there is not enough memory to index the block")]
    Memory(#[from] TryReserveError),
}

impl From<bitcoin_slices::Error> for BlockError {
    fn from(error: bitcoin_slices::Error) -> Self {
        if error == bitcoin_slices::Error::MoreBytesNeeded { Self::Cut } else { Self::Malformed }
    }
}

/// A block's transactions that have a taproot output, and its spends of such outputs. Hashes are in display order.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct BlockIndex {
    /// The block's hash.
    pub hash: [u8; 32],
    /// The hash of the block before it.
    pub parent: [u8; 32],
    /// From its header, in Unix seconds.
    pub time: u32,
    /// Whether the mining reward has a taproot output, and so is the first of [`Self::transactions`].
    pub has_reward: bool,
    /// Each taproot output that it spends, with the txid of the transaction that spends it.
    pub spends: Vec<(Outpoint, [u8; 32])>,
    /// Each one's txid, and where its outputs lie in the three columns below.
    transactions: Vec<(Hash, Range<usize>)>,
    keys: Vec<[u8; 32]>,
    vouts: Vec<u32>,
    amounts: Vec<i64>,
    /// One for each transaction.
    tweaks: Vec<Option<Compressed>>,
}

/// One transaction of a [`BlockIndex`], with its taproot outputs.
pub struct IndexedTransaction<'a> {
    /// In display order.
    pub txid: [u8; 32],
    /// `None` if BIP-352 rules the transaction out.
    pub tweak: Option<Compressed>,
    /// Each output's x-only key.
    pub keys: &'a [[u8; 32]],
    /// Each output's position among all the transaction's outputs, from 0.
    pub vouts: &'a [u32],
    /// Each output's value in satoshis.
    pub amounts: &'a [i64],
}

impl BlockIndex {
    /// In block order.
    pub fn transactions(&self) -> impl ExactSizeIterator<Item = IndexedTransaction<'_>> {
        self.transactions.iter().zip(&self.tweaks).map(|((txid, outputs), &tweak)| IndexedTransaction {
            txid: display_order(*txid),
            tweak,
            keys: &self.keys[outputs.clone()],
            vouts: &self.vouts[outputs.clone()],
            amounts: &self.amounts[outputs.clone()],
        })
    }

    /// False, and nothing is added, if the transaction has no taproot output.
    fn add(&mut self, transaction: &Transaction, txid: Hash) -> Result<bool, BlockError> {
        let (mut body, first) = (Sections::of(transaction).body, self.keys.len());
        body.read::<TxIns>()?;
        let outputs: TxOuts = body.read()?;
        for (vout, output) in (0..).zip(outputs.iter()) {
            if let Some(key) = taproot_key(output.script_pubkey()) {
                try_push(&mut self.keys, *key)?;
                try_push(&mut self.vouts, vout)?;
                try_push(&mut self.amounts, output.value().try_into().map_err(|_| BlockError::Amount)?)?;
            }
        }
        let has_taproot = self.keys.len() > first;
        if has_taproot {
            try_push(&mut self.transactions, (txid, first..self.keys.len()))?;
        }
        Ok(has_taproot)
    }
}

/// The hash of a raw block, in display order. `None` if it lacks a whole header.
pub fn block_hash(block: &[u8]) -> Option<[u8; 32]> {
    let header: BlockHeader = Reader(block).read().ok()?;
    Some(display_order(sha256d(&[header.as_ref()])))
}

/// Checks a raw block against its header, and indexes it.
///
/// `spent` is what Bitcoin Core serves at `/rest/spenttxouts`: for each transaction, the outputs that it spends.
/// No hash covers them, so only their numbers can be checked.
pub fn index_block(block: &[u8], spent: &[u8], simd: Simd) -> Result<BlockIndex, BlockError> {
    let transactions = read_transactions(block)?;
    let may_be_stripped = check_witnesses(&transactions)?;

    let mut spent = Reader(spent);
    let given = spent.count().map_err(|_| BlockError::SpentDamaged)?;
    if given != transactions.len() {
        return Err(BlockError::SpentTransactions { given, expected: transactions.len() });
    }
    let header: BlockHeader = Reader(block).read()?;
    let mut index = BlockIndex {
        hash: display_order(sha256d(&[header.as_ref()])),
        parent: display_order(header.prev_blockhash().try_into().expect("a hash has 32 bytes")),
        time: header.time(),
        ..BlockIndex::default()
    };
    let mut tweaks = Tweaks::new(simd, transactions.len())?;
    for (position, (transaction, txid)) in transactions.iter().enumerate() {
        let has_taproot = index.add(transaction, *txid)?;
        index.has_reward |= has_taproot && position == 0;
        for_each_input(transaction, position, &mut spent, |input| {
            let spends_taproot = taproot_key(input.prevout_script).is_some();
            if may_be_stripped && (spends_taproot || input.spends_p2wpkh()) {
                return Err(BlockError::Stripped);
            }
            if let Some(outpoint) = input.outpoint.filter(|_| spends_taproot) {
                try_push(&mut index.spends, (outpoint, display_order(*txid)))?;
            }
            if has_taproot {
                tweaks.add_input(input);
            }
            Ok(())
        })?;
        if has_taproot {
            tweaks.end_transaction().expect("a raw input has an outpoint");
        }
    }
    if !spent.0.is_empty() {
        return Err(BlockError::SpentTrailingBytes(spent.0.len()));
    }
    index.tweaks = tweaks.finish().expect("a raw input has an outpoint");
    Ok(index)
}

/// At least one transaction, each with its txid, which the header's merkle root covers.
fn read_transactions(block: &[u8]) -> Result<Vec<(Transaction<'_>, Hash)>, BlockError> {
    let mut reader = Reader(block);
    let header: BlockHeader = reader.read()?;
    let (mut transactions, mut txids) = (Vec::new(), Vec::new());
    for _ in 0..reader.count()? {
        let transaction = reader.read()?;
        let txid = commitments::txid(&transaction);
        try_push(&mut transactions, (transaction, txid))?;
        try_push(&mut txids, txid)?;
    }
    if commitments::merkle_root(&mut txids).is_none_or(|root| root != header.merkle_root()) {
        return Err(BlockError::MerkleRoot);
    }
    if reader.0.is_empty() { Ok(transactions) } else { Err(BlockError::TrailingBytes(reader.0.len())) }
}

/// True if the block has a commitment and no witness. Miners wrote such blocks before SegWit began, so only an input
/// that needs a witness shows that they were stripped.
fn check_witnesses(transactions: &[(Transaction, Hash)]) -> Result<bool, BlockError> {
    let (mut wtxids, mut has_witnesses) = (Vec::new(), false);
    wtxids.try_reserve_exact(transactions.len())?;
    for (transaction, txid) in transactions {
        let has_witness = Sections::of(transaction).witnesses.is_some();
        wtxids.push(if has_witness { sha256d(&[transaction.as_ref()]) } else { *txid });
        has_witnesses |= has_witness;
    }
    match (has_witnesses, commitments::commits_to(&transactions[0].0, &mut wtxids)?) {
        (true, Some(true)) => Ok(false),
        (true, _) => Err(BlockError::WitnessCommitment),
        (false, commitment) => Ok(commitment.is_some()),
    }
}

/// Pairs the inputs of the block's transaction at `position` with the next outputs of `spent`.
fn for_each_input(
    transaction: &Transaction,
    position: usize,
    spent: &mut Reader,
    mut each: impl FnMut(&Input) -> Result<(), BlockError>,
) -> Result<(), BlockError> {
    let Sections { mut body, mut witnesses } = Sections::of(transaction);
    let is_coinbase = position == 0;
    let expected = if is_coinbase { 0 } else { body.count()? };
    let given = spent.count().map_err(|_| BlockError::SpentDamaged)?;
    if given != expected {
        return Err(BlockError::SpentInputs { position, given, expected });
    }
    let mut items = [&[][..]; Input::WITNESS_ITEMS];
    for _ in 0..expected {
        let (input, prevout): (TxIn, TxOut) = (body.read()?, spent.read().map_err(|_| BlockError::SpentDamaged)?);
        let witness = witnesses.as_mut().map(|witnesses| witnesses.witness(&mut items)).transpose()?;
        each(&Input {
            outpoint: input.prevout().as_ref().try_into().ok().map(Outpoint),
            prevout_script: prevout.script_pubkey(),
            script_sig: input.script_sig(),
            witness: witness.unwrap_or_default(),
        })?;
    }
    Ok(())
}

fn display_order(mut hash: Hash) -> Hash {
    hash.reverse();
    hash
}

fn try_push<T>(list: &mut Vec<T>, item: T) -> Result<(), TryReserveError> {
    list.try_reserve(1)?;
    list.push(item);
    Ok(())
}
