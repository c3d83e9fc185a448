//! The buffers and steps of one launch of `scan.cl` and `scan_match.cl`.

use std::ops::Range;

use ufsecp_cpu::{Matching, Rows};

use super::Scan;
use super::wallets::{self, Packed, Sharing};
use crate::device::{Launch, Size};
use crate::ops::shared::{self, FE, GROUP, column};
use crate::scheduler::Segment;

/// Declares one struct of words, for Rust and for the kernels.
macro_rules! layout {
    ($($field:ident),* $(,)?) => {
        pub const LAYOUT: &str = concat!("typedef struct {", $(" uint ", stringify!($field), ";",)* " } layout;");
        const LAYOUT_WORDS: usize = size_of::<Layout>() / 4;

        struct Layout {
            $($field: u32),*
        }

        impl Layout {
            fn words(&self) -> [u32; LAYOUT_WORDS] {
                [$(self.$field),*]
            }
        }
    };
}

layout! {
    rows, outputs, wallets, has_keys,
    // Each row has `parts` tables of 8 multiples. Table j serves tweak * 2^(span * j).
    parts, span, table_turns, window_bits,
    // Word offsets in the input.
    tweaks, forms, ends, prefixes, keys, spend_keys, schedules, label_starts, labels, label_wallets,
    // Word offsets in the scratch. x, y and z hold each pair's current point.
    multiples, table_z, x, y, z, inverses, denominators, key_points, key_rows,
}

/// No buffer has more regions than this, each of which is padded.
const REGIONS: usize = 12;

/// One work-item reads a row's whole list, which must end within llvmpipe's 65,535 loop iterations.
const MAX_OUTPUTS: usize = 1 << 15;
/// Bounds a launch's time where long lists meet many labels.
const MAX_COMPARISONS: usize = 1 << 24;

/// The counts that a launch's sizes follow from.
struct Shape {
    rows: usize,
    outputs: usize,
    /// Rows times wallets.
    pairs: usize,
    /// The outputs that are decompressed.
    keys: usize,
    /// The sums that are tested for labels.
    candidates: usize,
    /// The words of all tables of multiples.
    multiples: usize,
}

impl Shape {
    fn new(scan: &Scan, rows: usize, outputs: usize) -> Self {
        let wallets = scan.scanner.wallets().len();
        let (keys, candidates) = match scan.scanner.matching() {
            Matching::Keys if scan.labels > 0 => (outputs, outputs * wallets),
            _ => (0, rows * scan.labels),
        };
        let multiples = rows * Sharing::new(wallets).parts * 8 * 3 * FE;
        Self { rows, outputs, pairs: rows * wallets, keys, candidates, multiples }
    }

    /// The inverses and the denominators take the tables' place once those have served.
    fn reused(&self) -> usize {
        self.multiples.max((self.pairs.max(self.candidates) + self.candidates) * FE)
    }
}

pub fn overhead(scan: &Scan) -> Size {
    let padding = REGIONS * Launch::ALIGN;
    let wallets = Packed::words(scan.scanner.wallets().len(), scan.labels, scan.scanner.matching());
    Size { input: padding + LAYOUT_WORDS + wallets, scratch: padding, output: 0 }
}

pub fn size(scan: &Scan, batch: &Rows, rows: Range<usize>) -> Size {
    let shape = Shape::new(scan, rows.len(), batch.outputs(rows.clone()).len());
    let readers = scan.scanner.wallets().len() + if shape.keys == 0 { scan.labels } else { 0 };
    let longest = MAX_OUTPUTS.min(MAX_COMPARISONS / readers.max(1));
    if shape.outputs > longest && longest_list(batch, rows) > longest {
        return Size::TOO_LARGE;
    }
    Size {
        input: shape.rows * (2 * FE + 1) + shape.rows.div_ceil(4) + shape.outputs * 2 + shape.keys * FE,
        scratch: shape.reused() + (shape.rows + 3 * shape.pairs) * FE + shape.keys * (2 * FE + 1),
        output: shape.rows,
    }
}

fn longest_list(batch: &Rows, rows: Range<usize>) -> usize {
    let first = batch.outputs(rows.start..rows.start + 1).len();
    let ends = &batch.ends[rows];
    first.max(ends[1..].iter().zip(ends).map(|(end, start)| end - start).max().unwrap_or(0) as usize)
}

