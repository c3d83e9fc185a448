//! The match test for a group of wallets.

use std::collections::{HashSet, TryReserveError};
use std::ops::Range;

use zeroize::Zeroizing;

use crate::affine::{Affine, Inverter, Wiped, decode, wiped};
use crate::field::Field;
use crate::labels::{Listed, match_differences, match_sums, prefix, raw_prefix};
use crate::many_keys::{Plan, Powers};
use crate::recode::{Digit, recode_var};
use crate::simd::Task;
use crate::wallet::{INVALID, MAX_WALLETS, Matching, Wallet};
use crate::{Form, RawPoint, Rows, Simd, generator, one_key, reference};

/// Up to [`MAX_WALLETS`] wallets, prepared for scanning. Variable-time in their scan keys.
pub struct Scanner {
    wallets: Vec<Wallet>,
    prepared: Vec<Prepared>,
    matching: Matching,
}

struct Prepared {
    digits: Zeroizing<Vec<Digit>>,
    plan: Plan,
    spend_key: Affine,
    /// For [`Matching::Prefixes`].
    label_points: Vec<Affine>,
    /// For [`Matching::Keys`].
    label_prefixes: HashSet<u64>,
}

impl Prepared {
    fn new(wallet: &Wallet, matching: Matching) -> Result<Self, TryReserveError> {
        let checked = |key: &RawPoint| Affine::from_raw(key).expect("a wallet's points are on the curve");
        let (mut label_points, mut label_prefixes) = (Vec::new(), HashSet::new());
        match matching {
            Matching::Prefixes => {
                label_points.try_reserve_exact(wallet.labels.len())?;
                label_points.extend(wallet.labels.iter().map(checked));
            }
            Matching::Keys => {
                label_prefixes.try_reserve(wallet.labels.len())?;
                label_prefixes.extend(wallet.labels.iter().map(raw_prefix));
            }
        }
        let (digits, spend_key) = (recode_var(&wallet.scan_key), checked(&wallet.spend_key));
        Ok(Self { plan: Plan::new(&digits), digits, spend_key, label_points, label_prefixes })
    }
}

/// Up to this many products, computing each alone is faster than the 170 inversions that a batch shares.
const FEW_ROWS: usize = 4;
/// Up to this many wallets, sharing the doublings saves no more than it costs in memory traffic.
const FEW_WALLETS: usize = 2;
/// Wallets go in step until they have this many points, so that an inversion is cheap and they stay in the cache.
const POINTS: usize = 1280;
/// What a call of [`Scanner::scan`] should last, in nanoseconds.
const SLICE_TIME: usize = 16_000_000;

impl Scanner {
    /// With no wallets it only tells valid tweaks from invalid ones. It is for wallets with few labels.
    pub fn new(wallets: Vec<Wallet>, matching: Matching) -> Self {
        Self::try_new(wallets, matching).expect("there is memory for a few labels")
    }

    /// [`Self::new`] for any number of labels.
    pub fn try_new(wallets: Vec<Wallet>, matching: Matching) -> Result<Self, TryReserveError> {
        assert!(wallets.len() <= MAX_WALLETS);
        let prepared = wallets.iter().map(|wallet| Prepared::new(wallet, matching)).collect::<Result<_, _>>()?;
        Ok(Self { prepared, wallets, matching })
    }

    /// In the order of their bits in an answer.
    pub fn wallets(&self) -> &[Wallet] {
        &self.wallets
    }

    /// How it tests labels.
    pub fn matching(&self) -> Matching {
        self.matching
    }

    /// Writes one word for each row of `range`: [`INVALID`], or bit i set when the row matches wallet i at k = 0.
    /// Panics if the processor lacks `simd`.
    pub fn scan(&self, simd: Simd, rows: &Rows, mut range: Range<usize>, mut answers: &mut [u32]) {
        // One row would leave the other lanes empty.
        let simd = if range.len() == 1 { Simd::Portable } else { simd };
        while !range.is_empty() {
            let count = even_part(range.len(), self.batch_rows(simd));
            let answers = answers.split_off_mut(..count).expect("there is an answer for each row");
            answers.copy_from_slice(&simd.run(Batch { scanner: self, rows, range: range.start..range.start + count }));
            range.start += count;
        }
    }

    /// How many leading rows of `range`, at least one, make a call of [`Self::scan`] that is efficient and short.
    pub fn slice(&self, simd: Simd, rows: &Rows, range: Range<usize>) -> usize {
        // Costs are in field multiplications.
        let wallets = self.wallets.len();
        let per_wallet = if wallets > FEW_WALLETS { 630 + 750 / wallets } else { 1100 };
        let per_row = 280 + wallets * per_wallet + 7 * self.label_points();
        let per_output = match self.matching {
            Matching::Prefixes => 4,
            Matching::Keys => 270 + 30 * wallets,
        };
        let budget = SLICE_TIME * 1000 / simd.picoseconds();
        let (first, lanes) = (rows.outputs(range.clone()).start, simd.lanes());
        // A row that fills a free lane costs only its outputs.
        let cost = |i: usize, end: u32| ((i & !(lanes - 1)) + 1) * per_row + (end as usize - first) * per_output;
        let ends = rows.ends[range.clone()].iter().take(self.batch_rows(simd)).enumerate();
        let most = ends.take_while(|&(i, &end)| cost(i, end) <= budget.max(per_row + per_row / 2)).count().max(1);
        even_part(range.len(), most).next_multiple_of(lanes).clamp(1, most)
    }

    /// The most rows to scan at once. Their tables take at most 4 MiB.
    fn batch_rows(&self, simd: Simd) -> usize {
        match (self.wallets.len(), simd) {
            (..=FEW_WALLETS, Simd::Ifma) => 2048,
            (..=FEW_WALLETS, _) => 1024,
            (_, Simd::Avx2 | Simd::Avx512) => 208,
            _ => 384,
        }
    }

