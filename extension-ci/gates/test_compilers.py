"""Every program must pass every OpenCL compiler that can be had without a GPU."""

import json
import re
import sys
from pathlib import Path

import counts
import duckdb
import pytest
from ptx_model import translate

from support import POCL_ICD, ROOT, dicts, need, run

VENDORS = Path("/etc/OpenCL/vendors")
OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
SLOW = {"UFSECP_BUILD_TIMEOUT": 550, "UFSECP_DRIVER_TIMEOUT": 550}


@pytest.fixture(scope="module")
def tool():
    """extension-ci/kernels.rs, built as `cargo test` builds it, so that the two share the work."""
    build = [need("cargo"), "build", "--manifest-path", ROOT / "Cargo.toml", "--workspace", "--example", "kernels"]
    messages = map(json.loads, run([*build, "--message-format", "json"]).stdout.splitlines())
    return next(message["executable"] for message in messages if message.get("executable"))


@pytest.fixture(scope="module")
def sources(tool, tmp_path_factory):
    """Gives the whole text of one variant of every program, or of the named one, as files."""
    folder = tmp_path_factory.mktemp("sources")
    run([tool, "dump", folder])

    def of_variant(variant, program="*"):
        files = sorted(folder.glob(f"{program}.{variant}.cl"))
        assert files
        return files

    return of_variant


@pytest.fixture
def pocl(con):
    """A connection that sees PoCL alone, and gives it time on a busy machine."""
    need(POCL_ICD)
    con.execute("SELECT ufsecp_set('build_timeout', '550')").fetchall()
    assert con.execute("SELECT platform FROM gpu_info()").fetchall() == [("Portable Computing Language",)]
    return con


def edited(file, folder, edit):
    text = file.read_text()
    assert edit(text) != text
    copy = folder / file.name
    copy.write_text(edit(text))
    return copy


def replaced(text, old, new):
    assert old in text
    return text.replace(old, new)


def devices(output):
    return re.findall(r"built on (.*) in ", output.stdout)


def test_no_kernel_file_escapes_the_gates(sources):
    texts = [file.read_text() for file in sources("portable")]
    kernels = {file.name: file.read_text() for file in (ROOT / "kernels").glob("*.cl")}
    assert [name for name, kernel in kernels.items() if not any(kernel in text for text in texts)] == []


def test_pocl_runs_every_variant_that_it_is_offered(pocl, sources):
    rows = dicts(pocl, "FROM gpu_self_test()")
    assert [row for row in rows if not (row["passed"] and row["cases"] > 0)] == []
    tested = {f"{row['program']}.{row['variant']}.cl" for row in rows}
    assert tested == {file.name for file in sources("portable") + sources("plain")}


def test_pocl_runs_intels_variant_when_it_is_named(pocl, sources):
    rows = dicts(pocl, "FROM gpu_self_test(variant := 'intel-float')")
    assert [row for row in rows if not (row["passed"] and row["cases"] > 0)] == []
    assert {f"{row['program']}.{row['variant']}.cl" for row in rows} == {file.name for file in sources("intel-float")}


def test_the_diagnostics_name_a_variant_that_cannot_run(pocl):
    with pytest.raises(duckdb.Error, match="must be one of nvidia-ptx, intel-float, portable, plain, got 'fast'"):
        pocl.execute("FROM gpu_benchmark(variant := 'fast')").fetchall()
    with pytest.raises(duckdb.Error, match="no selected device can run this variant"):
        pocl.execute("FROM gpu_self_test(variant := 'nvidia-ptx')").fetchall()


def test_the_benchmark_times_every_step(pocl):
    rows = dicts(pocl, "FROM gpu_benchmark(variant := 'Portable')")
    assert {(row["program"], row["variant"], row["error"]) for row in rows} == {
        (program, "portable", None) for program in ("scan", "curve")
    }
    for row in rows:
        milliseconds = sum(float(step.split()[1]) for step in row["step_milliseconds"].split(", "))
        assert row["rows_per_second"] == pytest.approx(1000 * row["launch_rows"] / milliseconds, rel=0.01)


def on_ptx_model(tool, file, folder, status=0, edit=lambda text: text):
    model = edited(file, folder, lambda text: "// options: -cl-std=CL1.2\n" + edit(translate(text)))
    return run([tool, "check", model], status, OCL_ICD_VENDORS=need(POCL_ICD), **SLOW)


def test_the_ptx_carry_chains_are_right_on_a_model_of_their_instructions(tool, sources, tmp_path):
    curve, primitives, scan = sources("nvidia-ptx")
    output = "".join(on_ptx_model(tool, file, tmp_path).stdout for file in (primitives, scan))

    # A launch takes twice as long if ordinary products need the exact forms, so here those give a wrong result.
    def without_exact(text):
        text = replaced(text, "result = name##_exactly(ARGUMENTS)", "result = SPOILED_##name name##_exactly(ARGUMENTS)")
        return "#define SPOILED_multiply true ? INFINITY_POINT :\n#define SPOILED_times_generator\n" + text

    output += on_ptx_model(tool, curve, tmp_path, edit=without_exact).stdout
    assert "quick multiply: 16384 cases" in output and "many wallets: " in output and "every formula: " in output


