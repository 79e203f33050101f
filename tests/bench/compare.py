"""Measures Stagewise beside ONNX Runtime and OpenVINO, and prints the tables of the docs."""

import argparse
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

import export_forms
from agreement import our_results, plain_results, relative_error, worst_error

# Two operations for each multiply-add of the direct algorithm.
GFLOP = {"resnet50": 8.17, "resnet18": 3.63, "mobilenet_v2": 0.60, "minilm": 2.87}
OTHER_GFLOP = {"densenet121": 5.67, "efficientnet_b0": 0.77, "vit_b16": 35.1}
FORMS = ["minilm_int8", *(f"{name}_{form}" for name, form in export_forms.FORMS)]
FORESTS = [f"{name}_{batch}" for name in ("random_forest", "lightgbm") for batch in (1, 1000)]
PEERS = ("onnxruntime", "openvino")
CORES = len(os.sched_getaffinity(0))
HELD_TO_AVX2 = ["env", "STAGEWISE_MAX_ISA=avx2", "ONEDNN_MAX_CPU_ISA=AVX2"]

Command = list[object]
Figures = dict[str, float]


def output_of(command: Command) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    print()
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(row), "|", flush=True)


@dataclass
class Bench:
    programs: Path
    models: Path
    seconds: float
    rounds: int
    only: list[str]

    @property
    def program(self) -> Path:
        return self.programs / "stagewise"

    def chosen(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self.only or name in self.only]

    def files(self, name: str) -> Command:
        return [self.models / name / "model.onnx", self.models / name / "requests" / "00.npz"]

    def ours(self, name: str, *flags: object) -> Command:
        return [self.program, "bench", *self.files(name), "--json", "--threads", CORES, *flags]

    def peer(self, peer: str, name: str, *flags: object) -> dict[str, Command]:
        """With a request on each core, and with a lone one on all."""
        script = Path(__file__).with_name("peers.py")
        command = [sys.executable, script, peer, *self.files(name), "--cores", CORES, *flags]
        return {peer: [*command, "--streams", CORES], f"{peer} lone": [*command, "--streams", 1]}

    def all_sides(self, name: str) -> dict[str, Command]:
        return (
            {"stagewise": self.ours(name)} | self.peer(PEERS[0], name) | self.peer(PEERS[1], name)
        )

    def measure(self, sides: dict[str, Command], seconds: float = 0) -> dict[str, list[Figures]]:
        """The sides alternate, since a shared host's speed drifts."""
        rounds: dict[str, list[Figures]] = {side: [] for side in sides}
        for _ in range(self.rounds):
            for side, command in sides.items():
                timed = [*command, "--seconds", seconds or self.seconds]
                rounds[side].append(json.loads(output_of(timed)))
        return rounds

    def best_rates(self, sides: dict[str, Command]) -> Figures:
        rounds = self.measure(sides)
        return {side: max(one["throughput"] for one in rounds[side]) for side in sides}


def best_of(rates: Figures, peer: str) -> float:
    return max(rates[peer], rates[f"{peer} lone"])


def lead_of(rates: Figures) -> float:
    return rates["stagewise"] / max(best_of(rates, peer) for peer in PEERS if peer in rates)


def rate_cells(rates: Figures) -> list[str]:
    theirs = [best_of(rates, peer) for peer in PEERS if peer in rates]
    return [*[f"{rate:.1f}" for rate in (rates["stagewise"], *theirs)], f"{lead_of(rates):.2f}"]


def side_names() -> list[str]:
    return ["Stagewise", f"ONNX Runtime {version(PEERS[0])}", f"OpenVINO {version(PEERS[1])}"]


