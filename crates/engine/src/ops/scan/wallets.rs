//! A group of wallets in the form that the kernels read.

use ufsecp_cpu::recode::{self, MAX_DIGITS, TABLE_STEPS, Unit};
use ufsecp_cpu::{Matching, Scanner, Wallet};
use zeroize::Zeroizing;

use crate::ops::shared::FE;

const SCHEDULE_WORDS: usize = 48;
/// The fields of a schedule's step.
const ROTATION: u32 = 3;
const NEGATE: u32 = 4;
const STEP_STOP: u32 = 8;
const ENTRY_SHIFT: u32 = 8;
const DOUBLINGS_SHIFT: u32 = 16;
const _: () = assert!(MAX_DIGITS < SCHEDULE_WORDS);

pub const CONSTANTS: &[(&str, u32)] = &[
    ("SCHEDULE_WORDS", SCHEDULE_WORDS as u32),
    ("ROTATION", ROTATION),
    ("NEGATE", NEGATE),
    ("STEP_STOP", STEP_STOP),
    ("ENTRY_SHIFT", ENTRY_SHIFT),
    ("DOUBLINGS_SHIFT", DOUBLINGS_SHIFT),
];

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
        digit.entry += 8 * part as u8;
    }
    digits.sort_unstable_by_key(|digit| std::cmp::Reverse(digit.position));
    let mut position = digits[0].position;
    for (step, digit) in schedule.iter_mut().zip(digits.iter()) {
        *step = u32::from(position - digit.position) << DOUBLINGS_SHIFT
            | u32::from(digit.entry) << ENTRY_SHIFT
            | unit_bits(digit.unit);
        position = digit.position;
    }
    schedule[digits.len()] = u32::from(position) << DOUBLINGS_SHIFT | STEP_STOP;
}

/// Eight units, four bits each: the quotient of each table step's unit by the one before, then the way back to 1.
pub fn table_turns() -> u32 {
    let mut before = Unit::default();
    TABLE_STEPS.into_iter().chain([before]).enumerate().fold(0, |turns, (i, unit)| {
        let turn = Unit { rotation: (3 + unit.rotation - before.rotation) % 3, negate: unit.negate != before.negate };
        before = unit;
        turns | unit_bits(turn) << (4 * i)
    })
}
