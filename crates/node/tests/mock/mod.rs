//! A loopback server that answers as Bitcoin Core does for a chain of ten blocks, unless a test says otherwise.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use ufsecp_node::{Caller, Node, NodeError, Options};

pub const TIP: u32 = 9;
pub const LOGIN: &str = "__cookie__:made-up-password";
/// The reward spends nothing, and the other transaction spends 546 sats with the script 0x51.
pub const SPENT: [u8; 13] = [2, 0, 1, 0x22, 2, 0, 0, 0, 0, 0, 0, 1, 0x51];

pub fn raw_block(height: u32) -> Vec<u8> {
    [&[height as u8; 80][..], &[2], b"two transactions"].concat()
}

pub fn block_hash(height: u32) -> [u8; 32] {
    let mut hash: [u8; 32] = Sha256::digest(Sha256::digest(&raw_block(height)[..80])).into();
    hash.reverse();
    hash
}

pub fn reply(status: u16, body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    [format!("HTTP/1.1 {status} \r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

pub fn rpc_error(code: i32, message: &str) -> Vec<u8> {
    reply(500, json!({"result": null, "error": {"code": code, "message": message}}).to_string())
}

pub enum Action {
    Answer,
    Send(Vec<u8>),
    SendAndClose(Vec<u8>),
}

/// It is given the path of a GET, or the body of a POST.
type Fault = dyn Fn(&str) -> Action + Send + Sync;

pub struct State {
    pub rest: bool,
    pub login: String,
    pub requests: Vec<String>,
    pub connections: usize,
    pub closed_connections: usize,
    /// Outputs are known by their vout alone.
    pub spent_on_chain: Vec<u32>,
    pub spent_in_mempool: Vec<u32>,
    fault: Arc<Fault>,
}

#[derive(Default)]
pub struct User {
    pub cancelled: AtomicBool,
    pub warnings: Mutex<Vec<String>>,
}

impl Caller for User {
    fn is_cancelled(&self) -> bool {
        self.cancelled.load(SeqCst)
    }

    fn warn(&self, message: &str) {
        self.warnings.lock().unwrap().push(message.to_owned());
    }
}

pub struct Mock {
    pub state: Arc<Mutex<State>>,
    pub user: Arc<User>,
    pub options: Options,
    pub folder: TempDir,
}

impl Mock {
    pub fn start(rest: bool, tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let (listener, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), TempDir::new().unwrap());
        let cookie_file = folder.path().join(".cookie");
        std::fs::write(&cookie_file, LOGIN).unwrap();
        let options = Options {
            url: format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap()),
            cookie_file: Some(cookie_file),
            needs_blocks: true,
            patience: Some(Duration::from_secs(60)),
        };
        let state = Arc::new(Mutex::new(State {
            rest,
            login: LOGIN.to_owned(),
            requests: Vec::new(),
            connections: 0,
            closed_connections: 0,
            spent_on_chain: Vec::new(),
            spent_in_mempool: Vec::new(),
            fault: Arc::new(|_| Action::Answer),
        }));
        let shared = state.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (state, tls) = (shared.clone(), tls.clone());
                thread::spawn(move || {
                    state.lock().unwrap().connections += 1;
                    // A client may hang up at any time.
                    let _ = match tls.map(|config| rustls::ServerConnection::new(config).unwrap()) {
                        Some(connection) => serve(rustls::StreamOwned::new(connection, socket), &state),
                        None => serve(socket, &state),
                    };
                    state.lock().unwrap().closed_connections += 1;
                });
            }
        });
        Self { state, user: Arc::default(), options, folder }
    }

    pub fn connect(&self) -> Result<Node, NodeError> {
        Node::connect(self.options.clone(), self.user.clone())
    }

    pub fn set_fault(&self, fault: impl Fn(&str) -> Action + Send + Sync + 'static) {
        self.state.lock().unwrap().fault = Arc::new(fault);
    }
}

fn serve(stream: impl Read + Write, state: &Mutex<State>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let lines = stream.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
        let header = |name| head.iter().find_map(|line| line.strip_prefix(name));
        let mut body = vec![0; header("content-length: ").map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body)?;
        let request = if body.is_empty() { path.to_owned() } else { String::from_utf8(body).unwrap() };
        state.lock().unwrap().requests.push(request.clone());
        let fault = state.lock().unwrap().fault.clone();
        let bytes = match fault(&request) {
            Action::Answer => state.lock().unwrap().answer(&request, header("authorization: Basic ")),
            Action::Send(bytes) => bytes,
            Action::SendAndClose(bytes) => return stream.get_mut().write_all(&bytes),
        };
        stream.get_mut().write_all(&bytes)?;
    }
}

