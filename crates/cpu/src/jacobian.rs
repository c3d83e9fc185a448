//! Points in Jacobian coordinates, for rows that share no inversions.

use crate::{Affine, Fe};

/// (x / z^2, y / z^3), or infinity when z is zero, as it is by default.
#[derive(Clone, Copy, Default)]
pub struct Jacobian {
    x: Fe,
    y: Fe,
    pub z: Fe,
}

impl Jacobian {
    /// Right for every point, and constant-time.
    pub fn double(&mut self) {
        let (xx, yy) = (self.x.square(), self.y.square());
        let (slope, v) = (xx + xx.half(), self.x * yy);
        self.z = self.y * self.z;
        self.x = slope.square() - v - v;
        self.y = slope * (v - self.x) - yy.square();
    }

    /// Right for every pair of points, and variable-time.
    pub fn add(&mut self, other: &Affine) {
        if self.z.is_zero() {
            *self = Self::from(*other);
            return;
        }
        match self.run_and_rise(other) {
            (run, rise) if run.is_zero() && rise.is_zero() => self.double(),
            (run, rise) => self.follow(run, rise),
        }
    }

    /// Constant-time. This point is not infinity, and has another x than `other`.
    pub fn add_distinct(&mut self, other: &Affine) {
        let (run, rise) = self.run_and_rise(other);
        self.follow(run, rise);
    }

    #[inline(always)]
    fn run_and_rise(&self, other: &Affine) -> (Fe, Fe) {
        let zz = self.z.square();
        (other.x * zz - self.x, other.y * self.z * zz - self.y)
    }

    fn follow(&mut self, run: Fe, rise: Fe) {
        let run2 = run.square();
        let (run3, v) = (run2 * run, self.x * run2);
        self.z = self.z * run;
        self.x = rise.square() - run3 - v - v;
        self.y = rise * (v - self.x) - self.y * run3;
    }

    /// `inverse` is 1 / z. Variable-time.
    pub fn to_affine(self, inverse: Fe) -> Affine {
        if self.z == Fe::ONE { Affine { x: self.x, y: self.y } } else { self.scaled(inverse) }
    }

    /// The same in constant time.
    pub fn scaled(self, inverse: Fe) -> Affine {
        let square = inverse.square();
        Affine { x: self.x * square, y: self.y * square * inverse }
    }
}

impl From<Affine> for Jacobian {
    fn from(Affine { x, y }: Affine) -> Self {
        Self { x, y, z: Fe::ONE }
    }
}

impl Extend<Affine> for Jacobian {
    fn extend<I: IntoIterator<Item = Affine>>(&mut self, points: I) {
        points.into_iter().for_each(|point| self.add(&point));
    }
}

impl std::iter::Sum<Affine> for Jacobian {
    fn sum<I: Iterator<Item = Affine>>(points: I) -> Self {
        let mut sum = Self::default();
        sum.extend(points);
        sum
    }
}
