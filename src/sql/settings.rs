//! `ufsecp_set`, `ufsecp_set_cache_dir` and `ufsecp_settings`.

use crate::duck::{Chunk, Registry, Result, Scalar, Table, Type, Vector, Writer};
use crate::row;
use ufsecp_engine::{log, settings};

/// In bytes of text, or elements of a list. No path and no list of devices comes near it.
const LONGEST_VALUE: usize = 65_536;

#[derive(Debug, thiserror::Error)]
enum ValueError {
    #[error("the value must not be NULL")]
    Null,
    #[error("a setting's name or value may have at most 65,536 bytes or elements")]
    TooLong,
}

pub fn register(registry: &mut Registry) -> Result<()> {
    log::start();
    let set = Scalar::new("ufsecp_set", Type::Varchar, set).parameter("name", Type::Varchar).volatile().sees_null();
    let values = [Type::Varchar, Type::Double, Type::Boolean, Type::list(Type::BigInt)];
    registry.overloads(&values.map(|ty| set.clone().parameter("value", ty)))?;
    registry.scalar(
        Scalar::new("ufsecp_set_cache_dir", Type::Varchar, set_cache_dir).parameter("path", Type::Varchar).volatile(),
    )?;
    let list = |_: &_, _: &_| Ok(settings::list().into_iter().map(|(a, b, c)| row![a, b, c]).collect());
    registry.table(
        Table::new("ufsecp_settings", list)
            .column("name", Type::Varchar)
            .column("value", Type::Varchar)
            .column("description", Type::Varchar),
    )
}

fn set(arguments: &Chunk, result: &mut Writer) -> Result<()> {
    for row in 0..arguments.rows() {
        let name = as_text(&arguments[0], row)?.unwrap_or_else(|| "NULL".into());
        let value = as_text(&arguments[1], row)?.ok_or(ValueError::Null)?;
        result.set(row, settings::set(&name, &value)?);
    }
    Ok(())
}

fn set_cache_dir(arguments: &Chunk, result: &mut Writer) -> Result<()> {
    for row in 0..arguments.rows() {
        let path = as_text(&arguments[0], row)?;
        path.as_deref().map(|path| settings::set("cache_dir", path)).transpose()?;
        result.set(row, path);
    }
    Ok(())
}

/// A value as it would be written in the environment.
fn as_text(values: &Vector, row: usize) -> Result<Option<String>> {
    let length = match values.ty() {
        Type::List(_) => values.lists()?.get(row).map(|range| range.len()),
        Type::Varchar => values.texts()?.get(row).map(<[u8]>::len),
        _ => None,
    };
    if length > Some(LONGEST_VALUE) {
        return Err(ValueError::TooLong.into());
    }
    Ok(match values.ty() {
        Type::Double => values.doubles()?.get(row).map(|number| number.to_string()),
        Type::Boolean => values.booleans()?.get(row).map(|flag| flag.to_string()),
        Type::List(_) => {
            let lists = values.lists()?;
            let ids = lists.elements().integers()?;
            let id = |index| ids.get(index).map_or_else(|| "NULL".into(), |id| id.to_string());
            lists.get(row).map(|range| format!("[{}]", range.map(id).collect::<Vec<_>>().join(", ")))
        }
        _ => values.texts()?.get(row).map(|text| String::from_utf8_lossy(text).into_owned()),
    })
}
