//! One vector of a scalar function on its way through the engine.

use ufsecp_cpu::RawPoint;
use ufsecp_cpu::sums::{ScalarBytes, Sum, Sums};

use super::encoding::Unchecked;
use super::operation::Formula;
use crate::engine::{self, NoDevice};

/// A function's arguments, row by row.
pub trait Rows<const N: usize> {
    fn count(&self) -> usize;

    /// `None` for a row with a NULL, or with text that is not hex.
    fn get(&mut self, row: usize) -> Option<[&[u8]; N]>;
}

/// One point or NULL for each row.
pub type Points = Vec<Option<RawPoint>>;

/// Calls `read` on each row that has all its arguments.
pub(super) fn for_each<const N: usize>(mut rows: impl Rows<N>, mut read: impl FnMut(usize, [&[u8]; N]) -> Option<()>) {
    for row in 0..rows.count() {
        rows.get(row).and_then(|arguments| read(row, arguments));
    }
}

/// The operands of a one-term [`Formula`], which are those that it has.
#[derive(Default)]
pub(super) struct Operands {
    pub point: Option<Unchecked>,
    pub scalar: Option<ScalarBytes>,
    pub base: Option<ScalarBytes>,
    pub divisor: Option<ScalarBytes>,
}

/// The well-formed rows of a vector, each with a note that comes back with its answer.
pub(super) struct Vector<T> {
    formula: Formula,
    sums: Sums,
    notes: Vec<T>,
}

impl<T> Vector<T> {
    pub fn new(formula: Formula, rows: usize) -> Self {
        Self { formula, sums: formula.batch(rows), notes: Vec::with_capacity(rows) }
    }

    #[inline]
    pub fn push(&mut self, operands: Operands, note: T) {
        if let Some(point) = operands.point {
            self.sums.push_point(point);
        }
        self.sums.scalars.extend(operands.scalar);
        self.sums.bases.extend(operands.base);
        self.sums.divisors.extend(operands.divisor);
        self.sums.end_row();
        self.notes.push(note);
    }

    /// Calls `found` for each row whose answer is a point.
    pub fn run(self, mut found: impl FnMut(T, &RawPoint)) -> Result<(), NoDevice> {
        if !self.sums.is_empty() {
            for (note, sum) in self.notes.into_iter().zip(&engine::run(self.formula.operation(), self.sums)?) {
                if let Sum::Point(point) = sum {
                    found(note, point);
                }
            }
        }
        Ok(())
    }
}

/// Computes one point a row, from the operands that `read` finds in it.
pub(super) fn points<const N: usize>(
    formula: Formula,
    rows: impl Rows<N>,
    read: impl Fn([&[u8]; N]) -> Option<Operands>,
) -> Result<Points, NoDevice> {
    let mut points = vec![None; rows.count()];
    let mut vector = Vector::new(formula, rows.count());
    for_each(rows, |row, arguments| read(arguments).map(|operands| vector.push(operands, row)));
    vector.run(|row, point| points[row] = Some(*point))?;
    Ok(points)
}
