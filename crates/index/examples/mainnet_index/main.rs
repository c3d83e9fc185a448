//! Writes an index in mainnet's shape for the benchmarks: `mainnet_index FOLDER ROWS COINS...`.
//!
//! Each `COINS` plants a wallet with so many coins. `COINS.key` in the folder is its descriptor, and `COINS.csv` lists
//! its coins. The last part holds exactly the last day, and the manifest ends before it, so the index is yesterday's
//! while that part is moved away.

mod shape;
mod wallet;

use std::error::Error;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use ufsecp_index::{Manifest, Workers, first_useful_height, part_path};

use shape::{BLOCK_ROWS, Planted};
use wallet::Wallet;

/// The indexer ends a part at 400,000 outputs, which so many blocks have.
const PART_BLOCKS: usize = 285;
const DAY_BLOCKS: u32 = 144;

fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [folder, rows, wallets @ ..] = &arguments[..] else { return Err("give FOLDER ROWS COINS...".into()) };
    let (folder, first) = (PathBuf::from(folder), first_useful_height("main"));
    let end = first + rows.parse::<u32>()?.div_ceil(BLOCK_ROWS).max(2 * DAY_BLOCKS);
    fs::create_dir_all(&folder)?;

    let mut planted = Planted::default();
    for (number, count) in (0..).zip(wallets) {
        let wallet = Wallet::new(number);
        let coins = wallet.coins(count.parse()?, first..end);
        fs::write(folder.join(format!("{count}.key")), wallet.descriptor())?;
        fs::write(folder.join(format!("{count}.csv")), wallet::csv(&coins))?;
        coins.into_iter().for_each(|coin| planted.add(coin));
    }

    let today = end - DAY_BLOCKS;
    let earlier = (first..today).step_by(PART_BLOCKS).map(|start| start..today.min(start + PART_BLOCKS as u32));
    let workers = Workers { threads: std::thread::available_parallelism()?.get(), cancelled: &AtomicBool::new(false) };
    workers.map(earlier.chain(std::iter::once(today..end)), |heights: Range<u32>| {
        let path = part_path(&folder, heights.start);
        Ok::<_, Box<dyn Error + Send + Sync>>(fs::write(path, shape::part(heights, &planted).encode())?)
    })?;
    let height = today.cast_signed() - 1;
    let manifest = Manifest { network: "main".into(), signet_challenge: None, from_height: first, height, rewinds: 0 };
    Ok(fs::write(Manifest::path(&folder), manifest.encode())?)
}
