"""The parts that a pipeline is composed of."""

import copy
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from . import _native
from ._callables import Function, for_runtime
from ._description import Description, Lazy, fixed_options
from ._model_file import ModelFile
from ._options import FilePath, FunctionOptions, ModelOptions
from ._ports import Port, Ports, list_ports, native_port, python_ports
from ._settings import as_texts
from ._values import Inputs, from_tensor, to_tensor, to_tensors

if TYPE_CHECKING:
    from ._builder import Builder


@dataclass(frozen=True)
class Node:
    """A model's node: one that is being replaced, or one for `Module.operators`."""

    type: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)


Replace = Mapping[str, Callable[[Node], "Module"]]


@dataclass(frozen=True)
class Call:
    """`stream` tells streams apart, and is 0 outside any. `is_stopped`: nobody waits any more."""

    stream: int
    is_stopped: bool


def current_call() -> Call:
    """What a module's function may know of the call that it is in."""
    call = _native.current_call()
    return Call(call.stream, call.is_stopped)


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


def _factories(replace: Replace | None) -> tuple[dict[str, Callable[..., Any]], object]:
    """As the runtime calls them, and what must be kept alive for that."""
    replacements = {key: _Replacement(factory) for key, factory in (replace or {}).items()}
    return {key: for_runtime(one.make) for key, one in replacements.items()}, replacements


def _attribute(name: str, value: Any) -> Any:
    return to_tensor(name, value, None) if isinstance(value, np.ndarray) else value


