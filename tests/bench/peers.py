"""Times one peer on one model, in a process of its own, and prints its rate as JSON."""

import argparse
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, Any]
Runner = Callable[[], object]


def onnxruntime_runners(model: Path, inputs: Arrays, cores: int, streams: int) -> list[Runner]:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores // streams
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return [partial(session.run, None, inputs)] * streams


def openvino_runners(model: Path, inputs: Arrays, cores: int, streams: int) -> list[Runner]:
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    # OpenVINO is faster with fixed shapes, and it is compared at its best.
    network.reshape({name: array.shape for name, array in inputs.items()})
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": cores,
        "NUM_STREAMS": streams,
        "PERFORMANCE_HINT": "LATENCY" if streams == 1 else "THROUGHPUT",
    }
    compiled = core.compile_model(network, "CPU", settings)
    return [
        partial(
            compiled.create_infer_request().infer, inputs, share_inputs=True, share_outputs=True
        )
        for _ in range(streams)
    ]


PEERS = {"onnxruntime": onnxruntime_runners, "openvino": openvino_runners}


def rate_of(seconds: float, run: Runner) -> float:
    start = time.perf_counter()
    count = 0
    while (elapsed := time.perf_counter() - start) < seconds:
        run()
        count += 1
    return count / elapsed


def throughput(runners: list[Runner], seconds: float) -> float:
    """Both peers release the interpreter's lock while they compute."""
    with ThreadPoolExecutor(len(runners)) as threads:
        return sum(threads.map(partial(rate_of, seconds), runners))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("model", type=Path)
    parser.add_argument("request", type=Path)
    parser.add_argument("--cores", type=int, required=True)
    parser.add_argument("--streams", type=int, required=True, help="requests in flight")
    parser.add_argument("--seconds", type=float, required=True)
    arguments = parser.parse_args()

    inputs = dict(np.load(arguments.request))
    runners = PEERS[arguments.peer](arguments.model, inputs, arguments.cores, arguments.streams)
    throughput(runners, min(arguments.seconds / 4, 1))
    print(json.dumps({"throughput": throughput(runners, arguments.seconds)}))


if __name__ == "__main__":
    main()
