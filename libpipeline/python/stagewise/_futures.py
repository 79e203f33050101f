"""A request's result to come."""

import asyncio
import concurrent.futures
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any, Self

from . import _native
from ._callbacks import Callbacks
from ._errors import Error
from ._values import Outputs


def event_for_threads() -> tuple[asyncio.Event, Callable[..., None]]:
    """An event of the running loop, and a function with which any thread can set it."""
    loop, event = asyncio.get_running_loop(), asyncio.Event()

    def wake(*_: object) -> None:
        with suppress(RuntimeError):  # The loop has been closed.
            loop.call_soon_threadsafe(event.set)

    return event, wake


class Future(concurrent.futures.Future[Outputs]):
    """A standard future that can also be awaited, and cancelled while it runs."""

    _ticket: _native.Ticket

    def __init__(self, callbacks: Callbacks) -> None:
        super().__init__()
        self._callbacks = callbacks
        self._size = 0

    def __await__(self) -> Generator[Any, None, Outputs]:
        ended, wake = event_for_threads()
        super().add_done_callback(wake)
        try:
            yield from ended.wait().__await__()
        except asyncio.CancelledError:
            self.cancel()
            raise
        if self.cancelled():
            raise asyncio.CancelledError
        # Python turns a StopIteration into a RuntimeError here, which is all a coroutine may raise.
        return self.result()

    def add_done_callback(self, fn: Callable[[Self], object]) -> None:
        """Callbacks run one at a time on a thread of the pipeline's, or now if it is done."""

        def post(ended: Any) -> None:
            ended._callbacks.post(lambda: fn(ended), ended._size)

        direct: Callable[[Any], object] = fn
        super().add_done_callback(direct if self.done() else post)

    def cancel(self) -> bool:
        """Stops the request. False if it has ended first, and then its result stands."""
        self._ticket.cancel()
        if _native.is_runtime_thread():  # The answer may have to come through this very thread.
            return super().cancel()
        with suppress(concurrent.futures.CancelledError):
            self.exception()
        return self.cancelled()

    def _settle(self, outputs: Outputs, error: BaseException | None) -> None:
        self._size = sum(getattr(output, "nbytes", 0) for output in outputs.values())
        if isinstance(error, Error) and error.kind == "cancelled":
            super().cancel()
        if not self.set_running_or_notify_cancel():
            return
        if error is None:
            self.set_result(outputs)
        else:
            self.set_exception(error)
