"""Times Python code in alternating rounds, and runs ONNX Runtime in the ways that a program may."""

import itertools
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime
from rounds import CORES

ROUNDS = 3
Side = Callable[[], Any]


def race(*sides: Side) -> tuple[list[float], list[Any]]:
    """Each side's best seconds, and its result."""
    best, results = [float("inf")] * len(sides), [None] * len(sides)
    for _, (place, side) in itertools.product(range(ROUNDS), enumerate(sides)):
        start = time.perf_counter()
        results[place] = side()
        best[place] = min(best[place], time.perf_counter() - start)
    return best, results


def loops(work: Callable[..., Any], items: Iterable[Any], *models: Path) -> list[Side]:
    """`work(*sessions, item)` for each item: in turn on all cores, and in a thread a core."""
    onnxruntime.disable_telemetry_events()

    def loop(threads: int) -> Side:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = CORES // threads
        sessions = [onnxruntime.InferenceSession(model, options) for model in models]

        def run() -> list[Any]:
            with ThreadPoolExecutor(threads) as pool:
                return list(pool.map(partial(work, *sessions), items))

        return run

    return [loop(1), loop(CORES)]
