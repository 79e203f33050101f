"""Checks Stagewise's results against ONNX Runtime's, with that one's optimisations off."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

WAYS = (["--stages", "1"], ["--stages", "3"], ["--stages", "3", "--executor", "linear"])


def share_of_tolerance(actual: Any, expected: Any) -> float:
    """The largest error, where 1 is the most that a right result may have."""
    if actual.dtype != expected.dtype or actual.shape != expected.shape:
        return np.inf
    if expected.dtype.kind != "f":
        return 0 if np.array_equal(actual, expected) else np.inf
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return np.inf
    size = np.abs(expected[finite])
    tolerance = 1e-3 * size + 1e-4 * size.max(initial=0) + 1e-6
    shares = np.abs(actual[finite] - expected[finite]) / tolerance
    return float(np.nan_to_num(shares, nan=np.inf).max(initial=0))


def plain_session(model: Path) -> Any:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options)


def worst_error(program: Path, folder: Path, ways: Sequence[list[str]] = WAYS) -> float:
    """Over every request of the folder and every way of running it, as a share of the tolerance."""
    session = plain_session(folder / "model.onnx")
    names = [output.name for output in session.get_outputs()]
    expected = {
        request.name: session.run(names, dict(np.load(request)))
        for request in (folder / "requests").iterdir()
    }

    errors: list[float] = []
    for way in ways:
        with tempfile.TemporaryDirectory() as results:
            command = [program, "run", folder / "model.onnx", folder / "requests", "-o", results]
            subprocess.run([*map(str, command), *way], check=True, capture_output=True)
            for request, outputs in expected.items():
                actual = np.load(Path(results) / request)
                errors += map(share_of_tolerance, [actual[name] for name in names], outputs)
    return max(errors)
