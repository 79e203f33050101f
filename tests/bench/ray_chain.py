"""Times a chain of stages that add 1, on two processes in turn, beside Ray's Compiled Graphs."""

import itertools
import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import stagewise
from rounds import print_table
from onnx import TensorProto, helper

GIVEN = np.zeros(1024, np.float32)
IN_FLIGHT = 32
COUNT = 2000
ROUNDS = 3

# Runs COUNT requests with so many in flight, and gives the last result.
Chain = Callable[[int], Any]


def adding_model() -> bytes:
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, GIVEN.shape) for name in "xy"]
    one = helper.make_tensor("one", TensorProto.FLOAT, [], [1])
    graph = helper.make_graph(
        [helper.make_node("Add", ["x", "one"], ["y"])], "add", ports[:1], ports[1:], [one]
    )
    return bytes(helper.make_model(graph).SerializeToString())


@contextmanager
def worker() -> Iterator[str]:
    words = ["worker", "--listen", "127.0.0.1:0", "--threads", "1", "--cache-size", "0"]
    command = [sys.executable, "-m", "stagewise", *words]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            yield next(process.stdout or iter(())).split()[2]
        finally:
            process.kill()


@contextmanager
def our_chain(stages: int) -> Iterator[Chain]:
    builder, source = stagewise.Builder().input("x"), "x"
    for stage in range(stages):
        builder.add(
            f"s{stage}", stagewise.Module.model(adding_model(), workers=[str(stage % 2)]), x=source
        )
        source = f"s{stage}.y"
    with ExitStack() as stack:
        workers = [stack.enter_context(worker()) for _ in range(2)]
        pipeline = stack.enter_context(
            builder.output("y", source).build(workers=workers, in_flight=IN_FLIGHT)
        )

        def run(in_flight: int) -> Any:
            requests = itertools.repeat({"x": GIVEN}, COUNT)
            results = map(pipeline.run, requests) if in_flight == 1 else pipeline.map(requests)
            return deque(results, 1)[0]["y"]

        yield run


@contextmanager
def their_chain(stages: int) -> Iterator[Chain]:
    # Ray is kept to the loopback address. Its dashboard process is never started, since that asks
    # the clouds' metadata services where it is, even with usage reports off.
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    import ray
    from ray._private.node import Node
    from ray.dag import InputNode

    if not hasattr(Node, "start_api_server"):
        sys.exit("this release of Ray starts its dashboard in another way")
    Node.start_api_server = lambda *_, **__: None

    class Adder:
        def add(self, x: Any) -> Any:
            return x + 1

    ray.init(
        "local",
        num_cpus=2,
        num_gpus=0,
        resources={"TPU": 0},
        include_dashboard=False,
        logging_level="ERROR",
    )
    try:
        actors = [ray.remote(Adder).remote() for _ in range(2)]
        with InputNode() as node:
            for stage in range(stages):
                node = actors[stage % 2].add.bind(node)
        graph = node.experimental_compile(_max_inflight_executions=IN_FLIGHT)

        def run(in_flight: int) -> Any:
            waiting: deque[Any] = deque()
            for _ in range(COUNT):
                if len(waiting) == in_flight:
                    waiting.popleft().get()
                waiting.append(graph.execute(GIVEN))
            return [reference.get().copy() for reference in waiting][-1]

        yield run
        graph.teardown()
    finally:
        ray.shutdown()


def main() -> None:
    rows = []
    for stages in (2, 8):
        rates = np.zeros((2, 2))
        # Each side is up only for its own turn, since one that spins would slow the other.
        for _, (side, open_chain) in itertools.product(
            range(ROUNDS), enumerate((our_chain, their_chain))
        ):
            with open_chain(stages) as chain:
                chain(IN_FLIGHT)
                for way, in_flight in enumerate((1, IN_FLIGHT)):
                    start = time.perf_counter()
                    if not np.array_equal(chain(in_flight), GIVEN + stages):
                        sys.exit(f"{open_chain.__name__} gave a wrong result")
                    rates[way, side] = max(rates[way, side], COUNT / (time.perf_counter() - start))
        for in_flight, (ours, theirs) in zip((1, IN_FLIGHT), rates, strict=True):
            rows.append(
                [
                    f"{stages} stages, {in_flight} in flight",
                    f"{ours:.0f}",
                    f"{theirs:.0f}",
                    f"{ours / theirs:.2f}",
                ]
            )
    print_table(["Requests a second", "Stagewise", "Ray", "Ratio"], rows)


if __name__ == "__main__":
    main()
