//! The k loop: every output of one transaction that pays one wallet.
//!
//! For each k it shortlists labels, by adding every label to the output point P or by subtracting P from every
//! output, whichever is cheaper. The shortlist only sees prefixes; each entry is then confirmed on k256.

use std::collections::BTreeSet;
use std::sync::Arc;

use k256::elliptic_curve::ops::MulByGenerator;
use k256::elliptic_curve::point::AffineCoordinates;
use k256::elliptic_curve::sec1::ToEncodedPoint;
use k256::{AffinePoint, EncodedPoint, ProjectivePoint, Scalar};
use ufsecp_cpu::{Affine, Form, RawPoint, chords, reference};
use zeroize::Zeroizing;

use super::index::Index;
use super::{Output, Wallet, hash_to_scalar};

/// The number of values of k that a receiver tries.
const K_MAX: u32 = 2323;

/// Work in one step, each about a millisecond's worth.
const SUMS_PER_STEP: usize = 8192;
const LIFTS_PER_STEP: usize = 256;
/// Finding an output's y costs as much as this many additions.
const LIFT_COST: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Payment {
    /// A position among the outputs searched.
    pub output: usize,
    pub key: [u8; 32],
    pub k: u32,
    pub label: Option<u32>,
    /// Big-endian.
    pub spend_tweak: [u8; 32],
}

/// A search that goes on in short steps, so that it can be cancelled.
pub struct Search {
    wallet: Arc<Wallet>,
    shared_secret: Zeroizing<EncodedPoint>,
    outputs: Vec<Output>,
    by_prefix: Index,
    is_found: Vec<bool>,
    /// Subtracting needs every output in full.
    has_keys: bool,
    /// The outputs before `lifted_to` that are points and not yet found, with their positions.
    lifted: Vec<RawPoint>,
    lifted_from: Vec<usize>,
    lifted_to: usize,
    /// `None` once the search is over.
    round: Option<Round>,
}

/// The work for one k.
struct Round {
    k: u32,
    t: Zeroizing<Scalar>,
    point: AffinePoint,
    subtracts: bool,
    /// How many labels or lifted outputs have been tried.
    tried: usize,
    /// Positions among the wallet's labels.
    shortlist: BTreeSet<usize>,
    is_paid: bool,
}

impl Round {
    fn addend(&self) -> Option<Affine> {
        reference::encode(&self.point).as_ref().and_then(Affine::from_raw)
    }
}

impl Search {
    /// The wallet's labels must all be derived.
    pub fn new(wallet: Arc<Wallet>, tweak: &AffinePoint, outputs: Vec<Output>) -> Self {
        let scan_key = Zeroizing::new(*wallet.keys().scan.to_nonzero_scalar());
        let mut search = Self {
            shared_secret: Zeroizing::new((*tweak * *scan_key).to_affine().to_encoded_point(true)),
            by_prefix: Index::new(outputs.iter().map(Output::prefix)),
            is_found: vec![false; outputs.len()],
            has_keys: outputs.iter().all(|output| matches!(output, Output::Key(_))),
            lifted: Vec::new(),
            lifted_from: Vec::new(),
            lifted_to: 0,
            round: None,
            wallet,
            outputs,
        };
        search.round = search.begin_round(0);
        search
    }

    pub fn is_done(&self) -> bool {
        self.round.is_none()
    }

    /// Works for about a millisecond, and adds what it finds.
    pub fn step(&mut self, payments: &mut Vec<Payment>) {
        let Some(mut round) = self.round.take() else { return };
        let before = payments.len();
        if round.tried == 0 && !round.is_paid {
            self.report(&round, round.point, None, payments);
        }
        let mut is_over = false;
        if let Some(label) = round.shortlist.pop_first() {
            self.confirm(&round, label, payments);
        } else {
            let all_tried = if round.subtracts { self.subtract(&mut round) } else { self.add(&mut round) };
            is_over = all_tried && round.shortlist.is_empty();
        }
        round.is_paid |= payments.len() > before;
        if !is_over {
            self.round = Some(round);
        } else if round.is_paid {
            self.forget_found();
            self.round = self.begin_round(round.k + 1);
        }
    }

