//! Decides what a folder is before it is changed: a new index, one that fits the node, or something else.

use std::path::Path;

use ufsecp_node::{Chain, Node};

use super::Observer;
use super::writer::{Survey, Writer};
use crate::folder::{LockedFolder, has_parquet_files};
use crate::{IndexError, Manifest, Result, Summary, Workers, first_useful_height};

pub fn open<'a>(
    folder: LockedFolder<'a>,
    node: &Node,
    from_height: Option<u32>,
    workers: Workers,
    observer: &'a dyn Observer,
) -> Result<Writer<'a>> {
    let (chain, path) = (node.chain()?, &folder.path);
    let stored = match Manifest::read(path) {
        Ok(manifest) => manifest.check_network(&chain).map(|()| Ok(manifest))?,
        Err(error @ (IndexError::NoManifest(_) | IndexError::DamagedManifest(_))) => Err(error),
        Err(error) => return Err(error),
    };
    let mut survey = Survey::of(&folder, workers, observer)?;
    let is_empty = |manifest: &Manifest| survey.sound.is_empty() && !manifest.calls_for(manifest.from_height);
    let fresh = || Manifest::empty(&chain, from_height.unwrap_or(first_useful_height(&chain.network)));
    let manifest = match stored {
        Ok(manifest) if is_empty(&manifest) && from_height.is_some() => fresh(),
        Ok(manifest) if !manifest.starts_too_late_for(&survey.sound) => manifest,
        Err(_) if !has_parquet_files(path)? => fresh(),
        stored => {
            let restored = restore(path, &survey, node, &chain)?.ok_or_else(|| match stored {
                Err(IndexError::NoManifest(_)) => IndexError::Foreign(path.clone()),
                _ => IndexError::Unrestored(Manifest::path(path)),
            })?;
            observer.warn(&format!("{} is damaged or missing. Writing it again", Manifest::path(path).display()));
            restored
        }
    };
    if let Some(asked) = from_height.filter(|&asked| asked != manifest.from_height) {
        return Err(IndexError::OtherStart { folder: path.clone(), first: manifest.from_height, asked });
    }
    disown_strays(&mut survey, &manifest, node)?;
    Writer::new(folder, manifest, survey, workers, observer)
}

/// A sound part outside the manifest's heights may be of another index. It counts only if it comes after them, and
/// links to the part before it or is on the node's chain.
fn disown_strays(survey: &mut Survey, manifest: &Manifest, node: &Node) -> Result<()> {
    for part in std::mem::take(&mut survey.sound) {
        let is_ours = part.from_height >= manifest.from_height
            && (part.from_height == manifest.from_height
                || manifest.calls_for(part.from_height)
                || survey.sound.last().is_some_and(|before| part.follows(before))
                || node.block_hash(part.height)? == Some(part.hash));
        if is_ours {
            survey.sound.push(part);
        } else {
            survey.unsound.insert(part.from_height);
        }
    }
    Ok(())
}

/// A manifest for these parts. `None` unless the first is on the node's chain, which shows their network.
fn restore(folder: &Path, survey: &Survey, node: &Node, chain: &Chain) -> Result<Option<Manifest>> {
    let Some(first) = survey.sound.first() else { return Ok(None) };
    let damaged = survey.unsound.range(..first.from_height).find(|&&name| Summary::is_meant_as_part(folder, name));
    let from_height = *damaged.unwrap_or(&first.from_height);
    Ok((node.block_hash(first.height)? == Some(first.hash)).then(|| Manifest::empty(chain, from_height)))
}
