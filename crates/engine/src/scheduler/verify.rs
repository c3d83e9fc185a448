//! The checks on a launch's answers: known rows at random positions, a random sample, and the rows to recheck.

use std::ops::Range;

use super::operation::{Kernels, Known, Operation, Segment};
use crate::device::{Fault, Kind, Size, Slot, Timing};

/// Rows with known answers in each launch.
const KNOWN_ROWS: usize = 8;
/// Neighbouring rows of each launch that the CPU rechecks whatever their answer.
const SAMPLED_ROWS: usize = 2;
/// The rows that are rechecked at one time are copies, of about this many words.
const RECHECKED_WORDS: usize = 1 << 21;

fn kernels<O: Operation>(op: &O) -> &dyn Kernels<O> {
    op.kernels().expect("the operation has kernels")
}

fn count_rows<O: Operation>(segments: &[Segment<O>]) -> usize {
    segments.iter().map(|segment| segment.rows.len()).sum()
}

fn unpack<O: Operation>(op: &O, segments: &[Segment<O>], output: &[u32]) -> Vec<O::Answer> {
    let mut answers = vec![O::Answer::default(); count_rows(segments)];
    kernels(op).unpack(segments, output, &mut answers);
    answers
}

/// Runs the rows in one launch on this slot, with no CPU behind it. For self-tests and benchmarks.
pub fn launch<O: Operation>(
    op: &O,
    segments: &[Segment<O>],
    slot: &mut Slot,
) -> Result<(Vec<O::Answer>, Timing), Fault> {
    let (output, timing) = slot.run(|launch| kernels(op).pack(segments, launch))?;
    Ok((unpack(op, segments, output), timing))
}

/// Fails unless the slot gives all the operation's known answers.
pub fn self_test<O: Operation>(op: &O, slot: &mut Slot) -> Result<(), Fault> {
    let (known, room) = (kernels(op).known_answers(), slot.room());
    let fits = |rows| (kernels(op).overhead() + kernels(op).size(&known.batch, rows)).fits(room);
    let mut rest = 0..known.answers.len();
    while !rest.is_empty() {
        let rows = rest.start..rest.start + longest_fit(rest.clone(), fits);
        if rows.is_empty() {
            let reason = format!("one row of {} does not fit the device's memory", op.name());
            return Err(Fault::new(Kind::Unusable, reason));
        }
        rest.start = rows.end;
        let (answers, _) = launch(op, &[Segment { batch: &known.batch, rows: rows.clone() }], slot)?;
        if let Some((row, _)) = rows.zip(answers).find(|(row, answer)| known.answers[*row] != *answer) {
            return Err(Fault::wrong(format!("the self-test of {} got a wrong answer, in row {row}", op.name())));
        }
    }
    Ok(())
}

/// How many leading `rows` pass a test that, once it fails, fails for every longer range.
pub fn longest_fit(rows: Range<usize>, fits: impl Fn(Range<usize>) -> bool) -> usize {
    if fits(rows.clone()) {
        return rows.len();
    }
    let (mut fitting, mut too_many) = (0, rows.len());
    while too_many - fitting > 1 {
        let middle = fitting.midpoint(too_many);
        *if fits(rows.start..rows.start + middle) { &mut fitting } else { &mut too_many } = middle;
    }
    fitting
}

/// What a [`checked_launch`] needs beside the rows it is given. Each known row may also cut a segment in two, which
/// takes up to a row's input and output again.
pub fn overhead<O: Operation>(kernels: &dyn Kernels<O>) -> Size {
    let known = kernels.largest_known_row().map(|words| words.saturating_mul(KNOWN_ROWS));
    kernels.overhead() + known + Size { scratch: 0, ..known }
}

/// The answers to these rows, if the known rows among them and a sample are right. The launch goes to the device once
/// `take_turn` has returned, and `end_turn` is called when the device is done.
pub fn checked_launch<O: Operation>(
    op: &O,
    real: &[Segment<O>],
    slot: &mut Slot,
    take_turn: impl FnOnce(),
    end_turn: impl FnOnce(),
) -> Result<Vec<O::Answer>, Fault> {
    let rows = count_rows(real);
    let sampled = fastrand::usize(..rows);
    let sample = sample_at(real, sampled);
    let known = kernels(op).known_answers_like(sample.batch, sample.rows.start);
    let mut planted: Vec<_> = choose_known(op, known).map(|row| (fastrand::usize(..=rows), row)).collect();
    planted.sort_unstable();
    let segments = interleave(real, known, &planted);
    let packed = slot.pack(|launch| kernels(op).pack(&segments, launch));

    take_turn();
    let mut expected = vec![O::Answer::default(); sample.rows.len()];
    let (output, _) = slot.execute(packed, || op.cpu(sample.batch, sample.rows, &mut expected))?;
    end_turn();

    let mut answers = unpack(op, &segments, output);
    let wrong = remove_known(&mut answers, known, &planted);
    if wrong.iter().any(|answer| !kernels(op).is_withheld(answer)) {
        return Err(Fault::wrong(format!("a launch of {} gave a wrong answer for a known row", op.name())));
    }
    if !wrong.is_empty() {
        return Err(Fault::damaged(format!("a known row failed its check in a launch of {}", op.name())));
    }
    let agrees = |(answer, right)| answer == right || kernels(op).is_withheld(answer);
    if answers[sampled..].iter().zip(&expected).all(agrees) { Ok(answers) } else { Err(refuted(op)) }
}

