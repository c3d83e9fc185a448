//! Serves a chain of full blocks over Bitcoin Core's REST interface, faster than a node can: `block_server BLOCKS`.
//!
//! It listens on loopback, and prints its URL and how many rows an index of the chain has.

mod body;

use std::collections::HashMap;
use std::error::Error;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;

use ufsecp_index::{IndexError, Workers};

use body::{Body, sha256d};

/// The chain repeats its transactions after so many blocks, which are more than one part of an index holds.
const BODIES: usize = 160;

struct Chain {
    bodies: Vec<Body>,
    headers: Vec<Vec<u8>>,
    /// As explorers print them.
    hashes: Vec<String>,
    heights: HashMap<String, usize>,
}

fn main() -> Result<(), Box<dyn Error>> {
    let blocks: usize = std::env::args().nth(1).ok_or("give the number of blocks")?.parse()?;
    let workers = Workers { threads: std::thread::available_parallelism()?.get(), cancelled: &AtomicBool::new(false) };
    let chain = &Chain::new(workers.map(0..BODIES.min(blocks), |seed| Ok::<_, IndexError>(Body::new(seed)))?, blocks);
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("http://{} {}", listener.local_addr()?, blocks * body::ROWS);
    std::thread::scope(|scope| {
        listener.incoming().try_for_each(|stream| stream.map(|stream| drop(scope.spawn(move || chain.serve(&stream)))))
    })?;
    Ok(())
}

impl Chain {
    fn new(bodies: Vec<Body>, blocks: usize) -> Self {
        let (mut headers, mut hashes, mut parent) = (Vec::new(), Vec::new(), [0; 32]);
        for body in bodies.iter().cycle().take(blocks) {
            let header = [&[0; 4][..], &parent, &body.merkle_root, &[0; 12]].concat();
            parent = sha256d(&header);
            hashes.push(hex::encode(parent.into_iter().rev().collect::<Vec<_>>()));
            headers.push(header);
        }
        Self { bodies, headers, heights: hashes.iter().cloned().zip(0..).collect(), hashes }
    }

    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let (mut lines, tip) = (BufReader::new(stream).lines().map_while(Result::ok), self.hashes.len() - 1);
        let info =
            serde_json::json!({"chain": "regtest", "blocks": tip, "bestblockhash": self.hashes[tip]}).to_string();
        while let Some(request) = lines.next() {
            lines.find(String::is_empty);
            let (status, pieces) = match self.find(&request, &info) {
                Some(pieces) => ("200 OK", pieces),
                None => ("404 Not Found", vec![&b"Block height out of range"[..]]),
            };
            let length: usize = pieces.iter().map(|piece| piece.len()).sum();
            stream.write_all(format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\n\r\n").as_bytes())?;
            pieces.into_iter().try_for_each(|piece| stream.write_all(piece))?;
        }
        Ok(())
    }

    /// The pieces of the reply to a request's first line.
    fn find<'a>(&'a self, request: &str, info: &'a str) -> Option<Vec<&'a [u8]>> {
        let path = request.strip_prefix("GET /rest/")?.split('.').next()?;
        let block = |hash: &str| self.heights.get(hash).map(|&at| (&self.headers[at], &self.bodies[at % BODIES]));
        match path.split_once('/').unwrap_or((path, "")) {
            ("chaininfo", _) => Some(vec![info.as_bytes()]),
            ("blockhashbyheight", height) => Some(vec![self.hashes.get(height.parse::<usize>().ok()?)?.as_bytes()]),
            ("block", hash) => block(hash).map(|(header, body)| vec![&header[..], &body.transactions]),
            ("spenttxouts", hash) => block(hash).map(|(_, body)| vec![&body.spent[..]]),
            _ => None,
        }
    }
}