def float32(bench: Bench) -> None:
    gflop = GFLOP | OTHER_GFLOP
    errors = {name: worst_error(bench.program, bench.models / name) for name in bench.chosen(gflop)}
    if wrong := [name for name, error in errors.items() if error > 1]:
        sys.exit(f"results differ from ONNX Runtime's for {', '.join(wrong)}")
    rates: dict[str, Figures] = {}
    limit = 0.0
    for name in errors:
        print(f"timing {name}", file=sys.stderr)
        limit = max(limit, float(output_of([bench.programs / "fma_limit", CORES])))
        sides = bench.all_sides(name)
        if name in GFLOP:
            sides["stagewise lone"] = bench.ours(name, "--in-flight", 1)
        if name == "resnet50":
            sides["stagewise cut"] = bench.ours(name, "--stages", 6)
        rates[name] = bench.best_rates(sides)

    print(f"\nThe FMA limit is {limit:.0f} GFLOP/s")
    shares = {name: rates[name]["stagewise"] * gflop[name] / limit for name in rates}
    print_table(
        ["Requests a second", *side_names(), "Ratio", "Of the FMA limit", "Of the tolerance"],
        [[n, *rate_cells(rates[n]), f"{shares[n]:.0%}", f"{errors[n]:.1%}"] for n in rates],
    )
    if main_rates := {name: rates[name] for name in bench.chosen(GFLOP)}:
        print(f"\nGeometric mean: {geometric_mean(map(lead_of, main_rates.values())):.2f}")
        print_latencies(main_rates)
    if "resnet50" in rates:
        kept = rates["resnet50"]["stagewise cut"] / rates["resnet50"]["stagewise"]
        print(f"\nresnet50 in 6 stages keeps {kept:.1%} of its one-stage rate")


def print_latencies(rates: dict[str, Figures]) -> None:
    sides = ("stagewise", *PEERS)
    times = {name: [1000 / rates[name][f"{side} lone"] for side in sides] for name in rates}
    leads = {name: min(theirs) / ours for name, (ours, *theirs) in times.items()}
    print_table(
        ["Mean latency, ms", *side_names(), "Times as fast"],
        [[name, *[f"{time:.2f}" for time in times[name]], f"{leads[name]:.2f}"] for name in rates],
    )
    print(f"\nGeometric mean: {geometric_mean(leads.values()):.2f}")


def bfloat16(bench: Bench) -> None:
    """The scalar routines round as a processor with a bfloat16 dot product does."""
    flags = ["--precision", "bf16"]
    rows = []
    for name in bench.chosen(GFLOP):
        sides = {"stagewise": bench.ours(name, *flags)} | bench.peer("openvino", name, *flags)
        expected = plain_results(bench.models / name)
        errors = [
            relative_error(
                our_results([*held, bench.program], bench.models / name, flags), expected
            )
            for held in ([], ["env", "STAGEWISE_MAX_ISA=scalar"])
        ]
        rows.append([name, *rate_cells(bench.best_rates(sides)), *[f"{e:.2%}" for e in errors]])
    header = ["bf16, requests a second", "Stagewise", "OpenVINO", "Ratio"]
    print_table([*header, "Error here", "Error with a dot product"], rows)


def int8(bench: Bench) -> None:
    rates = bench.best_rates(bench.all_sides("minilm_int8"))
    header = ["int8, requests a second", *side_names(), "Ratio"]
    print_table(header, [["minilm_int8", *rate_cells(rates)]])
    exact = plain_results(bench.models / "minilm")
    ours = our_results([bench.program], bench.models / "minilm_int8")
    theirs = plain_results(bench.models / "minilm_int8")
    print(
        f"\nFrom the float32 model, Stagewise is {relative_error(ours, exact):.1%} away and ONNX"
        f" Runtime {relative_error(theirs, exact):.1%}; from each other,"
        f" {relative_error(ours, theirs):.1%}"
    )


