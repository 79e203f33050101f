"""Ending pipelines when they are let go of, at exit, and across a fork."""

import atexit
import os
import time
import weakref

from . import _callbacks, _native
from ._errors import Error

# How long to wait for a stage that is in the middle of a call whose request has ended.
GRACE_SECONDS = 1.0

_unfreed: set[_native.Pipeline] = set()
_has_started = False
_obstacle = ""


def require_runtime() -> None:
    """Comes before anything that needs the runtime's threads."""
    global _has_started
    if _obstacle:
        raise Error(_obstacle, "closed")
    _has_started = True


def tie(owner: object, handle: _native.Pipeline) -> None:
    """The native pipeline ends with its owner, or at exit."""
    _unfreed.difference_update([old for old in list(_unfreed) if old.wait_until_freed(0)])
    _unfreed.add(handle)
    weakref.finalize(owner, abandon, handle).atexit = False


def abandon(handle: _native.Pipeline) -> None:
    """Cancels its requests, and does not wait for it to end."""
    if handle in _unfreed:
        handle.cancel_all()
        handle.release()


def is_ours(handle: _native.Pipeline) -> bool:
    """Not so for one that is freed, or that a parent process made."""
    return handle in _unfreed


@atexit.register
def _end_all() -> None:
    global _obstacle
    _obstacle = "the interpreter is shutting down"
    deadline = time.monotonic() + GRACE_SECONDS
    try:
        handles = list(_unfreed)
        for handle in handles:
            abandon(handle)
        for handle in handles:
            handle.wait_until_freed(max(deadline - time.monotonic(), 0))
        _callbacks.finish_all(deadline)
    finally:
        _native.leave_interpreter()


def _disown_all() -> None:
    global _obstacle
    if _has_started:
        _obstacle = "the runtime's threads do not survive a fork; use the start method 'spawn'"
        for handle in _unfreed:
            handle.leak()
        _unfreed.clear()


os.register_at_fork(after_in_child=_disown_all)
