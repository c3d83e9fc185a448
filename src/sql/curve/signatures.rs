//! Functions of signatures, and the hash that BIP-340 signs with.

use sha2::Digest;
use ufsecp_cpu::encoding::{Format, tagged};
use ufsecp_engine::ops::curve::signatures;

use super::columns::{Columns, SignatureParts, nullable};
use super::write;
use crate::duck::{Chunk, Fields, Result, Scalar, Type, Writer};
use crate::sql::binary::Binary;
use crate::sql::catalog::{ADDRESSES, ALICE, SIGNATURES};

/// Alice's signatures of the SHA-256 of "hello", for the examples.
const R: &str = "d13b19c8baa53851839efe1fe790b6f6d51028400902bb79d2fa50c65295e0ed";
const S: &str = "697d0a44907237350d71ab31d6adbc973749cf2c2d1f4096b765c65be58cfca9";
const SCHNORR: &str = "af8fc9d7543a69e4012bd4c45c0245bcc187b14d7767ca4c2761e512478921cf\
                       58575adaa08cd9c0724ee40bc79ebaf3a4b9a9ec50b8576fd869b82690534f39";

pub fn functions() -> Vec<Scalar> {
    vec![
        Scalar::untyped("secp256k1_ecdsa_verify", &["pubkey", "hash32", "sig"], Type::Boolean, ecdsa_verify)
            .optional("allow_high_s", Type::Boolean)
            .about(
                SIGNATURES,
                "Whether an ECDSA signature is valid. `sig` is 64 bytes (r, s) or strict DER, and 64 bytes that also \
                 parse as DER are tried both ways. An s above n / 2 is refused unless `allow_high_s` is true. For a \
                 signature from a Bitcoin transaction, which ends in a sighash byte, use \
                 `secp256k1_ecdsa_verify_consensus`.",
                format!(
                    "SELECT secp256k1_ecdsa_verify({ALICE}, sha256('hello'),\n    \
                     '{R}{S}');\n\
                     -- => true"
                ),
            ),
        Scalar::untyped(
            "secp256k1_ecdsa_verify_consensus",
            &["pubkey", "hash32", "sig"],
            Type::Boolean,
            |args, out| {
                out.fill(nullable::<3>(args, signatures::ecdsa_verify_consensus(Columns::new(args)?)?)?);
                Ok(())
            },
        )
        .about(
            SIGNATURES,
            "Whether Bitcoin Core's `CPubKey::Verify` accepts the signature, as it must for blocks from before \
             BIP-66. It takes lax DER, a high s and hybrid keys, and the sighash byte may stay on.",
            format!(
                "SELECT secp256k1_ecdsa_verify_consensus({ALICE}, sha256('hello'),\n    \
                 '30440220{R}0220{S}01');\n\
                 -- => true"
            ),
        ),
        Scalar::untyped("secp256k1_schnorr_verify", &["key", "message", "sig"], Type::Boolean, |args, out| {
            out.fill(nullable::<3>(args, signatures::schnorr_verify(Columns::new(args)?)?)?);
            Ok(())
        })
        .about(
            SIGNATURES,
            "Whether a BIP-340 signature is valid. The key is x-only, a taproot script, or a point, of which only \
             x counts. The signature has 64 bytes, or 65 with a sighash byte that BIP-341 allows. The message has \
             any length. Text is read as hex, so use `encode(text)` for a message that is text.",
            format!(
                "SELECT secp256k1_schnorr_verify({ALICE}, sha256('hello'),\n    \
                 '{SCHNORR}');\n\
                 -- => true"
            ),
        ),
        Scalar::untyped("secp256k1_tagged_sha256", &["tag", "message"], Type::Blob, tagged_sha256).about(
            ADDRESSES,
            "BIP-340's tagged hash. Here alone, text means its UTF-8 bytes and is not read as hex.",
            "SELECT secp256k1_tagged_sha256('TapLeaf', 'hello');\n\
             -- => cc0d501f9c9c9610e44edb939ad98d59a1a98739d0e26dbe932660ae33a8196e",
        ),
        Scalar::untyped(
            "secp256k1_ecdsa_parse",
            &["sig"],
            Type::structure([("r", Type::Blob), ("s", Type::Blob)]),
            ecdsa_parse,
        )
        .about(
            SIGNATURES,
            "A signature's r and s, with 32 bytes each. `sig` is 64 bytes (r, s), 65 bytes (r, s, v), or lax DER, \
             after which any bytes may follow. 64 or 65 bytes are read as DER only if they state that length, \
             with or without a sighash byte. The result is NULL if r or s is 0, or is n or more.",
            "SELECT secp256k1_ecdsa_parse('300602010702010901').r;\n\
             -- => 0000000000000000000000000000000000000000000000000000000000000007",
        ),
        Scalar::untyped("secp256k1_ecdsa_recover", &["hash32", "sig65"], Type::Blob, |args, out| {
            write(out, Format::Compressed, &signatures::ecdsa_recover(Columns::new(args)?)?)
        })
        .about(
            SIGNATURES,
            "The signer's public key. `sig65` is r, s, and one byte of v: 0 to 3, 27 to 34, or 35 and up as in \
             EIP-155. A high s is accepted. Most signatures recover to some key for any hash, so compare the \
             result with the key that you expect.",
            format!(
                "SELECT secp256k1_ecdsa_recover(sha256('hello'),\n    \
                 '{R}{S}1c');\n\
                 -- => 031b84c5567b126440995d3ed5aaba0565d71e1834604819ff9c17f5e9d5dd078f"
            ),
        ),
        Scalar::untyped("secp256k1_ecdsa_recover", &["hash32", "r", "s", "v"], Type::Blob, |args, out| {
            let (parts, v) = (SignatureParts::new(args)?, args[3].integers()?);
            write(out, Format::Compressed, &signatures::ecdsa_recover_parts(parts, |row| v.get(row))?)
        })
        .about(
            SIGNATURES,
            "The signer's public key, from separate columns. `r` and `s` have up to 32 bytes or 64 hex digits, \
             and may lack their leading zeros. `v` is an integer, so cast text such as `'0x1b'` with `::BIGINT`.",
            format!(
                "SELECT secp256k1_ecdsa_recover(sha256('hello'), '0x{R}',\n    \
                 '0x{S}', 38);\n\
                 -- => 031b84c5567b126440995d3ed5aaba0565d71e1834604819ff9c17f5e9d5dd078f"
            ),
        ),
    ]
}

