"""Descriptions of where things run."""

from dataclasses import dataclass, field, fields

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


def stages_of(plan: _native.PlanInfo) -> list[Stage]:
    return [
        Stage(one.backend, one.nodes, one.inputs, one.outputs, one.estimated_share, one.reasons)
        for one in plan.stages
    ]


def hosts_of(hosts: list[_native.HostInfo]) -> list[Host]:
    return [Host(*(getattr(host, one.name) for one in fields(Host))) for host in hosts]


def records_kernels(detail: str) -> bool:
    if detail not in ("kernels", "stages"):
        raise ValueError(f"detail is {detail!r}, but must be 'kernels' or 'stages'")
    return detail == "kernels"


def backends() -> list[Backend]:
    """Those that this machine has."""
    return [Backend(one.name, one.is_usable, one.description) for one in _native.list_backends()]
