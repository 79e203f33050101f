"""The part of ONNX Runtime's interface that most programs use."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Unpack

from ._options import FilePath, Options
from ._pipeline import load
from ._plan import backends
from ._ports import Port
from ._values import Inputs

_CPU = "CPUExecutionProvider"
_BACKENDS = {"CUDAExecutionProvider": "cuda", _CPU: "cpu"}

Settings = Mapping[str, Any]


class GraphOptimizationLevel(IntEnum):
    """Accepted, and without effect."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """Accepted, and without effect."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions:
    """`intra_op_num_threads` gives the threads. Other attributes may be set, and have no effect."""

    intra_op_num_threads: int = 0

    if TYPE_CHECKING:

        def __setattr__(self, name: str, value: Any) -> None: ...


@dataclass(frozen=True)
class NodeArg:
    """`type` is such as "tensor(float)". In `shape`, a free size is None, even if it has a name."""

    name: str
    type: str
    shape: list[int | None]


def _type_of(port: Port) -> str:
    if port.labels is not None:
        key = "string" if isinstance(port.labels[0], str) else "int64"
        return f"seq(map({key},tensor(float)))"
    name = "undefined" if port.dtype is None else port.dtype.name
    name = {"float32": "float", "float64": "double", "object": "string"}.get(name, name)
    text = f"seq(tensor({name}))" if port.is_sequence else f"tensor({name})"
    return f"optional({text})" if port.is_optional else text


def _described(ports: list[Port]) -> list[NodeArg]:
    return [
        NodeArg(port.name, _type_of(port), [] if port.labels else list(port.shape or ()))
        for port in ports
    ]


def get_available_providers() -> list[str]:
    """The backends that this machine can use, under ONNX Runtime's names."""
    usable = {backend.name for backend in backends() if backend.is_usable}
    return [provider for provider, backend in _BACKENDS.items() if backend in usable]


def _chosen(
    providers: Sequence[str | tuple[str, Settings]], settings: Sequence[Settings]
) -> dict[str, str]:
    """The backend of each. As in ONNX Runtime, one that is not there gets a warning."""
    chosen = {}
    for place, entry in enumerate(providers):
        own = settings[place] if place < len(settings) else {}
        provider, own = (entry, own) if isinstance(entry, str) else entry
        if provider == _CPU:
            break
        if provider in get_available_providers():
            chosen[provider] = f"{_BACKENDS[provider]}:{own.get('device_id', 0)}"
        else:
            warnings.warn(f"{provider} is not available, and is left out", stacklevel=3)
    return chosen | {_CPU: "cpu"}


class InferenceSession:
    """Stands in for `onnxruntime.InferenceSession`. Further keywords are those of `load`.

    `pipeline` is the `Pipeline` behind it.
    """

    def __init__(
        self,
        path_or_bytes: FilePath | bytes,
        sess_options: Any = None,
        providers: Sequence[str | tuple[str, Settings]] | None = None,
        provider_options: Sequence[Settings] | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._providers = _chosen(providers or (), provider_options or ())
        options.setdefault("threads", getattr(sess_options, "intra_op_num_threads", 0))
        if len(self._providers) > 1:
            options.setdefault("backends", list(self._providers.values()))
        self.pipeline = load(path_or_bytes, **options)
        self._outputs = [port.name for port in self.pipeline.outputs]
        self._labels = {port.name: port.labels for port in self.pipeline.outputs if port.labels}

    def run(
        self, output_names: Sequence[str] | None, input_feed: Inputs, run_options: Any = None
    ) -> list[Any]:
        """The named outputs in that order, or with None all. `run_options` has no effect."""
        outputs = self.pipeline.run(input_feed, outputs=output_names)
        for name, labels in self._labels.items():
            if name in outputs:
                rows = outputs[name].reshape(-1, len(labels)).tolist()
                outputs[name] = [dict(zip(labels, row, strict=True)) for row in rows]
        return [outputs.get(name) for name in output_names or self._outputs]

    def get_inputs(self) -> list[NodeArg]:
        """What every run must give."""
        return _described(self.pipeline.inputs)

    def get_outputs(self) -> list[NodeArg]:
        """What a run gives."""
        return _described(self.pipeline.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Inputs for which the model has a default."""
        return _described(self.pipeline.optional_inputs)

    def get_providers(self) -> list[str]:
        """Those in use."""
        return list(self._providers)
