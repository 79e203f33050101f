"""ONNX Runtime's exception classes, as kinds of `stagewise.Error`."""

import re

from .._errors import Error


class Fail(Error):
    """A run has failed or was terminated, or a load has failed for a cause without a class."""


class InvalidArgument(Error):
    """A request or an option does not suit the model."""


class NoSuchFile(Error):
    """There is no file at the model's path."""


class InvalidProtobuf(Error):
    """The file is no ONNX model."""


class InvalidGraph(Error):
    """The model breaks ONNX's rules, or has an operator that no backend knows."""


class NotImplemented(Error):
    """The model or the call needs something that Stagewise lacks."""


class RuntimeException(Error):
    """A machine or a worker is the cause, as `fault` also says."""


# Programs catch these by name, and nothing here raises them.
class NoModel(Error): ...


class EngineError(Error): ...


class ModelLoaded(Error): ...


class EPFail(Error): ...


class ModelLoadCanceled(Error): ...


class ModelRequiresCompilation(Error): ...


class NotFound(Error): ...


class DeviceReset(Error): ...


class InvalidValue(InvalidArgument, ValueError):
    """An input is missing, for which ONNX Runtime raises a ValueError, or cannot be converted."""


class InvalidType(InvalidArgument, TypeError):
    """An input is an object of which no tensor can be made."""


# The runtime has one class of error, so its words tell the causes apart. The first match counts.
_LOAD_CAUSES: list[tuple[str, type[Error]]] = [
    (r"the override of |the file is empty|holds no graph|is undefined: ", InvalidArgument),
    (r"cannot parse the file|the file is a |names no operator set", InvalidProtobuf),
    (
        r"does not support these operators|has two producers|has no outputs|has a cycle",
        InvalidGraph,
    ),
    (r"not supported|are supported", NotImplemented),
]
_RUN_CAUSES: list[tuple[str, type[Error]]] = [(r"\bindex -?\d+ is out", InvalidArgument)]


def recast(error: Error, to: type[Error]) -> Error:
    """The same error as another class. One that is not the request's fault keeps that apart."""
    return (RuntimeException if error.fault == "runtime" else to)(
        str(error), error.kind, error.fault
    )


def _by_cause(error: Error, causes: list[tuple[str, type[Error]]]) -> Error:
    matching = (to for pattern, to in causes if re.search(pattern, str(error)))
    return recast(error, next(matching, Fail))


def load_error(error: Error) -> Error:
    return _by_cause(error, _LOAD_CAUSES)


def run_error(error: Error) -> Error:
    """For a request that suited the model's ports."""
    return _by_cause(error, _RUN_CAUSES)
