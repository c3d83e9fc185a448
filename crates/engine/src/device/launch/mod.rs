//! One trip to a device: an input, steps in order, an output.

pub(super) mod checksum;

use std::ops::Add;

use ufsecp_ipc::{Limits, MAX_STEPS, Step};

/// What is copied at a time, so that it is still in the processor's cache for its checksum.
const COPY_BYTES: usize = 64 << 10;

/// Buffer lengths in 32-bit words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// From the host.
    pub input: usize,
    /// Never leaves the device.
    pub scratch: usize,
    /// Back to the host.
    pub output: usize,
}

impl Size {
    /// Fits no device.
    pub const TOO_LARGE: Self = Self { input: usize::MAX, scratch: 0, output: 0 };

    /// Whether each buffer is within `room`'s.
    pub fn fits(self, room: Self) -> bool {
        self.input <= room.input && self.scratch <= room.scratch && self.output <= room.output
    }

    /// The larger of each buffer.
    pub fn max(self, other: Self) -> Self {
        self.zip(other, usize::max)
    }

    fn zip(self, other: Self, f: fn(usize, usize) -> usize) -> Self {
        let Self { input, scratch, output } = self;
        Self { input: f(input, other.input), scratch: f(scratch, other.scratch), output: f(output, other.output) }
    }

    /// Changes each buffer alike.
    pub fn map(self, f: impl Fn(usize) -> usize) -> Self {
        Self { input: f(self.input), scratch: f(self.scratch), output: f(self.output) }
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, usize::saturating_add)
    }
}

/// A launch being written. Regions start at multiples of [`Launch::ALIGN`] words; count that padding in a [`Size`].
pub struct Launch<'a> {
    limits: &'a Limits,
    others: usize,
    room: Size,
    input: &'a mut [u32],
    used: Size,
    steps: Vec<Step>,
    /// The checksum of so many leading words of the input.
    sum: u32,
    summed: usize,
}

impl<'a> Launch<'a> {
    /// In words.
    pub const ALIGN: usize = 32;

    pub(super) fn new(limits: &'a Limits, others: usize, room: Size, input: &'a mut [u32]) -> Self {
        Self { limits, others, room, input, used: Size::default(), steps: Vec::new(), sum: 0, summed: 0 }
    }

    /// What it uses of each buffer, its steps, and the checksum of its input.
    pub(super) fn finish(mut self) -> (Size, Vec<Step>, u32) {
        self.sum_to(self.used.input);
        (self.used, self.steps, self.sum)
    }

    fn sum_to(&mut self, end: usize) {
        self.sum = self.sum.wrapping_add(checksum::checksum(&self.input[self.summed..end], self.summed));
        self.summed = end;
    }

    /// The device's.
    pub fn limits(&self) -> &Limits {
        self.limits
    }

    /// How many launches of the same program were on the device when this one was begun.
    pub fn others(&self) -> usize {
        self.others
    }

    /// The most that this launch can hold.
    pub fn room(&self) -> Size {
        self.room
    }

    /// The next region of the input: its offset, and its words, which the caller must all write.
    pub fn input(&mut self, words: usize) -> (u32, &mut [u32]) {
        let at = reserve(&mut self.used.input, words, self.room.input);
        (at, &mut self.input[at as usize..][..words])
    }

    /// Joins the parts in the next region of the input, and returns its offset. Each element is whole words.
    pub fn copy<'p, T: bytemuck::NoUninit>(&mut self, parts: impl IntoIterator<Item = &'p [T]> + Clone) -> u32 {
        let (offset, _) = self.input(parts.clone().into_iter().map(|part| size_of_val(part) / 4).sum());
        let mut end = offset as usize;
        for bytes in parts.into_iter().flat_map(|part| bytemuck::cast_slice::<T, u8>(part).chunks(COPY_BYTES)) {
            bytemuck::cast_slice_mut(&mut self.input[end..][..bytes.len() / 4]).copy_from_slice(bytes);
            end += bytes.len() / 4;
            self.sum_to(end);
        }
        offset
    }

    /// The offset of the next region of device memory that the host never sees. Its contents are undefined.
    pub fn scratch(&mut self, words: usize) -> u32 {
        reserve(&mut self.used.scratch, words, self.room.scratch)
    }

    /// The offset of the next region of the output; the first is 0. Its contents are undefined until a step writes.
    pub fn output(&mut self, words: usize) -> u32 {
        reserve(&mut self.used.output, words, self.room.output)
    }

    /// Runs `kernel` on `items` work-items after all earlier steps. Up to 16 `args` reach it as `args.s0` and on.
    ///
    /// The work-group size is the largest power of two up to `group` that the device allows for this kernel.
    pub fn step(&mut self, kernel: &str, items: usize, group: usize, args: &[u32]) {
        assert!(self.steps.len() < MAX_STEPS && args.len() <= 16, "too many steps or arguments");
        if items > 0 {
            let args = std::array::from_fn(|i| args.get(i).copied().unwrap_or(0));
            self.steps.push(Step { kernel: kernel.into(), items: items as u32, group: group as u32, args });
        }
    }
}

fn reserve(used: &mut usize, words: usize, room: usize) -> u32 {
    let at = used.next_multiple_of(Launch::ALIGN);
    *used = at + words;
    assert!(*used <= room, "a launch outgrew its declared size");
    at as u32
}
