//! A wallet whose coins are planted in the index.

use std::ops::Range;

use fastrand::Rng;
use k256::elliptic_curve::ops::Reduce;
use k256::{Scalar, U256};
use sha2::Digest;
use ufsecp_cpu::encoding::tagged;
use ufsecp_index::{Hash, OutputKey};

use crate::shape::{BLOCK_ROWS, amount, derived, public_keys, tweak_secret, txid_of, x_only};

/// The highest label that `ufsecp balance` looks for by default.
const MAX_LABEL: u32 = 100_000;

pub struct Coin {
    pub row: u32,
    pub vout: u32,
    pub amount: i64,
    pub key: OutputKey,
    label: Option<u32>,
    /// The spending transaction and its height.
    pub spend: Option<(Hash, u32)>,
}

pub struct Wallet {
    /// Also the vout of its coins, so that several wallets can be paid in one row.
    number: u32,
    scan: Scalar,
    spend: Scalar,
}

impl Wallet {
    pub fn new(number: u32) -> Self {
        Self { number, scan: scalar(derived("scan", number)), spend: scalar(derived("spend", number)) }
    }

    pub fn descriptor(&self) -> String {
        let spend_key = public_keys(&[self.spend.to_bytes().into()])[0];
        format!("sp({},{})", hex::encode(self.scan.to_bytes()), hex::encode(spend_key))
    }

    /// Coins at even distances, of which the last is in the last row. Half have a label, and about half are spent.
    pub fn coins(&self, count: u32, heights: Range<u32>) -> Vec<Coin> {
        let mut random = Rng::with_seed(self.number.into());
        let (first, span) = (heights.start * BLOCK_ROWS, heights.len() as u64 * u64::from(BLOCK_ROWS));
        assert!(u64::from(count) <= span, "a wallet has at most one coin in a row");
        let rows: Vec<_> =
            (1..=count.into()).map(|coin: u64| first + (coin * span / u64::from(count)) as u32 - 1).collect();
        let labels: Vec<_> = (0..count).map(|_| random.bool().then(|| random.u32(..=MAX_LABEL))).collect();

        let shared: Vec<_> =
            rows.iter().map(|&row| (scalar(tweak_secret(row)) * self.scan).to_bytes().into()).collect();
        let secrets = public_keys(&shared).into_iter().zip(&labels).map(|(shared, label)| {
            let label = label.map_or(Scalar::ZERO, |label| hash(b"BIP0352/Label", &self.scan.to_bytes(), label));
            (self.spend + hash(b"BIP0352/SharedSecret", &shared, 0) + label).to_bytes().into()
        });
        let keys = public_keys(&secrets.collect::<Vec<_>>());
        let coins = rows.into_iter().zip(labels).zip(&keys).map(|((row, label), key)| {
            let spend = random.bool().then(|| {
                (derived(&format!("spender {}", self.number), row), random.u32(row / BLOCK_ROWS..heights.end))
            });
            Coin { row, vout: self.number, amount: amount(&mut random), key: x_only(key), label, spend }
        });
        coins.collect()
    }
}

/// Some of the columns of `ufsecp balance --csv`.
pub fn csv(coins: &[Coin]) -> String {
    let cell = |value: Option<u32>| value.map(|value| value.to_string()).unwrap_or_default();
    let lines = coins.iter().map(|&Coin { row, vout, amount, label, spend, .. }| {
        let (txid, height, label) = (hex::encode(txid_of(row)), row / BLOCK_ROWS, cell(label));
        let (spender, spent_height) = spend.unzip();
        let (spender, spent_height) = (spender.map(hex::encode).unwrap_or_default(), cell(spent_height));
        format!("{txid},{vout},{amount},{height},{label},{spender},{spent_height}\n")
    });
    "txid,vout,amount,height,label,spent_txid,spent_height\n".to_owned() + &lines.collect::<String>()
}

fn scalar(bytes: [u8; 32]) -> Scalar {
    Scalar::reduce(U256::from_be_slice(&bytes))
}

fn hash(tag: &[u8], bytes: &[u8], number: u32) -> Scalar {
    scalar(tagged(tag).chain_update(bytes).chain_update(number.to_be_bytes()).finalize().into())
}
