"""A request's result to come."""

import asyncio
import concurrent.futures
from collections.abc import Generator
from contextlib import suppress
from typing import Any

from . import _native
from ._errors import Error
from ._values import Outputs


class Future(concurrent.futures.Future[Outputs]):
    """A standard future that can also be awaited, and cancelled while it runs."""

    _ticket: _native.Ticket

    def __await__(self) -> Generator[Any, None, Outputs]:
        return asyncio.wrap_future(self).__await__()

    def cancel(self) -> bool:
        """Stops the request. False if it has ended first, and then its result stands."""
        self._ticket.cancel()
        if _native.is_runtime_thread():  # The answer may have to come through this very thread.
            return super().cancel()
        with suppress(concurrent.futures.CancelledError):
            self.exception()
        return self.cancelled()

    def _settle(self, outputs: Outputs, error: BaseException | None) -> None:
        if isinstance(error, Error) and error.kind == "cancelled":
            super().cancel()
        if not self.set_running_or_notify_cancel():
            return
        if error is None:
            self.set_result(outputs)
        else:
            self.set_exception(error)
