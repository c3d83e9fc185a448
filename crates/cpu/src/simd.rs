//! The one place that picks a field implementation.

use crate::field::{self, Field};

/// Work that is written once for every field.
pub(crate) trait Task {
    type Output;

    fn run<F: Field>(self) -> Self::Output;
}

/// A field implementation, as the `cpu_kernel` setting names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Simd {
    Portable,
    Avx2,
    Ifma,
}

impl Simd {
    /// From the slowest to the fastest.
    pub const ALL: [Self; 3] = [Self::Portable, Self::Avx2, Self::Ifma];

    pub fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Avx2 => "avx2",
            Self::Ifma => "ifma",
        }
    }

    /// Whether this processor has the instructions.
    pub fn is_supported(self) -> bool {
        match self {
            Self::Portable => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => is_x86_feature_detected!("avx2"),
            #[cfg(target_arch = "x86_64")]
            Self::Ifma => is_x86_feature_detected!("avx512ifma"),
            #[cfg(not(target_arch = "x86_64"))]
            _ => false,
        }
    }

    /// The fastest that this processor supports.
    pub fn best() -> Self {
        Self::ALL.into_iter().rfind(|simd| simd.is_supported()).unwrap_or(Self::Portable)
    }

    pub(crate) fn lanes(self) -> usize {
        match self {
            Self::Portable => 1,
            Self::Avx2 => 4,
            Self::Ifma => 8,
        }
    }

    /// About how long a busy server's thread takes for one lane's field multiplication. It only sizes slices of work.
    pub(crate) fn picoseconds(self) -> usize {
        match self {
            Self::Portable => 18_000,
            Self::Avx2 => 12_000,
            Self::Ifma => 5_000,
        }
    }

    /// The vector fields are named nowhere else, so their instructions run only after this check.
    pub(crate) fn run<T: Task>(self, task: T) -> T::Output {
        assert!(self.is_supported(), "this processor lacks the {} instructions", self.name());
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => task.run::<field::Avx2>(),
            #[cfg(target_arch = "x86_64")]
            Self::Ifma => task.run::<field::Ifma>(),
            _ => task.run::<field::Fe>(),
        }
    }
}
