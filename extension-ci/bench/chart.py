"""Draws the scan rates in a benchmark's JSON beside the peers' as an SVG."""

import argparse
import json
from html import escape
from pathlib import Path
from typing import Any

from run import figure

# Rows a second of the peers that the benchmarks do not build, each with its own hardware.
PEERS = {
    "gpu": [
        ("Frigate, through SQL, 2 x RTX 5090 (published)", 41.5e6),
        ("UltrafastSecp256k1 4.5.0, CUDA kernel only, H200", 25.05e6),
        ("UltrafastSecp256k1 4.5.0, OpenCL kernel only, H200", 24.2e6),
        ("Frigate, through SQL, RTX 5080 (published)", 17.3e6),
    ],
    "cpu": [
        ("UltrafastSecp256k1, 16 Sapphire Rapids threads", 223e3),
        ("k256, 16 Sapphire Rapids threads", 123e3),
    ],
}
PEER_IN_THE_RUN = "libsecp256k1"
WIDTH, LABELS, LONGEST_BAR, ROW = 880, 390, 380, 26


def draw(report: dict[str, Any]) -> str:
    machine = report["machine"]
    hardware = {"gpu": ", ".join(device["device"] for device in machine["devices"]), "cpu": machine["processor"]}
    shapes, y = [], 0
    for panel, peers in PEERS.items():
        measured = [(r["name"], r["value"]) for r in report["results"] if r.get("chart") == panel]
        ours = [(f"ufsecp, {name}", rate) for name, rate in measured if not name.startswith(PEER_IN_THE_RUN)]
        beside = [(f"{name}, this run", rate) for name, rate in measured if name.startswith(PEER_IN_THE_RUN)]
        if not ours:
            continue
        y += 34
        title = f"Transactions scanned a second, {panel.upper()} (ufsecp on {hardware[panel]})"
        shapes.append(f'<text x="16" y="{y}" font-size="15" font-weight="bold">{escape(title)}</text>')
        bars = sorted(ours + beside + peers, key=lambda bar: -bar[1])
        for name, rate in bars:
            y += ROW
            length = rate / bars[0][1] * LONGEST_BAR
            colour = "#1a6fc4" if (name, rate) in ours else "#a9b1ba"
            shapes += [
                f'<text x="{LABELS - 10}" y="{y}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{LABELS}" y="{y - 14}" width="{length:.1f}" height="18" fill="{colour}"/>',
                f'<text x="{LABELS + length + 8:.1f}" y="{y}">{figure(rate, "").strip()}</text>',
            ]
        y += 10
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + 10}" font-family="sans-serif"'
            ' font-size="13" fill="#1f2328">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("svg", type=Path)
    arguments = parser.parse_args()
    arguments.svg.write_text(draw(json.loads(arguments.results.read_text())))
