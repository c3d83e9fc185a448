//! A group of wallets in the form that the kernels read.

use ufsecp_cpu::recode::{self, MAX_DIGITS, TABLE, Unit};
use ufsecp_cpu::{Matching, Scanner, Wallet};
use zeroize::Zeroizing;

use crate::ops::shared::FE;

/// These three are also in `scan.cl`.
const SCHEDULE_WORDS: usize = 48;
const NEGATE: u32 = 4;
const STEP_STOP: u32 = 8;
const _: () = assert!(MAX_DIGITS < SCHEDULE_WORDS);

/// The kernels' table, as (a, b) for a + b w: unit multiples of [`TABLE`]'s entries, each one unit from the one before.
const CHAIN: [(i8, i8); 8] = [(1, 0), (1, -1), (2, -1), (1, -2), (1, -3), (0, -3), (-1, -4), (-2, -5)];

/// How a row's doublings are shared: table j of `parts` holds multiples of tweak * 2^(`span` * j), which leaves each
/// wallet `span` doublings of its own.
#[derive(Clone, Copy)]
pub struct Sharing {
    pub parts: usize,
    pub span: usize,
}

impl Sharing {
    /// A table costs about 15 doublings, once; it saves each wallet but the first 128 / parts^2 of them.
    pub fn new(wallets: usize) -> Self {
        let parts = wallets.checked_sub(1).map_or(0, |others| (6 * others).isqrt().clamp(1, 8));
        Self { parts, span: 128usize.div_ceil(parts.max(1)) }
    }
}

/// The arrays that every launch carries.
pub struct Packed {
    pub spend_keys: Vec<u32>,
    pub schedules: Zeroizing<Vec<u32>>,
    /// Where each wallet's labels start, and where the last one's end.
    pub label_starts: Vec<u32>,
    /// Points for [`Matching::Prefixes`]; each wallet's sorted prefixes for [`Matching::Keys`].
    pub labels: Vec<u32>,
    /// Each label's wallet, for [`Matching::Prefixes`].
    pub label_wallets: Vec<u32>,
}

impl Packed {
    /// An upper bound on the arrays' lengths, together.
    pub fn words(wallets: usize, labels: usize, matching: Matching) -> usize {
        wallets * (2 * FE + SCHEDULE_WORDS + 1) + 1 + labels * if matching == Matching::Keys { 2 } else { 2 * FE + 1 }
    }

    pub fn new(scanner: &Scanner) -> Self {
        let wallets = scanner.wallets();
        let mut packed = Self {
            spend_keys: wallets.iter().flat_map(|wallet| words(&wallet.spend_key)).collect(),
            schedules: Zeroizing::new(vec![0; wallets.len() * SCHEDULE_WORDS]),
            label_starts: vec![0],
            labels: Vec::new(),
            label_wallets: Vec::new(),
        };
        for (i, wallet) in wallets.iter().enumerate() {
            write_schedule(wallet, Sharing::new(wallets.len()), &mut packed.schedules[i * SCHEDULE_WORDS..]);
            packed.label_starts.push(packed.label_starts[i] + wallet.labels.len() as u32);
            if scanner.matching() == Matching::Keys {
                let prefix = |label: &[u8; 64]| bytemuck::pod_read_unaligned::<u64>(&label[24..32]);
                let mut prefixes: Vec<_> = wallet.labels.iter().map(prefix).collect();
                prefixes.sort_unstable();
                packed.labels.extend_from_slice(bytemuck::cast_slice(&prefixes));
            } else {
                packed.labels.extend(wallet.labels.iter().flat_map(words));
                packed.label_wallets.extend(wallet.labels.iter().map(|_| i as u32));
            }
        }
        packed
    }
}

fn words(point: &[u8; 64]) -> [u32; 16] {
    bytemuck::cast(*point)
}

fn unit_bits(unit: Unit) -> u32 {
    u32::from(unit.rotation) | if unit.negate { NEGATE } else { 0 }
}

/// Moving digits to other tables changes the order of the additions. Each sum and difference on the way is still a
/// nonzero integer of Z\[w\], within 2^120 of the scalar's length at most, so none is a multiple of n's factor.
fn write_schedule(wallet: &Wallet, Sharing { parts, span }: Sharing, schedule: &mut [u32]) {
    let mut digits = recode::recode_var(&wallet.scan_key);
    for digit in digits.iter_mut() {
        let part = (usize::from(digit.position) / span).min(parts - 1);
        digit.position -= (part * span) as u8;
        let (entry, unit) = locate(&CHAIN, digit.unit.apply(TABLE[usize::from(digit.entry)]));
        (digit.entry, digit.unit) = (8 * part as u8 + entry, unit);
    }
    digits.sort_unstable_by_key(|digit| std::cmp::Reverse(digit.position));
    let mut position = digits[0].position;
    for (step, digit) in schedule.iter_mut().zip(digits.iter()) {
        *step = u32::from(position - digit.position) << 16 | u32::from(digit.entry) << 8 | unit_bits(digit.unit);
        position = digit.position;
    }
    schedule[digits.len()] = u32::from(position) << 16 | STEP_STOP;
}

/// Eight units, four bits each: the quotient of each step of [`CHAIN`] by the one before, then the way back to 1.
pub fn table_turns() -> u32 {
    let steps = CHAIN.windows(2).map(|pair| (pair[1].0 - pair[0].0, pair[1].1 - pair[0].1));
    let mut before = (1, 0);
    steps.chain([before]).enumerate().fold(0, |turns, (i, step)| {
        let (_, turn) = locate(&[std::mem::replace(&mut before, step)], step);
        turns | unit_bits(turn) << (4 * i)
    })
}

/// The entry of `table` and the unit whose product is `value`.
fn locate(table: &[(i8, i8)], value: (i8, i8)) -> (u8, Unit) {
    (0..6 * table.len() as u8)
        .map(|i| (i / 6, Unit { rotation: i % 3, negate: i % 6 >= 3 }))
        .find(|&(entry, unit)| unit.apply(table[usize::from(entry)]) == value)
        .expect("the value is a unit times an entry")
}
