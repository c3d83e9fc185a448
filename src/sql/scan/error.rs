//! Why a scan refuses its options, its keys or its input.

use crate::duck::Type;

#[derive(Debug, thiserror::Error)]
pub enum ScanError {
    #[error("batch_size must be positive")]
    BatchSizeNotPositive,
    #[error("batch_size too large (max 10,000,000)")]
    BatchSizeTooLarge,
    #[error("total_rows must be non-negative")]
    NegativeTotalRows,

    /// Existing callers match on the start of this one.
    #[error("{subject} must be exactly {bytes} bytes, got {got}{hint}")]
    KeyLength { subject: &'static str, bytes: usize, got: String, hint: &'static str },
    #[error("scan_private_key must be from 1 to n - 1, the curve's order less one, read little-endian")]
    ScanKeyRange,
    #[error("{0} is big-endian; it must be x, then y, each little-endian")]
    BigEndianKey(String),
    #[error("label_keys must be a list of BLOBs, or [] for none, got {0}")]
    LabelKeysType(&'static str),
    #[error("too many label keys: {0} (max 10,000). sp_scan takes more")]
    TooManyLabelKeys(usize),

    #[error("the input must have 4 columns ({names}), got {0}", names = COLUMNS.join(", "))]
    TooFewColumns(usize),
    #[error("column {} of the input ({}) must be {expected}, got {got}", .column + 1, COLUMNS[*.column])]
    ColumnType { column: usize, expected: &'static str, got: Type },
    #[error("column 2 of the input (height) is {given} and holds {height}, which does not fit {wanted}")]
    HeightRange { given: Type, height: i128, wanted: &'static str },
    #[error(
        "all {count} tweaks in the input are invalid: the first {fault}. The usual causes are byte order (a 64-byte \
         point is x, then y, each little-endian), hex text that needs unhex(), and column order ({names})",
        names = COLUMNS.join(", ")
    )]
    AllTweaksInvalid { count: u64, fault: String },
    #[error(
        "a transaction has several rows, as when there is one row for each output, so payments would be missed. Give it \
         one row with all its outputs: SELECT txid, height, tweak, flatten(list(outputs)) FROM … GROUP BY txid, height, \
         tweak. Leave out flatten if outputs is no list"
    )]
    Split,
}

/// The names of the input's columns, in order.
pub const COLUMNS: [&str; 4] = ["txid", "height", "tweak_key", "outputs"];
