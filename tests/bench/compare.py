"""Measures Stagewise beside ONNX Runtime and OpenVINO, and prints the tables of the docs."""

import argparse
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from agreement import worst_error

# Two operations for each multiply-add of the direct algorithm.
GFLOP = {"resnet50": 8.17, "resnet18": 3.63, "mobilenet_v2": 0.60, "minilm": 2.87}
PEERS = ("onnxruntime", "openvino")
CUT_MODEL = "resnet50"
CUT_STAGES = 6
CORES = len(os.sched_getaffinity(0))

Rates = dict[str, float]


@dataclass
class Setup:
    programs: Path
    models: Path
    seconds: float
    rounds: int


def output_of(command: list[object]) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def sides_of(setup: Setup, name: str) -> dict[str, list[object]]:
    """The command of each side. A lone side keeps one request in flight, on all cores."""
    files = [setup.models / name / "model.onnx", setup.models / name / "requests" / "00.npz"]
    ours = [setup.programs / "stagewise", "bench", *files, "--json", "--threads", CORES]
    sides = {"stagewise": [*ours, "--stages", 1], "stagewise lone": [*ours, "--in-flight", 1]}
    if name == CUT_MODEL:
        sides["stagewise cut"] = [*ours, "--stages", CUT_STAGES]
    for peer in PEERS:
        theirs = [sys.executable, Path(__file__).with_name("peers.py"), peer, *files]
        sides[peer] = [*theirs, "--cores", CORES, "--streams", CORES]
        sides[f"{peer} lone"] = [*theirs, "--cores", CORES, "--streams", 1]
    return sides


def measure(setup: Setup, name: str) -> Rates:
    """Each side's best round. The sides alternate, since a shared host's speed drifts."""
    best: Rates = {}
    for number in range(setup.rounds):
        print(f"{name}: round {number + 1} of {setup.rounds}", file=sys.stderr)
        for side, command in sides_of(setup, name).items():
            rate = json.loads(output_of([*command, "--seconds", setup.seconds]))["throughput"]
            best[side] = max(best.get(side, 0), rate)
    return best


def print_table(header: list[str], rows: list[list[str]]) -> None:
    print()
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(row), "|")


def throughput_row(name: str, rates: Rates, limit: float, error: float) -> list[str]:
    ours = rates["stagewise"]
    theirs = [max(rates[peer], rates[f"{peer} lone"]) for peer in PEERS]
    figures = [f"{rate:.1f}" for rate in (ours, *theirs)]
    share = ours * GFLOP[name] / limit
    return [name, *figures, f"{ours / max(theirs):.2f}", f"{share:.0%}", f"{error:.1%}"]


def latency_row(name: str, rates: Rates) -> list[str]:
    ours, *theirs = [1000 / rates[f"{side} lone"] for side in ("stagewise", *PEERS)]
    return [name, *[f"{time:.2f}" for time in (ours, *theirs)], f"{min(theirs) / ours:.2f}"]


def report(rates: dict[str, Rates], errors: dict[str, float], limit: float) -> None:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{CORES} cores of {next(iter(processor), 'a processor')}, FMA limit {limit:.0f} GFLOP/s")
    sides = ["Stagewise", f"ONNX Runtime {version(PEERS[0])}", f"OpenVINO {version(PEERS[1])}"]
    print_table(
        ["Requests a second", *sides, "Ratio to the best", "Of the FMA limit", "Of the tolerance"],
        [throughput_row(name, rates[name], limit, errors[name]) for name in rates],
    )
    print_table(
        ["Mean latency, ms", *sides, "Times as fast as the best"],
        [latency_row(name, rates[name]) for name in rates],
    )
    if CUT_MODEL in rates:
        kept = rates[CUT_MODEL]["stagewise cut"] / rates[CUT_MODEL]["stagewise"]
        print(f"\n{CUT_MODEL} in {CUT_STAGES} stages keeps {kept:.1%} of its one-stage rate")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help="the build's bin folder")
    parser.add_argument("--models", type=Path, required=True, help="as export_models.py leaves it")
    parser.add_argument("--only", nargs="+", choices=GFLOP, default=list(GFLOP))
    parser.add_argument("--seconds", type=float, default=4, help="for each side in each round")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    setup = Setup(arguments.programs, arguments.models, arguments.seconds, arguments.rounds)

    program = setup.programs / "stagewise"
    errors = {name: worst_error(program, setup.models / name) for name in arguments.only}
    if wrong := [name for name, error in errors.items() if error > 1]:
        sys.exit(f"results differ from ONNX Runtime's for {', '.join(wrong)}")
    rates = {}
    limit = 0.0
    for name in arguments.only:
        limit = max(limit, float(output_of([setup.programs / "fma_limit", CORES])))
        rates[name] = measure(setup, name)
    report(rates, errors, limit)


if __name__ == "__main__":
    main()
