"""Measures published forms, forests, memory and start-up beside the peers, for the docs."""

import argparse
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import export_forms
from agreement import our_results, plain_results, relative_error, worst_error
from rounds import (
    CORES,
    PEERS,
    Case,
    Figures,
    Sides,
    best_of,
    best_rates,
    machine,
    output_of,
    print_table,
    side_names,
)

# With their GFLOP: two operations for each multiply-add of the direct algorithm.
MODELS = {"resnet50": 8.17, "resnet18": 3.63, "mobilenet_v2": 0.60, "minilm": 2.87}
FORMS = ["minilm_int8", *(f"{name}_{form}" for name, form in export_forms.FORMS)]
FORESTS = [f"{name}_{batch}" for name in ("random_forest", "lightgbm") for batch in (1, 1000)]
HELD_TO_AVX2 = ["env", "STAGEWISE_MAX_ISA=avx2", "ONEDNN_MAX_CPU_ISA=AVX2"]


@dataclass
class Bench:
    program: Path
    models: Path
    seconds: float
    rounds: int
    only: list[str]

    def cases(self, names: Iterable[str]) -> list[tuple[str, Case]]:
        chosen = [name for name in names if not self.only or name in self.only]
        return [(name, Case.of(self.models / name)) for name in chosen]

    def best_rates(self, sides: Sides) -> Figures:
        return best_rates(sides, self.seconds, self.rounds)

    def least(self, sides: Sides, *figures: str) -> list[list[float]]:
        """For each figure and side, over rounds that each start a new process."""
        rounds = [
            [json.loads(output_of([*command, "--seconds", 0.3])) for command in sides.values()]
            for _ in range(self.rounds)
        ]
        by_side = list(zip(*rounds, strict=True))
        return [[min(one[figure] for one in own) for own in by_side] for figure in figures]


def rate_cells(rates: Figures, peers: Iterable[str] = PEERS) -> list[str]:
    theirs = [best_of(rates, peer) for peer in peers]
    cells = [f"{rate:.1f}" if rate else "refused" for rate in (rates["stagewise"], *theirs)]
    return [*cells, f"{rates['stagewise'] / max(theirs):.2f}"]


def limit(bench: Bench) -> None:
    rates, limits = {}, []
    for name, case in bench.cases(MODELS):
        limits.append(float(output_of([bench.program.with_name("fma_limit"), CORES])))
        rates[name] = bench.best_rates({"stagewise": case.ours(bench.program)})["stagewise"]
    rows = [[name, f"{rate * MODELS[name] / max(limits):.0%}"] for name, rate in rates.items()]
    print_table(["", f"Of the FMA limit, {max(limits, default=0):.0f} GFLOP/s"], rows)


def cuts(bench: Bench) -> None:
    for name, case in bench.cases(["resnet50"]):
        sides = {"whole": case.ours(bench.program), "cut": case.ours(bench.program, "--stages", 6)}
        rates = bench.best_rates(sides)
        print(f"\n{name} in 6 stages keeps {rates['cut'] / rates['whole']:.1%} of its rate")


def forms(bench: Bench) -> None:
    rows = []
    for name, case in bench.cases(FORMS):
        error = relative_error(our_results([bench.program], case), plain_results(case))
        rates = bench.best_rates(case.all_sides(bench.program))
        rows.append([name, *rate_cells(rates), f"{error:.3%}"])
    print_table(["Requests a second", *side_names(), "Ratio", "From ONNX Runtime's result"], rows)


def forests(bench: Bench) -> None:
    """OpenVINO has no trees."""
    rows = []
    for name, case in bench.cases(FORESTS):
        rates = bench.best_rates({"stagewise": case.ours(bench.program)} | case.peer(PEERS[0]))
        rows.append(
            [name, *rate_cells(rates, PEERS[:1]), f"{worst_error(bench.program, case):.1%}"]
        )
    print_table(["Requests a second", *side_names()[:2], "Ratio", "Of the tolerance"], rows)


def packed_memory(bench: Bench) -> None:
    rows = []
    for name, case in bench.cases(["large_q4", "minilm_q4"]):
        sides = {
            "ours": case.ours(bench.program, "--in-flight", 1),
            "peer": case.peer(PEERS[0])["onnxruntime lone"],
        }
        [peaks] = bench.least(sides, "peak_rss_mb")
        size = case.model.stat().st_size / 2**20
        rows.append([name, *[f"{mib:.0f}" for mib in (size, *peaks)], f"{peaks[0] / size:.2f}"])
    print_table(["Peak memory, MiB", "The file", *side_names()[:2], "Ours over the file"], rows)


def avx2(bench: Bench) -> None:
    """ONNX Runtime cannot be held to an instruction set, nor can OpenVINO's MLAS kernels."""
    if "avx512f" not in Path("/proc/cpuinfo").read_text():
        print("\nThis processor has nothing beyond AVX2 to hold the sides back from")
        return
    rows = []
    for name, case in bench.cases(MODELS):
        sides = {"stagewise": case.ours(bench.program)} | case.peer("openvino")
        held = {side: [*HELD_TO_AVX2, *command] for side, command in sides.items()}
        rows.append([name, *rate_cells(bench.best_rates(held), ["openvino"])])
    print_table(["AVX2, requests a second", "Stagewise", "OpenVINO", "Ratio"], rows)


def start_up(bench: Bench) -> None:
    rows = []
    for name, case in bench.cases(MODELS):
        sides = {
            "usual": case.ours(bench.program, "--in-flight", 1),
            "low": case.ours(bench.program, "--in-flight", 1, "--low-memory"),
            "peer": case.peer("onnxruntime")["onnxruntime lone"],
        }
        figures = bench.least(sides, "first_result_ms", "peak_rss_mb")
        rows.append([name, *[", ".join(f"{one:.0f}" for one in own) for own in figures]])
    print_table(["Usual, low-memory, ONNX Runtime", "First result, ms", "Peak memory, MiB"], rows)


TABLES: dict[str, Callable[[Bench], None]] = {
    table.__name__: table for table in (limit, forms, forests, packed_memory, avx2, start_up, cuts)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, required=True)
    parser.add_argument("--models", type=Path, required=True, help="as export_models.py leaves it")
    parser.add_argument("--only", nargs="+", metavar="MODEL", default=[])
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--seconds", type=float, default=1, help="for each side in each round")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    print(machine())
    for table in given.tables:
        TABLES[table](Bench(given.program, given.models, given.seconds, given.rounds, given.only))


if __name__ == "__main__":
    main()
