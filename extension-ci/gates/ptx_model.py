"""Translates the inline PTX of kernels/ptx.cl into OpenCL C, as NVIDIA's manual defines each instruction."""

import re

WIDE_PRODUCT = "{ .reg .u64 t; mul.wide.u32 t, %2, %3; mov.b64 {%0, %1}, t; }"
SUMS = {
    "add": "(ulong){0} + {1}",
    "sub": "(ulong){0} - {1}",
    "mad.lo": "(ulong)({0} * {1}) + {2}",
    "mad.hi": "(ulong)mul_hi({0}, {1}) + {2}",
}


def instruction(text: str) -> str:
    parts = re.fullmatch(r"(add|sub|mad)(c?)(\.lo|\.hi|)(\.cc|)\.u32 (.*)", text.strip())
    if parts is None:
        raise ValueError(f"no model of {text}")
    name, takes_carry, half, sets_carry, operands = parts.groups()
    result, *arguments = operands.split(", ")
    carry = (" - flag" if name == "sub" else " + flag") if takes_carry else ""
    flag = "flag = wide >> 32 & 1;" if sets_carry else ""
    return f"wide = {SUMS[name + half].format(*arguments)}{carry}; {result} = wide; {flag}"


def statement(match: re.Match[str]) -> str:
    template = " ".join(re.findall(r'"([^"]*)"', match[1]))
    operands = [operand.strip(" ,:") for operand in re.split(r'"[=+&]*r"', match[2])[1:]]
    if template == WIDE_PRODUCT:
        body = "wide = (ulong)%2 * %3; %0 = wide; %1 = wide >> 32;"
    else:
        body = " ".join(map(instruction, template.split(";")[:-1]))
    # A statement finds the flag set, so a chain that does not start properly gives wrong results.
    return "{ ulong wide; uint flag = 1; " + re.sub(r"%(\d+)", lambda index: operands[int(index[1])], body) + " }"


def translate(source: str) -> str:
    return re.sub(r"(?m)__asm__\(([^:]*):(.*)\);$", statement, source.replace("\\\n", ""))
