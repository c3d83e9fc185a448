//! Each shared primitive of the kernels, compared with k256 on values that stress its carries.

use fastrand::Rng;
use k256::elliptic_curve::PrimeField;
use k256::elliptic_curve::bigint::Encoding;
use k256::elliptic_curve::ops::{MulByGenerator, Reduce};
use k256::{FieldElement, ProjectivePoint, Scalar, U256};
use ufsecp_cpu::{Form, reference};

use super::shared::{self, FE, GROUP};
use super::trial::Trial;
use crate::device::{Fault, Launch, Program, Size, Slot};

pub static PROGRAM: Program = Program {
    name: "primitives",
    constants: &[shared::CONSTANTS],
    sources: &[shared::LAYERS, include_str!("../../../../kernels/primitives.cl")],
    variants: shared::VARIANTS,
    slots: 1,
    slot_size: Size { input: 1 << 20, scratch: 1 << 20, output: 1 << 20 },
    table_words: shared::table_words,
    fill_table: shared::fill_table,
    self_test: |slot| CHECKS.iter().try_for_each(|(_, check)| check(slot).map(drop)),
};

pub const CHECKS: &[Trial<usize>] = &[
    ("field add", |slot| field(slot, 0, |a, b| a + b)),
    ("field subtract", |slot| field(slot, 1, |a, b| a - b)),
    ("field halve", |slot| field(slot, 2, |a, _| a * FieldElement::TWO_INV)),
    ("field multiply", |slot| field(slot, 3, |a, b| a * b)),
    ("field square", |slot| field(slot, 4, |a, _| a.square())),
    ("field reduce", |slot| field(slot, 5, |low, high| low + high * FieldElement::from_u64((1 << 32) + 977))),
    ("quick add", |slot| quick(slot, 0, |[a, b, ..]| a + b)),
    ("quick subtract", |slot| quick(slot, 1, |[a, b, ..]| a - b)),
    ("quick halve", |slot| quick(slot, 2, |[a, ..]| a * FieldElement::TWO_INV)),
    ("quick negate", |slot| quick(slot, 3, |[a, ..]| -a)),
    ("quick multiply", |slot| quick(slot, 4, |[a, b, ..]| a * b)),
    ("quick product less a value", |slot| quick(slot, 5, |[a, b, c, ..]| a * b - c)),
    ("quick difference of products", |slot| quick(slot, 6, |[a, b, c, d, _]| a * b - c * d)),
    ("quick square", |slot| quick(slot, 7, |[a, ..]| a.square())),
    ("field canonical form", canonical),
    ("field invert", |slot| compare(slot, FEW, integers, step("try_field", 7), is_inverse)),
    ("shared inversion", shared_inversion),
    ("point decode", decode),
    ("point double", |slot| points(slot, 0, |p, _| p.double())),
    ("point add", |slot| points(slot, 1, |p, q| p + q)),
    ("generator multiply", generator),
    ("sha256", sha256),
];

type Input = [U256; 5];
type Results = [U256; 3];

/// The cases of a primitive that is cheap for k256, and of one that is not.
const MANY: usize = 16_384;
const FEW: usize = 512;

const P: U256 = U256::from_be_hex("fffffffffffffffffffffffffffffffffffffffffffffffffffffffefffffc2f");
const N: U256 = <k256::Secp256k1 as k256::elliptic_curve::Curve>::ORDER;

/// Runs `steps` on seeded cases, and fails on the first whose output is not `right`.
fn compare(
    slot: &mut Slot,
    cases: usize,
    mut draw: impl FnMut(&mut Rng) -> Input,
    steps: impl FnOnce(&mut Launch, usize),
    right: impl Fn(&Input, &Results) -> bool,
) -> Result<usize, Fault> {
    let cases = if shared::is_tiny(slot.limits()) { cases / 128 } else { cases };
    let mut rng = Rng::with_seed(352);
    let inputs: Vec<_> = (0..cases).map(|_| draw(&mut rng)).collect();
    let (words, _) = slot.run(|launch| {
        let region = bytemuck::cast_slice_mut(launch.input(cases * 5 * FE).1);
        region.iter_mut().zip(inputs.as_flattened()).for_each(|(bytes, integer)| *bytes = integer.to_le_bytes());
        launch.output(cases * 3 * FE);
        steps(launch, cases);
    })?;
    let outputs = bytemuck::cast_slice::<_, [[u8; 32]; 3]>(words).iter().map(|row| row.map(U256::from_le_bytes));
    match inputs.iter().zip(outputs).find(|(input, output)| !right(input, output)) {
        Some((input, output)) => {
            let list = |integers: &[U256]| integers.iter().map(U256::to_string).collect::<Vec<_>>().join(" ");
            Err(Fault::wrong(format!("{} gave {}", list(input), list(&output))))
        }
        None => Ok(cases),
    }
}

