"""Times one peer on one model, in a process of its own, and prints its figures as JSON."""

import argparse
import importlib
import json
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, Any]
Runner = Callable[[], object]


@dataclass
class Job:
    model: Path
    inputs: Arrays
    cores: int
    streams: int
    precision: str


def onnxruntime_runners(job: Job) -> list[Runner]:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.cores // job.streams
    session = onnxruntime.InferenceSession(job.model, options, providers=["CPUExecutionProvider"])
    return [partial(session.run, None, job.inputs)] * job.streams


def openvino_runners(job: Job) -> list[Runner]:
    import openvino

    core = openvino.Core()
    network = core.read_model(job.model)
    # OpenVINO is faster with fixed shapes, and it is compared at its best.
    network.reshape({name: array.shape for name, array in job.inputs.items()})
    settings = {
        "INFERENCE_PRECISION_HINT": job.precision,
        "INFERENCE_NUM_THREADS": job.cores,
        "NUM_STREAMS": job.streams,
        "PERFORMANCE_HINT": "LATENCY" if job.streams == 1 else "THROUGHPUT",
    }
    compiled = core.compile_model(network, "CPU", settings)
    return [
        partial(
            compiled.create_infer_request().infer, job.inputs, share_inputs=True, share_outputs=True
        )
        for _ in range(job.streams)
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


def memory_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("model", type=Path)
    parser.add_argument("request", type=Path)
    parser.add_argument("--cores", type=int, required=True)
    parser.add_argument("--streams", type=int, required=True, help="requests in flight")
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--precision", default="f32", help="only OpenVINO has another")
    parser.add_argument("--again", action="store_true", help="once more for each line of input")
    arguments = parser.parse_args()

    inputs = dict(np.load(arguments.request))
    job = Job(arguments.model, inputs, arguments.cores, arguments.streams, arguments.precision)
    # Importing OpenVINO sends a usage report if it finds this package.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    python_mib = memory_mib("VmRSS")
    importlib.import_module(arguments.peer)
    start = time.perf_counter()
    runners = PEERS[arguments.peer](job)
    runners[0]()
    figures = {"first_result_ms": 1000 * (time.perf_counter() - start)}
    throughput(runners, min(arguments.seconds / 4, 1))
    figures["throughput"] = throughput(runners, arguments.seconds)
    figures["peak_rss_mb"] = memory_mib("VmHWM") - python_mib
    print(json.dumps(figures), flush=True)
    while arguments.again and sys.stdin.readline():
        print(json.dumps({"throughput": throughput(runners, arguments.seconds)}), flush=True)


if __name__ == "__main__":
    main()
