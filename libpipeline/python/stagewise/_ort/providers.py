"""Backends under the names of ONNX Runtime's execution providers."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from .. import _native

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"

Settings = Mapping[str, Any]
Providers = Sequence[str | tuple[str, Settings]]
# The settings of each provider in use, as strings.
Chosen = dict[str, dict[str, str]]


@functools.cache
def _has_cuda() -> bool:
    return _native.can_start("cuda")


def get_all_providers() -> list[str]:
    """Those for which Stagewise has a backend, whether or not this machine can use it."""
    return [CUDA, CPU]


def get_available_providers() -> list[str]:
    """The backends that this machine can use, under ONNX Runtime's names."""
    return [CUDA, CPU] if _has_cuda() else [CPU]


def get_device() -> str:
    """Gives "GPU" where the cuda backend can start, and otherwise "CPU"."""
    return "GPU" if _has_cuda() else "CPU"


def choose(providers: Providers | None, settings: Sequence[Settings] | None) -> Chosen:
    """As in ONNX Runtime, one that is not there gets a warning, and the CPU comes last."""
    chosen: Chosen = {}
    for place, entry in enumerate([providers] if isinstance(providers, str) else providers or ()):
        own = settings[place] if settings and place < len(settings) else {}
        provider, own = (entry, own) if isinstance(entry, str) else entry
        if provider == CPU:
            break
        if provider in get_available_providers():
            given = {key: str(value) for key, value in (own or {}).items()}
            chosen[provider] = {"device_id": "0"} | given
        else:
            warnings.warn(f"{provider} is not available, and is left out", stacklevel=3)
    return chosen | {CPU: {}}


def backends_of(chosen: Chosen) -> list[str]:
    return [f"cuda:{own['device_id']}" if name == CUDA else "cpu" for name, own in chosen.items()]
