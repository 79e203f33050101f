"""How the server bears overload, changes and losses."""

import asyncio
import json
import resource
import shutil
import tempfile
import threading
import time
from argparse import Namespace
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import Server, Triton, Worker, wait_until
from rates import bench
from tritonclient.utils import InferenceServerException, triton_to_np_dtype


def ones_for(server: Server) -> dict[str, Any]:
    inputs = json.loads(server.fetch("/v2/models/model").text)["inputs"]
    return {
        one["name"]: np.ones(np.abs(one["shape"]), triton_to_np_dtype(one["datatype"]))
        for one in inputs
    }


def footprint(server: Server) -> str:
    memory = server.metric("process_resident_memory_bytes") / 2**20
    threads, files = server.metric("process_threads"), server.metric("process_open_fds")
    return f"{memory:.0f} MiB, {threads:.0f} threads, {files:.0f} descriptors"


class Flood:
    """Sends one request at a fixed rate, whether or not earlier ones have been answered."""

    def __init__(self, server: Server) -> None:
        with Triton(server, "http") as triton:
            body, size = triton.client.generate_request_body(triton.inputs(ones_for(server)))
        head = f"POST /v2/models/model/infer HTTP/1.1\r\nContent-Length: {len(body)}\r\n"
        self.request = f"{head}Inference-Header-Content-Length: {size}\r\n\r\n".encode() + body
        self.address = server.http.split(":")
        self.free: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []
        self.times: dict[str, list[float]] = {}

    async def send(self) -> None:
        start = time.monotonic()
        try:
            reader, writer = (
                self.free.pop() if self.free else await asyncio.open_connection(*self.address)
            )
            writer.write(self.request)
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            await reader.readexactly(int(head.split("Content-Length: ")[1].split()[0]))
            status = head.split()[1]
            writer.close() if "Connection: close" in head else self.free.append((reader, writer))
        except (OSError, EOFError) as error:
            status = type(error).__name__
        self.times.setdefault(status, []).append(time.monotonic() - start)

    async def run(self, rate: float, seconds: float) -> None:
        start = time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            for number in range(int(rate * seconds)):
                await asyncio.sleep(max(start + number / rate - time.monotonic(), 0))
                tasks.create_task(self.send())
        for _, writer in self.free:
            writer.close()


def overload(arguments: Namespace) -> None:
    """Ten times the requests that it can serve, beside 1,000 idle connections."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    rate = 10 * bench(arguments.model)["throughput"]
    with closing(Server(f"model={arguments.model}")) as server, ExitStack() as idle:
        print(f"loaded: {footprint(server)}")
        for _ in range(1000):
            idle.enter_context(server.connect())
        print(f"with the idle connections: {footprint(server)}")
        flood, start = Flood(server), time.monotonic()
        sender = threading.Thread(target=asyncio.run, args=[flood.run(rate, arguments.seconds)])
        sender.start()
        while sender.is_alive():
            sender.join(arguments.seconds / 10)
            print(f"after {time.monotonic() - start:.0f} s: {footprint(server)}", flush=True)
    print(f"{rate:.0f} requests a second")
    for status, times in flood.times.items():
        print(f"{status}: {len(times)}, p99 {np.quantile(times, 0.99):.3f} s")


def changes(arguments: Namespace) -> None:
    """100 new versions, and 20 workers killed and started again, under both protocols' load."""

    def ask(protocol: str) -> Counter[str]:
        seen: Counter[str] = Counter()
        with Triton(server, protocol) as triton:
            while not done.is_set():
                try:
                    result = triton.infer("model", inputs)
                    is_right = np.allclose(result.as_numpy(output), expected, rtol=1e-3, atol=1e-5)
                    seen["right" if is_right else "wrong"] += 1
                except InferenceServerException as error:
                    seen[str(error)] += 1
        return seen

    def publish(version: int) -> None:
        (repository / f"model/{version}").mkdir(parents=True)
        shutil.copy(arguments.model, repository / f"model/{version}/model.onnx")

    def is_served(version: int) -> bool:
        return bool(server.fetch(f"/v2/models/model/versions/{version}").status == 200)

    done = threading.Event()
    with ExitStack() as stack:
        repository = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workers = [stack.enter_context(closing(Worker())) for _ in range(3)]
        publish(1)
        words = "--repository", repository, "--poll=0.1", "--stages=2"
        addresses = ",".join(worker.address for worker in workers)
        server = stack.enter_context(closing(Server(*words, "--workers", addresses)))
        inputs = ones_for(server)
        with Triton(server, "http") as triton:
            first = triton.infer("model", inputs)
        output = first.get_response()["outputs"][0]["name"]
        expected = first.as_numpy(output)
        threads = stack.enter_context(ThreadPoolExecutor(4))
        stack.callback(done.set)
        clients = [threads.submit(ask, protocol) for protocol in ("http", "grpc") * 2]
        random = np.random.default_rng(0)
        for version in range(2, 102):
            publish(version)
            if version % 5 == 0:  # Before, while or after the version loads.
                time.sleep(random.uniform(0, 0.4))
                place = random.integers(len(workers))
                workers[place].kill()
                workers[place] = stack.enter_context(closing(Worker(listen=workers[place].address)))
            wait_until(partial(is_served, version))
            if version % 20 == 1:
                print(f"version {version}: {footprint(server)}", flush=True)
        done.set()
        print(dict(sum((client.result() for client in clients), Counter[str]())))
