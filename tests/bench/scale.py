"""Measures how Stagewise copes with very large models, long graphs and many shapes."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from rounds import output_of, print_table

FLOAT = onnx.TensorProto.FLOAT


def save(path: Path, nodes: list[Any], shape: list[Any], weights: list[Any]) -> Path:
    """A model from "x" to the last node's output."""
    inputs = [helper.make_tensor_value_info("x", FLOAT, shape)]
    outputs = [helper.make_tensor_value_info(nodes[-1].output[0], FLOAT, None)]
    onnx.save(helper.make_model(helper.make_graph(nodes, "g", inputs, outputs, weights)), path)
    return path


def chain(types: list[str], others: list[list[str]]) -> list[Any]:
    names = ["x", *(f"t{number}" for number in range(len(types)))]
    return [
        helper.make_node(kind, [names[number], *others[number]], [names[number + 1]])
        for number, kind in enumerate(types)
    ]


def peak_mebibytes(command: list[object]) -> float:
    """From /proc while it runs, since the figure in its exit status starts at the parent's."""
    child = subprocess.Popen([str(word) for word in command], stderr=subprocess.DEVNULL)
    peak = 0.0
    while child.poll() is None:
        for line in Path(f"/proc/{child.pid}/status").read_text().splitlines():
            peak = float(line.split()[1]) / 1024 if line.startswith("VmHWM") else peak
    if child.returncode != 0:
        raise subprocess.CalledProcessError(child.returncode, child.args)
    return peak


def long_chains(program: Path, folder: Path) -> list[list[str]]:
    rows = []
    for count in (10_000, 100_000):
        nodes = chain(["Add", "Tanh", "Mul", "Neg"] * (count // 4), [["w"], []] * (count // 2))
        weights = [numpy_helper.from_array(np.ones(8, np.float32), "w")]
        model = save(folder / "chain.onnx", nodes, [1, 8], weights)
        command = [program, "bench", model, "--stages", 4, "--seconds", 0.01, "--json"]
        seconds = min(json.loads(output_of(command))["load_ms"] for _ in range(3)) / 1000
        rows.append([f"A chain of {count:,} operations", f"Loads in {seconds:.2f} s"])
    return rows


def many_sizes(program: Path, folder: Path) -> list[list[str]]:
    weights = [numpy_helper.from_array(np.ones((8, 1, 3, 3), np.float32), "w")]
    nodes = chain(["Conv", "ReduceSum"], [["w"], []])
    model = save(folder / "conv.onnx", nodes, [1, 1, "height", "width"], weights)
    rows = []
    # Both have as many files, whose list takes memory too.
    for label, sizes in (("one size", [9_999] * 10_000), ("different sizes", range(10_000))):
        (folder / label).mkdir()
        for number, size in enumerate(np.random.default_rng(0).permutation(sizes)):
            image = np.ones((1, 1, 3 + size // 100, 3 + size % 100), np.float32)
            np.save(folder / label / f"{number}.npy", image)
        peak = peak_mebibytes([program, "run", model, folder / label, "-o", folder / "sums.npy"])
        rows.append([f"A convolution on 10,000 inputs of {label}", f"{peak:.0f} MiB at most"])
    return rows


def large_weights(program: Path, folder: Path) -> list[list[str]]:
    """Products that each pass their input on, so that the result shows if any was misread."""
    side, layers = 8192, 10
    weights = []
    with (folder / "weights.bin").open("wb") as file:
        for number in range(layers):
            weight = onnx.TensorProto(name=f"w{number}", data_type=FLOAT, dims=[side, side])
            weight.data_location = onnx.TensorProto.EXTERNAL
            weight.external_data.add(key="location", value="weights.bin")
            weight.external_data.add(key="offset", value=str(file.tell()))
            np.eye(side, dtype=np.float32).tofile(file)
            weights.append(weight)
        os.fsync(file.fileno())
    nodes = chain(["MatMul"] * layers, [[weight.name] for weight in weights])
    model = save(folder / "large.onnx", nodes, [1, side], weights)
    values = np.arange(side, dtype=np.float32)[None]
    np.save(folder / "x.npy", values)
    peak = peak_mebibytes([program, "run", model, folder / "x.npy", "-o", folder / "y.npy"])
    np.testing.assert_array_equal(np.load(folder / "y.npy")[0], values)
    size = (folder / "weights.bin").stat().st_size / 2**20
    return [[f"{size:.0f} MiB of external weights", f"{peak:.0f} MiB at most"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    program = parser.parse_args().program
    rows = []
    for measure in (long_chains, many_sizes, large_weights):
        with tempfile.TemporaryDirectory() as folder:
            rows += measure(program, Path(folder))
    print_table(["Measure", "Result"], rows)


if __name__ == "__main__":
    main()
