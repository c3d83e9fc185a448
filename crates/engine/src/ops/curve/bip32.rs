//! BIP-32's public derivation, for a vector of rows.
//!
//! The rows' paths form a tree under each extended key. The engine computes one level of all the trees at a time, so a
//! parent is derived once however many rows share it.

use std::collections::HashMap;

use hmac::{Hmac, Mac};
use sha2::Sha512;
use ufsecp_cpu::Form;
use ufsecp_cpu::encoding::{self, Format, scalar_bytes};
use ufsecp_cpu::sums::Sum;

use super::operation::{Formula, WHOLE};
use super::recent;
use super::vector::{Operands, Points, Vector};
use crate::scheduler::NoDevice;

type ChainCode = [u8; 32];

/// What derivation needs of an xpub.
#[derive(Clone, Copy)]
pub struct ExtendedKey {
    /// A compressed point, which may be off the curve.
    pub key: [u8; 33],
    /// It is the key of the HMAC that gives each child.
    pub chain_code: ChainCode,
}

/// One key of a [`Tree`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node {
    depth: usize,
    /// Among the keys of its depth.
    place: usize,
}

/// The keys to derive.
#[derive(Default)]
pub struct Tree {
    roots: Vec<ExtendedKey>,
    /// For each depth from 1, each key's parent and index.
    steps: Vec<Vec<(Node, u32)>>,
    children: HashMap<(Node, u32), Node>,
}

/// The keys of one depth.
struct Level {
    points: Points<WHOLE>,
    chain_codes: Vec<ChainCode>,
}

impl Tree {
    /// Starts a new tree.
    pub fn root(&mut self, key: ExtendedKey) -> Node {
        self.roots.push(key);
        Node { depth: 0, place: self.roots.len() - 1 }
    }

    /// `index` is not hardened.
    pub fn child(&mut self, parent: Node, index: u32) -> Node {
        *self.children.entry((parent, index)).or_insert_with(|| {
            self.steps.resize_with(self.steps.len().max(parent.depth + 1), Vec::new);
            let level = &mut self.steps[parent.depth];
            level.push((parent, index));
            Node { depth: parent.depth + 1, place: level.len() - 1 }
        })
    }

    /// Each row's key. There is none under a root that is off the curve, or where BIP-32 calls a child invalid.
    pub fn derive(&self, rows: &[Option<Node>]) -> Result<Points<WHOLE>, NoDevice> {
        let mut levels = vec![Level::of_roots(&self.roots)?];
        for (depth, steps) in self.steps.iter().enumerate() {
            levels.push(levels[depth].children(steps)?);
        }
        let point = |node: Node| levels[node.depth].points[node.place];
        let points = rows.iter().map(|row| row.map_or(Sum::Invalid, point)).collect();
        recent::keep(&points);
        Ok(points)
    }
}

impl Level {
    fn of_roots(roots: &[ExtendedKey]) -> Result<Self, NoDevice> {
        let mut vector = Vector::new(Formula::Decode.whole_operation(), roots.len());
        for (place, root) in roots.iter().enumerate() {
            if let Some(point) = encoding::point(&root.key) {
                vector.push(Operands { point: Some(point), ..Operands::default() }, place);
            }
        }
        let chain_codes = roots.iter().map(|root| root.chain_code).collect();
        Ok(Self { points: vector.points(roots.len())?, chain_codes })
    }

    /// A child is its parent plus a multiple of G. The HMAC's first half is that factor, and its second the chain code.
    fn children(&self, steps: &[(Node, u32)]) -> Result<Self, NoDevice> {
        let mut vector = Vector::new(Formula::Shift.whole_operation(), steps.len());
        let (mut hmacs, mut chain_codes) = (vec![None; self.points.len()], vec![[0; 32]; steps.len()]);
        for (place, &(parent, index)) in steps.iter().enumerate() {
            let Some(point) = self.points[parent.place].point() else { continue };
            let hmac = hmacs[parent.place].get_or_insert_with(|| parent_hmac(point, &self.chain_codes[parent.place]));
            let digest = hmac.clone().chain_update(index.to_be_bytes()).finalize().into_bytes();
            chain_codes[place].copy_from_slice(&digest[32..]);
            if let Some(factor) = scalar_bytes(&digest[..32]) {
                let operands =
                    Operands { point: Some((*point, Form::Full)), base: Some(factor), ..Operands::default() };
                vector.push(operands, place);
            }
        }
        Ok(Self { points: vector.points(steps.len())?, chain_codes })
    }
}

/// The HMAC of a parent's children, which lacks only their index.
fn parent_hmac(point: &[u8; WHOLE], chain_code: &ChainCode) -> Hmac<Sha512> {
    let hmac = Hmac::new_from_slice(chain_code).expect("an HMAC takes a key of any length");
    Mac::chain_update(hmac, Format::Compressed.write(point, &mut [0; 65]))
}