    fn begin_round(&self, k: u32) -> Option<Round> {
        if k == K_MAX || !self.is_found.contains(&false) {
            return None;
        }
        let t = hash_to_scalar("BIP0352/SharedSecret", [self.shared_secret.as_bytes(), &k.to_be_bytes()])?;
        let point = (ProjectivePoint::mul_by_generator(&t) + self.wallet.keys().spend.as_affine()).to_affine();
        // How many rounds remain is unknown, so lifting starts once it would have paid for itself over those so far.
        let saving = self.wallet.label_points().len().saturating_sub(2 * self.outputs.len());
        let subtracts = self.has_keys && saving * (k as usize + 1) > LIFT_COST * self.outputs.len();
        Some(Round { k, t: Zeroizing::new(t), point, subtracts, tried: 0, shortlist: BTreeSet::new(), is_paid: false })
    }

    /// Shortlists labels L for which P + L has an output's prefix. True once all are tried.
    fn add(&self, round: &mut Round) -> bool {
        let (start, labels) = (round.tried, self.wallet.label_points());
        round.tried = labels.len().min(start + SUMS_PER_STEP);
        for (i, prefix) in chords::prefixes_var(round.addend(), &labels[start..round.tried], false) {
            if self.by_prefix.may_have(prefix) && self.by_prefix.find(prefix).next().is_some() {
                round.shortlist.insert(start + i);
            }
        }
        round.tried == labels.len()
    }

    /// Shortlists labels that have the prefix of P + O or P - O for an output O. True once all are tried.
    fn subtract(&mut self, round: &mut Round) -> bool {
        if self.lifted_to < self.outputs.len() {
            self.lift();
            return false;
        }
        let (start, labels) = (round.tried, self.wallet.label_index());
        round.tried = self.lifted.len().min(start + SUMS_PER_STEP);
        for (_, prefix) in chords::prefixes_var(round.addend(), &self.lifted[start..round.tried], true) {
            if labels.may_have(prefix) {
                round.shortlist.extend(labels.find(prefix));
            }
        }
        round.tried == self.lifted.len()
    }

    fn lift(&mut self) {
        let start = self.lifted_to;
        self.lifted_to = self.outputs.len().min(start + LIFTS_PER_STEP);
        let wanted = |position: usize| match self.outputs[position] {
            Output::Key(key) if !self.is_found[position] => Some((position, key)),
            _ => None,
        };
        let (positions, keys): (Vec<_>, Vec<_>) = (start..self.lifted_to).filter_map(wanted).unzip();
        for (position, point) in positions.into_iter().zip(chords::lift_var(&keys)) {
            self.lifted.extend(point);
            self.lifted_from.extend(point.and(Some(position)));
        }
    }

    fn forget_found(&mut self) {
        for at in (0..self.lifted.len()).rev() {
            if self.is_found[self.lifted_from[at]] {
                self.lifted.swap_remove(at);
                self.lifted_from.swap_remove(at);
            }
        }
    }

    fn confirm(&mut self, round: &Round, label: usize, payments: &mut Vec<Payment>) {
        let point = reference::decode(&self.wallet.label_points()[label], Form::Full).expect("a label is on the curve");
        let sum = ProjectivePoint::from(round.point) + point;
        self.report(round, sum.to_affine(), Some(self.wallet.labels()[label]), payments);
    }

    /// Reports the outputs that have this point's x and are not yet found.
    fn report(&mut self, round: &Round, point: AffinePoint, label: Option<u32>, payments: &mut Vec<Payment>) {
        if point == AffinePoint::IDENTITY {
            return;
        }
        let key: [u8; 32] = point.x().into();
        let label_tweak = label.and_then(|label| self.wallet.keys().label_tweak(label));
        let spend_tweak = (*round.t + label_tweak.unwrap_or_default()).to_bytes().into();
        for output in self.by_prefix.find(Output::Key(key).prefix()) {
            let differs = matches!(&self.outputs[output], Output::Key(given) if *given != key);
            if !differs && !std::mem::replace(&mut self.is_found[output], true) {
                payments.push(Payment { output, key, k: round.k, label, spend_tweak });
            }
        }
    }
}
