"""How fast the server is, beside `stagewise bench` or a peer. The sides take turns."""

import json
import os
import subprocess
import sys
import threading
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import openai
import tritonclient.http
from harness import PROGRAM, Server, perf_analyzer
from tritonclient.utils import triton_to_np_dtype

CORES = len(os.sched_getaffinity(0))


def processor_seconds(process: int) -> float:
    """With that of its children, which is where Triton's Python backend runs."""
    ticks = 0
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # The process may have ended.
            fields = file.read_text().rpartition(")")[2].split()
            if str(process) in (file.parent.name, fields[1]):
                ticks += int(fields[11]) + int(fields[12])
    return ticks / os.sysconf("SC_CLK_TCK")


def bench(*words: object) -> Any:
    return json.loads(subprocess.check_output([PROGRAM, "bench", "--json", *map(str, words)]))


class Target(NamedTuple):
    process: int
    http: str
    grpc: str


class Load(NamedTuple):
    rate: float
    # Processor time for each second.
    server_cores: float
    client_cores: float


def sample_inputs(target: Target) -> TemporaryDirectory[str]:
    """Like those of `stagewise bench`. perf_analyzer's own are random bytes, and so hold NaNs."""
    folder = TemporaryDirectory()
    with tritonclient.http.InferenceServerClient(target.http) as client:
        for one in client.get_model_metadata("model")["inputs"]:
            values = np.random.default_rng(0).normal(size=np.abs(one["shape"]))
            values.astype(triton_to_np_dtype(one["datatype"])).tofile(
                Path(folder.name, one["name"])
            )
    return folder


def apply_load(target: Target, protocol: str, clients: int, seconds: float) -> Load:
    """perf_analyzer sends, and the server's statistics count."""

    def sample() -> Any:
        with tritonclient.http.InferenceServerClient(target.http) as client:
            (model,) = client.get_inference_statistics("model")["model_stats"]
        times = processor_seconds(target.process), processor_seconds(analyzer.pid)
        return np.array([model["inference_stats"]["success"]["count"], *times, time.monotonic()])

    words = ["-m", "model", "-i", protocol]
    words += ["-u", getattr(target, protocol), f"--concurrency-range={clients}", "-p", "3600000"]
    with (
        sample_inputs(target) as folder,
        perf_analyzer(*words, "--input-data", folder, stdout=subprocess.DEVNULL) as analyzer,
    ):
        try:
            time.sleep(1)
            before = sample()
            time.sleep(seconds)
            *counts, passed = sample() - before
        finally:
            analyzer.kill()
    return Load(*(count / passed for count in counts))


def throughput(arguments: Namespace) -> None:
    """Requests a second over binary HTTP and gRPC, as a share of `stagewise bench`'s."""
    alone: list[float] = []
    loads: dict[str, list[Load]] = {"http": [], "grpc": []}
    with closing(Server(f"model={arguments.model}")) as server:
        target = Target(server.process.pid, server.http, server.grpc)
        for _ in range(arguments.rounds):
            alone.append(bench(arguments.model, "--seconds", arguments.seconds)["throughput"])
            for protocol, rounds in loads.items():
                rounds.append(apply_load(target, protocol, 4 * CORES, arguments.seconds))
    print(f"bench: {max(alone):.1f}/s")
    for protocol, rounds in loads.items():
        best = max(rounds)
        share = best.rate / max(alone)
        fair = share / (1 - best.client_cores / CORES)
        print(
            f"{protocol}: {best.rate:.1f}/s, {share:.1%}; {fair:.1%}"
            f" allowing for the client's {best.client_cores:.3f} cores"
        )


