//! Writes a part's bytes.

use std::collections::HashMap;

use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use serde::{Deserialize, Serialize};

use super::columns;
use super::content::{Content, Spend, SpendId, outputs_of};
use super::layout::{
    Directory, Extent, GROUP_ROWS, HEADER_BYTES, KEY_RECORD, MAGIC, SPEND_RECORD, SPENDER_RECORD, rows_start,
};
use super::table::{Table, order};
use crate::{Hash, checksum};

/// The entries of the Parquet metadata, for readers that know nothing of the directory.
pub const PART_ENTRY: &str = "ufsecp.part";
pub const BLOCKS_ENTRY: &str = "ufsecp.blocks";
const CHECKSUM_ENTRY: &str = "ufsecp.checksum";

#[derive(Serialize, Deserialize)]
pub struct PartEntry {
    pub from_height: u32,
    pub height: u32,
    #[serde(with = "hex")]
    pub parent: Hash,
    #[serde(with = "hex")]
    pub hash: Hash,
}

#[derive(Serialize, Deserialize)]
pub struct BlockEntry {
    pub height: u32,
    #[serde(with = "hex")]
    pub hash: Hash,
    pub time: u32,
}

impl Content {
    /// The file's content. It must have a block.
    pub fn encode(&self) -> Vec<u8> {
        self.try_encode().expect("rows that fit the schema are written to memory")
    }

    fn try_encode(&self) -> Result<Vec<u8>, ParquetError> {
        let mut writer = columns::writer(self.metadata())?;
        let start = writer.bytes_written();
        writer.write_all(&[0; HEADER_BYTES][start..])?;
        columns::write(&mut writer, self)?;
        writer.flush()?;
        let chunk = |(offset, length): (u64, u64)| {
            Extent::of(offset as usize, &writer.inner()[offset as usize..][..length as usize])
        };
        let groups = writer.flushed_row_groups().iter();
        let groups = groups.map(|group| std::array::from_fn(|column| chunk(group.column(column).byte_range())));

        let (offset, mut tables) = (writer.bytes_written(), borsh::to_vec(&self.blocks)?);
        let (spends, spenders) = self.spend_records();
        let directory = borsh::to_vec(&Directory {
            summary: self.summary(),
            blocks: Extent::of(offset, &tables),
            groups: groups.collect(),
            keys: Table::write(&self.key_records(), offset, &mut tables),
            spends: Table::write(&spends, offset, &mut tables),
            spenders: Table::write(&spenders, offset, &mut tables),
        })?;
        writer.write_all(&tables)?;
        let header = borsh::to_vec(&(MAGIC, Extent::of(writer.bytes_written(), &directory)))?;
        writer.write_all(&directory)?;

        let mut file = writer.into_inner()?;
        file[..HEADER_BYTES].copy_from_slice(&header);
        checksum::seal(&mut file);
        Ok(file)
    }

    fn metadata(&self) -> Vec<KeyValue> {
        let (summary, from_height) = (self.summary(), self.from_height);
        let part = PartEntry { from_height, height: summary.height, parent: summary.parent, hash: summary.hash };
        let blocks = (from_height..).zip(&self.blocks);
        let blocks: Vec<_> =
            blocks.map(|(height, block)| BlockEntry { height, hash: block.hash, time: block.time }).collect();
        vec![
            KeyValue::new(PART_ENTRY.into(), serde_json::to_string(&part).expect("it is plain JSON")),
            KeyValue::new(BLOCKS_ENTRY.into(), serde_json::to_string(&blocks).expect("it is plain JSON")),
            KeyValue::new(CHECKSUM_ENTRY.into(), checksum::BLANK.to_owned()),
        ]
    }

    fn key_records(&self) -> Vec<[u8; KEY_RECORD]> {
        let (count, mut pairs) = (self.rows.txids.len(), Vec::with_capacity(self.rows.keys.len()));
        for (group, first) in (0..).zip((0..count).step_by(GROUP_ROWS)) {
            let keys = &self.rows.keys[outputs_of(&self.rows.ends, first..count.min(first + GROUP_ROWS))];
            pairs.extend(keys.iter().map(|key| u64::from(order(key)) << 16 | group));
        }
        pairs.sort_unstable();
        pairs.dedup();
        pairs.iter().map(|&pair| joined(&((pair >> 16) as u32).to_be_bytes(), &(pair as u16).to_le_bytes())).collect()
    }

    fn spend_records(&self) -> (Vec<[u8; SPEND_RECORD]>, Vec<[u8; SPENDER_RECORD]>) {
        let (mut sorted, mut numbers) = (self.spends_with_rows(), HashMap::new());
        sorted.sort_unstable_by_key(|&(id, ..)| (order(&id.0), id));
        let (mut spends, mut spenders) = (Vec::with_capacity(sorted.len()), Vec::new());
        for (id, row, spend) in sorted {
            let new_spender = || {
                spenders.push(joined(&spend.txid, &spend.height.to_le_bytes()));
                (self.rows.txids.len() + spenders.len() - 1) as u32
            };
            let number = row.unwrap_or_else(|| *numbers.entry(&spend.txid).or_insert_with(new_spender));
            spends.push(joined(&id.0, &number.to_le_bytes()));
        }
        (spends, spenders)
    }

    /// Each spend, with its spender's row if that has one. It goes block by block, to stay in the processor's cache.
    fn spends_with_rows(&self) -> Vec<(SpendId, Option<u32>, &Spend)> {
        let (mut spends, mut found) = (Vec::from_iter(&self.spends), Vec::with_capacity(self.spends.len()));
        spends.sort_by_key(|spend| spend.height);
        for spends in spends.chunk_by(|a, b| a.height == b.height) {
            let block = (spends[0].height - self.from_height) as usize;
            let (start, end) = (rows_start(&self.blocks, block), rows_start(&self.blocks, block + 1));
            let rows: HashMap<_, _> = self.rows.txids[start..end].iter().zip(start as u32..).collect();
            found.extend(spends.iter().map(|&spend| (spend.id, rows.get(&spend.txid).copied(), spend)));
        }
        found
    }
}

fn joined<const N: usize>(first: &[u8], second: &[u8]) -> [u8; N] {
    let mut record = [0; N];
    record[..first.len()].copy_from_slice(first);
    record[first.len()..].copy_from_slice(second);
    record
}