fn step(kernel: &'static str, primitive: u32) -> impl FnOnce(&mut Launch, usize) {
    move |launch, cases| launch.step(kernel, cases, GROUP, &[primitive, shared::window_bits(launch.limits())])
}

/// Uniform, or next to 0, p, n or 2^256 - p, or with limbs that are nearly all zeros or ones, or in long runs of bits.
fn integer(rng: &mut Rng) -> U256 {
    let limbs = |limbs: [u32; 8]| U256::from_le_bytes(bytemuck::cast(limbs));
    match rng.u8(..4) {
        0 => limbs(std::array::from_fn(|_| rng.u32(..))),
        1 => [U256::ZERO, P, N, P.wrapping_neg()][rng.usize(..4)]
            .wrapping_add(&rng.u8(..5).into())
            .wrapping_sub(&2u8.into()),
        2 => limbs(std::array::from_fn(|_| [0, 1, !0, !0, !1, !976, rng.u32(..)][rng.usize(..7)])),
        _ => (0..rng.u8(1..9)).fold(U256::ZERO, |runs, _| runs ^ U256::MAX.shr_vartime(rng.usize(..256))),
    }
}

fn integers(rng: &mut Rng) -> Input {
    std::array::from_fn(|_| integer(rng))
}

fn element(integer: U256) -> FieldElement {
    let canonical = if integer < P { integer } else { integer.wrapping_sub(&P) };
    FieldElement::from_bytes(&canonical.to_be_bytes().into()).expect("it is below p")
}

fn value(element: FieldElement) -> U256 {
    U256::from_be_slice(&element.to_bytes())
}

fn field(slot: &mut Slot, primitive: u32, f: fn(FieldElement, FieldElement) -> FieldElement) -> Result<usize, Fault> {
    compare(slot, MANY, integers, step("try_field", primitive), |input, output| {
        value(element(output[0])) == value(f(element(input[0]), element(input[1])))
    })
}

fn quick(slot: &mut Slot, primitive: u32, f: fn([FieldElement; 5]) -> FieldElement) -> Result<usize, Fault> {
    compare(slot, MANY, integers, step("try_quick", primitive), |input, output| {
        value(element(output[0])) == value(f(input.map(element)))
    })
}

fn canonical(slot: &mut Slot) -> Result<usize, Fault> {
    compare(slot, MANY, integers, step("try_field", 6), |&[a, ..], output| {
        let canonical = value(element(a));
        let flags = u8::from(canonical == U256::ZERO) + 2 * u8::from(a < P) + 4 * (canonical.to_le_bytes()[0] & 1);
        output[..2] == [canonical, flags.into()]
    })
}

fn is_inverse(input: &Input, output: &Results) -> bool {
    let (a, inverse) = (element(input[0]), element(output[0]));
    if value(a) == U256::ZERO { value(inverse) == U256::ZERO } else { value(a * inverse) == U256::ONE }
}

fn shared_inversion(slot: &mut Slot) -> Result<usize, Fault> {
    let steps = |launch: &mut Launch, cases: usize| {
        let (from, to) = (launch.scratch(cases * FE), launch.scratch(cases * FE));
        launch.step("try_invert", cases, GROUP, &[0]);
        launch.step("invert", cases.div_ceil(61), GROUP, &[from, to, cases as u32]);
        launch.step("try_invert", cases, GROUP, &[1, to]);
    };
    compare(slot, MANY, integers, steps, is_inverse)
}