pub fn pack(scan: &Scan, segments: &[Segment<Scan>], launch: &mut Launch) {
    let outputs = |segment: &Segment<Scan>| segment.batch.outputs(segment.rows.clone());
    let rows = segments.iter().map(|segment| segment.rows.len()).sum();
    let shape = Shape::new(scan, rows, segments.iter().map(|segment| outputs(segment).len()).sum());

    let tweaks = column(launch, segments.iter().map(|s| &s.batch.tweaks[s.rows.clone()]));
    let forms = write_forms(launch, segments, rows);
    let ends = write_ends(launch, segments, rows);
    let prefixes = column(launch, segments.iter().map(|s| &s.batch.prefixes[outputs(s)]));
    let keys = column(launch, segments.iter().filter(|_| shape.keys > 0).map(|s| &s.batch.keys[outputs(s)]));

    let packed = scan.packed.get_or_init(|| Packed::new(&scan.scanner));
    let [spend_keys, schedules, label_starts, labels, label_wallets] =
        [&packed.spend_keys, &*packed.schedules, &packed.label_starts, &packed.labels, &packed.label_wallets]
            .map(|words| column(launch, [&words[..]]));

    let multiples = launch.scratch(shape.reused());
    let (denominators, inverses) = (multiples, multiples + (shape.candidates * FE) as u32);
    let table_z = launch.scratch(rows * FE);
    let [x, y, z] = [(); 3].map(|()| launch.scratch(shape.pairs * FE));
    let (key_points, key_rows) = (launch.scratch(shape.keys * 2 * FE), launch.scratch(shape.keys));
    launch.output(rows);

    let wallets = scan.scanner.wallets().len();
    let Sharing { parts, span } = Sharing::new(wallets);
    #[rustfmt::skip]
    let layout = Layout {
        rows: rows as u32, outputs: shape.outputs as u32, wallets: wallets as u32, has_keys: u32::from(shape.keys > 0),
        parts: parts as u32, span: span as u32,
        table_turns: wallets::table_turns(), window_bits: shared::window_bits(launch.limits()),
        tweaks, forms, ends, prefixes, keys, spend_keys, schedules, label_starts, labels, label_wallets,
        multiples, table_z, x, y, z, inverses, denominators, key_points, key_rows,
    };
    let args = [column(launch, [&layout.words()[..]])];

    launch.step("scan_multiples", rows, GROUP, &args);
    launch.step("scan_multiply", shape.pairs, GROUP, &args);
    shared::invert(launch, z, inverses, shape.pairs);
    launch.step("scan_output_point", shape.pairs, GROUP, &args);
    shared::invert(launch, z, inverses, shape.pairs);
    launch.step("scan_match", shape.pairs, GROUP, &args);
    launch.step("scan_keys", shape.keys, GROUP, &args);
    launch.step("scan_denominators", shape.candidates, GROUP, &args);
    shared::invert(launch, denominators, inverses, shape.candidates);
    launch.step("scan_labels", shape.candidates, GROUP, &args);
}

fn write_forms(launch: &mut Launch, segments: &[Segment<Scan>], rows: usize) -> u32 {
    let (at, region) = launch.input(rows.div_ceil(4));
    let mut rest: &mut [u8] = bytemuck::cast_slice_mut(region);
    for Segment { batch, rows } in segments {
        let bytes = rest.split_off_mut(..rows.len()).expect("the region holds all rows");
        bytes.iter_mut().zip(&batch.forms[rows.clone()]).for_each(|(byte, &form)| *byte = form as u8);
    }
    rest.fill(0);
    at
}

fn write_ends(launch: &mut Launch, segments: &[Segment<Scan>], rows: usize) -> u32 {
    let (at, mut rest) = launch.input(rows);
    let mut written = 0u32;
    for Segment { batch, rows } in segments {
        let outputs = batch.outputs(rows.clone());
        let shift = written.wrapping_sub(outputs.start as u32);
        let ends = rest.split_off_mut(..rows.len()).expect("the region holds all rows");
        ends.iter_mut().zip(&batch.ends[rows.clone()]).for_each(|(to, end)| *to = end.wrapping_add(shift));
        written += outputs.len() as u32;
    }
    at
}
