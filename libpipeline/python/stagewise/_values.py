"""Between Python's values and the runtime's tensors, without a copy wherever that can be."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._ports import STRING, Port, code_of, dtype_of

Inputs = Mapping[str, Any]
# Arrays, or lists of them for sequences.
Outputs = dict[str, Any]


def _from_numbers(value: Any, port: Port | None) -> NDArray[Any]:
    """Python's own numbers have no width, so they take the port's, unless that changes them."""
    array = np.asarray(value)
    if port is None or port.dtype is None or array.dtype.kind not in "biuf":
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(port.dtype)
    if converted.dtype.kind in "biu":
        is_kept = np.array_equal(converted, array)
    else:
        is_kept = np.array_equal(np.isfinite(converted), np.isfinite(array))
    if not is_kept:
        raise ValueError(f"its numbers do not fit {converted.dtype}")
    return converted


def _to_array(value: Any, port: Port | None) -> NDArray[Any]:
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, str | bytes | bytearray):
        return np.frombuffer(value.encode() if isinstance(value, str) else value, np.uint8)
    if port is not None and port.is_text:
        raise TypeError(f"it must be {port.dtype.__name__}, and not {type(value).__name__}")
    if isinstance(value, np.generic):
        return np.asarray(value)
    if hasattr(value, "__dlpack__"):
        return np.from_dlpack(value)
    return (
        _from_numbers(value, port)
        if isinstance(value, int | float | list | tuple)
        else np.asarray(value)
    )


def _copy_strings(value: Any) -> _native.Tensor:
    array = np.asarray(value, dtype=object)
    texts = [item.decode() if isinstance(item, bytes) else item for item in array.flat]
    for text in texts:
        if not isinstance(text, str):
            raise TypeError(f"it must hold strings, and not {type(text).__name__}")
        text.encode()  # A lone surrogate raises here, with its position.
    return _native.Tensor.of_strings(array.shape, texts)


def _borrow(value: Any, port: Port | None) -> _native.Tensor:
    if port is not None and port.dtype is not None and np.dtype(port.dtype).kind == "O":
        return _copy_strings(value)
    array = _to_array(value, port)
    # Naming numpy.ma imports it, which a plain array need not wait for.
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask")
    if array.dtype.kind == "O":
        raise TypeError(f"a {type(value).__name__} is no array of numbers")
    if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
        array = np.array(array, array.dtype.newbyteorder("="), order="C")
    return _native.Tensor.borrow(array, code_of(array.dtype))


def to_tensor(name: str, value: Any, port: Port | None) -> _native.Tensor:
    try:
        if port is not None and port.is_sequence:
            items = [_borrow(item, port) for item in value]
            return _native.Tensor.sequence(items, code_of(np.dtype(port.dtype)))
        return _borrow(value, port)
    except ValueError as error:
        raise ValueError(f"{name!r}: {error}") from error
    except (TypeError, BufferError, RuntimeError) as error:
        raise TypeError(f"{name!r}: {error}") from error


def to_tensors(values: Inputs, ports: Mapping[str, Port]) -> dict[str, _native.Tensor]:
    """None leaves one out."""
    if not isinstance(values, Mapping):
        raise TypeError(f"expected a dict with the keys {list(ports)}, not {type(values).__name__}")
    return {
        name: to_tensor(name, value, ports.get(name))
        for name, value in values.items()
        if value is not None
    }


def to_buffers(arrays: Mapping[str, NDArray[Any]]) -> dict[str, _native.Tensor]:
    """For outputs. These are never copied, since the result would then be lost."""
    for name, array in arrays.items():
        if not (isinstance(array, np.ndarray) and array.flags.carray and array.dtype.isnative):
            raise TypeError(f"the buffer for {name!r} must be a contiguous, writable NumPy array")
    return to_tensors(arrays, {})


def from_tensor(tensor: _native.Tensor, *, is_shared: bool = False) -> Any:
    """What other stages may read too is read-only."""
    if (items := tensor.items) is not None:
        return [from_tensor(item, is_shared=is_shared) for item in items]
    if tensor.type == STRING:
        return np.array(tensor.strings, dtype=object).reshape(tensor.shape)
    memory = memoryview(tensor)
    return np.ndarray(
        tensor.shape, dtype_of(tensor.type), memory.toreadonly() if is_shared else memory
    )


def from_tensors(tensors: Mapping[str, _native.Tensor], order: list[Port]) -> Outputs:
    return {port.name: from_tensor(tensors[port.name]) for port in order if port.name in tensors}