def processor(arguments: Namespace) -> None:
    """The server's processor time for each request, with 1 client and with 16."""
    with closing(Server(f"model={arguments.model}")) as server:
        targets = {"stagewise": Target(server.process.pid, server.http, server.grpc)}
        if arguments.peer:
            targets["peer"] = Target(int(arguments.peer[0]), *arguments.peer[1:])
        for protocol in ("http", "grpc"):
            for clients in (1, 16):
                least = dict.fromkeys(targets, np.inf)
                for name, target in [*targets.items()] * arguments.rounds:
                    load = apply_load(target, protocol, clients, arguments.seconds)
                    least[name] = min(least[name], 1e6 * load.server_cores / load.rate)
                times = ", ".join(f"{name} {one:.0f} µs" for name, one in least.items())
                ratio = f"; {least['stagewise'] / least['peer']:.2f}" if arguments.peer else ""
                print(f"{protocol}, {clients} at once: {times}{ratio}", flush=True)


def connect(server: Server) -> openai.OpenAI:
    return openai.OpenAI(base_url=f"http://{server.http}/v1", api_key="none", max_retries=0)


def chat(arguments: Namespace) -> None:
    """Tokens a second to 8 streaming clients, as a share of `stagewise bench`'s."""
    streams, tokens = 8, 192

    def listen(seed: int) -> tuple[list[float], int]:
        """When each chunk came, and the prompt's tokens."""
        chunks = client.chat.completions.create(
            model="model",
            messages=[{"role": "user", "content": f"Tell story number {seed}."}],
            max_tokens=tokens,
            temperature=0,
            stream=True,
            stream_options={"include_usage": True},
            extra_body={"ignore_eos": True},
        )
        timed = [(time.monotonic(), chunk) for chunk in chunks]
        usage = timed[-1][1].usage
        times = [when for when, one in timed if one.choices and one.choices[0].delta.content]
        return times, usage.prompt_tokens if usage else 0

    served, alone = [], []
    with closing(Server(f"model={arguments.model}")) as server, connect(server) as client:
        for _ in range(arguments.rounds):
            with ThreadPoolExecutor(streams) as threads:
                times, prompts = zip(*threads.map(listen, range(streams)), strict=True)
            # From when all have begun until one has ended. A token without text is not counted.
            start, end = max(one[0] for one in times), min(one[-1] for one in times)
            served.append(sum(start < when <= end for one in times for when in one) / (end - start))
            counts = (
                f"--prompt-tokens={prompts[0]}",
                f"--new-tokens={tokens}",
                f"--streams={streams}",
            )
            alone.append(bench(arguments.model, *counts)["decode_tokens_per_second"])
    print(f"bench {max(alone):.1f}/s, served {max(served):.1f}/s: {max(served) / max(alone):.1%}")


def priority(arguments: Namespace) -> None:
    """The time of a query's embedding while other clients index passages of 200 words."""

    def embed(texts: list[str], **fields: int) -> float:
        start = time.monotonic()
        body = {"model": "model", "input": texts, "encoding_format": "base64"} | fields
        if (response := server.fetch("/v1/embeddings", body)).status != 200:
            sys.exit(response.text)
        return 1e3 * (time.monotonic() - start)

    def queries(count: int, **fields: int) -> list[float]:
        times = []
        for pause in np.random.default_rng(0).uniform(0, 0.02, count):
            time.sleep(pause)
            times.append(embed(["how is a graph cut into stages?"], **fields))
        return times

    def index() -> None:
        while not done.is_set():
            embed([" ".join(["a graph is cut"] * 50)] * 64)

    def busy() -> Any:
        names = "stage_busy_seconds_sum", "stage_busy_seconds_count"
        return np.array([server.metric(name, stage="0") for name in names])

    done = threading.Event()
    with closing(Server(f"model={arguments.model}")) as server, ThreadPoolExecutor() as threads:
        own = np.median(queries(100))
        before = busy()
        bulk = [threads.submit(index) for _ in range(4)]
        time.sleep(3)
        seconds, runs = busy() - before
        urgent, plain = queries(500, priority=-1), queries(3)
        done.set()
        for client in bulk:
            client.result()
    run = 1e3 * seconds / runs
    print(
        f"a query alone {own:.1f} ms, a bulk run {run:.1f} ms: the bound is {own + 2 * run:.1f} ms"
    )
    print(
        f"with priority: median {np.median(urgent):.1f} ms, p99 {np.quantile(urgent, 0.99):.1f} ms"
    )
    print(f"without: median {np.median(plain):.0f} ms")
