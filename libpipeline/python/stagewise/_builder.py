"""Composing modules into a pipeline."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, Unpack

from . import _lifetime, _native
from ._module import Module
from ._options import Options
from ._pipeline import Pipeline
from ._ports import Port, native_port
from ._values import to_tensor


class Builder:
    """Joins modules by their ports. The calls may come in any order, and `build` checks them.

    A port is written "module.port". A source is an output port, or a global input's name.
    """

    def __init__(self) -> None:
        self._native = _native.Builder()
        self._modules: list[Module] = []

    def add(
        self, name: str, module: Module, sources: Mapping[str, str] | None = None, /, **more: str
    ) -> Self:
        """Adds a module, and feeds its ports: `add("best", top_k, scores="classify.logits")`."""
        if not isinstance(module, Module):
            raise TypeError(f"{name!r} must be a Module, and not {type(module).__name__}")
        self._native.add(name, module._native)
        self._modules.append(module)
        for port, source in {**(sources or {}), **more}.items():
            self.connect(source, f"{name}.{port}")
        return self

    def input(self, name: str | Port, *ports: str) -> Self:
        """A global input, and ports that it feeds. Its type is the one that its readers take."""
        self._native.input(native_port(Port(name, None) if isinstance(name, str) else name), ports)
        return self

    def connect(self, source: str, port: str) -> Self:
        """Feeds an input port."""
        self._native.connect(source, port)
        return self

    def output(self, name: str, source: str) -> Self:
        """A global output."""
        self._native.output(name, source)
        return self

    def state(self, source: str, port: str, initial: Any) -> Self:
        """Feeds `port` with what `source` gave in the stream's last request, or `initial`."""
        self._native.state(source, port, to_tensor(port, initial, None))
        return self

    def parameters(self, group: str, module: str, weights: Sequence[str] = ()) -> Self:
        """Names a model's weights, or those listed, for `Pipeline.set_params`."""
        self._native.parameters(group, module, weights)
        return self

    def build(self, **options: Unpack[Options]) -> Pipeline:
        """Raises one `Error` that lists every mistake."""
        _lifetime.require_runtime()
        return Pipeline(_native.Pipeline.open(self._native, options), *self._modules)
