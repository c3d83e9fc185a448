//! What only a node knows about coins: the mempool, and spends that the index lacks.

use ufsecp_index::Snapshot;
use ufsecp_node::{Chain, Node, OutputState};

use super::ledger::{Coin, Ledger};
use crate::duck::Result;

/// Bitcoin Core's wallet spends a mining reward once so many blocks have followed it.
const MATURITY: u32 = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Unspent,
    Spent,
    Immature,
    /// Spent in the mempool.
    Pending,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unspent => "unspent",
            Self::Spent => "spent",
            Self::Immature => "immature",
            Self::Pending => "pending",
        }
    }
}

/// To a node that lacks a coin's block, the coin looks spent.
#[derive(Debug, thiserror::Error)]
pub enum OtherChain {
    #[error(
        "{node} is behind the index: its chain ends at height {height}, and the index at {index}. It would call coins \
         spent. Wait until it has synced, or run `ufsecp index` (sp_index in SQL) if the chain was reorganised"
    )]
    Behind { node: String, height: u32, index: u32 },
    #[error(
        "the index's last block, at height {index}, is not on the chain of {node}, which would call coins spent. Run \
         `ufsecp index` (sp_index in SQL) to follow the node's branch"
    )]
    Branch { node: String, index: u32 },
}

/// The node's chain, if it has the index's last block.
pub fn check(node: &Node, index: &Snapshot) -> Result<Chain> {
    let chain = node.chain()?;
    index.manifest.check_network(&chain)?;
    if node.block_hash(index.height)? == Some(index.tip().hash) {
        Ok(chain)
    } else if chain.height < index.height {
        Err(OtherChain::Behind { node: node.name().into(), height: chain.height, index: index.height }.into())
    } else {
        Err(OtherChain::Branch { node: node.name().into(), index: index.height }.into())
    }
}

/// Each coin's status by the index alone. `None` where it has not recorded enough.
pub fn statuses_in_index(ledger: &Ledger, index: &Snapshot) -> Vec<Option<Status>> {
    let status = |coin: &Coin| match coin.spend {
        Some(_) => Some(Status::Spent),
        None if !ledger.would_show_spend_of(coin) => None,
        None if coin.is_reward == Some(true) && is_recent(coin, index.height) => Some(Status::Immature),
        None => Some(Status::Unspent),
    };
    ledger.coins.iter().map(status).collect()
}

/// Each coin's status, and the node's chain. The node hears only of the coins that the index does not call spent.
pub fn statuses_with(node: &Node, ledger: &Ledger, index: &Snapshot) -> Result<(Vec<Option<Status>>, Chain)> {
    check(node, index)?;
    let open = ledger.coins.iter().filter(|coin| coin.spend.is_none());
    let mut states = node.output_states(&open.map(|coin| (coin.txid, coin.vout)).collect::<Vec<_>>())?.into_iter();
    let chain = check(node, index)?;
    let is_reward = |coin: &Coin| match coin.is_reward {
        Some(is_reward) => Ok(is_reward),
        None => node.reward_txid(&coin.block.hash).map(|reward| reward.is_none_or(|reward| reward == coin.txid)),
    };
    let status = |coin: &Coin| {
        Ok(Some(match if coin.spend.is_some() { None } else { states.next() } {
            None | Some(OutputState::Spent) => Status::Spent,
            Some(OutputState::Pending) => Status::Pending,
            Some(OutputState::Unspent) if is_recent(coin, chain.height) && is_reward(coin)? => Status::Immature,
            Some(OutputState::Unspent) => Status::Unspent,
        }))
    };
    Ok((ledger.coins.iter().map(status).collect::<Result<_>>()?, chain))
}

fn is_recent(coin: &Coin, tip: u32) -> bool {
    tip < coin.block.height + MATURITY
}
