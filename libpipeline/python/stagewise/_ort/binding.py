"""Inputs and outputs that are bound once, for many runs."""

import copy
import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import Fail, InvalidArgument
from .values import OrtValue, element_dtype, require_host

if TYPE_CHECKING:
    from .session import InferenceSession


def _value_at(address: int, element_type: Any, shape: Sequence[int] | None) -> OrtValue:
    """Around the caller's memory, which must last for as long as it is bound."""
    if element_type is None or shape is None or any(size < 0 for size in shape):
        raise InvalidArgument("a buffer needs its element_type, and a shape without free sizes")
    dtype = element_dtype(element_type)
    size = math.prod(shape) * dtype.itemsize
    if dtype.hasobject or (size > 0 and not address):
        raise InvalidArgument("a buffer must hold numbers, and its address cannot be 0")
    memory: Any = (ctypes.c_char * size).from_address(address) if size > 0 else bytearray()
    return OrtValue(np.frombuffer(memory, dtype).reshape(shape))


class IOBinding:
    """What `InferenceSession.run_with_iobinding` reads and writes, in the host's memory."""

    def __init__(self, session: "InferenceSession") -> None:
        self._input_names = {
            port.name for port in session.get_inputs() + session.get_overridable_initializers()
        }
        self._inputs: dict[str, Any] = {}
        # In the order of binding. With None, each run makes a new array.
        self._buffers: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """The array is not copied, so each run reads its present elements."""
        if name not in self._input_names:
            raise InvalidArgument(f"unknown input {name!r}; there are {sorted(self._input_names)}")
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """As `bind_cpu_input`, for an `OrtValue`."""
        self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Binds the memory at an address."""
        require_host(device_type)
        self.bind_cpu_input(name, _value_at(buffer_ptr, element_type, shape))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run makes a new value, on the host whatever the device."""
        if buffer_ptr is None:
            self._buffers[name] = None
            self._results.pop(name, None)
        else:
            require_host(device_type)
            self.bind_ortvalue_output(name, _value_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Each run copies that output into it, so it may also be bound as an input."""
        self._buffers[name] = self._results[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        return [self._results.get(name, OrtValue(None)) for name in self._buffers]

    def copy_outputs_to_cpu(self) -> list[Any]:
        """Copies, which later runs leave alone."""
        return [copy.deepcopy(output._value) for output in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        """Unbinds all inputs."""
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        """Unbinds all outputs, and forgets their results."""
        self._buffers.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """There is nothing to wait for, since a run returns when its outputs are whole."""

    def _run(self, session: "InferenceSession", run_options: Any) -> None:
        if not self._buffers:
            raise InvalidArgument("no output is bound")
        outputs = session.run(list(self._buffers), self._inputs, run_options)
        for (name, buffer), output in zip(self._buffers.items(), outputs, strict=True):
            if buffer is None:
                self._results[name] = OrtValue(output)
                continue
            own, made = buffer.numpy(), OrtValue(output).numpy()
            if (own.dtype, own.shape) != (made.dtype, made.shape):
                raise Fail(
                    f"output {name!r} is {made.dtype} {list(made.shape)}, "
                    f"but its buffer is {own.dtype} {list(own.shape)}"
                )
            np.copyto(own, made)