def test_the_exact_forms_behind_the_quick_ones_are_right_and_needed(tool, sources, tmp_path):
    curve, primitives, scan = sources("nvidia-ptx")
    # Random rows are too seldom risky to reach the exact forms, so here each is, and its quick result is wrong.
    always = "result.x = U256(5); if (true)"
    for file in curve, scan:
        on_ptx_model(tool, file, tmp_path, edit=lambda text: replaced(text, "if (RARELY(risk >= RISKY))", always))
    never = on_ptx_model(tool, primitives, tmp_path, 1, lambda text: replaced(text, "risk >= RISKY", "false"))
    assert "quick add: " in never.stderr


def test_a_wrong_carry_fails_the_checks(tool, sources, tmp_path):
    [file] = sources("portable", "primitives")
    # This drops the second wrap of a sum, which no random value ever needs.
    wrong = edited(file, tmp_path, lambda text: text.replace("FE_C * carry", "U256(0)"))
    assert "field add: " in run([tool, "check", wrong], 1, OCL_ICD_VENDORS=need(POCL_ICD), **SLOW).stderr


def test_the_shifts_that_only_amd_gets_are_right(tool, sources, tmp_path):
    [file] = sources("portable", "primitives")
    as_amd = edited(file, tmp_path, lambda text: replaced(text, "defined(__AMDGCN__)", "1"))
    assert "field multiply: " in run([tool, "check", as_amd], OCL_ICD_VENDORS=need(POCL_ICD), **SLOW).stdout


def with_worst_roundings(text, share):
    """Keeps the floats of lazy_float.cl exact, and adds to each result this share of its worst rounding."""
    edits = {
        "float rough;": "double rough;",
        "{word, (float)word}": "{word, OFF(word)}",
        "sum.rough + a.rough * b": "OFF(sum.rough + OFF(a.rough * b))",
        "HALF_AT(a, n) + HALF_AT(a, n + 1) * 0x1p17f": "OFF(HALF_AT(a, n) + HALF_AT(a, n + 1) * 0x1p17)",
        "own.rough + HALF_AT(a, n)": "OFF(own.rough + HALF_AT(a, n))",
        "float rest = a.rough - (float)(word | zero)": "double rest = OFF(a.rough - OFF(word))",
        "as_uint(rest + ROUNDER) - as_uint(ROUNDER)": "(int)rint(rest * 0x1p-32)",
    }
    for old, new in edits.items():
        text = replaced(text, old, new)
    return f"double OFF(double x) {{ return x + as_double(as_long(x) & 0x7ffL << 52) * 0x1p-24 * {share}; }}\n{text}"


@pytest.mark.parametrize(("share", "status"), [(1, 0), (-1, 0), (1.25, 1), (-1.25, 1)])
def test_the_float_carries_bear_the_worst_roundings(tool, sources, tmp_path, share, status):
    [file] = sources("intel-float", "primitives")
    worst = edited(file, tmp_path, lambda text: with_worst_roundings(text, share))
    output = run([tool, "check", worst], status, OCL_ICD_VENDORS=need(POCL_ICD), **SLOW)
    # A quarter more is too much, which shows that the operands come near the bound.
    assert "field multiply: " in (output.stderr if status else output.stdout)


def test_the_embedded_profile_gets_no_float_carries(tool, sources, tmp_path):
    [file] = sources("intel-float", "scan")
    embedded = edited(file, tmp_path, lambda text: "#define __EMBEDDED_PROFILE__ 1\n" + text)
    assert "round to nearest" in run([tool, "start", embedded], 1, OCL_ICD_VENDORS=need(POCL_ICD), **SLOW).stderr


@pytest.mark.timeout(1800)
def test_rusticl_runs_them(tool, sources):
    files = sources("portable")
    icd = need(VENDORS / "rusticl.icd")
    output = run([tool, "check", *files], OCL_ICD_VENDORS=icd, RUSTICL_ENABLE="llvmpipe", **SLOW)
    assert [device.split()[0] for device in devices(output)] == ["llvmpipe"] * len(files)


def oclgrind(tool, file, log):
    """What Oclgrind finds wrong in the program's self-test, which reaches every kernel."""
    checks = {"OCLGRIND_CHECK_API": 1, "OCLGRIND_DATA_RACES": 1, "OCLGRIND_LOG": log}
    output = run([tool, "start", file], OCL_ICD_VENDORS=need(OCLGRIND), **checks, **SLOW)
    assert devices(output) == ["Oclgrind Simulator"]
    return log.read_text()


