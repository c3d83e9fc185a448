//! A part that has many row groups and pages, against the content that it was made from.

use std::collections::BTreeMap;

use fastrand::Rng;
use ufsecp_bip352::IndexedTransaction;

use super::*;
use crate::part_path;

fn bytes<const N: usize>(random: &mut Rng) -> [u8; N] {
    std::array::from_fn(|_| random.u8(..))
}

/// Keys repeat, and many keys and spends share their first bytes, so that look-ups cross pages.
fn content(random: &mut Rng) -> Content {
    let alike = |random: &mut Rng| {
        let mut value: [u8; 32] = bytes(random);
        value[..[0, 4, 31][random.usize(..3)]].fill(7);
        value
    };
    let mut content = Content::new(100, bytes(random));
    for count in [0, 5000, 1, 0, 3191, 9000, 0] {
        let row = |_| {
            let outputs = if random.usize(..2000) == 0 { 700 } else { random.usize(1..4) };
            let keys: Vec<_> = (0..outputs).map(|_| alike(random)).collect();
            let vouts: Vec<_> = (0..outputs).map(|_| random.u32(..)).collect();
            let amounts: Vec<_> = (0..outputs).map(|_| random.i64(0..)).collect();
            (bytes(random), (count == 5000 || random.bool()).then(|| bytes(random)), keys, vouts, amounts)
        };
        let rows: Vec<_> = (0..count).map(row).collect();
        let spend = |row: usize| {
            let mut id = bytes(random);
            id[..4 * random.usize(..2)].fill(7);
            (SpendId(id), rows.get(row / 2).filter(|_| random.bool()).map_or_else(|| bytes(random), |row| row.0))
        };
        let spends: Vec<_> = (0..count + 3).map(spend).collect();
        let transactions = rows.iter().map(|(txid, tweak, keys, vouts, amounts)| IndexedTransaction {
            txid: *txid,
            tweak: *tweak,
            keys,
            vouts,
            amounts,
        });
        content.add((bytes(random), random.u32(..), random.bool()), transactions, spends.into_iter());
    }
    content.spends.sort_unstable();
    content
}

#[test]
fn a_part_gives_back_what_it_was_made_from() {
    let (mut random, folder) = (Rng::with_seed(1), std::env::temp_dir().join(format!("ufsecp-{}", std::process::id())));
    let content = content(&mut random);
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(part_path(&folder, 100), content.encode()).unwrap();
    let file = PartFile::open(&folder, 100).unwrap();

    let mut read = file.content().unwrap();
    read.spends.sort_unstable();
    assert!(read == content);
    assert_eq!(file.groups(&(102..=104)), [(0, 5000..8192)]);
    assert_eq!(file.groups(&(104..=106)), [(0, 5001..8192), (1, 0..8192), (2, 0..808)]);
    assert_eq!(file.groups(&(103..=103)), []);

    let mut keys: Vec<_> =
        content.rows.keys.iter().step_by(997).copied().chain([[7; 32], [0; 32], [255; 32]]).collect();
    keys.sort_unstable();
    keys.dedup();
    let amounts = content.rows.keys.iter().zip(&content.rows.amounts).filter(|(key, _)| keys.contains(key));
    let found = file.outputs_to(&keys).unwrap();
    assert!(found.len() > keys.len() && found.iter().map(|output| (&output.key, &output.amount)).eq(amounts));

    let wanted: BTreeMap<_, _> = content.spends.iter().step_by(101).map(|spend| (spend.id, *spend)).collect();
    let almost = |id: &SpendId| SpendId(std::array::from_fn(|at| id.0[at] ^ u8::from(at == 23)));
    let mut ids: Vec<_> = wanted.keys().flat_map(|id| [*id, almost(id)]).collect();
    ids.sort_unstable();
    let found = file.spends_of(ids.into_iter()).unwrap();
    assert_eq!(found.iter().map(|spend| (spend.id, *spend)).collect::<BTreeMap<_, _>>(), wanted);
    drop(file);
    std::fs::remove_dir_all(folder).unwrap();
}
