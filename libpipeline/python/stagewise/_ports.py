"""Descriptions of inputs and outputs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _native

_FREE = -1
STRING = 8
_BFLOAT16 = 16
# ONNX's numbers.
_NAMES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    STRING: "object",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
}
_DTYPES = {code: np.dtype(name) for code, name in _NAMES.items()}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
NUMBER_CODES = {dtype: code for dtype, code in _CODES.items() if code != STRING}


def dtype_of(code: int) -> np.dtype[Any]:
    if code != _BFLOAT16:
        return _DTYPES[code]
    try:
        import ml_dtypes
    except ImportError as error:
        raise ImportError("NumPy has no bfloat16: pip install ml_dtypes") from error
    bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return bfloat16


def code_of(dtype: np.dtype[Any]) -> int:
    if code := _CODES.get(dtype):
        return code
    if dtype.name != "bfloat16":
        raise TypeError(f"Stagewise has no tensors of {dtype}")
    return _BFLOAT16


@dataclass(frozen=True)
class Port:
    """An input or an output.

    `dtype` is what `numpy.dtype` takes. A function's port may also be `str` or `bytes`: it then
    deals in such objects, which travel as one row of uint8. In `shape`, None is a size that may
    change; with no shape at all, so may the rank. An array of strings has the dtype `object`.
    `labels` are those of a classifier's scores, along their last axis.
    """

    name: str
    dtype: Any
    shape: Sequence[int | None] | None = None
    is_sequence: bool = False
    is_optional: bool = False
    labels: tuple[int | str, ...] | None = None

    @property
    def is_text(self) -> bool:
        """Whether it is of `str` or `bytes`."""
        return self.dtype is str or self.dtype is bytes


# A list, or by name a dtype or a pair of a dtype and a shape.
Ports = Iterable[Port] | Mapping[str, Any]


def list_ports(ports: Ports) -> list[Port]:
    if isinstance(ports, Mapping):
        return [
            Port(name, *kind) if isinstance(kind, tuple) else Port(name, kind)
            for name, kind in ports.items()
        ]
    listed = list(ports)
    if not all(isinstance(port, Port) for port in listed):
        raise TypeError(f"ports need types, as in {{'x': np.float32}}, and {ports!r} has none")
    return listed


def native_port(port: Port) -> _native.Port:
    dtype, shape = ("uint8", [None]) if port.is_text else (port.dtype, port.shape)
    return _native.Port(
        port.name,
        0 if dtype is None else code_of(np.dtype(dtype)),
        None if shape is None else [_FREE if size is None else size for size in shape],
        port.is_sequence,
        port.is_optional,
    )


def _labels_in(tensor: _native.Tensor) -> tuple[int | str, ...]:
    return tuple(tensor.strings if tensor.type == STRING else memoryview(tensor).cast("q"))


def python_ports(ports: Iterable[_native.Port]) -> list[Port]:
    return [
        Port(
            port.name,
            dtype_of(port.type) if port.type else None,
            None if port.shape is None else tuple(None if n == _FREE else n for n in port.shape),
            port.is_sequence,
            port.is_optional,
            None if port.labels is None else _labels_in(port.labels),
        )
        for port in ports
    ]