def forms(bench: Bench) -> None:
    """OpenVINO is left out where it cannot load a form."""
    rows = []
    for name in bench.chosen(FORMS):
        sides = bench.all_sides(name)
        trial = [str(word) for word in (*sides["openvino"], "--seconds", 0.01)]
        if subprocess.run(trial, capture_output=True, check=False).returncode != 0:
            del sides["openvino"], sides["openvino lone"]
        rates = bench.best_rates(sides)
        theirs = [f"{best_of(rates, peer):.1f}" if peer in rates else "refused" for peer in PEERS]
        folder = bench.models / name
        error = relative_error(our_results([bench.program], folder), plain_results(folder))
        cells = [f"{rates['stagewise']:.1f}", *theirs, f"{lead_of(rates):.2f}", f"{error:.3%}"]
        rows.append([name, *cells])
    print_table(["Requests a second", *side_names(), "Ratio", "From ONNX Runtime's result"], rows)


def forests(bench: Bench) -> None:
    """OpenVINO has no trees."""
    rows = []
    for name in bench.chosen(FORESTS):
        rates = bench.best_rates({"stagewise": bench.ours(name)} | bench.peer(PEERS[0], name))
        error = worst_error(bench.program, bench.models / name)
        rows.append([name, *rate_cells(rates), f"{error:.1%}"])
    print_table(["Requests a second", *side_names()[:2], "Ratio", "Of the tolerance"], rows)


def packed_memory(bench: Bench) -> None:
    rows = []
    for name in bench.chosen(["large_q4", "minilm_q4"]):
        sides = {
            "ours": bench.ours(name, "--in-flight", 1),
            "peer": bench.peer(PEERS[0], name)["onnxruntime lone"],
        }
        rounds = bench.measure(sides, seconds=0.5)
        peaks = [min(one["peak_rss_mb"] for one in rounds[side]) for side in sides]
        size = (bench.models / name / "model.onnx").stat().st_size / 2**20
        rows.append([name, *[f"{mib:.0f}" for mib in (size, *peaks)], f"{peaks[0] / size:.2f}"])
    print_table(["Peak memory, MiB", "The file", *side_names()[:2], "Ours over the file"], rows)


def avx2(bench: Bench) -> None:
    """ONNX Runtime cannot be held to an instruction set, nor can OpenVINO's MLAS kernels."""
    if "avx512f" not in Path("/proc/cpuinfo").read_text():
        print("\nThis processor has nothing beyond AVX2 to hold the sides back from")
        return
    rows = []
    for name in bench.chosen(GFLOP):
        sides = {"stagewise": bench.ours(name)} | bench.peer("openvino", name)
        held = {side: [*HELD_TO_AVX2, *command] for side, command in sides.items()}
        rows.append([name, *rate_cells(bench.best_rates(held))])
    print_table(["AVX2, requests a second", "Stagewise", "OpenVINO", "Ratio"], rows)


def start_up(bench: Bench) -> None:
    rows = []
    for name in bench.chosen(GFLOP):
        sides = {
            "usual": bench.ours(name, "--in-flight", 1),
            "low": bench.ours(name, "--in-flight", 1, "--low-memory"),
            "peer": bench.peer("onnxruntime", name)["onnxruntime lone"],
        }
        rounds = bench.measure(sides, seconds=0.5)
        cells = [
            ", ".join(f"{min(one[figure] for one in rounds[side]):.0f}" for side in sides)
            for figure in ("first_result_ms", "peak_rss_mb")
        ]
        rows.append([name, *cells])
    print_table(["Usual, low-memory, ONNX Runtime", "First result, ms", "Peak memory, MiB"], rows)


TABLES: dict[str, Callable[[Bench], None]] = {
    table.__name__: table
    for table in (float32, bfloat16, int8, forms, forests, packed_memory, avx2, start_up)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help="the build's bin folder")
    parser.add_argument("--models", type=Path, required=True, help="as export_models.py leaves it")
    parser.add_argument("--only", nargs="+", metavar="MODEL", default=[])
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--seconds", type=float, default=3, help="for each side in each round")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{CORES} cores of {next(iter(processor), 'a processor')}")
    for table in given.tables:
        TABLES[table](Bench(given.programs, given.models, given.seconds, given.rounds, given.only))


if __name__ == "__main__":
    main()
