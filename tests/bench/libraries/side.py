"""side.py LIBRARY RUNTIME SETTING SECONDS FOLDER RESULT_FILE

Runs one library on one runtime, saves its first results, and prints its shortest call's seconds.
SETTING is "own" for the library's, a number of threads, or "unoptimised".
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from tasks import TASKS


def refuse_network(event: str, _: tuple[Any, ...]) -> None:
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise RuntimeError("the library tried to use the network, though its models are here")


def use_stagewise(setting: str) -> None:
    import stagewise

    if setting == "own":
        stagewise.install_as_onnxruntime()
    else:
        stagewise.install_as_onnxruntime(threads=int(setting))


def use_onnxruntime(setting: str) -> None:
    import onnxruntime

    start = onnxruntime.InferenceSession.__init__

    def start_with_setting(self: Any, model: Any, sess_options: Any = None, **rest: Any) -> None:
        options = sess_options or onnxruntime.SessionOptions()
        if setting == "unoptimised":
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        else:
            options.intra_op_num_threads = int(setting)
            options.enable_cpu_mem_arena = True
        start(self, model, options, **rest)

    if setting != "own":
        onnxruntime.InferenceSession.__init__ = start_with_setting


def main(library: str, runtime: str, setting: str, seconds: str, folder: str, file: str) -> None:
    sys.addaudithook(refuse_network)
    (use_stagewise if runtime == "stagewise" else use_onnxruntime)(setting)
    call = TASKS[library](Path(folder))
    np.savez(file, **call())
    has_real = "onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text()
    assert has_real == (runtime == "onnxruntime")

    times: list[float] = []
    while float(seconds) > 0 and (len(times) < 2 or sum(times) < float(seconds)):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    print(min(times, default=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
