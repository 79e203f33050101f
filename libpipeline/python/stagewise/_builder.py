"""Composing modules into a pipeline."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self, Unpack

import numpy as np

from . import _lifetime, _native
from ._description import Description, fixed_options
from ._module import Module
from ._options import Options
from ._pipeline import Pipeline
from ._ports import Port, native_port
from ._values import from_tensor, to_tensor

# The name of a method of the native builder, and its arguments.
Step = tuple[str, tuple[object, ...]]


def _native_argument(value: object) -> object:
    if isinstance(value, Module):
        return value._native
    if isinstance(value, np.ndarray):
        return to_tensor("initial", value, None)
    return native_port(value) if isinstance(value, Port) else value


def _apply(builder: _native.Builder, step: Step) -> None:
    getattr(builder, step[0])(*map(_native_argument, step[1]))


class Builder:
    """Joins modules by their ports. The calls may come in any order, and `build` checks them.

    A port is written "module.port". A source is an output port, or a global input's name.
    """

    def __init__(self) -> None:
        self._steps: list[Step] = []

    def __getstate__(self) -> dict[str, object]:
        return {"_steps": list(self._steps)}

    @cached_property
    def _native(self) -> _native.Builder:
        """A copy has steps before it has this."""
        builder = _native.Builder()
        for step in self._steps:
            _apply(builder, step)
        return builder

    def _take(self, method: str, *arguments: object) -> Self:
        _apply(self._native, (method, arguments))
        self._steps.append((method, arguments))
        return self

    def add(
        self, name: str, module: Module, sources: Mapping[str, str] | None = None, /, **more: str
    ) -> Self:
        """Adds a module, and feeds its ports: `add("best", top_k, scores="classify.logits")`."""
        if not isinstance(module, Module):
            raise TypeError(f"{name!r} must be a Module, and not {type(module).__name__}")
        self._take("add", name, module)
        for port, source in {**(sources or {}), **more}.items():
            self.connect(source, f"{name}.{port}")
        return self

    def input(self, name: str | Port, *ports: str) -> Self:
        """A global input, and ports that it feeds. Its type is the one that its readers take."""
        return self._take("input", Port(name, None) if isinstance(name, str) else name, ports)

    def connect(self, source: str, port: str) -> Self:
        """Feeds an input port."""
        return self._take("connect", source, port)

    def output(self, name: str, source: str) -> Self:
        """A global output."""
        return self._take("output", name, source)

    def state(self, source: str, port: str, initial: Any) -> Self:
        """Feeds `port` with what `source` gave in the stream's last request, or `initial`."""
        return self._take("state", source, port, from_tensor(to_tensor(port, initial, None)).copy())

    def parameters(self, group: str, module: str, weights: Sequence[str] = ()) -> Self:
        """Names a model's weights, or those listed, for `Pipeline.set_params`."""
        return self._take("parameters", group, module, copy.copy(weights))

    def build(self, **options: Unpack[Options]) -> Pipeline:
        """Raises one `Error` that lists every mistake."""
        _lifetime.require_runtime()
        handle = _native.Pipeline.open(self._native, options)
        as_now = copy.copy(self)
        description = Description(Builder.build, as_now, **fixed_options(options))
        return Pipeline(handle, as_now, description=description)
