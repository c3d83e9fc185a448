//! The wallets that a scan's arguments describe.

use std::collections::HashMap;

use crate::duck::{Result, Value};
use ufsecp_bip352::{Keys, Pasted, Wallet};

const MAX_WALLETS: usize = 10_000;
/// Change labels are not counted.
const MAX_LABELS: usize = 1_000_000;
const MAX_LABELS_OF_ALL: usize = 2_000_000;
const FIELDS: [&str; 4] = ["name", "scan_key", "spend_key", "labels"];

pub fn wallet(scan_key: &Value, spend_key: &Value, labels: &Value) -> Result<Wallet> {
    let keys = Keys::parse(key("scan_key", scan_key)?, key("spend_key", spend_key)?)?;
    let wallet = Wallet::new(keys, label_list(labels)?);
    match wallet.labels().len() - 1 {
        ..=MAX_LABELS => Ok(wallet),
        count => Err(format!("a wallet may have at most 1,000,000 labels, got {count}").into()),
    }
}

/// The names, and the wallets in the same order.
pub fn named_wallets(list: &Value) -> Result<(Vec<String>, Vec<Wallet>)> {
    let Value::List(entries) = list else {
        return Err(format!("wallets must be a list of {{{}}}, got {}", FIELDS.join(", "), list.kind()).into());
    };
    if entries.len() > MAX_WALLETS {
        return Err(format!("a scan takes at most 10,000 wallets, got {}", entries.len()).into());
    }
    let (mut names, mut wallets, mut numbers, mut labels) = (Vec::new(), Vec::new(), HashMap::new(), 0);
    for (entry, number) in entries.iter().zip(1..) {
        // A name is not quoted: with the fields mixed up, it is a key.
        let (name, wallet) = named_wallet(entry).map_err(|error| format!("wallet {number}: {error}"))?;
        if let Some(first) = numbers.insert(name.clone(), number) {
            return Err(format!("wallet {number}: it has the name of wallet {first}, and names must differ").into());
        }
        labels += wallet.labels().len() - 1;
        if labels > MAX_LABELS_OF_ALL {
            return Err("the wallets of one scan may have at most 2,000,000 labels together".into());
        }
        names.push(name);
        wallets.push(wallet);
    }
    Ok((names, wallets))
}

fn named_wallet(entry: &Value) -> Result<(String, Wallet)> {
    let Value::Struct(fields) = entry else {
        return Err(format!("it must be a STRUCT of {}, got {}", FIELDS.join(", "), entry.kind()).into());
    };
    let required = |name| entry.field(name).ok_or_else(|| format!("it has no field {name}"));
    let name = match required("name")? {
        Value::Text(name) => name.to_string(),
        Value::Integer(number) => number.to_string(),
        other => return Err(format!("name must be VARCHAR or an integer, got {}", other.kind()).into()),
    };
    let (scan_key, spend_key) = (required("scan_key")?, required("spend_key")?);
    // Were another field a misspelt `labels`, payments would be missed in silence.
    let labels = if fields.len() == 3 { Ok(&Value::Null) } else { required("labels") };
    let labels = labels.map_err(|error| error + ", which may be left out only when there is no other field")?;
    Ok((name, wallet(scan_key, spend_key, labels)?))
}

fn key<'a>(name: &str, value: &'a Value) -> Result<Pasted<'a>> {
    match value {
        Value::Blob(bytes) => Ok(Pasted::Bytes(bytes)),
        Value::Text(text) => Ok(Pasted::Text(text)),
        Value::Null => Err(format!("{name} is NULL, as getvariable is for a variable that was never set").into()),
        _ => Err(format!("{name} must be BLOB or hex text, got {}", value.kind()).into()),
    }
}

fn label_list(value: &Value) -> Result<Vec<u32>> {
    let label = |value: &Value| match value {
        Value::Null => None,
        &Value::Integer(label) => Some(label.try_into().map_err(|_| "a label must be from 0 to 4294967295".into())),
        _ => Some(Err(format!("labels must be a list of integers, got {} in it", value.kind()).into())),
    };
    match value {
        Value::Null => Ok(Vec::new()),
        Value::List(labels) => labels.iter().filter_map(label).collect(),
        _ => Err(format!("labels must be a list of integers, got {}", value.kind()).into()),
    }
}
