"""Checks Stagewise's results against ONNX Runtime's, with that one's optimisations off."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from rounds import Case

# By request and output.
Results = dict[tuple[str, str], Any]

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


def plain_results(case: Case) -> Results:
    session = plain_session(case.model)
    names = [output.name for output in session.get_outputs()]
    return {
        (request.name, name): array
        for request in sorted(case.requests.iterdir())
        for name, array in zip(names, session.run(names, dict(np.load(request))), strict=True)
    }


def our_results(program: Sequence[object], case: Case, flags: Sequence[str] = ()) -> Results:
    with tempfile.TemporaryDirectory() as results:
        command = [*program, "run", case.model, case.requests, "-o", results]
        subprocess.run([*map(str, command), *flags], check=True, capture_output=True)
        return {
            (file.name, name): array
            for file in Path(results).iterdir()
            for name, array in np.load(file).items()
        }


def relative_error(actual: Results, expected: Results) -> float:
    """The norm of the difference over that of the expected array, for the worst one."""
    return max(
        float(np.linalg.norm(actual[key] - array) / np.linalg.norm(array))
        for key, array in expected.items()
    )


def worst_error(program: Path, case: Case, ways: Sequence[list[str]] = WAYS) -> float:
    """Over every request and every way of running it, as a share of the tolerance."""
    expected = plain_results(case)
    errors: list[float] = []
    for way in ways:
        actual = our_results([program], case, way)
        errors += [share_of_tolerance(actual[key], array) for key, array in expected.items()]
    return max(errors)
