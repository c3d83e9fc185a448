//! Why a wallet function refuses an argument. No message holds any part of a key.

use ufsecp_cpu::hex::NotHex;

/// The fields of one wallet among many.
pub const FIELDS: [&str; 4] = ["name", "scan_key", "spend_key", "labels"];

/// A `&str` that is not said to be a name is the kind of value that was given.
#[derive(Debug, thiserror::Error)]
pub enum ArgumentError {
    #[error("scan_key is NULL, as getvariable is for a variable that was never set")]
    NullScanKey,
    #[error("{name} must be BLOB or hex text, got {got}")]
    KeyType { name: &'static str, got: &'static str },
    #[error("spend_tweak is not below the order of the curve, or cancels the spend key")]
    SpendTweak,
    #[error("spend_tweak {0}")]
    SpendTweakText(NotHex),
    #[error("spend_tweak must be 32 bytes, got {0}")]
    SpendTweakLength(usize),
    #[error("network must be 'mainnet', 'testnet', 'signet' or 'regtest', or the prefix 'sp', 'tsp' or 'sprt'")]
    Network,
    #[error("script {position} {cause}, and is no valid Bitcoin address")]
    Script { position: usize, cause: NotHex },

    #[error("labels must be a list of integers, got {0}")]
    LabelsType(&'static str),
    #[error("labels must be a list of integers, got {0} in it")]
    LabelType(&'static str),
    #[error("a label must be from 0 to 4294967295")]
    LabelRange,
    #[error("label must be from 0 to 4294967295")]
    AddressLabelRange,
    #[error("the label cancels spend_key")]
    LabelCancels,
    #[error("a wallet may have at most 1,000,000 labels, got {0}")]
    LabelCount(usize),
    #[error("a wallet may have at most 1,000,000 labels, got {0} from the descriptor's ml")]
    MaxLabel(u32),

    #[error("wallets must be a list of {{{fields}}}, got {0}", fields = FIELDS.join(", "))]
    WalletsType(&'static str),
    #[error("a scan takes at most 10,000 wallets, got {0}")]
    WalletCount(usize),
    #[error("the wallets of one scan may have at most 2,000,000 labels together")]
    LabelTotal,
    #[error("it must be a STRUCT of {fields}, got {0}", fields = FIELDS.join(", "))]
    WalletType(&'static str),
    #[error("it has no field {name}")]
    NoField { name: &'static str },
    #[error("it has no field labels, which may be left out only when there is no other field")]
    NoLabelsField,
    #[error("name must be VARCHAR or an integer, got {0}")]
    NameType(&'static str),
    #[error("it has the name of wallet {0}, and names must differ")]
    SameName(usize),
}
