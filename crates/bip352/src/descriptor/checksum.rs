//! BIP-380's checksum.

use bech32::Fe32;
use bech32::primitives::checksum::{Checksum, Engine};

/// A character's position gives its group of 32, and its symbol within the group.
const CHARACTERS: &str =
    "0123456789()[],'/*abcdefgh@:$%{}IJKLMNOPQRSTUVWXYZ&+-.;<=>?!^_|~ijklmnopqrstuvwxyzABCDEFGH`#\"\\ ";

enum Code {}

impl Checksum for Code {
    type MidstateRepr = u64;
    const CODE_LENGTH: usize = 32767;
    const CHECKSUM_LENGTH: usize = 8;
    const GENERATOR_SH: [u64; 5] = [0xf5dee51989, 0xa9fdca3312, 0x1bab10e32d, 0x3706b1677a, 0x644d626ffd];
    const TARGET_RESIDUE: u64 = 1;
}

/// The 8 characters that follow `#`. `None` if the text has a character that no descriptor has.
pub fn checksum(text: &str) -> Option<String> {
    let symbol = |value: u64| Fe32::try_from(value % 32).expect("it is below 32");
    let mut engine = Engine::<Code>::new();
    for three in text.as_bytes().chunks(3) {
        let mut groups = 0;
        for &character in three {
            let position = CHARACTERS.find(char::from(character))? as u64;
            engine.input_fe(symbol(position));
            groups = 3 * groups + position / 32;
        }
        engine.input_fe(symbol(groups));
    }
    engine.input_target_residue();
    Some((0..Code::CHECKSUM_LENGTH).rev().map(|place| symbol(engine.residue() >> (5 * place)).to_char()).collect())
}
