"""The parts that a pipeline is composed of."""

import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from . import _native
from ._callables import Function, for_runtime
from ._options import FilePath, FunctionOptions, ModelOptions
from ._ports import Port, Ports, list_ports, native_port, python_ports
from ._values import from_tensor

if TYPE_CHECKING:
    from ._builder import Builder


@dataclass(frozen=True)
class Node:
    """A model's node that is being replaced."""

    type: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Call:
    """`stream` tells streams apart, and is 0 outside any. `is_stopped`: nobody waits any more."""

    stream: int
    is_stopped: bool


def current_call() -> Call:
    """What a module's function may know of the call that it is in."""
    call = _native.current_call()
    return Call(call.stream, call.is_stopped)


class ModelFile:
    """A path, or a model's bytes in a file that lasts as long as this does."""

    def __init__(self, model: FilePath | bytes) -> None:
        if isinstance(model, bytes):
            descriptor, name = tempfile.mkstemp(".onnx")
            self.path = Path(name)
            weakref.finalize(self, self._remove, self.path, os.getpid())
            with os.fdopen(descriptor, "wb") as file:
                file.write(model)
        else:
            self.path = Path(model)

    @staticmethod
    def _remove(path: Path, maker: int) -> None:
        if os.getpid() == maker:
            path.unlink(missing_ok=True)


class _Replacement:
    def __init__(self, factory: Callable[[Node], "Module"]) -> None:
        self.factory = factory
        self.made: list[Module] = []

    def make(self, node: _native.Node) -> _native.Module:
        attributes = {
            name: from_tensor(value, is_shared=True) if isinstance(value, _native.Tensor) else value
            for name, value in node.attributes.items()
        }
        module = self.factory(Node(node.type, node.inputs, node.outputs, attributes))
        if not isinstance(module, Module):
            raise TypeError(f"a replacement must return a Module, not {type(module).__name__}")
        self.made.append(module)
        return module._native


def _texts(settings: Mapping[str, object]) -> dict[str, str]:
    def text(value: object) -> str:
        if isinstance(value, list | tuple):
            return ",".join(map(text, value))
        return str(value).lower() if isinstance(value, bool) else str(value)

    return {name: text(value) for name, value in settings.items()}


class Module:
    """A part with named ports, made by one of the static methods. Any builders may share it."""

    def __init__(self, native: _native.Module, *kept: object) -> None:
        self._native, self._kept = native, kept

    @staticmethod
    def model(
        model: FilePath | bytes,
        *,
        replace: Mapping[str, Callable[[Node], "Module"]] | None = None,
        **options: Unpack[ModelOptions],
    ) -> "Module":
        """An ONNX model.

        `replace` maps the name of a node, or an operator type, to what makes the function module
        that stands in for it. Its ports are the node's inputs and outputs, in order.
        """
        file = ModelFile(model)
        replacements = {key: _Replacement(factory) for key, factory in (replace or {}).items()}
        factories = {key: for_runtime(one.make) for key, one in replacements.items()}
        return Module(_native.Module.model(file.path, factories, options), file, replacements)

    @staticmethod
    def function(
        function: Callable[..., Any],
        inputs: Ports,
        outputs: Ports,
        **options: Unpack[FunctionOptions],
    ) -> "Module":
        """A callable, which gets its inputs by position, as read-only arrays.

        It returns a tuple or a dict of its outputs, or its one output alone, and must not write to
        those afterwards. None skips an output, and the modules that read it. It runs on threads of
        its own, and what it raises is raised to that request's caller.
        """
        stage = Function(function, list_ports(inputs), list_ports(outputs))
        native = _native.Module.function(*_ports_of(stage), for_runtime(stage.once), options)
        return Module(native, stage)

    @staticmethod
    def fan_out(
        function: Callable[..., Iterable[Any]],
        inputs: Ports,
        outputs: Ports,
        **options: Unpack[FunctionOptions],
    ) -> "Module":
        """Like `function`, but it yields or returns the outputs of any number of items.

        The modules that read them run once for each item, up to a gather.
        """
        stage = Function(function, list_ports(inputs), list_ports(outputs))
        native = _native.Module.fan_out(*_ports_of(stage), for_runtime(stage.for_items), options)
        return Module(native, stage)

    @staticmethod
    def gather(ports: Ports) -> "Module":
        """Ends a fan-out. Each port describes one item, and its output stacks them in order."""
        return Module(_native.Module.gather([native_port(port) for port in list_ports(ports)]))

    @staticmethod
    def pipeline(source: "Builder | FilePath") -> "Module":
        """A builder as it is now, or a pipeline file."""
        if isinstance(source, str | os.PathLike):
            return Module(_native.Module.pipeline(source))
        return Module(_native.Module.pipeline(source._native), *source._modules)

    @staticmethod
    def builtin(name: str, /, **settings: object) -> "Module":
        """One of those that pipeline files have, as in `Module.builtin("top_k", k=3)`."""
        return Module(_native.Module.builtin(name, _texts(settings)))

    @staticmethod
    def library(file: FilePath, name: str, /, **settings: object) -> "Module":
        """One that a shared library offers. This runs the library's code."""
        return Module(_native.Module.library(file, name, _texts(settings)))

    def with_options(self, **options: Unpack[FunctionOptions]) -> "Module":
        """The same function, built-in or fan-out, with these options changed."""
        return Module(self._native.with_options(options), self)

    @property
    def inputs(self) -> list[Port]:
        """Its input ports."""
        return python_ports(self._native.inputs)

    @property
    def outputs(self) -> list[Port]:
        """Its output ports."""
        return python_ports(self._native.outputs)


def _ports_of(stage: Function) -> tuple[list[_native.Port], list[_native.Port]]:
    return list(map(native_port, stage.inputs)), list(map(native_port, stage.outputs.values()))
