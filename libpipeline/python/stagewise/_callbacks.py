"""The thread on which users' done-callbacks run."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable

# How long the thread waits for another callback before it ends.
_LINGER_SECONDS = 0.1

_here = threading.local()
_busy: set["Callbacks"] = set()


class Callbacks:
    """Calls one pipeline's done-callbacks in order.

    The runtime's own thread only settles futures, so a callback may wait for any of them.
    """

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._bytes = 0
        self._due: deque[tuple[Callable[[], object], int]] = deque()
        self._changed = threading.Condition()
        self._has_thread = False

    def post(self, callback: Callable[[], object], size: int) -> None:
        """`size` is that of the result which the callback keeps alive until it has run."""
        with self._changed:
            self._due.append((callback, size))
            self._bytes += size
            self._changed.notify_all()
            if self._has_thread:
                return
            self._has_thread = True
            _busy.add(self)
        try:
            threading.Thread(target=self._serve, name="stagewise callbacks", daemon=True).start()
        except RuntimeError:  # The process is at its limit, or is ending.
            self._serve()

    def wait_for_room(self) -> None:
        """Holds a submitter back while results pile up behind slow callbacks."""
        if self._bytes > self._most_bytes and not is_callback_thread():
            with self._changed:
                self._changed.wait_for(lambda: self._bytes <= self._most_bytes)

    def wait_until_done(self, seconds: float | None = None) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._due, seconds)

    def _serve(self) -> None:
        _here.is_callback_thread = True
        while self._wait_for_work():
            try:
                self._due[0][0]()
            except BaseException:
                logging.getLogger("concurrent.futures").exception("a done-callback has raised")
            with self._changed:
                self._bytes -= self._due.popleft()[1]
                self._changed.notify_all()

    def _wait_for_work(self) -> bool:
        with self._changed:
            self._has_thread = bool(self._changed.wait_for(lambda: self._due, _LINGER_SECONDS))
            if not self._has_thread:
                _busy.discard(self)
            return self._has_thread


def is_callback_thread() -> bool:
    return getattr(_here, "is_callback_thread", False)


def finish_all(deadline: float) -> None:
    """Waits for the callbacks of all pipelines, until that time on the monotonic clock at most."""
    for callbacks in list(_busy):
        callbacks.wait_until_done(max(deadline - time.monotonic(), 0))