@pytest.mark.timeout(1800)
def test_oclgrind_finds_nothing(tool, sources, tmp_path):
    # Only the arithmetic differs in Intel's variant, so its primitives are enough.
    for file in sources("portable") + sources("intel-float", "primitives"):
        # Inlining a function that returns a struct can leave a hint in the code, which Oclgrind cannot run.
        called = edited(file, tmp_path, lambda text: replaced(text, "((always_inline))", "((noinline))"))
        assert oclgrind(tool, called, tmp_path / f"{file.name}.log") == ""


def test_clover_builds_them_as_opencl_c_1_1(sources):
    for file in sources("plain"):
        command = [sys.executable, Path(__file__).with_name("build_only.py"), file]
        output = run(command, OCL_ICD_VENDORS=need(VENDORS / "mesa.icd"), LP_CL=1)
        assert re.match(r"Clover: llvmpipe.*: OpenCL C 1\.1", output.stdout)


def amd(file, processor, folder, status=0):
    target = [
        "-target",
        "amdgcn-amd-amdhsa",
        f"-mcpu={processor}",
        f"--rocm-device-lib-path={need(counts.AMD_LIBRARIES)}",
    ]
    options = ["-x", "cl", "-cl-std=CL1.2", "-O3", "-Werror", "-Rpass-analysis=kernel-resource-usage"]
    need("ld.lld-15")
    return run([need("clang-15"), *options, *target, file, "-o", folder / "linked"], status).stderr


@pytest.mark.parametrize("processor", ["gfx90c", "gfx1030"])
def test_amd_compiles_and_links_them_without_spills(sources, processor, tmp_path, capsys):
    for file in sources("portable"):
        remarks = amd(file, processor, tmp_path)
        assert f"amdgcn-amd-amdhsa--{processor}".encode() in (tmp_path / "linked").read_bytes()
        usage = re.findall(r"(?s)Function Name: (\w+).*? VGPRs: (\d+).*?VGPRs Spill: (\d+)", remarks)
        with capsys.disabled():
            print(f"\n{processor} registers, {file.name}:", *(f"{name} {n}" for name, n, _ in usage if n != "0"))
        assert usage
        assert [(name, spills) for name, _, spills in usage if spills != "0"] == []


@pytest.mark.parametrize("processor", [name for name in counts.RECORDED if counts.is_amd(name)])
def test_a_newer_amd_compiler_spills_nothing_in_the_scan(sources, processor):
    need(counts.compiler(processor))
    [file] = sources("portable", "scan")
    assembly = counts.amd_assembly(file, processor)
    spills = dict(re.findall(r"(?s)\.name: +(\w+).*?\.vgpr_spill_count: +(\d+)", assembly))
    assert "scan_multiply" in spills and set(spills.values()) == {"0"}


@pytest.mark.parametrize("processor", counts.RECORDED)
def test_the_arithmetic_has_not_grown_by_a_tenth(processor):
    need(counts.compiler(processor))
    # A count that falls as far is recorded anew, or else it is a mistake in the counting.
    recorded = dict(zip(counts.PIECES, counts.RECORDED[processor], strict=True))
    assert counts.count(processor) == pytest.approx(recorded, rel=0.1)


def test_the_amd_gate_fails_on_a_bare_inline_helper(sources, tmp_path):
    def bare(text):
        return re.sub(r"(?m)^#define (HELPER|CALLED) .*", r"#define \1 inline", text)

    [file] = sources("portable", "scan")
    assert "undefined hidden symbol" in amd(edited(file, tmp_path, bare), "gfx90c", tmp_path, status=1)


@pytest.mark.parametrize("variant", ["portable", "intel-float"])
def test_intel_compiles_them(sources, variant, tmp_path):
    for file in sources(variant):
        options = ["-device", "tgllp", "-options", "-cl-std=CL1.2", "-out_dir", tmp_path]
        assert "Build succeeded" in run([need("ocloc"), "compile", "-file", file, *options]).stdout
        assert [binary for binary in tmp_path.glob(f"{file.stem}*Gen12LP*.bin") if binary.stat().st_size > 0]


def test_intel_spills_nothing_in_the_scans_loop(sources):
    need("ocloc")
    [file] = sources("intel-float", "scan")
    kernels = [text for text in counts.intel_assembly(file, "tgllp") if "//.kernel scan_multiply\n" in text]
    assert kernels
    for text in kernels:
        # A loop runs from a label to the `while` that names it. The longest is the one over the schedule's steps.
        loop = max(re.findall(r"(?ms)^(?=(\w+):(.*? while [^\n]* \1 ))", text), key=lambda found: len(found[1]))[1]
        assert loop.count("\n") > counts.RECORDED["tgllp"][2] and "scratch space" not in loop
