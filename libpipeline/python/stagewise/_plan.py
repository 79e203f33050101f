"""Descriptions of where things run."""

from dataclasses import dataclass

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
    """A worker's address, or "local", and the stages that it runs."""

    name: str
    is_up: bool
    problem: str
    stages: list[int]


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


def backends() -> list[Backend]:
    """Those that this machine has."""
    return [Backend(one.name, one.is_usable, one.description) for one in _native.list_backends()]