    /// The first wallet's output point for each tweak, then the second's, and so on. `None` is infinity.
    fn output_points<F: Field>(&self, tweaks: &[Option<Affine>]) -> Wiped<Option<Affine>> {
        let (wallets, rows) = (self.wallets.len(), tweaks.len());
        let powers = (wallets > FEW_WALLETS && rows * wallets > FEW_ROWS).then(|| Powers::<F>::new(tweaks));
        let together = even_part(wallets, POINTS.div_ceil(rows)).max(1);
        let (mut outputs, mut inverter) =
            (wiped(wallets * rows), Inverter::<F>::new((together * rows).div_ceil(F::LANES)));
        let groups = self.wallets.chunks(together).zip(self.prepared.chunks(together));
        for ((wallets, prepared), outputs) in groups.zip(outputs.chunks_mut(together * rows)) {
            let plans = prepared.iter().map(|wallet| &wallet.plan);
            let shared = powers.as_ref().and_then(|powers| powers.multiply(plans)).unwrap_or_else(|| {
                let mut shared = wiped(outputs.len());
                for ((wallet, prepared), shared) in wallets.iter().zip(prepared).zip(shared.chunks_mut(rows)) {
                    shared.copy_from_slice(&match rows {
                        ..=FEW_ROWS => multiply_each(tweaks, wallet),
                        _ => one_key::multiply::<F>(tweaks, &prepared.digits),
                    });
                }
                shared
            });
            let spend_keys = prepared.iter().map(|wallet| wallet.spend_key);
            outputs.copy_from_slice(&generator::multiply(&mut inverter, &hash(&shared), spend_keys));
        }
        outputs
    }

    fn label_points(&self) -> usize {
        self.prepared.iter().map(|wallet| wallet.label_points.len()).sum()
    }
}

/// The size of equal parts of `total` that are at most `most`, so that no short last part is left.
fn even_part(total: usize, most: usize) -> usize {
    total.div_ceil(total.div_ceil(most).max(1))
}

/// At least one row, to scan with shared inversions.
pub(crate) struct Batch<'a> {
    pub scanner: &'a Scanner,
    pub rows: &'a Rows,
    pub range: Range<usize>,
}

impl Task for Batch<'_> {
    type Output = Vec<u32>;

    fn run<F: Field>(self) -> Vec<u32> {
        let Self { scanner, rows, range } = self;
        let tweaks = decode::<F>(&rows.tweaks[range.clone()], &rows.forms[range.clone()]);
        let listed = Listed::new(rows, range.clone(), scanner.wallets.len() + scanner.label_points());
        let outputs = scanner.output_points::<F>(&tweaks);
        let mut answers = vec![0; tweaks.len()];
        for (i, (points, prepared)) in outputs.chunks(tweaks.len()).zip(&scanner.prepared).enumerate() {
            for (row, point) in points.iter().enumerate() {
                answers[row] |= u32::from(point.is_some_and(|point| listed.contains(row, prefix(point.x)))) << i;
            }
            if !prepared.label_points.is_empty() {
                match_sums::<F>(points, &prepared.label_points, &listed, |row| answers[row] |= 1 << i);
            }
        }
        let labels: Vec<_> = scanner.prepared.iter().map(|wallet| &wallet.label_prefixes).collect();
        if labels.iter().any(|labels| !labels.is_empty()) {
            match_differences::<F>(&outputs, &labels, rows, range, |wallet, row| answers[row] |= 1 << wallet);
        }
        for (answer, _) in answers.iter_mut().zip(&tweaks).filter(|(_, tweak)| tweak.is_none()) {
            *answer = INVALID;
        }
        answers
    }
}

/// Each tweak times the scan key, one at a time.
fn multiply_each(tweaks: &[Option<Affine>], wallet: &Wallet) -> Wiped<Option<Affine>> {
    let mut products = wiped(tweaks.len());
    for (product, tweak) in products.iter_mut().zip(tweaks) {
        let tweak = tweak.and_then(|tweak| reference::decode(&tweak.to_raw(), Form::Full));
        let shared =
            Zeroizing::new(tweak.and_then(|tweak| reference::encode(&reference::shared_point(wallet, &tweak))));
        *product = shared.as_ref().and_then(Affine::from_raw);
    }
    products
}

/// The tagged hash of each shared point, for k = 0.
fn hash(shared: &[Option<Affine>]) -> Wiped<[u8; 32]> {
    /// SHA-256's state after the block that holds the hash of "BIP0352/SharedSecret" twice.
    const TAGGED: [u32; 8] =
        [0x88831537, 0x5127079b, 0x69c2137b, 0xab0303e6, 0x98fa21fa, 0x4a888523, 0xbd99daab, 0xf25e5e0a];
    // 33 bytes of point and 4 of k, then the padding of a message of 101 bytes.
    let mut block = Zeroizing::new([0; 64]);
    block[37] = 0x80;
    block[56..].copy_from_slice(&(101u64 * 8).to_be_bytes());
    let mut hashes = wiped::<[u8; 32]>(shared.len());
    for (hash, point) in hashes.iter_mut().zip(shared) {
        let Affine { x, y } = point.unwrap_or(Affine::GENERATOR);
        block[0] = 2 + u8::from(y.is_odd());
        block[1..33].copy_from_slice(&x.to_be_bytes());
        let mut state = TAGGED;
        sha2::compress256(&mut state, std::slice::from_ref((&*block).into()));
        *hash = bytemuck::cast(state.map(u32::to_be));
    }
    hashes
}
