"""Times one GenAI library as `stagewise bench` times itself, and prints the same JSON."""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Takes the prompts and the number of new tokens. Each call of what it returns makes one token for
# every stream.
Start = Callable[[NDArray[Any], int], Callable[[], object]]


def onnxruntime(folder: Path, threads: int) -> Start:
    """On the export that computes only a prompt's last logits, which is its fastest."""
    import onnxruntime_genai as genai

    config = genai.Config(str(folder / "int4-last"))
    session = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": session}}))
    model = genai.Model(config)

    def start(prompts: NDArray[Any], new_tokens: int) -> Callable[[], object]:
        settings, total = genai.GeneratorParams(model), prompts.shape[1] + new_tokens + 1
        settings.set_search_options(batch_size=len(prompts), min_length=total, max_length=total)
        generator = genai.Generator(model, settings)
        generator.append_tokens(prompts.astype(np.int32))
        return lambda: generator.generate_next_token()

    return start


def openvino(folder: Path, threads: int) -> Start:
    import openvino_genai as genai
    from openvino import Tensor

    scheduler = genai.SchedulerConfig()
    scheduler.cache_size, scheduler.max_num_batched_tokens = 2, 512
    settings = {"INFERENCE_NUM_THREADS": threads}
    model = genai.ContinuousBatchingPipeline(str(folder / "q4_0.gguf"), scheduler, "CPU", settings)
    handles: list[object] = []  # A request whose handle has gone is dropped.

    def start(prompts: NDArray[Any], new_tokens: int) -> Callable[[], object]:
        config = genai.GenerationConfig(max_new_tokens=new_tokens, ignore_eos=True)
        for prompt in prompts:
            handles.append(model.add_request(len(handles), Tensor(prompt[None]), config))
        return lambda: model.step()

    return start


def rates_of(start: Start, streams: int, prompt_tokens: int, new_tokens: int) -> dict[str, float]:
    prompts = np.random.default_rng().integers(1000, 30_000, (streams, prompt_tokens))
    began = time.perf_counter()
    step = start(prompts, new_tokens)
    step()
    first = time.perf_counter()
    for _ in range(new_tokens - 1):
        step()
    return {
        "prompt_tokens_per_second": prompts.size / (first - began),
        "decode_tokens_per_second": streams * (new_tokens - 1) / (time.perf_counter() - first),
    }


def main() -> None:
    peers = {peer.__name__: peer for peer in (onnxruntime, openvino)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("folder", type=Path)
    for flag in ("--threads", "--streams", "--prompt-tokens", "--new-tokens"):
        parser.add_argument(flag, type=int, required=True)
    given = parser.parse_args()
    start = peers[given.peer](given.folder, given.threads)
    rates_of(start, given.streams, given.prompt_tokens, 4)
    print(json.dumps(rates_of(start, given.streams, given.prompt_tokens, given.new_tokens)))


if __name__ == "__main__":
    main()