fn height_of(hash: &str) -> Option<u32> {
    (0..=TIP).find(|&height| hex::encode(block_hash(height)) == hash)
}

fn chain_info() -> Value {
    json!({"chain": "regtest", "blocks": TIP, "headers": TIP, "bestblockhash": hex::encode(block_hash(TIP))})
}

fn txids(height: u32) -> Value {
    json!({"tx": [hex::encode([height as u8; 32]), hex::encode([0xff; 32])]})
}

impl State {
    fn answer(&self, request: &str, login: Option<&str>) -> Vec<u8> {
        if let Some((_, path)) = request.split_once("/rest/") {
            let parts: Vec<_> = path.split_once('.').unwrap().0.split('/').collect();
            return if self.rest { self.get(&parts) } else { reply(404, "") };
        }
        if login != Some(&BASE64_STANDARD.encode(&self.login)) {
            return reply(401, "");
        }
        let answer = match serde_json::from_str(request).unwrap() {
            // JSON-RPC lets a batch be answered in any order.
            Value::Array(batch) => batch.iter().rev().map(|call| self.call(call)).collect(),
            call => self.call(&call),
        };
        reply(if answer["error"].is_null() { 200 } else { 500 }, answer.to_string())
    }

    fn is_unspent(&self, vout: u32, with_mempool: bool) -> bool {
        !(self.spent_on_chain.contains(&vout) || with_mempool && self.spent_in_mempool.contains(&vout))
    }

    fn get(&self, parts: &[&str]) -> Vec<u8> {
        match (parts, height_of(parts[parts.len() - 1])) {
            (["chaininfo"], _) => reply(200, chain_info().to_string()),
            (["blockhashbyheight", height], _) => match height.parse::<i32>() {
                Ok(height) if height as u32 <= TIP => reply(200, hex::encode(block_hash(height as u32)) + "\n"),
                Ok(_) => reply(404, "Block height out of range\r\n"),
                Err(_) => reply(400, "Invalid height\r\n"),
            },
            (["block", "notxdetails", _], Some(height)) => reply(200, txids(height).to_string()),
            (["block", _], Some(height)) => reply(200, raw_block(height)),
            (["spenttxouts", _], Some(_)) => reply(200, SPENT),
            (["getutxos", names @ ..], _) => {
                let vouts = names.iter().filter_map(|name| name.split_once('-')?.1.parse().ok());
                let bit = |vout| if self.is_unspent(vout, names[0] == "checkmempool") { '1' } else { '0' };
                match vouts.map(bit).collect::<String>() {
                    bitmap if bitmap.len() <= 15 => reply(200, json!({"bitmap": bitmap}).to_string()),
                    _ => reply(400, "Error: max outpoints exceeded\r\n"),
                }
            }
            _ => reply(404, "not found\r\n"),
        }
    }

    fn call(&self, call: &Value) -> Value {
        let (first, second) = (&call["params"][0], call["params"][1].as_u64());
        let result = match (call["method"].as_str().unwrap(), first.as_str().and_then(height_of), second) {
            ("getnetworkinfo", ..) => Ok(json!({"version": 230000})),
            ("getblockchaininfo", ..) => Ok(chain_info()),
            ("getblockhash", ..) => match first.as_u64().unwrap() as u32 {
                height @ ..=TIP => Ok(json!(hex::encode(block_hash(height)))),
                _ => Err((-8, "Block height out of range")),
            },
            ("getblock", None, _) => Err((-5, "Block not found")),
            ("getblock", Some(height), Some(0)) => Ok(json!(hex::encode(raw_block(height)))),
            ("getblock", Some(height), Some(1)) => Ok(txids(height)),
            ("getblock", ..) => {
                let spend = json!({"prevout": {"value": 0.00000546, "scriptPubKey": {"hex": "51"}}});
                Ok(json!({"tx": [{"vin": [{"coinbase": ""}]}, {"vin": [spend]}]}))
            }
            ("gettxout", _, Some(vout)) => {
                Ok(if self.is_unspent(vout as u32, call["params"][2] == true) { json!({}) } else { Value::Null })
            }
            _ => Err((-32601, "Method not found")),
        };
        let error = result.as_ref().err().map(|(code, message)| json!({"code": code, "message": message}));
        json!({"id": call["id"], "result": result.ok(), "error": error})
    }
}