fn ecdsa_verify(args: &Chunk, out: &mut Writer) -> Result<()> {
    let flags = args.get(3).map(|flags| flags.booleans()).transpose()?;
    let allow_high_s = |row| flags.map_or(Some(false), |flags| flags.get(row));
    let valid = signatures::ecdsa_verify(Columns::new(args)?, |row| allow_high_s(row) == Some(true))?;
    out.fill(nullable::<3>(args, valid)?.enumerate().map(|(row, valid)| allow_high_s(row).and(valid)));
    Ok(())
}

fn ecdsa_parse(args: &Chunk, out: &mut Writer) -> Result<()> {
    let mut cells = Binary::new(&args[0])?;
    for row in 0..args.rows() {
        match cells.get(row).and_then(|cell| signatures::ecdsa_parse(cell.ok()?)) {
            Some((r, s)) => out.set(row, Fields(&[&r, &s])),
            None => out.set_null(row),
        }
    }
    Ok(())
}

fn tagged_sha256(args: &Chunk, out: &mut Writer) -> Result<()> {
    let (tags, messages) = (args[0].bytes()?, args[1].bytes()?);
    let mut last = (&b""[..], tagged(b""));
    out.fill((0..args.rows()).map(|row| {
        let (tag, message) = tags.get(row).zip(messages.get(row))?;
        if tag != last.0 {
            last = (tag, tagged(tag));
        }
        Some(<[u8; 32]>::from(last.1.clone().chain_update(message).finalize()))
    }));
    Ok(())
}
