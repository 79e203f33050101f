"""ONNX Runtime's calls that concern the whole process."""

from .options import warn_ignored

# The release of ONNX Runtime whose interface this is. Libraries compare it with their needs.
VERSION = "1.24.2"


def get_version_string() -> str:
    """The release of ONNX Runtime that Stagewise stands in for, and not its own."""
    return VERSION


def set_default_logger_severity(severity: int) -> None:
    """Has no effect. What Stagewise has to say goes to `logging` and `warnings`."""


def set_default_logger_verbosity(level: int) -> None:
    """Has no effect."""


def disable_telemetry_events() -> None:
    """Has no effect, since Stagewise has no telemetry."""


def enable_telemetry_events() -> None:
    """Has no effect, since Stagewise has no telemetry."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Has no effect, since the cuda backend loads its own libraries."""


def set_seed(seed: int) -> None:
    """Warns, since only its own `seed` attribute makes a random operation repeat."""
    warn_ignored("set_seed")
