"""Descriptions of where things run."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import TypeVar

from . import _native


@dataclass(frozen=True)
class Stage:
    """An edge joins each of its outputs to the inputs of the same name.

    `reasons` says for each node why it is on this backend.
    """

    backend: str
    nodes: list[str]
    inputs: list[str]
    outputs: list[str]
    estimated_share: float
    reasons: list[str]


@dataclass(frozen=True)
class Host:
    """A worker's address, or "local", and the stages that it runs.

    The figures are as measured when it joined, or 0, and `gflops` is one thread's. They take no
    part in comparisons.
    """

    name: str
    is_up: bool
    problem: str
    stages: list[int]
    threads: int = field(default=0, compare=False)
    gflops: float = field(default=0, compare=False)
    memory_bytes: int = field(default=0, compare=False)
    link_bytes_per_second: float = field(default=0, compare=False)
    weight_bytes_sent: int = field(default=0, compare=False)
    backends: list[str] = field(default_factory=list, compare=False)


@dataclass(frozen=True)
class StageLoad:
    """What a stage has done since the pipeline was loaded. The times are sums."""

    requests: int
    busy_seconds: float
    waiting_seconds: float


@dataclass(frozen=True)
class Backend:
    """`description` says what it runs on, or else why it cannot start."""

    name: str
    is_usable: bool
    description: str


_Record = TypeVar("_Record", Stage, Host, StageLoad, Backend)


def copies(kind: type[_Record], natives: Iterable[object]) -> list[_Record]:
    """As dataclasses, from the native objects that have the same fields."""
    return [kind(*(getattr(native, one.name) for one in fields(kind))) for native in natives]


def backends() -> list[Backend]:
    """Those that this machine has."""
    return copies(Backend, _native.list_backends())
