"""Checks the runtime graph and the measuring planner against real runs, and times them."""

import argparse
import json
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from compare import MODELS
from onnx import numpy_helper
from rounds import Case, output_of, print_table
from scale import chain, save

EQUAL_HOSTS = "{box: {count: 64, memory: 8 MiB}}"
UNEQUAL_HOSTS = json.dumps(
    {
        f"box{n}": {"speed": 1 + n % 5, "memory": f"{4 + n % 7} MiB", "link": f"{1 + n % 3} Gbit/s"}
        for n in range(64)
    }
)


@dataclass
class Bench:
    program: Path
    models: Path
    scratch: Path
    seconds: float
    rounds: int

    def run(self, command: str, name: str, *words: object, seconds: float | None = None) -> Any:
        files = Case.of(self.models / name).files()
        timing = ["--seconds", seconds or self.seconds, "--json"]
        return json.loads(output_of([self.program, command, *files, *timing, *words]))

    def report(self, name: str, *words: object, seconds: float | None = None) -> Any:
        file = self.scratch / "report.json"
        self.run("bench", name, "--report", file, *words, seconds=seconds)
        return json.loads(file.read_text())


def traced_layers(bench: Bench, name: str) -> list[str]:
    report = bench.report(name, "--stages", 3, seconds=0.1)
    in_nodes = {layer for node in report["nodes"] for layer in node["original_names"]}
    removed = {layer["name"] for layer in report["optimised_out"]}
    graph = onnx.load(bench.models / name / "model.onnx", load_external_data=False).graph
    if lost := {node.name for node in graph.node} - in_nodes - removed:
        raise SystemExit(f"{name}: the report does not account for {sorted(lost)}")
    counts = [len(graph.node), len(in_nodes), len(report["nodes"]), len(removed)]
    return [name, *map(str, counts)]


def balance(bench: Bench, name: str, stages: int) -> list[str]:
    """Each round plans afresh and then runs that plan. The figures are the rounds' medians."""
    plan = bench.scratch / "plan.json"
    figures = []
    for _ in range(bench.rounds):
        planned = bench.run("plan", name, "--measure", "--stages", stages, "-o", plan)["stages"]
        predicted = np.array([stage["predicted_ms"] for stage in planned])
        ran = bench.report(name, "--plan", plan)["stages"]
        measured = np.array([stage["time_us"] / 1000 for stage in ran])
        errors = predicted / measured
        in_shares = errors * measured.sum() / predicted.sum()
        figures.append(
            [measured.max() / measured.mean() - 1, *abs(np.array([errors, in_shares]) - 1).max(1)]
        )
    worst = np.max(figures, 0)
    cells = [
        f"{mid:.1%} ({top:.1%})" for mid, top in zip(np.median(figures, 0), worst, strict=True)
    ]
    return [f"{name}, {stages} stages", *cells]


def planning_time(bench: Bench, hosts: str, *words: object) -> str:
    """All of the command, with its loads of the model and a very short measurement."""
    weights = [numpy_helper.from_array(np.eye(64, dtype=np.float32), "w")]
    model = save(
        bench.scratch / "long.onnx", chain(["MatMul"] * 10_000, [["w"]] * 10_000), [1, 64], weights
    )
    file = bench.scratch / "hosts.yaml"
    file.write_text(f"stagewise: 1\nhosts: {hosts}\n")
    start = time.perf_counter()
    command = [bench.program, "plan", model, "--measure", "--seconds", 0.01, "--hosts", file]
    plan = json.loads(output_of([*command, "--json", *words]))
    return f"{time.perf_counter() - start:.1f} s, for {len(plan['stages'])} stages"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, required=True)
    parser.add_argument("--models", type=Path, required=True, help="as export_models.py leaves it")
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(given.program, given.models, Path(scratch), given.seconds, given.rounds)
        print_table(
            ["Model", "Layers", "In nodes", "Nodes", "Optimised out"],
            [traced_layers(bench, name) for name in MODELS],
        )
        print_table(
            ["Plan", "Slowest stage over the mean", "Error in a stage's time", "In its share"],
            [
                balance(bench, name, stages)
                for name in ("resnet50", "minilm")
                for stages in (2, 4, 8)
            ],
        )
        rows = [
            ["10,000 operations for 64 equal hosts", planning_time(bench, EQUAL_HOSTS)],
            ["For 64 unequal hosts", planning_time(bench, UNEQUAL_HOSTS)],
            ["For those, in 32 stages", planning_time(bench, UNEQUAL_HOSTS, "--stages", 32)],
        ]
        print_table(["Measure", "Result"], rows)


if __name__ == "__main__":
    main()
