//! Whether a point, or that point plus a label, has one of a row's prefixes.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use sha2::{Digest, Sha256};
use ufsecp_cpu::sums::{Sum, Sums};
use ufsecp_cpu::{Form, INVALID, Matching, RawPoint, Rows, Scanner, Wallet};
use zeroize::Zeroizing;

use super::lists::{Elements, evaluate};
use crate::ops::scan::Scan;
use crate::scheduler::{self, NoDevice, Operation};
use crate::settings;
use crate::sync::{PerProcess, lock};
use ufsecp_cpu::encoding::{self, Unchecked, nonzero_scalar_bytes};

/// A vector with more wallets than this has too few rows for each to pay for a launch.
const MOST_WALLETS_ON_A_DEVICE: usize = 16;
/// How many additions share one call of [`evaluate`], at least.
const ADDITIONS: usize = 1024;

/// Each point with its y, if it is there and on the curve.
fn checked(points: impl IntoIterator<Item = Option<Unchecked>>) -> Vec<Sum> {
    let mut sums = Sums::default();
    for point in points {
        point.into_iter().for_each(|point| sums.push_point(point));
        sums.end_row();
    }
    evaluate(&sums)
}

fn prefix(point: &RawPoint) -> u64 {
    u64::from_le_bytes(point.as_chunks().0[3])
}

/// The well-formed points of a list.
fn listed(elements: &mut impl Elements, list: Range<usize>) -> impl Iterator<Item = Unchecked> {
    list.filter_map(|index| encoding::point(elements.get(index)?))
}

/// A vector of `secp256k1_xonly_key_match`. It costs too little to pay for a trip to a device.
pub struct KeyMatches<E> {
    points: Vec<Sum>,
    labels: E,
    answers: Vec<Option<bool>>,
    /// Point plus label, for the rows in `waiting`.
    sums: Sums,
    /// Each row with its place in `sums` and its prefixes, sorted.
    waiting: Vec<(usize, Range<usize>, Vec<u64>)>,
}

impl<E: Elements> KeyMatches<E> {
    pub fn new(rows: usize, mut points: E, labels: E) -> Self {
        let points = checked((0..rows).map(|row| encoding::point(points.get(row)?)));
        Self { points, labels, answers: vec![None; rows], sums: Sums::default(), waiting: Vec::new() }
    }

    /// A row that is never pushed, or whose point is malformed, is NULL.
    pub fn push(&mut self, row: usize, prefixes: impl Iterator<Item = u64>, labels: Range<usize>) {
        let Sum::Point(point) = self.points[row] else { return };
        let mut prefixes: Vec<_> = prefixes.collect();
        self.answers[row] = Some(prefixes.contains(&prefix(&point)));
        if self.answers[row] == Some(false) {
            let first = self.sums.len();
            for label in listed(&mut self.labels, labels) {
                [(point, Form::Full), label].into_iter().for_each(|point| self.sums.push_point(point));
                self.sums.end_row();
            }
            prefixes.sort_unstable();
            self.waiting.push((row, first..self.sums.len(), prefixes));
            if self.sums.len() >= ADDITIONS {
                self.settle();
            }
        }
    }

    fn settle(&mut self) {
        let sums = evaluate(&std::mem::take(&mut self.sums));
        for (row, own, prefixes) in self.waiting.drain(..) {
            let mut points = sums[own].iter().filter_map(Sum::point);
            self.answers[row] = Some(points.any(|point| prefixes.binary_search(&prefix(point)).is_ok()));
        }
    }

    pub fn finish(mut self) -> Vec<Option<bool>> {
        self.settle();
        self.answers
    }
}

/// The valid points of a row's list. Rows mostly repeat one list, so it is decoded only when it changes.
#[derive(Default)]
struct Labels {
    list: Range<usize>,
    given: Vec<Unchecked>,
    points: Vec<RawPoint>,
    hash: Sha256,
}

impl Labels {
    /// Returns whether the points may differ from those before.
    fn read(&mut self, elements: &mut impl Elements, list: Range<usize>) -> bool {
        if std::mem::replace(&mut self.list, list.clone()) == list {
            return false;
        }
        let given: Vec<_> = listed(elements, list).collect();
        let changed = given != self.given;
        if changed {
            self.points = checked(given.iter().copied().map(Some)).iter().filter_map(Sum::point).copied().collect();
            self.hash = Sha256::new_with_prefix(self.points.as_flattened());
            self.given = given;
        }
        changed
    }
}

