//! The multiples of a tweak that a device tabulates, and the schedule by which a scan key adds them up.

use std::sync::LazyLock;

use ufsecp_cpu::recode::{self, Digit, MAX_DIGITS, Unit};
use zeroize::Zeroizing;

pub const SCHEDULE_WORDS: usize = 48;
const _: () = assert!(MAX_DIGITS < SCHEDULE_WORDS);
/// The fields of a schedule's step.
const ROTATION: u32 = 3;
const NEGATE: u32 = 4;
const STEP_STOP: u32 = 8;
const ENTRY_SHIFT: u32 = 8;
const DOUBLINGS_SHIFT: u32 = 24;

pub const CONSTANTS: &[(&str, u32)] = &[
    ("SCHEDULE_WORDS", SCHEDULE_WORDS as u32),
    ("ROTATION", ROTATION),
    ("NEGATE", NEGATE),
    ("STEP_STOP", STEP_STOP),
    ("ENTRY_SHIFT", ENTRY_SHIFT),
    ("DOUBLINGS_SHIFT", DOUBLINGS_SHIFT),
];

/// For digits of 3, 4 and 5 bits: a walk from 1 in Z\[w\] that meets every odd residue once, up to a unit. Character c
/// adds w^(c % 3), negated if c is 3 or more. No entry but the first is a unit, so no step adds points with one x.
const WALKS: [&str; 3] = [
    "5015311",
    "5544402433422234432133321122112",
    "5011153122133355335100444500555531234432135533213223322243344334433440243211533510555555011001112213553123420440243243332204554",
];

/// The multiples that serve digits of one width.
pub struct Multiples {
    bits: u8,
    steps: Vec<Unit>,
    /// Each is a + b w.
    entries: Vec<(i8, i8)>,
    /// The entry and unit that are a + b w modulo 2^bits, at a * 2^bits + b.
    residues: Vec<Option<(u8, Unit)>>,
}

fn unit(code: u8) -> Unit {
    Unit { rotation: code % 3, negate: code >= 3 }
}

fn unit_bits(unit: Unit) -> u32 {
    u32::from(unit.rotation) | if unit.negate { NEGATE } else { 0 }
}

impl Multiples {
    fn of(bits: u8) -> &'static Self {
        static TABLES: LazyLock<[Multiples; 3]> = LazyLock::new(|| [3, 4, 5].map(Multiples::new));
        &TABLES[usize::from(bits) - 3]
    }

    fn new(bits: u8) -> Self {
        let steps: Vec<_> = WALKS[usize::from(bits) - 3].bytes().map(|code| unit(code - b'0')).collect();
        let mut table = Self { bits, steps, entries: vec![(1, 0)], residues: vec![None; 1 << (2 * bits)] };
        for (entry, step) in table.steps.iter().enumerate() {
            let ((a, b), (da, db)) = (table.entries[entry], step.apply((1, 0)));
            table.entries.push((a + da, b + db));
        }
        for (entry, unit) in (0..table.entries.len()).flat_map(|entry| (0..6).map(move |code| (entry, unit(code)))) {
            let (a, b) = unit.apply(table.entries[entry]);
            let residue = table.residue(a.into(), b.into());
            table.residues[residue] = Some((entry as u8, unit));
        }
        table
    }

    fn residue(&self, a: i32, b: i32) -> usize {
        let mask = (1 << self.bits) - 1;
        ((a & mask) << self.bits | b & mask) as usize
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// For each entry, the quotient of the next step's unit by the one before. The last is the way back to 1.
    pub fn turns(&self) -> Vec<u32> {
        let mut before = Unit::default();
        let turn = |unit: Unit| {
            let before = std::mem::replace(&mut before, unit);
            unit_bits(Unit {
                rotation: (3 + unit.rotation - before.rotation) % 3,
                negate: unit.negate != before.negate,
            })
        };
        self.steps.iter().copied().chain([Unit::default()]).map(turn).collect()
    }

    /// The scalar in this table's digits, lowest first. It reads [`recode::recode_var`]'s digits through a window.
    fn recode_var(&self, scalar: &[u8; 32]) -> Zeroizing<Vec<Digit>> {
        let narrow = recode::recode_var(scalar);
        let mut unread = narrow.iter().rev().peekable();
        let mut digits = Zeroizing::new(Vec::with_capacity(SCHEDULE_WORDS));
        let (mut a, mut b, mut position) = (0i32, 0i32, 0);
        while unread.peek().is_some() || (a, b) != (0, 0) {
            while let Some(digit) = unread.next_if(|digit| digit.position < position + self.bits) {
                let (da, db) = digit.unit.apply(recode::TABLE[usize::from(digit.entry)]);
                a += i32::from(da) << (digit.position - position);
                b += i32::from(db) << (digit.position - position);
            }
            if let Some((entry, unit)) = self.residues[self.residue(a, b)] {
                digits.push(Digit { position, entry, unit });
                let (da, db) = unit.apply(self.entries[usize::from(entry)]);
                (a, b) = (a - i32::from(da), b - i32::from(db));
            }
            (a, b, position) = (a >> 1, b >> 1, position + 1);
        }
        digits
    }
}

