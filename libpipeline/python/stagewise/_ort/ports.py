"""How ONNX Runtime describes a model and its ports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._ports import Port

Shape = list[int | str | None]


@dataclass(frozen=True)
class NodeArg:
    """`type` is such as "tensor(float)". In `shape`, a free size is its name, or else None."""

    name: str
    type: str
    shape: Shape


@dataclass(frozen=True)
class ModelMetadata:
    """What a model's file says of itself. Without a `version`, that is the largest int64."""

    custom_metadata_map: dict[str, str] = field(default_factory=dict)
    description: str = ""
    domain: str = ""
    graph_description: str = ""
    graph_name: str = ""
    producer_name: str = ""
    version: int = 2**63 - 1


def tensor_type(dtype: np.dtype[Any] | None) -> str:
    name = "undefined" if dtype is None else dtype.name
    name = {"float32": "float", "float64": "double", "object": "string"}.get(name, name)
    return f"tensor({name})"


def _type_of(port: Port) -> str:
    if port.labels is not None:
        key = "string" if isinstance(port.labels[0], str) else "int64"
        return f"seq(map({key},tensor(float)))"
    text = f"seq({tensor_type(port.dtype)})" if port.is_sequence else tensor_type(port.dtype)
    return f"optional({text})" if port.is_optional else text


def _shape_of(port: Port, stated: Shape | None) -> Shape:
    """The sizes that the shape rules have found, and the file's for the rest."""
    if port.labels or port.is_sequence:
        return []
    if port.shape is None:
        return list(stated or ())
    if stated is None or len(stated) != len(port.shape):
        return list(port.shape)
    return [own if found is None else found for found, own in zip(port.shape, stated, strict=True)]


def node_args(ports: list[Port], stated: Mapping[str, Shape]) -> list[NodeArg]:
    return [
        NodeArg(port.name, _type_of(port), _shape_of(port, stated.get(port.name))) for port in ports
    ]
