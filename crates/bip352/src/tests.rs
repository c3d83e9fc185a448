//! The protocol against a sender written on libsecp256k1. The BIP's own cases run through SQL.

use std::sync::Arc;

use k256::AffinePoint;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use secp256k1::{PublicKey, Scalar, Secp256k1, SecretKey};
use sha2::{Digest, Sha256};

use super::address::AddressError;
use super::*;

const SCAN: &str = "0f694e068028a717f8af6b9411f9a133dd3565258714cc226594b34db90c1f2c";
const SPEND_SECRET: &str = "9d6ad855ce3417ef84e836892e5a56392bfba05fa5d97ccea30e266f540e08b3";

fn secret(hex: &str) -> SecretKey {
    hex.parse().unwrap()
}

fn times_g(key: SecretKey) -> PublicKey {
    key.public_key(&Secp256k1::signing_only())
}

fn tagged(tag: &str, message: &[u8], number: u32) -> SecretKey {
    let tag = Sha256::digest(tag);
    let hash = Sha256::digest([&tag[..], &tag[..], message, &number.to_be_bytes()].concat());
    SecretKey::from_byte_array(hash.into()).unwrap()
}

fn sum(a: SecretKey, b: SecretKey) -> SecretKey {
    a.add_tweak(&b.into()).unwrap()
}

/// One transaction's sender, who here also knows the receiver's secrets.
struct Sender {
    tweak: PublicKey,
    spend: SecretKey,
}

impl Sender {
    fn new(seed: u32) -> Self {
        Self { tweak: times_g(tagged("tweak", &[], seed)), spend: secret(SPEND_SECRET) }
    }

    fn label(label: u32) -> SecretKey {
        tagged("BIP0352/Label", &secret(SCAN).secret_bytes(), label)
    }

    fn spend_tweak(&self, k: u32, label: Option<u32>) -> SecretKey {
        let shared = self.tweak.mul_tweak(&Secp256k1::verification_only(), &Scalar::from(secret(SCAN))).unwrap();
        let t = tagged("BIP0352/SharedSecret", &shared.serialize(), k);
        label.map_or(t, |label| sum(t, Self::label(label)))
    }

    fn payment(&self, output: usize, k: u32, label: Option<u32>) -> Payment {
        let tweak = self.spend_tweak(k, label);
        let key = times_g(sum(self.spend, tweak)).x_only_public_key().0.serialize();
        Payment { output, key, k, label, spend_tweak: tweak.secret_bytes() }
    }

    fn wallet(&self, labels: u32) -> Arc<Wallet> {
        let keys = Keys::parse(Pasted::Text(SCAN), Pasted::Bytes(&times_g(self.spend).serialize())).unwrap();
        let mut wallet = Wallet::new(keys, (1..labels).collect());
        while !wallet.derive_step() {}
        Arc::new(wallet)
    }

    fn search(&self, wallet: &Arc<Wallet>, outputs: Vec<Output>) -> Vec<Payment> {
        let tweak: AffinePoint = k256::PublicKey::from_sec1_bytes(&self.tweak.serialize()).unwrap().into();
        let (mut search, mut payments) = (Search::new(wallet.clone(), &tweak, outputs), Vec::new());
        while !search.is_done() {
            search.step(&mut payments);
        }
        payments.sort_by_key(|payment| payment.output);
        payments
    }
}

/// Outputs for small values of k, with gaps, repeats, unscanned labels, and keys that are not on the curve.
#[test]
fn finds_exactly_the_unbroken_run_of_k() {
    // Enough labels to add throughout, to start subtracting midway, and to subtract at once.
    let wallets = [3, 200, 1000].map(|labels| Sender::new(0).wallet(labels));
    let output = (0..5u32, prop::option::of(prop_oneof![0..3u32, 0..1100u32]), prop::bool::weighted(0.15));
    let config = ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(352), ..ProptestConfig::default() };
    proptest!(config, |(seed: u32, wallet in 0..3usize, prefixes in 0..4usize,
                        outputs in prop::collection::vec(output, 0..12))| {
        let (sender, wallet) = (Sender::new(seed), &wallets[wallet]);
        let (mut given, mut expected) = (Vec::new(), Vec::new());
        for (position, &(k, label, is_spoilt)) in outputs.iter().enumerate() {
            let payment = sender.payment(position, k, label);
            let mut key = payment.key;
            key[31] ^= u8::from(is_spoilt);
            let is_prefix = prefixes == 0 || (prefixes == 1 && position % 2 == 0);
            given.push(if is_prefix { Output::Prefix(Output::Key(key).prefix()) } else { Output::Key(key) });
            if (is_prefix || !is_spoilt) && label.is_none_or(|label| wallet.labels().contains(&label)) {
                expected.push(payment);
            }
        }
        let gap = (0..).find(|&k| expected.iter().all(|payment| payment.k != k)).unwrap();
        expected.retain(|payment| payment.k < gap);
        prop_assert_eq!(sender.search(wallet, given), expected);
    });
}

