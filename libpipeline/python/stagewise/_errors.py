"""The runtime's errors, and the way of a Python stage's exception back to the caller."""

import itertools
import re
import threading
import traceback
from typing import Literal, get_args

from . import _native

Kind = Literal["failed", "full", "closed", "dropped", "cancelled", "timed_out"]
Fault = Literal["request", "runtime"]
KINDS = get_args(Kind)


class Error(RuntimeError):
    """Something is wrong with a model or an input, or a request was stopped, as `kind` says.

    `fault` is "runtime" if the cause is a machine or a worker, so that another try may succeed.
    """

    __module__ = "stagewise"

    def __init__(self, message: str, kind: Kind = "failed", fault: Fault = "request") -> None:
        super().__init__(message)
        self.kind = kind
        self.fault = fault


# A failure travels as text, also through workers, and the exception waits here under a number.
# Nobody asks for that of a failed batch, or of a request that is stopped just afterwards, so only
# the latest are kept.
_MOST_KEPT = 256
_kept: dict[int, BaseException] = {}
_numbers = itertools.count()
_lock = threading.RLock()


def as_message(text: str) -> str:
    """Escapes what the runtime's messages cannot hold: zero bytes and lone surrogates."""
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()


def message_for(exception: BaseException) -> str:
    """Holds the traceback, in case the exception is gone when its request ends."""
    number = next(_numbers)
    with _lock:
        if not _native.current_call().is_stopped:
            _kept[number] = exception
        _kept.pop(number - _MOST_KEPT, None)
    text = "".join(traceback.format_exception(exception))
    return f"Python exception {number}:\n{as_message(text)}"


def release_frames() -> None:
    """Lets go of the arrays that unclaimed exceptions hold through their tracebacks."""
    with _lock:
        pending = list(_kept.values())
    seen: set[int] = set()
    while pending:
        exception = pending.pop()
        if id(exception) not in seen:
            seen.add(id(exception))
            traceback.clear_frames(exception.__traceback__)
            pending += filter(None, (exception.__cause__, exception.__context__))


def exception_for(message: bytes, kind: int, fault: int) -> BaseException:
    text = message.decode(errors="backslashreplace")
    if found := re.search(r"Python exception (\d+):\n", text):
        with _lock:
            exception = _kept.pop(int(found[1]), None)
        if exception is not None:
            if place := text[: found.start()].rstrip(": "):
                exception.add_note(f"in {place}")
            return exception
    return Error(text, KINDS[kind], get_args(Fault)[fault])
