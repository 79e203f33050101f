"""ONNX Runtime's handle of a value, which here is always in the host's memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._ports import code_of, dtype_of
from . import errors
from .ports import tensor_type


def require_host(device_type: str) -> None:
    if device_type != "cpu":
        raise errors.NotImplemented(
            f"a value cannot lie on {device_type!r}: Stagewise takes and gives values in the "
            "host's memory, which is 'cpu'"
        )


def element_dtype(element_type: Any) -> np.dtype[Any]:
    """From what `numpy.dtype` takes, or from ONNX's number of a type."""
    try:
        is_code = isinstance(element_type, int)
        return dtype_of(element_type if is_code else code_of(np.dtype(element_type)))
    except (KeyError, TypeError):
        raise errors.InvalidType(f"Stagewise has no tensors of {element_type!r}") from None


class OrtValue:
    """An array, or among outputs also a list, or None for an absent optional."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        """It shares the memory of a contiguous array, and copies any other."""
        require_host(device_type)
        if not isinstance(numpy_obj, np.ndarray):
            raise errors.InvalidType(f"expected a NumPy array, not {type(numpy_obj).__name__}")
        dtype = object if numpy_obj.dtype.kind in "SU" else numpy_obj.dtype.newbyteorder("=")
        return cls(np.require(numpy_obj, element_dtype(dtype), ["C", "A"]))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        """New memory, which holds zeros."""
        require_host(device_type)
        return cls(np.zeros(shape, element_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any) -> "OrtValue":
        """From any object with `__dlpack__`, whose memory it shares if that is contiguous."""
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> NDArray[Any]:
        """The array itself, and no copy."""
        if not isinstance(self._value, np.ndarray):
            raise errors.InvalidArgument("the value is no tensor")
        return self._value

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Copies the elements of `data`, which must have the same type and as many."""
        own, given = self.numpy(), np.asarray(data)
        if (given.dtype, given.size) != (own.dtype, own.size):
            raise errors.InvalidArgument(
                f"{given.dtype} {list(given.shape)} cannot update {own.dtype} {list(own.shape)}"
            )
        np.copyto(own, given.reshape(own.shape))

    def shape(self) -> list[int]:
        """Of a tensor."""
        return list(self.numpy().shape)

    def data_ptr(self) -> int:
        """The address of a tensor's first element."""
        return self.numpy().ctypes.data

    def data_type(self) -> str:
        """Such as "tensor(float)"."""
        if self.is_tensor_sequence():
            return f"seq({tensor_type(self._value[0].dtype if self._value else None)})"
        return tensor_type(self.numpy().dtype)

    def element_type(self) -> int:
        """ONNX's number."""
        return code_of(self.numpy().dtype)

    def tensor_size_in_bytes(self) -> int:
        """Of all its elements."""
        return self.numpy().nbytes

    def device_name(self) -> str:
        """Always "cpu"."""
        return "cpu"

    def has_value(self) -> bool:
        """False for an absent optional."""
        return self._value is not None

    def is_tensor(self) -> bool:
        """Whether it is one array."""
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        """Whether it is a list of arrays."""
        items = self._value
        return isinstance(items, list) and all(isinstance(item, np.ndarray) for item in items)

    def is_sparse_tensor(self) -> bool:
        """Always False."""
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()
