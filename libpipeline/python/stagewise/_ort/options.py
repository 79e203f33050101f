"""The options of sessions and of runs. One that could change a result is honoured, or warns."""

import operator
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from .._options import FilePath
from .errors import Fail, InvalidArgument
from .values import OrtValue

# Config entries that begin so only tune ONNX Runtime's threads, memory or loading.
_TUNING_ENTRIES = (
    "memory.",
    "session.disable_prepacking",
    "session.dynamic_block_base",
    "session.force_spinning_stop",
    "session.inter_op",
    "session.intra_op",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
)
_MOST_SIZE = 2**63 - 1


class GraphOptimizationLevel(IntEnum):
    """Accepted, and without effect."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """Accepted, and without effect."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    """Accepted, and without effect."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def warn_ignored(what: str, depth: int = 0) -> None:
    """The warning points at the caller's caller, or `depth` frames further out."""
    warnings.warn(f"{what} has no effect in Stagewise", stacklevel=3 + depth)


class _Options:
    """What sessions and runs share. A subclass need not call any `__init__`."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    def _table(self, name: str) -> dict[str, Any]:
        table: dict[str, Any] = vars(self).setdefault(f"_{name}", {})
        return table

    def _put(self, name: str, key: str, value: object) -> None:
        """In a new table, so that a copy of the options keeps what it had."""
        vars(self)[f"_{name}"] = self._table(name) | {key: value}

    def _add_entry(self, key: str, value: str) -> None:
        if not (isinstance(key, str) and isinstance(value, str)):
            raise TypeError(f"a config entry is two strings, and not {key!r} and {value!r}")
        if not key.startswith(_TUNING_ENTRIES):
            warn_ignored(f"the config entry {key!r}", depth=1)
        self._put("entries", key, value)

    def _entry(self, key: str) -> str:
        if key not in self._table("entries"):
            raise InvalidArgument(f"{type(self).__name__} has no config entry {key!r}")
        return str(self._table("entries")[key])

    if TYPE_CHECKING:

        def __setattr__(self, name: str, value: Any) -> None: ...


def _checked_size(key: str, value: int) -> int:
    if not 0 <= operator.index(value) <= _MOST_SIZE:
        raise InvalidArgument(f"the override of {key!r} is {value}, which is no size")
    return operator.index(value)


class SessionOptions(_Options):
    """Threads, profiling and the overrides are honoured. Any other attribute may be set."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Keeps it, and warns unless it only tunes threads or memory."""
        self._add_entry(key, value)

    def get_session_config_entry(self, key: str) -> str:
        """Raises if there is none."""
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        """Fixes the inputs' sizes of that name, so that requests with another are refused."""
        self._put("sizes_by_name", name, _checked_size(name, value))

    def add_free_dimension_override_by_denotation(self, denotation: str, value: int) -> None:
        """Likewise for those with a denotation, such as "DATA_BATCH"."""
        self._put("sizes_by_denotation", denotation.upper(), _checked_size(denotation, value))

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Stands in place of the model's weight of that name. It is copied when a session loads."""
        if value.data_type() == "tensor(string)" or not value.is_tensor():
            raise InvalidArgument(f"the override of weight {name!r} must be a tensor of numbers")
        self._put("weights", name, value.numpy())

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        """Likewise for several, whose external files then need not exist."""
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def register_custom_ops_library(self, path: FilePath) -> None:
        """Warns, and loads nothing. A model that needs its operators is refused."""
        warn_ignored(f"the library of custom operators {str(path)!r}")


def terminated() -> Fail:
    return Fail("the run was stopped, since its options' terminate flag is set", "cancelled")


# Guards the flags and the runs of all `RunOptions`. A signal's handler may set a flag.
_terminating = threading.RLock()


class RunOptions(_Options):
    """`terminate` is honoured. Any other attribute may be set."""

    only_execute_path_to_fetches: bool = False
    _terminate = False

    @property
    def terminate(self) -> bool:
        """Setting it ends the runs under way that have these options, and refuses later ones."""
        return self._terminate

    @terminate.setter
    def terminate(self, is_set: bool) -> None:
        with _terminating:
            self._terminate = bool(is_set)
            cancels = list(self._table("cancels").values()) if is_set else []
        for cancel in cancels:
            cancel()

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Keeps it, and warns unless it only tunes memory."""
        self._add_entry(key, value)

    def get_run_config_entry(self, key: str) -> str:
        """Raises if there is none."""
        return self._entry(key)


@contextmanager
def cancelled_by(options: object, cancel: Callable[[], object]) -> Iterator[None]:
    """Meanwhile, `terminate` calls `cancel`. Options of another class cannot tell us of it."""
    if not isinstance(options, RunOptions):
        yield
        return
    key = str(id(cancel))
    with _terminating:
        options._table("cancels")[key] = cancel
    try:
        if options.terminate:
            cancel()
        yield
    finally:
        with _terminating:
            del options._table("cancels")[key]
