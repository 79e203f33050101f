"""Times a chain of Python functions as stages, beside a thread and a queue for each function."""

import itertools
import sys
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any

import numpy as np
import stagewise
from race import race
from rounds import print_table

GIVEN = np.zeros(1024, np.float32)
STAGES = 8
COUNT = 4000


def add_one(x: Any) -> Any:
    return x + 1


def our_chain(in_flight: int) -> stagewise.Pipeline:
    builder, source = stagewise.Builder().input("x"), "x"
    for stage in range(STAGES):
        module = stagewise.Module.function(add_one, {"x": "float32"}, {"y": "float32"})
        builder.add(f"s{stage}", module, x=source)
        source = f"s{stage}.y"
    return builder.output("y", source).build(in_flight=in_flight)


def run_ours(pipeline: stagewise.Pipeline) -> Any:
    return list(pipeline.map(itertools.repeat({"x": GIVEN}, COUNT)))[-1]["y"]


def run_threads(in_flight: int) -> Any:
    queues: list[SimpleQueue[Any]] = [SimpleQueue() for _ in range(STAGES + 1)]

    def relay(take: Callable[[], Any], give: Callable[[Any], None]) -> None:
        for _ in range(COUNT):
            give(add_one(take()))

    for source, target in itertools.pairwise(queues):
        Thread(target=relay, args=(source.get, target.put)).start()
    for number in range(COUNT):
        if number >= in_flight:
            queues[-1].get()
        queues[0].put(GIVEN)
    return [queues[-1].get() for _ in range(in_flight)][-1]


def main() -> None:
    rows = []
    for in_flight in (1, 32):
        with our_chain(in_flight) as pipeline:
            (ours, theirs), results = race(
                partial(run_ours, pipeline), partial(run_threads, in_flight)
            )
        if not all(np.array_equal(result, GIVEN + STAGES) for result in results):
            sys.exit("a result is wrong")
        rates = [f"{COUNT / seconds:.0f}" for seconds in (ours, theirs)]
        rows.append([f"{in_flight} in flight", *rates, f"{theirs / ours:.2f}"])
    print_table(["Requests a second", "Stagewise", "Threads and queues", "Ratio"], rows)


if __name__ == "__main__":
    main()
