"""How an object was made, which is what a pickle holds of modules, pipelines and models."""

import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_PATH_KEYWORDS = ("plan", "keys")


def _copied(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if isinstance(value, list) else value


def fixed_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """A copy that keeps its meaning when the caller's lists or the working directory change."""
    return {
        key: Path(os.fsdecode(value)).absolute()
        if value and key in _PATH_KEYWORDS
        else _copied(value)
        for key, value in options.items()
    }


class Description(Generic[T]):
    """A call that makes the object again."""

    def __init__(self, maker: Callable[..., T], /, *arguments: object, **keywords: Any) -> None:
        self.maker, self.arguments, self.keywords = maker, arguments, keywords

    def make(self) -> T:
        return self.maker(*self.arguments, **self.keywords)

    def with_keywords(self, **changed: object) -> "Description[T]":
        return Description(self.maker, *self.arguments, **self.keywords | changed)


class Lazy(Generic[T]):
    """Makes an unpickled object when it is first used.

    Unpickling itself must not fail: a process of `multiprocessing.Pool` would die of it, and the
    pool would wait for its result for ever.
    """

    def __init__(self, description: Description[T]) -> None:
        # None once the object has been made.
        self.pending: Description[T] | None = description
        self._lock = threading.Lock()

    def get(self) -> T:
        with self._lock:
            if self.pending is not None:
                self._made = self.pending.make()
                self.pending = None
            return self._made