fn refuted<O: Operation>(op: &O) -> Fault {
    Fault::wrong(format!("a launch of {} gave an answer that the CPU refutes", op.name()))
}

/// The launch's rows from `position` on, up to the end of their segment.
fn sample_at<'a, O: Operation>(segments: &[Segment<'a, O>], mut position: usize) -> Segment<'a, O> {
    for Segment { batch, rows } in segments {
        if position < rows.len() {
            let start = rows.start + position;
            return Segment { batch: *batch, rows: start..rows.end.min(start + SAMPLED_ROWS) };
        }
        position -= rows.len();
    }
    unreachable!("the launch has that row")
}

/// Random known rows, with as many different answers as there are. Up to half are of the kind that gets rechecked, so
/// that every launch has a hit and a miss, a valid row and an invalid one.
fn choose_known<O: Operation>(op: &O, Known { answers, .. }: &Known<O>) -> impl Iterator<Item = usize> {
    let mut rows: Vec<usize> = (0..answers.len()).collect();
    fastrand::shuffle(&mut rows);
    let (mut special, mut ordinary, mut repeats) = (Vec::new(), Vec::new(), Vec::new());
    for row in rows {
        let kind = if kernels(op).must_recheck(&answers[row]) { &mut special } else { &mut ordinary };
        let is_new = kind.len() < KNOWN_ROWS / 2 && kind.iter().all(|&other: &usize| answers[other] != answers[row]);
        if is_new { kind } else { &mut repeats }.push(row);
    }
    [special, ordinary, repeats].concat().into_iter().take(KNOWN_ROWS)
}

/// `planted` holds, in rising order, how many of the segments' rows go before each known row, and which one it is.
fn interleave<'a, O: Operation>(
    segments: &[Segment<'a, O>],
    known: &'a Known<O>,
    planted: &[(usize, usize)],
) -> Vec<Segment<'a, O>> {
    let mut mixed = Vec::with_capacity(segments.len() + 2 * planted.len());
    let mut planted = planted.iter().peekable();
    let mut first = 0;
    for Segment { batch, rows } in segments {
        let mut start = rows.start;
        while let Some(&(position, row)) = planted.next_if(|(position, _)| *position <= first + rows.len()) {
            let cut = rows.start + position - first;
            mixed.extend([
                Segment { batch: *batch, rows: start..cut },
                Segment { batch: &known.batch, rows: row..row + 1 },
            ]);
            start = cut;
        }
        mixed.push(Segment { batch: *batch, rows: start..rows.end });
        first += rows.len();
    }
    mixed.retain(|segment| !segment.rows.is_empty());
    mixed
}

/// Undoes [`interleave`]. Returns the wrong answers that known rows had.
fn remove_known<O: Operation>(
    answers: &mut Vec<O::Answer>,
    known: &Known<O>,
    planted: &[(usize, usize)],
) -> Vec<O::Answer> {
    let rows = answers.len() - planted.len();
    let mut wrong = Vec::new();
    for (earlier, &(position, row)) in planted.iter().enumerate() {
        wrong.extend(Some(answers[position + earlier]).filter(|answer| *answer != known.answers[row]));
        let next = planted.get(earlier + 1).map_or(rows, |(next, _)| *next);
        answers.copy_within(position + earlier + 1..next + earlier + 1, position);
    }
    answers.truncate(rows);
    wrong
}

/// The rows of a launch that the CPU must confirm.
pub struct Suspects<'a, O: Operation> {
    op: &'a O,
    rows: Vec<(&'a O::Batch, usize)>,
    /// Where each is among the launch's rows.
    positions: Vec<usize>,
    taken: usize,
}

impl<'a, O: Operation> Suspects<'a, O> {
    pub fn new(op: &'a O, segments: &[Segment<'a, O>], answers: &[O::Answer]) -> Self {
        let mut suspects = Self { op, rows: Vec::new(), positions: Vec::new(), taken: 0 };
        let mut first = 0;
        for Segment { batch, rows } in segments {
            for offset in kernels(op).suspects(&answers[first..][..rows.len()]) {
                suspects.rows.push((*batch, rows.start + offset));
                suspects.positions.push(first + offset);
            }
            first += rows.len();
        }
        suspects
    }

    /// How many are not yet taken.
    pub fn len(&self) -> usize {
        self.rows.len() - self.taken
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The next rows as new batches, and for each batch its rows' positions in the launch. One transaction can be a
    /// suspect for hundreds of groups of wallets, so not all are copied at once.
    pub fn take_round(&mut self) -> (Vec<O::Batch>, Vec<Vec<usize>>) {
        let (mut batches, mut positions, mut words) = (Vec::new(), Vec::new(), 0usize);
        while !self.is_empty() && words < RECHECKED_WORDS {
            let batch = kernels(self.op).gather(&self.rows[self.taken..]);
            let rows = O::rows(&batch);
            words = words.saturating_add(kernels(self.op).size(&batch, 0..rows).input);
            batches.push(batch);
            positions.push(self.positions[self.taken..][..rows].to_vec());
            self.taken += rows;
        }
        (batches, positions)
    }

    /// Compares the device's answer with the CPU's. Returns whether the device withheld it, and so it was replaced.
    pub fn settle(&self, answer: &mut O::Answer, right: O::Answer) -> Result<bool, Fault> {
        let differs = *answer != right;
        if differs && !kernels(self.op).is_withheld(answer) {
            return Err(refuted(self.op));
        }
        *answer = right;
        Ok(differs)
    }
}
