"""Measures text generation against its peers, on the folders that scripts/bench-language makes."""

import argparse
import json
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import language_quality
from rounds import CORES, Command, machine, output_of, print_table

ROOT = Path(__file__).parents[2]
STAGEWISE = ROOT / "build/bin/stagewise"
HELPER = ROOT / "build/bin/generation_bench"


@dataclass
class Load:
    """With one new token, the prompt is what is timed."""

    streams: int
    prompt_tokens: int
    new_tokens: int

    def flags(self) -> Command:
        return [f"--{name.replace('_', '-')}={count}" for name, count in vars(self).items()]

    def rate_in(self, command: Command) -> float:
        phase = "prompt" if self.new_tokens == 1 else "decode"
        output = output_of([*command, *self.flags()])
        return float(json.loads(output[output.index("{") :])[f"{phase}_tokens_per_second"])


Side = Callable[[Load], float]


def ours(folder: Path, *flags: object) -> Side:
    return lambda load: load.rate_in([STAGEWISE, "bench", folder, "--json", *flags])


def genai(peer: str, model: Path) -> Side:
    script = Path(__file__).with_name("language_peers.py")
    return lambda load: load.rate_in([sys.executable, script, peer, model, "--threads", CORES])


def llama_tool(model: Path, name: str) -> Path:
    return model.parent / "llama-build/bin" / name


def llama(model: Path, flags: Command, load: Load) -> float:
    """Its own benchmark, which samples no token. It warms up by itself."""
    sizes = ["-npl", load.streams, "-npp", load.prompt_tokens, "-ntg", load.new_tokens]
    context = ["-c", load.streams * (load.prompt_tokens + load.new_tokens + 256)]
    command = [llama_tool(model, "llama-batched-bench"), "-m", model / "q4_0.gguf", "-t", CORES]
    words = map(str, [*command, *sizes, *context, *flags, "--output-format", "jsonl"])
    output = subprocess.check_output(list(words), text=True, stderr=subprocess.DEVNULL)
    row = json.loads(re.findall(r"(?m)^\{.*", output)[-1])
    return float(row["speed_pp" if load.new_tokens == 1 else "speed_tg"])


def best_rates(sides: list[tuple[str, Side]], load: Load, rounds: int) -> dict[str, float]:
    """The sides take turns. Those of one name are settings, of which the best counts."""
    best: dict[str, float] = {}
    for name, side in sides * rounds:
        best[name] = max(best.get(name, 0), side(load))
    return best


def speed(model: Path, rounds: int) -> None:
    own = [
        ("Stagewise, safetensors", ours(model / "hf", "--weights", "q4")),
        ("Stagewise, GenAI's file", ours(model / "int4")),
    ]
    llamas: list[tuple[str, Side]] = [
        ("llama.cpp", partial(llama, model, ["-fa", flash])) for flash in ("on", "off")
    ]
    others = [("ONNX Runtime", genai("onnxruntime", model)), ("OpenVINO", genai("openvino", model))]
    names = list(dict([*own, *llamas, *others]))
    rows = []
    for title, load, peers in [
        ("One stream", Load(1, 16, 129), llamas + others),
        ("Eight streams", Load(8, 16, 65), llamas + others),
        ("A prompt of 512", Load(1, 512, 1), llamas + others),
        ("One stream after 4,000", Load(1, 4000, 65), llamas),
    ]:
        rates = best_rates(own + peers, load, rounds)
        best = max(rates[name] for name, _ in peers)
        cells = [f"{rates[name]:.1f}" if name in rates else "" for name in names]
        rows.append([title, *cells, " / ".join(f"{rates[name] / best:.2f}" for name, _ in own)])
    print_table([model.name, *names, "Ratios"], rows)
    # Of the file's 20 bytes for a block, 18 are read where its scales fit in 16 bits.
    weights = (model / "int4/model.onnx.data").stat().st_size * 18 / 20
    for _ in range(rounds):
        limit = float(output_of([HELPER, "bandwidth", CORES]))
        share = ours(model / "int4")(Load(1, 16, 129)) * weights / limit
        print(f"Memory reads at {limit / 1e9:.1f} GB/s, and then a stream at {share:.0%} of that.")


@contextmanager
def running(command: Command) -> Iterator["subprocess.Popen[str]"]:
    words = list(map(str, command))
    process = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    try:
        yield process
    finally:
        process.kill()
        process.communicate()


def start_workers(stack: ExitStack, count: int) -> dict[str, int]:
    """Their process ids, by address."""
    command: Command = [STAGEWISE, "worker", "--listen", "127.0.0.1:0", "--threads", 1]
    processes = [stack.enter_context(running(command)) for _ in range(count)]
    return {one.stdout.readline().split()[2]: one.pid for one in processes if one.stdout}


def start_llama_server(stack: ExitStack, model: Path) -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    stack.enter_context(running([llama_tool(model, "ggml-rpc-server"), "-t", 1, "-p", port]))
    time.sleep(1)  # It says nothing into a pipe when it is ready.
    return f"127.0.0.1:{port}"


def workers(model: Path, rounds: int) -> None:
    with ExitStack() as stack:
        first, second = start_workers(stack, 2)
        servers = ",".join(start_llama_server(stack, model) for _ in range(2))
        sides: list[tuple[str, Side]] = [
            ("two", ours(model / "int4", "--workers", f"{first},{second}", "--stages", 2)),
            ("one", ours(model / "int4", "--workers", first)),
            ("rpc", partial(llama, model, ["--rpc", servers, "-ngl", 999])),
        ]
        rows = []
        for load in (Load(16, 16, 49), Load(1, 16, 65)):
            two, one, rpc = best_rates(sides, load, rounds).values()
            figures = [f"{rate:.1f}" for rate in (two, one, rpc)]
            rows.append([str(load.streams), *figures, f"{two / one:.2f} / {two / rpc:.2f}"])
    print_table(
        [f"Streams of {model.name}", "Two workers", "One", "llama.cpp's RPC", "Ratios"], rows
    )


def memory(model: Path, _rounds: int) -> None:
    with ExitStack() as stack:
        four = start_workers(stack, 4)
        command = [STAGEWISE, "bench", model / "int4", "--json", "--workers", ",".join(four)]
        own = json.loads(output_of([*command, *Load(8, 64, 32).flags()]))["peak_rss_mb"]
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in four.values()]
    peaks = [int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) // 1024 for status in statuses]
    weights = (model / "int4/model.onnx.data").stat().st_size >> 20
    print(f"\n{model.name} is {weights} MiB. Peaks: {peaks} on four workers, {own:.0f} here.")


def faults(model: Path, _rounds: int) -> None:
    wrapper = ROOT / "tests/own-network.sh"
    has_network = subprocess.run([wrapper, "true"], check=False).returncode == 0
    command: Command = [HELPER, "faults", model / "int4", 100]
    print(f"\n100 faults under {model.name}:", output_of([wrapper] * has_network + command))


def quality(model: Path, _rounds: int) -> None:
    language_quality.compare_greedy(STAGEWISE, model)
    language_quality.compare_perplexity(HELPER, llama_tool(model, "llama-perplexity"), model)


def main() -> None:
    parts = {part.__name__: part for part in (speed, quality, workers, memory, faults)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    print(f"Tokens a second on {machine()}")
    for name in given.parts:
        parts[name](given.model.resolve(), given.rounds)


if __name__ == "__main__":
    main()
