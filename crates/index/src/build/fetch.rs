//! Fetches and indexes blocks on several threads, and hands them over in order.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use ufsecp_bip352::{BlockIndex, index_block};
use ufsecp_cpu::Simd;
use ufsecp_node::Node;

use crate::{IndexError, Result};

/// Enough to keep the threads busy while a part is written. An indexed block takes about 0.3 MB, and at most 2.
const BLOCKS_AHEAD: usize = 128;
/// Four threads keep a node busy even on one core. Each holds one raw block.
const THREADS: RangeInclusive<usize> = 4..=16;

/// `None` is a height above the node's tip.
type Fetched = Result<Option<BlockIndex>>;
type Request = (u32, Sender<Fetched>);

/// It ends early if the node's chain has become shorter. Dropping it waits for no thread, since a node may stall.
pub struct Blocks {
    heights: RangeInclusive<u32>,
    requests: Option<Sender<Request>>,
    queue: Arc<Mutex<Receiver<Request>>>,
    ahead: VecDeque<Receiver<Fetched>>,
}

impl Blocks {
    pub fn new(node: &Arc<Node>, heights: RangeInclusive<u32>, threads: usize, simd: Simd) -> Result<Self> {
        let (requests, queue) = channel::<Request>();
        let queue = Arc::new(Mutex::new(queue));
        for _ in heights.clone().take(threads.clamp(*THREADS.start(), *THREADS.end())) {
            let (node, queue) = (node.clone(), queue.clone());
            let work = move || {
                for (height, reply) in std::iter::from_fn(|| queue.lock().ok()?.recv().ok()) {
                    let _ = reply.send(fetch(&node, height, simd));
                }
            };
            std::thread::Builder::new().name("ufsecp-fetch".into()).spawn(work).map_err(IndexError::Thread)?;
        }
        Ok(Self { heights, requests: Some(requests), queue, ahead: VecDeque::new() })
    }
}

/// Where a proxy states no length, only the block itself shows that a reply was cut short. So a damaged one is tried again.
fn fetch(node: &Node, height: u32, simd: Simd) -> Fetched {
    const TRIES: usize = 3;
    let index = |block: ufsecp_node::Block| index_block(&block.raw, &block.spent, simd);
    let once = || node.block(height)?.map(index).transpose().map_err(|source| IndexError::Block { height, source });
    let mut tries = std::iter::repeat_with(once).take(TRIES - 1);
    tries.find(|fetched| !matches!(fetched, Err(IndexError::Block { .. }))).unwrap_or_else(once)
}

impl Iterator for Blocks {
    type Item = Result<BlockIndex>;

    fn next(&mut self) -> Option<Self::Item> {
        for height in self.heights.by_ref().take(BLOCKS_AHEAD - self.ahead.len()) {
            let (reply, fetched) = channel();
            self.requests.as_ref()?.send((height, reply)).expect("the queue is open");
            self.ahead.push_back(fetched);
        }
        self.ahead.pop_front()?.recv().expect("the thread that fetched a block did not panic").transpose()
    }
}

impl Drop for Blocks {
    /// Withdraws the requests that no thread has taken.
    fn drop(&mut self) {
        self.requests = None;
        self.queue.lock().into_iter().for_each(|queue| queue.try_iter().for_each(drop));
    }
}
