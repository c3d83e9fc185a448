//! Launches whose answers are checked: known rows at random positions, and rechecks on the CPU.

use std::ops::Range;

use super::{Kernels, Known, Operation, Segment};
use crate::device::{Fault, Kind, Size, Slot, Timing};

/// Rows with known answers in each launch.
const KNOWN_ROWS: usize = 8;
/// Neighbouring rows of each launch that the CPU rechecks whatever their answer.
const SAMPLED_ROWS: usize = 2;
/// Rows to recheck that lie this close are rechecked in one call, with those between them.
const RECHECK_GAP: usize = 4;

fn kernels<O: Operation>(op: &O) -> &dyn Kernels<O> {
    op.kernels().expect("the operation has kernels")
}

/// Runs the rows in one launch on this slot, with no CPU behind it. For self-tests and benchmarks.
pub fn launch<O: Operation>(
    op: &O,
    segments: &[Segment<O>],
    slot: &mut Slot,
) -> Result<(Vec<O::Answer>, Timing), Fault> {
    launch_while(op, segments, slot, || ())
}

fn launch_while<O: Operation>(
    op: &O,
    segments: &[Segment<O>],
    slot: &mut Slot,
    meanwhile: impl FnOnce(),
) -> Result<(Vec<O::Answer>, Timing), Fault> {
    let (output, timing) = slot.run_while(|launch| kernels(op).pack(segments, launch), meanwhile)?;
    let mut answers = vec![O::Answer::default(); segments.iter().map(|segment| segment.rows.len()).sum()];
    kernels(op).unpack(segments, output, &mut answers);
    Ok((answers, timing))
}

/// Fails unless the slot gives all the operation's known answers.
pub fn self_test<O: Operation>(op: &O, slot: &mut Slot) -> Result<(), Fault> {
    let known = kernels(op).known_answers();
    let mut rest = 0..known.answers.len();
    while !rest.is_empty() {
        let room = slot.room();
        let count = longest_fit(rest.clone(), |rows| {
            (kernels(op).overhead() + kernels(op).size(&known.batch, rows)).fits(room)
        });
        if count == 0 {
            return Err(Fault::new(
                Kind::Unusable,
                format!("one row of {} does not fit the device's memory", op.name()),
            ));
        }
        let rows = rest.start..rest.start + count;
        let (answers, _) = launch(op, &[Segment { batch: &known.batch, rows: rows.clone() }], slot)?;
        if let Some((row, _)) = rows.zip(answers).find(|(row, answer)| known.answers[*row] != *answer) {
            return Err(Fault::wrong(format!("the self-test of {} got a wrong answer, in row {row}", op.name())));
        }
        rest.start += count;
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

/// What [`checked_launch`] needs beside the rows it is given. Each known row may also cut a segment in two.
pub fn overhead<O: Operation>(kernels: &dyn Kernels<O>) -> Size {
    let known = kernels.known_answers();
    let largest =
        (0..known.answers.len()).map(|row| kernels.size(&known.batch, row..row + 1)).fold(Size::default(), Size::max);
    kernels.overhead() + largest.map(|words| words.saturating_mul(2 * KNOWN_ROWS))
}

/// The answers to these rows, all accepted or none. `None` once `is_wanted` turns false.
pub fn checked_launch<O: Operation>(
    op: &O,
    segments: &[Segment<O>],
    slot: &mut Slot,
    is_wanted: impl Fn() -> bool,
) -> Result<Option<Vec<O::Answer>>, Fault> {
    let known = kernels(op).known_answers();
    let rows = segments.iter().map(|segment| segment.rows.len()).sum();
    let mut planted: Vec<_> =
        choose_known(kernels(op)).into_iter().map(|row| (fastrand::usize(..=rows), row)).collect();
    planted.sort_unstable();
    let mut sample = None;
    let take_sample = || sample = Some(compute_sample(op, segments, fastrand::usize(..rows)));
    let (mut answers, _) = launch_while(op, &interleave(segments, known, &planted), slot, take_sample)?;

    for (earlier, &(position, row)) in planted.iter().enumerate() {
        if answers[position + earlier] != known.answers[row] {
            return Err(Fault::wrong(format!("a launch of {} gave a wrong answer for a known row", op.name())));
        }
        let next = planted.get(earlier + 1).map_or(rows, |(next, _)| *next);
        answers.copy_within(position + earlier + 1..next + earlier + 1, position);
    }
    answers.truncate(rows);

    let refuted = || Fault::wrong(format!("a launch of {} gave an answer that the CPU refutes", op.name()));
    if !sample.is_some_and(|(start, expected)| answers[start..].starts_with(&expected)) {
        return Err(refuted());
    }
    let mut first = 0;
    for segment in segments {
        let own = &answers[first..][..segment.rows.len()];
        for run in kernels(op).suspects(own).chunk_by(|a, b| b - a <= RECHECK_GAP) {
            let mut rest = segment.rows.start + run[0]..segment.rows.start + run[run.len() - 1] + 1;
            while !rest.is_empty() {
                if !is_wanted() {
                    return Ok(None);
                }
                let mut expected =
                    vec![O::Answer::default(); op.cpu_slice(segment.batch, rest.clone()).clamp(1, rest.len())];
                op.cpu(segment.batch, rest.start..rest.start + expected.len(), &mut expected);
                if !own[rest.start - segment.rows.start..].starts_with(&expected) {
                    return Err(refuted());
                }
                rest.start += expected.len();
            }
        }
        first += own.len();
    }
    Ok(Some(answers))
}

/// The CPU's answers for the launch's rows from `start` on, up to the end of their segment, with `start`.
fn compute_sample<O: Operation>(op: &O, segments: &[Segment<O>], start: usize) -> (usize, Vec<O::Answer>) {
    let mut skipped = start;
    for Segment { batch, rows } in segments {
        if skipped < rows.len() {
            let rows = rows.start + skipped..rows.end.min(rows.start + skipped + SAMPLED_ROWS);
            let mut expected = vec![O::Answer::default(); rows.len()];
            op.cpu(batch, rows, &mut expected);
            return (start, expected);
        }
        skipped -= rows.len();
    }
    unreachable!("the launch has that row")
}

/// Random known rows, with as many different answers as there are. Up to half are of the kind that gets rechecked, so
/// that every launch has a hit and a miss, a valid row and an invalid one.
fn choose_known<O: Operation>(kernels: &dyn Kernels<O>) -> Vec<usize> {
    let answers = &kernels.known_answers().answers;
    let mut rows: Vec<usize> = (0..answers.len()).collect();
    fastrand::shuffle(&mut rows);
    let (mut special, mut ordinary, mut repeats) = (Vec::new(), Vec::new(), Vec::new());
    for row in rows {
        let kind = if kernels.must_recheck(&answers[row]) { &mut special } else { &mut ordinary };
        let is_new = kind.len() < KNOWN_ROWS / 2 && kind.iter().all(|&other: &usize| answers[other] != answers[row]);
        if is_new { kind } else { &mut repeats }.push(row);
    }
    [special, ordinary, repeats].concat().into_iter().take(KNOWN_ROWS).collect()
}

/// `planted` holds, in rising order, how many of the segments' rows go before each known row.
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
