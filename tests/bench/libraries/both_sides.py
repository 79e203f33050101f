"""Compares libraries on ONNX Runtime and on Stagewise: first their results, then their speed."""

import argparse
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from material import prepare
from numpy.typing import NDArray
from tasks import TASKS

RUNTIMES = ("onnxruntime", "stagewise")
CORES = len(os.sched_getaffinity(0))
SETTINGS = list(dict.fromkeys(["own", "1", str(CORES)]))
ROUNDS = 3
SECONDS = 1.5
# For scores, samples and unit vectors, which are all within 1.
TOLERANCE = 1e-3


def run_side(
    folder: Path, library: str, runtime: str, setting: str = "own", seconds: float = 0
) -> tuple[dict[str, NDArray[Any]], float]:
    file = folder / "results.npz"
    words = [Path(__file__).with_name("side.py"), library, runtime, setting, seconds, folder, file]
    output = subprocess.check_output([sys.executable, "-W", "ignore", *map(str, words)], text=True)
    with np.load(file) as results:
        return dict(results), float(output.split()[-1])


def spectral_distance(ours: NDArray[Any], theirs: NDArray[Any]) -> float:
    """Of the magnitudes in short windows, relative to their norm, so that phases do not count."""
    from scipy.signal import stft

    one, other = (np.abs(stft(waveform, nperseg=512)[2]) for waveform in (ours, theirs))
    return float(np.linalg.norm(one - other) / np.linalg.norm(other))


def compare(folder: Path, library: str) -> tuple[bool, str]:
    theirs, ours = (run_side(folder, library, runtime)[0] for runtime in RUNTIMES)
    verdicts = []
    for name, expected in theirs.items():
        if ours[name].shape != expected.shape:
            verdicts.append((False, f"{name} of shape {ours[name].shape}, not {expected.shape}"))
        elif name == "waveform":
            # Kokoro's phases turn on rounding errors, so ONNX Runtime also differs from itself.
            plain = run_side(folder, library, "onnxruntime", "unoptimised")[0][name]
            distance, own = (spectral_distance(one, expected) for one in (ours[name], plain))
            text = f"spectra {distance:.1%} apart; ONNX Runtime, unoptimised, {own:.1%}"
            verdicts.append((distance <= 2 * own, f"the same length, {text}"))
        elif expected.dtype.kind == "f":
            distance = float(np.abs(ours[name] - expected).max())
            verdicts.append((distance <= TOLERANCE, f"{name} within {distance:.0e}"))
        else:
            is_same = np.array_equal(ours[name], expected)
            verdicts.append((is_same, f"{'the same' if is_same else 'other'} {name}"))
    return all(agrees for agrees, _ in verdicts), ", ".join(text for _, text in verdicts)


def time_cells(folder: Path, library: str) -> list[str]:
    best = {(runtime, setting): float("inf") for setting in SETTINGS for runtime in RUNTIMES}
    for _ in range(ROUNDS):
        for side in best:
            best[side] = min(best[side], run_side(folder, library, *side, SECONDS)[1])
    own = [best[runtime, "own"] for runtime in RUNTIMES]
    tuned = [min(best[runtime, setting] for setting in SETTINGS) for runtime in RUNTIMES]
    return [
        cell
        for theirs, ours in (own, tuned)
        for cell in (f"{1000 * theirs:.1f}", f"{1000 * ours:.1f}", f"{theirs / ours:.2f}")
    ]


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where models and inputs are kept")
    parser.add_argument("libraries", nargs="*", help=f"some of {', '.join(TASKS)}")
    parser.add_argument("--check", action="store_true", help="compare the results only")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.libraries) - TASKS.keys():
        parser.error(f"there is no task for {min(unknown)}")
    libraries = arguments.libraries or list(TASKS)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    prepare(arguments.folder)

    print(f"Beside ONNX Runtime {version('onnxruntime')}, on {CORES} cores\n")
    print_row("Library", "Matches", "Results")
    print_row(*["---"] * 3)
    mismatches = 0
    for library in libraries:
        agrees, text = compare(arguments.folder, library)
        mismatches += not agrees
        print_row(f"{library} {version(library)}", "yes" if agrees else "NO", text)
    if not arguments.check:
        print()
        columns = ["Stagewise", "Speed-up"]
        print_row("ms a task", "ONNX Runtime as set", *columns, "ONNX Runtime at best", *columns)
        print_row(*["---"] * 7)
        for library in libraries:
            print_row(library, *time_cells(arguments.folder, library))
    return 1 if mismatches else 0


if __name__ == "__main__":
    sys.exit(main())
