"""The ways of running requests, which a pipeline and its streams share."""

import asyncio
import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from typing import Any, NoReturn, Unpack

from . import _lifetime, _native
from ._callbacks import Callbacks
from ._errors import Error
from ._futures import Future
from ._options import RequestOptions
from ._ports import python_ports
from ._values import Inputs, Outputs, from_tensors, to_buffers, to_tensors


class Entrance:
    """A native pipeline, with all that must live for as long as it has requests."""

    def __init__(self, handle: _native.Pipeline, kept: tuple[object, ...]) -> None:
        _lifetime.tie(self, handle)
        self.handle, self.kept = handle, kept
        self.plan = handle.plan()
        self.inputs = python_ports(handle.inputs())
        self.optional_inputs = python_ports(handle.optional_inputs())
        self.outputs = python_ports(handle.outputs())
        self.by_name = {port.name: port for port in self.inputs + self.optional_inputs}
        self._most_in_flight = handle.most_in_flight()
        self.callbacks = Callbacks(handle.most_bytes_in_flight())

    @property
    def most_in_flight(self) -> int:
        """It changes as workers come and go."""
        with suppress(Error):  # Once it is closed, the last value stays.
            self._most_in_flight = self.handle.most_in_flight()
        return self._most_in_flight

    @property
    def running(self) -> _native.Pipeline:
        _lifetime.require_runtime()
        return self.handle


class Requests:
    """Inputs are not copied: leave an array's elements alone until its request has ended."""

    def __init__(self, entrance: Entrance) -> None:
        self._entrance = entrance

    def run(self, inputs: Inputs, **options: Unpack[RequestOptions]) -> Outputs:
        """Waits for one request, and returns its outputs by name, less any that were skipped.

        An input is a NumPy array or a DLPack tensor of the port's type, numbers or lists of them,
        or `bytes` or `str` for a row of uint8.
        """
        return self._read(self._start(inputs, options))

    def submit(self, inputs: Inputs, **options: Unpack[RequestOptions]) -> Future:
        """Starts a request, by default after waiting for room.

        On the thread of a running event loop it returns at once, and the request does the waiting.
        """
        entrance = self._entrance
        future = Future(entrance.callbacks)
        may_block = asyncio._get_running_loop() is None
        if may_block and options.get("when_full", "wait") == "wait":
            entrance.callbacks.wait_for_room()

        def settle(tensors: dict[str, _native.Tensor] | None, error: BaseException | None) -> None:
            future._settle(from_tensors(tensors or {}, entrance.outputs), error)

        future._ticket = self._start(inputs, options, settle, may_block)
        return future

    def map(
        self,
        requests: Iterable[Inputs],
        *,
        return_exceptions: bool = False,
        **options: Unpack[RequestOptions],
    ) -> Generator[Any, None, None]:
        """Yields the outputs of each request in order, reading at most `in_flight` ahead.

        A failed request raises in its turn, or with `return_exceptions` yields its exception.
        Ending early cancels those that were read ahead.
        """
        waiting: deque[_native.Ticket | Exception] = deque()

        def is_due() -> bool:
            head = waiting[0]
            is_full = len(waiting) >= self._entrance.most_in_flight
            return is_full or isinstance(head, Exception) or head.is_ready()

        def take() -> Outputs | Exception:
            head = waiting.popleft()
            try:
                if isinstance(head, Exception):
                    raise head
                return self._read(head)
            except Exception as error:
                if return_exceptions:
                    return error
                raise

        def start(inputs: Inputs) -> _native.Ticket | Exception:
            try:
                return self._start(inputs, options)
            except Exception as error:
                return error

        source, fault = iter(requests), None
        try:
            while True:
                try:
                    waiting.append(start(next(source)))
                except Exception as error:  # The requests before it still give their results.
                    fault = error
                    break
                while waiting and is_due():
                    yield take()
            while waiting:
                yield take()
            if not isinstance(fault, StopIteration):
                raise fault
        finally:
            fault = None
            for ticket in waiting:
                if not isinstance(ticket, Exception):
                    ticket.cancel()

    def _lane(self) -> _native.Stream | None:
        return None

    def _start(
        self,
        inputs: Inputs,
        options: RequestOptions,
        callback: Callable[..., None] | None = None,
        may_block: bool = True,
    ) -> _native.Ticket:
        tensors = to_tensors(inputs, self._entrance.by_name)
        asked = {**options, "into": to_buffers(into)} if (into := options.get("into")) else options
        return self._entrance.running.submit(tensors, asked, self._lane(), callback, may_block)

    def _read(self, ticket: _native.Ticket) -> Outputs:
        return from_tensors(ticket.result(), self._entrance.outputs)


class Stream(Requests):
    """Requests that hand their state on to each other, in the order of submission."""

    def __init__(self, entrance: Entrance) -> None:
        super().__init__(entrance)
        self.reset()

    def reset(self) -> None:
        """Later requests start from the initial state again."""
        self._native = self._entrance.running.open_stream()

    def __reduce__(self) -> NoReturn:
        raise pickle.PicklingError("a stream's state cannot be pickled; pickle its pipeline")

    def _lane(self) -> _native.Stream:
        return self._native