fn decode(slot: &mut Slot) -> Result<usize, Fault> {
    const FORMS: [Form; 4] = [Form::Full, Form::Full, Form::EvenY, Form::OddY];
    let draw = |rng: &mut Rng| {
        let [x, mut y, ..] = integers(rng);
        if rng.bool() {
            y = value((element(x).square() * element(x) + FieldElement::from_u64(7)).sqrt().unwrap_or(element(y)));
        }
        [x, y, (FORMS[rng.usize(..4)] as u8).into(), U256::ZERO, U256::ZERO]
    };
    let raw = |x: U256, y: U256| bytemuck::cast([x.to_le_bytes(), y.to_le_bytes()]);
    compare(slot, FEW, draw, step("try_field", 8), |&[x, y, form, ..], output| {
        let want = reference::decode(&raw(x, y), FORMS[usize::from(form.to_le_bytes()[0])]);
        want.as_ref().and_then(reference::encode) == (output[2] == U256::ONE).then(|| raw(output[0], output[1]))
    })
}

/// A point whose x is one of [`integer`]'s.
fn point(rng: &mut Rng) -> ProjectivePoint {
    let mut lift = || reference::decode(&bytemuck::cast([integer(rng).to_le_bytes(); 2]), Form::EvenY);
    loop {
        if let Some(point) = lift() {
            return point.into();
        }
    }
}

fn jacobian(point: ProjectivePoint, z: U256) -> Results {
    let Some(raw) = reference::encode(&point.to_affine()) else { return [U256::ZERO; 3] };
    let ([x, y], scale) = ([&raw[..32], &raw[32..]].map(|bytes| element(U256::from_le_slice(bytes))), element(z));
    [value(x * scale.square()), value(y * scale.square() * scale), z]
}

/// `None` for coordinates that are off the curve.
fn from_jacobian([x, y, z]: Results) -> Option<ProjectivePoint> {
    let Some(scale) = element(z).invert().into_option() else {
        return (value(element(y)) == U256::ZERO).then_some(ProjectivePoint::IDENTITY);
    };
    let affine = [element(x) * scale.square(), element(y) * scale.square() * scale];
    reference::decode(&bytemuck::cast(affine.map(|a| value(a).to_le_bytes())), Form::Full).map(Into::into)
}

/// The first point is the second, its negative, infinity or unrelated.
fn points(
    slot: &mut Slot,
    primitive: u32,
    f: fn(ProjectivePoint, ProjectivePoint) -> ProjectivePoint,
) -> Result<usize, Fault> {
    let draw = |rng: &mut Rng| {
        let (q, other) = (point(rng), point(rng));
        let [x, y, z] = jacobian([q, -q, other, other][rng.usize(..4)], integer(rng));
        let [qx, qy, _] = jacobian(q, U256::ONE);
        [x, y, z, qx, qy]
    };
    compare(slot, FEW, draw, step("try_point", primitive), |&[x, y, z, qx, qy], &output| {
        let operands = from_jacobian([x, y, z]).zip(from_jacobian([qx, qy, U256::ONE]));
        from_jacobian(output) == operands.map(|(p, q)| f(p, q))
    })
}

/// The sum starts from the product, its negative, infinity or an unrelated point.
fn generator(slot: &mut Slot) -> Result<usize, Fault> {
    let product = |k| ProjectivePoint::mul_by_generator(&<Scalar as Reduce<U256>>::reduce(k));
    let draw = |rng: &mut Rng| {
        let (k, other) = (integer(rng), point(rng));
        let product = product(k);
        let [x, y, z] = jacobian([product, -product, other, other][rng.usize(..4)], integer(rng));
        [x, y, z, k, U256::ZERO]
    };
    compare(slot, FEW, draw, step("try_generator", 0), |&[x, y, z, k, _], &output| {
        from_jacobian(output) == from_jacobian([x, y, z]).map(|start| start + product(k))
    })
}

fn sha256(slot: &mut Slot) -> Result<usize, Fault> {
    let words = |integer: &U256| bytemuck::cast::<_, [u32; 8]>(integer.to_le_bytes());
    compare(slot, MANY, integers, step("try_field", 9), |[state, head, tail, ..], output| {
        let block: [u8; 64] = bytemuck::cast([head, tail].map(|half| words(half).map(u32::swap_bytes)));
        let mut state = words(state);
        sha2::compress256(&mut state, &[block.into()]);
        state == words(&output[0])
    })
}
