//! Measures how fast a node gives its blocks: `fetch_blocks URL [COOKIE_FILE]`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, thread};

use ufsecp_node::{Caller, Node, NodeError, Options};

const THREADS: usize = 16;

struct Terminal;

impl Caller for Terminal {
    fn is_cancelled(&self) -> bool {
        false
    }

    fn warn(&self, message: &str) {
        eprintln!("{message}");
    }
}

fn measure() -> Result<(), NodeError> {
    let options = Options {
        url: env::args().nth(1).unwrap_or_default(),
        cookie_file: env::args_os().nth(2).map(Into::into),
        needs_blocks: true,
        patience: Some(Duration::from_secs(30)),
    };
    let node = Node::connect(options, Arc::new(Terminal))?;
    let (blocks, next, start) = (node.chain()?.height + 1, AtomicU32::new(0), Instant::now());
    let fetch = || {
        let mut bytes = 0;
        while let Some(block) = node.block(next.fetch_add(1, Relaxed))? {
            bytes += block.raw.len() + block.spent.len();
        }
        Ok(bytes)
    };
    let bytes = thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|_| scope.spawn(fetch)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum::<Result<usize, NodeError>>()
    })?;
    let rate = f64::from(blocks) / start.elapsed().as_secs_f64();
    println!("{blocks} blocks, {bytes} bytes, over {}: {rate:.0} blocks a second", node.interface());
    Ok(())
}

fn main() {
    if let Err(error) = measure() {
        eprintln!("{error}");
        std::process::exit(1);
    }
}
