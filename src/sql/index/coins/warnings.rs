//! Each reason why a result may not be a wallet's whole balance.

use std::time::{Duration, SystemTime};

use ufsecp_bip352::Network;
use ufsecp_index::{Snapshot, first_useful_height};
use ufsecp_node::Chain;

/// Bitcoin Core takes a chain whose last block is older than this to be out of date.
const STALE: Duration = Duration::from_secs(24 * 3600);
const UPDATE: &str = "Run `ufsecp index` (sp_index in SQL)";

#[derive(Debug, thiserror::Error)]
pub enum Warning {
    #[error("{wallet} is for {kind}, but the index is of the network {network}")]
    OtherNetwork { wallet: String, kind: &'static str, network: String },
    #[error(
        "the {what} starts at height {height}. Earlier payments are not counted, and later payments to their output \
         keys may be missed too"
    )]
    LateStart { what: &'static str, height: u32 },
    #[error("the scan ends at height {0}, as was asked. Later payments and spends are not counted")]
    EarlyEnd(u32),
    #[error("nothing was scanned: the index has no block at the heights that were asked for")]
    NothingScanned,
    #[error(
        "the index is behind the node: it ends at height {index}, and the node's chain at {node}. Payments and change \
         in between are not counted. {UPDATE}"
    )]
    BehindNode { index: u32, node: u32 },
    #[error(
        "the index's last block is {0} hours old, so later payments and spends are not counted. {UPDATE}, with a node that is up to date"
    )]
    Stale(u64),
    #[error("the node is still syncing, and knows no payment or spend after height {0}")]
    NodeSyncing(u32),
    #[error(
        "the index has no record of spends up to height {0}, so it cannot tell whether coins from then are spent. Give \
         --node, or run `ufsecp index --add-spends` (node and add_spends in SQL)"
    )]
    SpendsUnrecorded(u32),
    #[error("a checkpoint is damaged or is of other wallets, so it was not used")]
    ForeignCheckpoint,
}

impl Warning {
    pub fn means_coins_may_be_missing(&self) -> bool {
        !matches!(self, Self::SpendsUnrecorded(_) | Self::ForeignCheckpoint)
    }

    /// `None` unless a wallet's keys name another network than the index's.
    pub fn of_network(wallet: String, named: Option<Network>, index: &Snapshot) -> Option<Self> {
        let (is_for_mainnet, network) = (named? == Network::Main, index.manifest.network.clone());
        let kind = if is_for_mainnet { "mainnet" } else { "a test network" };
        (is_for_mainnet != (network == "main")).then_some(Self::OtherNetwork { wallet, kind, network })
    }

    /// About a scan from `first` to the snapshot's end. A descriptor's birth height excuses no late start: a wallet
    /// that has missed its first payment gives one that is too high.
    pub fn of_heights(first: u32, to_height: u32, index: &Snapshot, node: Option<&Chain>) -> Vec<Self> {
        let (manifest, mut warnings) = (&index.manifest, Vec::new());
        if first > first_useful_height(&manifest.network) {
            let what = if first == manifest.from_height { "index" } else { "scan" };
            warnings.push(Self::LateStart { what, height: first });
        }
        if first > index.height.min(to_height) {
            warnings.push(Self::NothingScanned);
        }
        let mined = SystemTime::UNIX_EPOCH + Duration::from_secs(index.tip().time.into());
        let age = mined.elapsed().unwrap_or_default();
        warnings.extend(match node {
            _ if to_height <= index.height => Some(Self::EarlyEnd(to_height)),
            Some(node) if node.height > index.height => {
                Some(Self::BehindNode { index: index.height, node: node.height })
            }
            _ if age > STALE && manifest.network != "regtest" => Some(Self::Stale(age.as_secs() / 3600)),
            _ => None,
        });
        warnings.extend(node.filter(|node| node.syncing).map(|node| Self::NodeSyncing(node.height)));
        warnings
    }
}