/// Tells one wallet from another, and does not give away its scan key.
type Fingerprint = [u8; 32];

/// A vector of `scan_silent_payments`, in which each row may have a wallet of its own.
pub struct Payments<E> {
    elements: E,
    labels: Labels,
    answers: Vec<Option<bool>>,
    /// The keys of the row before, and their place in `groups` if they are valid.
    last: Option<(Zeroizing<[u8; 32]>, Unchecked, Option<usize>)>,
    places: HashMap<Fingerprint, usize>,
    groups: Vec<Group>,
}

/// The rows of one wallet, with their places in the vector.
struct Group {
    scan: Arc<Scan>,
    rows: Rows,
    places: Vec<usize>,
}

impl<E: Elements> Payments<E> {
    pub fn new(rows: usize, elements: E) -> Self {
        let (labels, answers) = (Labels::default(), vec![None; rows]);
        Self { elements, labels, answers, last: None, places: HashMap::new(), groups: Vec::new() }
    }

    /// A row that is never pushed, or has a malformed key, is NULL.
    pub fn push(
        &mut self,
        row: usize,
        prefixes: impl Iterator<Item = u64>,
        [scan_key, spend_key, tweak]: [&[u8]; 3],
        labels: Range<usize>,
    ) {
        let Some((tweak, form)) = encoding::point(tweak) else { return };
        let Some(place) = self.group(scan_key, spend_key, labels) else { return };
        let group = &mut self.groups[place];
        group.rows.prefixes.extend(prefixes);
        group.rows.end_row(tweak, form);
        group.places.push(row);
    }

    fn group(&mut self, scan_key: &[u8], spend_key: &[u8], labels: Range<usize>) -> Option<usize> {
        if self.labels.read(&mut self.elements, labels) {
            self.last = None;
        }
        let given = encoding::point(spend_key)?;
        if let Some((_, _, place)) = self.last.as_ref().filter(|last| *last.0 == scan_key && last.1 == given) {
            return *place;
        }
        let scan_key = Zeroizing::new(nonzero_scalar_bytes(scan_key)?);
        let place = checked([Some(given)])[0].point().copied().map(|spend_key| {
            let fingerprint =
                self.labels.hash.clone().chain_update(spend_key).chain_update(&scan_key).finalize().into();
            *self.places.entry(fingerprint).or_insert_with(|| {
                let wallet = Wallet { scan_key: scan_key.clone(), spend_key, labels: self.labels.points.clone() };
                let make = || {
                    Arc::new(Scan::new(Scanner::new(vec![wallet], Matching::Prefixes), settings::current().kernel()))
                };
                let scan =
                    if self.groups.len() < MOST_WALLETS_ON_A_DEVICE { shared(fingerprint, make) } else { make() };
                self.groups.push(Group { scan, rows: Rows::default(), places: Vec::new() });
                self.groups.len() - 1
            })
        });
        self.last = Some((scan_key, given, place));
        place
    }

    pub fn finish(mut self) -> Result<Vec<Option<bool>>, NoDevice> {
        let few = self.groups.len() <= MOST_WALLETS_ON_A_DEVICE;
        for Group { scan, rows, places } in self.groups {
            let words = if few {
                scheduler::run(&scan, rows)?
            } else {
                let mut words = vec![0; rows.len()];
                scan.cpu(&rows, 0..rows.len(), &mut words);
                words
            };
            for (place, word) in places.into_iter().zip(words) {
                self.answers[place] = (word != INVALID).then_some(word != 0);
            }
        }
        Ok(self.answers)
    }
}

/// The one operation for this wallet, so that the vectors of all threads join into launches. It lasts only while a
/// thread holds it, so no scan key outlives its query.
fn shared(fingerprint: Fingerprint, make: impl FnOnce() -> Arc<Scan>) -> Arc<Scan> {
    type InUse = Vec<(Fingerprint, Weak<Scan>)>;
    static IN_USE: PerProcess<Mutex<InUse>> = PerProcess::new();
    let mut in_use = lock(IN_USE.get());
    in_use.retain(|(_, scan)| scan.strong_count() > 0);
    in_use.iter().filter(|entry| entry.0 == fingerprint).find_map(|entry| entry.1.upgrade()).unwrap_or_else(|| {
        let scan = make();
        in_use.push((fingerprint, Arc::downgrade(&scan)));
        scan
    })
}
