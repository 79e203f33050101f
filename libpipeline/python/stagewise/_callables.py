"""Python callables in the form in which the runtime calls them."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any

from . import _native
from ._errors import message_for
from ._ports import Port
from ._values import from_tensor, to_tensor

Tensors = Mapping[str, _native.Tensor]
Returned = dict[str, _native.Tensor | None]


def for_runtime(method: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """It returns a failure as text.

    The garbage collector cannot see into the runtime, so that gets only a weak reference, and the
    Python objects around it keep the method's owner alive.
    """
    weak = weakref.WeakMethod(method)

    def call(argument: Any) -> Any:
        try:
            alive = weak()
            return "its pipeline is gone" if alive is None else alive(argument)
        except BaseException as exception:
            return message_for(exception)

    return call


def _argument(port: Port, tensor: _native.Tensor | None) -> Any:
    if tensor is None:
        return None
    if port.is_text:
        return str(tensor, "utf-8") if port.dtype is str else bytes(tensor)
    return from_tensor(tensor, is_shared=True)


class Function:
    """Takes its inputs by position, and returns a dict, a tuple or its one output."""

    def __init__(
        self, function: Callable[..., Any], inputs: list[Port], outputs: list[Port]
    ) -> None:
        if not callable(function):
            raise TypeError(f"{function!r} cannot be called")
        self.function, self.inputs = function, inputs
        self.outputs = {port.name: port for port in outputs}

    def once(self, tensors: Tensors) -> Returned:
        return self._named(self._call(tensors))

    def for_items(self, tensors: Tensors) -> list[Returned]:
        return [self._named(item) for item in self._call(tensors)]

    def _call(self, tensors: Tensors) -> Any:
        return self.function(*[_argument(port, tensors.get(port.name)) for port in self.inputs])

    def _named(self, returned: Any) -> Returned:
        if not isinstance(returned, Mapping):
            if len(self.outputs) == 1:
                returned = (returned,)
            elif returned is None:
                returned = (None,) * len(self.outputs)
            if not isinstance(returned, tuple) or len(returned) != len(self.outputs):
                raise TypeError(f"it must return a tuple or a dict of {list(self.outputs)}")
            returned = dict(zip(self.outputs, returned, strict=True))
        return {
            name: None if value is None else to_tensor(name, value, self.outputs.get(name))
            for name, value in returned.items()
        }
