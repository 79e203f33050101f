"""Functions that a pipeline file names, and that a worker offers."""

from collections.abc import Iterator


def repeat(text: bytes, times: int = 1) -> Iterator[bytes]:
    for _ in range(times):
        yield text
