"""Counts the instructions that AMD's and Intel's compilers make of the arithmetic. It needs no GPU."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

SOURCE = Path(__file__).with_name("counted.cl")
KERNELS = Path(__file__).resolve().parents[2] / "kernels"
AMD_LIBRARIES = Path("/usr/lib/x86_64-linux-gnu/amdgcn/bitcode")

#: Each piece, and its function in counted.cl.
PIECES = {"multiplication": "multiplication", "called multiplication": "fe_mul", "doubling": "doubling"}
#: The counts of the pieces when the arithmetic last changed. The gates fail if one grows by a tenth.
RECORDED = {
    "gfx90c": (146, 217, 939),
    "gfx1030": (146, 219, 939),
    "gfx1100": (146, 219, 939),
    "skl": (208, 355, 1386),
    "tgllp": (511, 516, 3502),
    "acm-g10": (511, 515, 3480),
}


def is_amd(processor: str) -> bool:
    return processor.startswith("gfx")


def compiler(processor: str) -> str:
    return "clang-19" if is_amd(processor) else "ocloc"


def amd_assembly(source: Path, processor: str) -> str:
    # The libraries are named one by one, since Debian 12's set is too old for Clang to accept it for gfx1100.
    command = [compiler(processor), "-x", "cl", "-cl-std=CL1.2", "-O3", "-Werror", "-S", "-o", "-", f"-I{KERNELS}"]
    command += ["-target", "amdgcn-amd-amdhsa", f"-mcpu={processor}", "-nogpulib"]
    for library in "opencl", "ocml", "ockl", "oclc_abi_version_500":
        command += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", f"{AMD_LIBRARIES / library}.bc"]
    return subprocess.check_output([*command, source], text=True)


def amd_counts(processor: str) -> dict[str, int]:
    """The vector instructions of each function."""
    functions = re.findall(r"(?ms)^(\w+):(.*?)^\.Lfunc_end", amd_assembly(SOURCE, processor))
    return {name: len(re.findall(r"(?m)^\tv_", body)) for name, body in functions}


def intel_assembly(source: Path, processor: str) -> list[str]:
    """One text for each kernel, and a second where the compiler tried again because of spills."""
    with tempfile.TemporaryDirectory() as folder:
        command = [compiler(processor), "compile", "-q", "-file", str(source), "-device", processor, "-out_dir", folder]
        dumps = {"IGC_ShaderDumpEnable": "1", "IGC_DumpToCustomDir": folder}
        subprocess.run([*command, "-options", f"-cl-std=CL1.2 -I{KERNELS}"], env=os.environ | dumps, check=True)
        return [file.read_text() for file in Path(folder).glob("*.asm")]


def intel_counts(processor: str) -> dict[str, int]:
    """The instructions of each kernel and of fe_mul, but for those that only wait."""
    assembly = "".join(intel_assembly(SOURCE, processor))
    _, *parts = re.split(r"(?m)^(?://\.kernel |(?=fe_mul))(fe_mul|\w+)", assembly)
    instruction = r"(?m)^(?:\(\S+\))? +(?!sync|nop)[a-z]"
    return {name: len(re.findall(instruction, body)) for name, body in zip(parts[::2], parts[1::2], strict=True)}


def count(processor: str) -> dict[str, int]:
    """The instructions of each piece. A branch counts with both its sides."""
    counts = amd_counts(processor) if is_amd(processor) else intel_counts(processor)
    return {piece: counts[name] - (0 if name == "fe_mul" else counts["nothing"]) for piece, name in PIECES.items()}