class Module:
    """A part with named ports, made by one of the static methods. Any builders may share it."""

    def __init__(
        self, native: _native.Module, description: Description["Module"], *kept: object
    ) -> None:
        self._native, self._description, self._kept = native, description, kept

    def __getstate__(self) -> Description["Module"]:
        return self._description

    def __setstate__(self, description: Description["Module"]) -> None:
        self._description, self._lazy = description, Lazy(description)

    @cached_property
    def _native(self) -> _native.Module:
        """Only an unpickled module comes here."""
        return self._lazy.get()._native

    @staticmethod
    def model(
        model: FilePath | bytes,
        *,
        replace: Replace | None = None,
        **options: Unpack[ModelOptions],
    ) -> "Module":
        """An ONNX model.

        `replace` maps the name of a node, or an operator type, to what makes the function module
        that stands in for it. Its ports are the node's inputs and outputs, in order.
        """
        file = ModelFile(model)
        factories, kept = _factories(replace)
        native = _native.Module.model(file.path, factories, options)
        fixed = fixed_options({**options, "replace": replace})
        return Module(native, Description(Module.model, file, **fixed), kept)

    @staticmethod
    def operators(
        nodes: Sequence[Node],
        takes: Ports,
        gives: Sequence[str],
        *,
        weights: Inputs | None = None,
        opset: int = 21,
        replace: Replace | None = None,
        **options: Unpack[ModelOptions],
    ) -> "Module":
        """A model written in code, of standard ONNX operators on tensors by name."""
        nodes, ports, weights = copy.deepcopy((list(nodes), list_ports(takes), dict(weights or {})))
        listed = [
            _native.Node(
                node.type,
                node.inputs,
                node.outputs,
                {name: _attribute(name, value) for name, value in node.attributes.items()},
            )
            for node in nodes
        ]
        factories, kept = _factories(replace)
        graph = list(map(native_port, ports)), to_tensors(weights, {}), listed, gives, opset
        native = _native.Module.operators(*graph, factories, options)
        fixed = fixed_options({**options, "weights": weights, "opset": opset, "replace": replace})
        description = Description(Module.operators, nodes, ports, list(gives), **fixed)
        return Module(native, description, kept)

    @staticmethod
    def function(
        function: Callable[..., Any] | str,
        inputs: Ports,
        outputs: Ports,
        *,
        settings: Mapping[str, object] | None = None,
        **options: Unpack[FunctionOptions],
    ) -> "Module":
        """A callable, which gets its inputs by position, as read-only arrays.

        It returns a tuple or a dict of its outputs, or its one output alone, and must not write to
        those afterwards. None skips an output, and the modules that read it. It runs on threads of
        its own, and what it raises is raised to that request's caller.

        One that is named by its import path, "package.module:function", can be saved and can run
        on workers. It gets `settings` as keyword arguments.
        """
        return _callable_module(function, inputs, outputs, False, settings, options)

    @staticmethod
    def fan_out(
        function: Callable[..., Iterable[Any]] | str,
        inputs: Ports,
        outputs: Ports,
        *,
        settings: Mapping[str, object] | None = None,
        **options: Unpack[FunctionOptions],
    ) -> "Module":
        """Like `function`, but it yields or returns the outputs of any number of items.

        The modules that read them run once for each item, up to a gather.
        """
        return _callable_module(function, inputs, outputs, True, settings, options)

    @staticmethod
    def gather(ports: Ports) -> "Module":
        """Ends a fan-out. Each port describes one item, and its output stacks them in order."""
        listed = list_ports(ports)
        native = _native.Module.gather([native_port(port) for port in listed])
        return Module(native, Description(Module.gather, listed))

    @staticmethod
    def pipeline(source: "Builder | FilePath") -> "Module":
        """A builder as it is now, or a pipeline file."""
        if isinstance(source, str | os.PathLike):
            native = _native.Module.pipeline(source)
            return Module(native, Description(Module.pipeline, Path(source).absolute()))
        native = _native.Module.pipeline(source._native)
        return Module(native, Description(Module.pipeline, copy.copy(source)))

    @staticmethod
    def builtin(name: str, /, **settings: object) -> "Module":
        """One of those that pipeline files have, as in `Module.builtin("top_k", k=3)`."""
        texts = as_texts(settings)
        native = _native.Module.builtin(name, texts)
        return Module(native, Description(Module.builtin, name, **texts | native.paths))

    @staticmethod
    def library(file: FilePath, name: str, /, **settings: object) -> "Module":
        """One that a shared library offers. This runs the library's code."""
        texts = as_texts(settings)
        native = _native.Module.library(file, name, texts)
        whole = Path(file).absolute()
        return Module(native, Description(Module.library, whole, name, **texts | native.paths))

    def with_options(self, **options: Unpack[FunctionOptions]) -> "Module":
        """The same function, built-in or fan-out, with these options changed."""
        native = self._native.with_options(options)
        return Module(native, Description(Module.with_options, self, **fixed_options(options)))

    @property
    def inputs(self) -> list[Port]:
        """Its input ports."""
        return python_ports(self._native.inputs)

    @property
    def outputs(self) -> list[Port]:
        """Its output ports."""
        return python_ports(self._native.outputs)


def _callable_module(
    function: Callable[..., Any] | str,
    inputs: Ports,
    outputs: Ports,
    is_fan_out: bool,
    settings: Mapping[str, object] | None,
    options: FunctionOptions,
) -> Module:
    sides = list_ports(inputs), list_ports(outputs)
    stage, fixed = None, None
    if isinstance(function, str):
        texts = as_texts(settings or {})
        taken, given = (list(map(_python_port, side)) for side in sides)
        native = _native.import_function(function, taken, given, is_fan_out, texts)
        native = native.with_options(options) if options else native
        fixed = texts | native.paths
    elif settings:
        raise TypeError("settings are for an import path; give a callable's with functools.partial")
    else:
        stage = Function(function, *sides)
        make = _native.Module.fan_out if is_fan_out else _native.Module.function
        call = for_runtime(stage.for_items if is_fan_out else stage.once)
        ports = list(map(native_port, stage.inputs)), list(map(native_port, stage.outputs.values()))
        native = make(*ports, call, options)
    maker = Module.fan_out if is_fan_out else Module.function
    description = Description(maker, function, *sides, settings=fixed, **fixed_options(options))
    return Module(native, description, stage)


def _python_port(port: Port) -> _native.PythonPort:
    return _native.PythonPort(native_port(port), port.dtype.__name__ if port.is_text else "")