#[test]
fn an_output_point_may_be_infinity_a_label_or_its_negative() {
    let mut sender = Sender::new(1);
    let (minus_t, label) = (sender.spend_tweak(0, None).negate(), Sender::label(1));
    for spend in [minus_t, sum(minus_t, label), sum(minus_t, label.negate())] {
        sender.spend = spend;
        let paid = if spend == sum(minus_t, label.negate()) { 2 } else { 1 };
        let expected = [sender.payment(0, 0, Some(paid)), sender.payment(1, 1, None)];
        for labels in [3, 300] {
            let outputs = expected.iter().map(|payment| Output::Key(payment.key)).collect();
            assert_eq!(sender.search(&sender.wallet(labels), outputs), expected);
        }
    }
}

/// P - L shows the label's x when P is subtracted, but nobody holds its key as a labelled payment.
#[test]
fn a_subtracted_label_is_no_payment() {
    let sender = Sender::new(2);
    let secret = sum(sum(sender.spend, sender.spend_tweak(0, None)), Sender::label(5).negate());
    let output = Output::Key(times_g(secret).x_only_public_key().0.serialize());
    assert_eq!(sender.search(&sender.wallet(300), vec![output]), []);
}

#[test]
fn a_search_carries_on_across_steps() {
    let sender = Sender::new(3);
    let wallet = sender.wallet(9000);
    let expected = [sender.payment(600, 1, Some(8999)), sender.payment(601, 0, Some(8500))];
    let keys: Vec<_> =
        (0..600).map(|i| tagged("other", &[], i).secret_bytes()).chain(expected.map(|p| p.key)).collect();
    assert_eq!(
        sender.search(&wallet, keys.iter().map(|key| Output::Prefix(Output::Key(*key).prefix())).collect()),
        expected
    );

    let run: Vec<_> = (0..300).map(|k| sender.payment(k as usize, 299 - k, Some(30 * k))).collect();
    assert_eq!(sender.search(&wallet, run.iter().map(|payment| Output::Key(payment.key)).collect()), run);
}

#[test]
fn addresses_of_other_versions_and_lengths_are_refused() {
    use bech32::{Bech32m, ByteIterExt, Fe32, Fe32IterExt, Hrp};
    let key = times_g(secret(SCAN)).serialize();
    let decode = |version, bytes: &[u8]| {
        let hrp = Hrp::parse("sp").unwrap();
        let symbols = bytes.iter().copied().bytes_to_fes().with_checksum::<Bech32m>(&hrp);
        Address::decode(&symbols.with_witness_version(version).chars().collect::<String>()).err()
    };
    assert_eq!(decode(Fe32::Q, &[key, key].concat()), None);
    assert_eq!(decode(Fe32::P, &[key, key].concat()), Some(AddressError::Version));
    assert_eq!(decode(Fe32::L, &[key, key].concat()), Some(AddressError::Version));
    assert_eq!(decode(Fe32::Q, &[key, key, key].concat()), Some(AddressError::Payload));
    assert_eq!(decode(Fe32::Q, &[key, [5; 33]].concat()), Some(AddressError::Payload));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(352), ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_key_is_never_quoted(at in 0..64usize, damage in "\\PC{1,3}", as_spend: bool) {
        let damaged = format!("{}{damage}{}", &SPEND_SECRET[..at], &SPEND_SECRET[at..]);
        let (scan, spend) = if as_spend { (SCAN, &*damaged) } else { (&*damaged, SCAN) };
        let message = Keys::parse(Pasted::Text(scan), Pasted::Text(spend)).err().unwrap().to_string();
        for key in [SCAN, SPEND_SECRET] {
            prop_assert!((0..60).all(|start| !message.contains(&key[start..start + 4])), "{}", message);
        }
    }
}
