"""A function that holds the interpreter's lock: here, on one worker, and on two."""

import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import stagewise

ROUNDS = 5
REQUESTS = 400
TEXT = "the quick brown fox jumps over the lazy dog " * 500


def count_pairs(text: str) -> int:
    """The inner step of training a BPE tokenizer, in plain Python."""
    pairs: Counter[str] = Counter()
    for word in text.split():
        for place in range(len(word) - 1):
            pairs[word[place : place + 2]] += 1
    return max(pairs.values())


@contextmanager
def worker() -> Iterator[str]:
    flags = ["--listen", "127.0.0.1:0", "--threads", "1", "--import", "python_workers"]
    command = [sys.executable, "-B", "-m", "stagewise", "worker", *flags]
    with subprocess.Popen(
        command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stdout is not None
            yield process.stdout.readline().split()[2]
        finally:
            process.kill()


def load(workers: list[str]) -> stagewise.Pipeline:
    module = stagewise.Module.function(
        "python_workers:count_pairs", {"text": str}, {"most": "int64"}, workers=workers
    )
    return stagewise.load(module, workers=workers)


def rate(pipeline: stagewise.Pipeline) -> float:
    start = time.perf_counter()
    results = [int(one["most"]) for one in pipeline.map([{"text": TEXT}] * REQUESTS)]
    seconds = time.perf_counter() - start
    assert results == [count_pairs(TEXT)] * REQUESTS
    return REQUESTS / seconds


def main() -> None:
    with ExitStack() as stack:
        addresses = [stack.enter_context(worker()) for _ in range(2)]
        pipelines = [stack.enter_context(load(addresses[:count])) for count in range(3)]
        rounds = [[rate(pipeline) for pipeline in pipelines] for _ in range(ROUNDS)]
    here, one, two = map(max, zip(*rounds, strict=True))
    print(f"Requests a second, the best of {ROUNDS} rounds in turn:")
    print(f"{here:.0f} without workers, {one:.0f} on one, {two:.0f} on two")
    print(f"Two workers do {two / one:.2f} times as much as one.")


if __name__ == "__main__":
    main()