/// What wallets share of a row's work: table j of `parts` holds multiples of tweak * 2^(`span` * j), which leaves each
/// wallet `span` doublings of its own.
#[derive(Clone, Copy)]
pub struct Sharing {
    pub table: &'static Multiples,
    pub parts: usize,
    pub span: usize,
    /// The work-items that build one row's tables. It divides `parts`.
    pub builders: usize,
}

impl Sharing {
    /// A table of 8 entries costs about 15 doublings, once; it saves each wallet but the first 128 / parts^2 of them.
    /// A bit more in a digit makes the tables four times as large, and saves a wallet about a fifth of its additions.
    pub fn new(wallets: usize) -> Self {
        let (bits, parts) = match wallets {
            0 => (3, 0),
            1..32 => (3, (6 * (wallets - 1)).isqrt().clamp(1, 8)),
            32..96 => (3, 16),
            96..512 => (4, 16),
            _ => (5, 16),
        };
        let table = Multiples::of(bits);
        Self { table, parts, span: 128usize.div_ceil(parts.max(1)), builders: (parts * table.len() / 128).max(1) }
    }

    /// In all of one row's tables.
    pub fn entries(&self) -> usize {
        self.parts * self.table.len()
    }

    /// Digits that move to later tables are added in another order. Each sum and difference on the way is still a
    /// nonzero integer of Z\[w\], so only a multiple of n's factor could make an addition fail. That would leave a z of
    /// 0, which the kernels answer as a hit, so that the CPU looks at the row.
    pub fn write_schedule(&self, scan_key: &[u8; 32], schedule: &mut [u32]) {
        let part = |digit: &Digit| (usize::from(digit.position) / self.span).min(self.parts - 1);
        let doublings = |digit: &Digit| (usize::from(digit.position) - part(digit) * self.span) as u32;
        let mut digits = self.table.recode_var(scan_key);
        digits.sort_unstable_by_key(|digit| std::cmp::Reverse(doublings(digit)));
        let mut left = doublings(&digits[0]);
        for (step, digit) in schedule.iter_mut().zip(digits.iter()) {
            let entry = (part(digit) * self.table.len()) as u32 + u32::from(digit.entry);
            *step = (left - doublings(digit)) << DOUBLINGS_SHIFT | entry << ENTRY_SHIFT | unit_bits(digit.unit);
            left = doublings(digit);
        }
        schedule[digits.len()] = left << DOUBLINGS_SHIFT | STEP_STOP;
    }
}

#[cfg(test)]
mod tests {
    use k256::elliptic_curve::Field;
    use k256::elliptic_curve::ops::Reduce;
    use k256::{Scalar, U256};

    use super::*;

    #[test]
    fn each_walk_meets_every_odd_residue_once() {
        for table in [3, 4, 5].map(Multiples::of) {
            let side = 1 << table.bits;
            assert_eq!(6 * table.len(), side * side * 3 / 4);
            for (a, b) in (0..side as i32).flat_map(|a| (0..side as i32).map(move |b| (a, b))) {
                assert_eq!(table.residues[table.residue(a, b)].is_some(), (a | b) & 1 == 1);
            }
        }
    }

    #[test]
    fn a_schedule_adds_up_to_its_key_without_an_exceptional_addition() {
        let lambda =
            Scalar::reduce(U256::from_be_hex("5363ad4cc05c30e0a5261c028812645a122e22ea20816678df02967c1b23bd72"));
        let small = |part: i8| Scalar::from(u32::from(part.cast_unsigned() ^ 0x80)) - Scalar::from(0x80u32);
        let power = |exponent: usize| Scalar::from(2u32).pow_vartime([exponent as u64]);
        let mut random = fastrand::Rng::with_seed(5);
        let mut keys: Vec<_> =
            (0..200).map(|_| Scalar::reduce(U256::from_be_slice(&[(); 32].map(|()| random.u8(..))))).collect();
        keys.extend((1..40u32).map(Scalar::from).chain((0..256).map(power)).flat_map(|key| [key, -key * lambda]));
        for sharing in [1, 2, 31, 32, 96, 512].map(Sharing::new) {
            let scales: Vec<_> = (0..sharing.parts).map(|part| power(part * sharing.span)).collect();
            for key in &keys {
                let (mut schedule, mut sum) = ([0; SCHEDULE_WORDS], Scalar::ZERO);
                sharing.write_schedule(&key.to_bytes().into(), &mut schedule);
                for step in schedule {
                    (0..step >> DOUBLINGS_SHIFT).for_each(|_| sum += sum);
                    if step & STEP_STOP != 0 {
                        break;
                    }
                    let entry = usize::from((step >> ENTRY_SHIFT) as u16);
                    let unit = Unit { rotation: (step & ROTATION) as u8, negate: step & NEGATE != 0 };
                    let (a, b) = unit.apply(sharing.table.entries[entry % sharing.table.len()]);
                    let term = (small(a) + small(b) * lambda) * scales[entry / sharing.table.len()];
                    assert!(sum != term && sum != -term);
                    sum += term;
                }
                assert_eq!(sum, *key);
            }
        }
    }
}
