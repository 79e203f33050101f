"""Runs every ONNX file of a folder that ONNX Runtime runs, and lists those where we differ.

A file's request is the .npz of its name if there is one, and otherwise seeded and random.
"""

import argparse
import multiprocessing
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from agreement import share_of_tolerance

Arrays = dict[str, Any]
TYPES = {"float": "float32", "double": "float64"}


def random_request(session: Any) -> Arrays:
    generator = np.random.default_rng(0)
    request = {}
    for port in session.get_inputs():
        name = port.type.removeprefix("tensor(").removesuffix(")")
        dtype = np.dtype(TYPES.get(name, name))
        shape = [size if isinstance(size, int) else 2 for size in port.shape]
        if np.prod(shape, dtype=float) > 1e7:
            raise MemoryError
        values = (
            generator.random(shape) + 0.1 if dtype.kind == "f" else generator.integers(0, 2, shape)
        )
        request[port.name] = np.asarray(values).astype(dtype)
    return request


def as_array(value: Any) -> Any:
    """The rows of ZipMap become its scores."""
    is_zipped = isinstance(value, list) and value and isinstance(value[0], dict)
    return np.array([list(row.values()) for row in value], np.float32) if is_zipped else value


def agree(actual: Any, expected: Any) -> bool:
    if expected.dtype.kind == "O":
        return bool(actual.tolist() == expected.tolist())
    if expected.dtype == np.float16 == actual.dtype and actual.shape == expected.shape:
        largest = np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max(initial=0)
        return bool(np.allclose(actual, expected, 2**-8, 2**-9 * float(largest), equal_nan=True))
    return share_of_tolerance(actual, expected) <= 1


def peer_results(file: Path) -> tuple[Arrays, Arrays]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    given = file.with_suffix(".npz")
    request = dict(np.load(given)) if given.exists() else random_request(session)
    values = map(as_array, session.run(None, request))
    return request, dict(zip((port.name for port in session.get_outputs()), values, strict=True))


def verdict_on(program: Path, file: Path, request: Arrays, expected: Arrays) -> tuple[str, str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savez(folder / "request.npz", **request)
        inputs = [folder / "request.npz"] if request else []
        command = [program, "run", file, *inputs, "-o", folder / "out"]
        ended = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False)
        if ended.returncode != 0:
            return "refused" if ended.returncode > 0 else "crashed", " ".join(ended.stderr.split())
        actual = np.load(next((folder / "out").iterdir()))
        arrays = {key: value for key, value in expected.items() if isinstance(value, np.ndarray)}
        wrong = [key for key in arrays if key not in actual or not agree(actual[key], arrays[key])]
    return ("differ", ", ".join(wrong)) if wrong else ("agree", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("folder", type=Path)
    given = parser.parse_args()
    counts: Counter[str] = Counter()
    # The peer runs in a process of its own, since some files end it or hang it.
    peer = multiprocessing.Pool(1)
    for file in sorted(given.folder.rglob("*.onnx")):
        try:
            request, expected = peer.apply_async(peer_results, [file]).get(3)
        except multiprocessing.TimeoutError:
            peer.terminate()
            peer = multiprocessing.Pool(1)
            continue
        except Exception:
            continue
        verdict, detail = verdict_on(given.program, file, request, expected)
        counts[verdict] += 1
        if verdict != "agree":
            print(f"{file.name}: {verdict}: {detail[-200:]}", flush=True)
    peer.terminate()
    print(f"{dict(counts)}: {counts['agree'] / counts.total():.1%} of {counts.total()} agree")


if __name__ == "__main__":
    main()
