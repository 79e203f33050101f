"""A module's settings, which are text, as the keyword arguments of a Python function."""

import inspect
import re
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Any

from . import _native
from ._errors import Error

_READERS: dict[str, Callable[[_native.SettingsReader, str], object]] = {
    "bool": _native.SettingsReader.flag,
    "int": _native.SettingsReader.integer,
    "float": _native.SettingsReader.number,
    "str": _native.SettingsReader.text,
    "list[float]": _native.SettingsReader.numbers,
    "Path": _native.SettingsReader.path,
}


def as_texts(settings: Mapping[str, object]) -> dict[str, str]:
    def text(value: object) -> str:
        if isinstance(value, list | tuple):
            return ",".join(map(text, value))
        return str(value).lower() if isinstance(value, bool) else str(value)

    return {name: text(value) for name, value in settings.items()}


def _type_name(parameter: Parameter) -> str:
    """By its annotation, which may be a string that cannot be evaluated; or by its default."""
    kind = parameter.annotation
    if kind is Parameter.empty:
        kind = type(parameter.default)
    written = kind if isinstance(kind, str) else inspect.formatannotation(kind)
    written = re.sub(r"^Optional\[(.*)\]$|^(.*) \| None$", r"\1\2", written)
    return re.sub(r"^pathlib\.(_local\.)?(Posix)?", "", written)


def read_settings(
    function: Callable[..., Any], inputs: int, reader: _native.SettingsReader, given: list[str]
) -> dict[str, object]:
    """Its first parameters take so many `inputs`, and the others are its settings."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some functions that are written in C have none.
        return {}
    try:
        taken = signature.bind_partial(*range(inputs)).arguments
    except TypeError:
        raise Error(f"its parameters are {signature}, too few for {inputs} inputs") from None
    settings = {}
    for name, parameter in signature.parameters.items():
        if name in taken or parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            continue
        reader.mention(name)
        if name not in given:
            if parameter.default is Parameter.empty:
                raise Error(f'its parameter "{name}" gets neither an input nor a setting')
        elif read := _READERS.get(_type_name(parameter)):
            settings[name] = read(reader, name)
        else:
            raise Error(f'setting "{name}" needs one of these annotations: {", ".join(_READERS)}')
    return settings
