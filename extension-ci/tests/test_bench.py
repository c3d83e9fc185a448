"""The benchmark harness, on tiny tables. Nothing here depends on a time."""

import json
import shutil
import sys
from xml.etree import ElementTree

from support import EXTENSION, ROOT, run

FAMILIES = {
    "crash": "import os; bench.record('before the crash', 1, 's'); os.abort()",
    "wrong": "bench.seconds('SELECT 1', [], [(2,)])",
}


def test_failing_families_are_reported_and_cost_the_others_nothing(tmp_path):
    for folder in ("extension-ci/bench", "packages/python"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    bench = tmp_path / "extension-ci/bench"
    for name, body in FAMILIES.items():
        (bench / f"bench_{name}.py").write_text(f"def run(bench): {body}")
    results, svg = tmp_path / "results.json", tmp_path / "chart.svg"
    options = ["--extension", EXTENSION, "--out", results, "--gpu-rows=999", "--cpu-rows=999", "--runs=1"]
    run([sys.executable, bench / "run.py", "crash", "wrong", "headline", *options], status=1)

    report = json.loads(results.read_text())
    assert report["errors"]["crash"] == "exit status -6" and "WrongResultError" in report["errors"]["wrong"]
    assert [(r["family"], r.get("chart")) for r in report["results"]] == [
        ("crash", None),
        ("headline", "gpu"),
        ("headline", "cpu"),
    ]
    run([sys.executable, bench / "chart.py", results, svg])
    assert "ufsecp, through SQL, GPU" in ElementTree.parse(svg).getroot().itertext()
