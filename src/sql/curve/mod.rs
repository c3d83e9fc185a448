//! The curve functions.

mod columns;
mod compatibility;

use sha2::Digest;
use ufsecp_cpu::encoding::{Format, tagged};
use ufsecp_cpu::sums::Sum;
use ufsecp_engine::ops::curve::{Rows, keys, lists, secret, signatures};
use ufsecp_engine::scheduler::Cores;
use zeroize::Zeroizing;

use self::columns::{Columns, List, POINT, SCALAR, SignatureParts, nullable};
use crate::duck::{Chunk, Registry, Result, Scalar, Type, Writer};

type Body = fn(&Chunk, &mut Writer) -> Result<()>;

/// Each parameter takes any type, and the body says what it should have been.
fn function(name: &'static str, parameters: &[&'static str], returns: Type, body: Body) -> Scalar {
    parameters.iter().fold(Scalar::new(name, returns, body), |scalar, name| scalar.parameter(name, Type::Any))
}

pub fn register(registry: &mut Registry) -> Result<()> {
    let functions = [
        function("secp256k1_ec_pubkey_create", &["seckey"], Type::Blob, |args, out| {
            write(out, Format::Compressed, &keys::create(Columns::new(args)?)?)
        }),
        function("secp256k1_ec_pubkey_tweak_mul", &["point", "scalar"], Type::Blob, |args, out| {
            write(out, Format::Compressed, &keys::tweak_mul(Columns::new(args)?)?)
        }),
        function("secp256k1_ec_pubkey_tweak_add", &["point", "scalar"], Type::Blob, |args, out| {
            write(out, Format::Compressed, &keys::tweak_add(Columns::new(args)?)?)
        }),
        function("secp256k1_ec_seckey_tweak_add", &["seckey", "tweak"], Type::Blob, seckey_tweak_add),
        function("secp256k1_ec_pubkey_combine", &["points"], Type::Blob, combine),
        function("secp256k1_ec_pubkey_serialize", &["point", "format"], Type::Blob, serialize),
        function("secp256k1_ecdh", &["point", "seckey"], Type::Blob, |args, out| {
            write(out, Format::XOnly, &secret::ecdh(Columns::new(args)?))
        }),
        function("secp256k1_ecdsa_verify", &["pubkey", "hash32", "sig"], Type::Boolean, ecdsa_verify)
            .optional("allow_high_s", Type::Boolean),
        function("secp256k1_ecdsa_verify_consensus", &["pubkey", "hash32", "sig"], Type::Boolean, |args, out| {
            out.fill(nullable::<3>(args, signatures::ecdsa_verify_consensus(Columns::new(args)?)?)?);
            Ok(())
        }),
        function("secp256k1_schnorr_verify", &["xonly", "message", "sig64"], Type::Boolean, |args, out| {
            out.fill(nullable::<3>(args, signatures::schnorr_verify(Columns::new(args)?)?)?);
            Ok(())
        }),
        function("secp256k1_taproot_output_key", &["xonly"], Type::Blob, |args, out| {
            write(out, Format::XOnly, &keys::taproot_output_key(Columns::new(args)?)?)
        })
        .optional("merkle_root", Type::Any),
        function("secp256k1_msm", &["points", "scalars"], Type::Blob, msm),
        function("secp256k1_tagged_sha256", &["tag", "message"], Type::Blob, tagged_sha256),
    ];
    registry.overloads(&[
        function("secp256k1_ecdsa_recover", &["hash32", "sig65"], Type::Blob, |args, out| {
            write(out, Format::Compressed, &signatures::ecdsa_recover(Columns::new(args)?)?)
        }),
        function("secp256k1_ecdsa_recover", &["hash32", "r", "s", "v"], Type::Blob, |args, out| {
            let (parts, v) = (SignatureParts::new(args)?, args[3].integers()?);
            write(out, Format::Compressed, &signatures::ecdsa_recover_parts(parts, |row| v.get(row))?)
        }),
    ])?;
    functions.into_iter().chain(compatibility::functions()).try_for_each(|scalar| registry.scalar(scalar))
}

fn write<const BYTES: usize>(out: &mut Writer, format: Format, points: &[Sum<BYTES>]) -> Result<()> {
    let mut buffer = Zeroizing::new([0; 65]);
    for (row, sum) in points.iter().enumerate() {
        out.set(row, sum.point().map(|point| format.write(point, &mut buffer)));
    }
    Ok(())
}

fn seckey_tweak_add(args: &Chunk, out: &mut Writer) -> Result<()> {
    let mut columns = Columns::new(args)?;
    for row in 0..args.rows() {
        out.set(row, columns.get(row).and_then(|[key, tweak]| secret::tweak_add(key, tweak)).as_deref());
    }
    Ok(())
}

fn serialize(args: &Chunk, out: &mut Writer) -> Result<()> {
    let names = args[1].texts()?;
    let formats: Vec<_> =
        (0..args.rows()).map(|row| names.get(row).map(Format::named).transpose()).collect::<Result<_, _>>()?;
    let mut buffer = [0; 65];
    for (row, (sum, format)) in keys::decode(Columns::new(args)?)?.iter().zip(formats).enumerate() {
        out.set(row, sum.point().zip(format).map(|(point, format)| format.write(point, &mut buffer)));
    }
    Ok(())
}

fn ecdsa_verify(args: &Chunk, out: &mut Writer) -> Result<()> {
    let flags = args.get(3).map(|flags| flags.booleans()).transpose()?;
    let allow_high_s = |row| flags.map_or(Some(false), |flags| flags.get(row));
    let valid = signatures::ecdsa_verify(Columns::new(args)?, |row| allow_high_s(row) == Some(true))?;
    out.fill(nullable::<3>(args, valid)?.enumerate().map(|(row, valid)| allow_high_s(row).and(valid)));
    Ok(())
}

fn combine(args: &Chunk, out: &mut Writer) -> Result<()> {
    let List { lists, elements } = List::new(&args[0], POINT)?;
    write(out, Format::Compressed, &lists::combine((0..args.rows()).map(|row| lists.get(row)), elements)?)
}

fn msm(args: &Chunk, out: &mut Writer) -> Result<()> {
    let (points, scalars) = (List::new(&args[0], POINT)?, List::new(&args[1], SCALAR)?);
    let pairs = (0..args.rows()).map(|row| points.lists.get(row).zip(scalars.lists.get(row)));
    let cores = Cores { database: args.database().id(), threads: args.database().threads() };
    write(out, Format::Compressed, &lists::msm(pairs, points.elements, scalars.elements, cores)?)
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
