"""Functions that are named by their import paths. The runtime calls this for each use of one."""

import functools
import importlib
import importlib.util
import json
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from . import _native
from ._callables import Function
from ._errors import Error, as_message, message_for
from ._ports import Port, python_ports
from ._settings import read_settings

# Its first argument is the `sys.path` to import with.
_CHILD_PROGRAM = """
import json, sys
sys.path[:] = json.loads(sys.argv.pop(1))
from stagewise.__main__ import main
main()
"""

_is_command = False
_has_imported = False


def enter_command() -> None:
    """This process is the `stagewise` command, whose requests have no caller in Python."""
    global _is_command
    _is_command = True


def _describe(exception: BaseException) -> str:
    """One line, since a server's clients may get to read it."""
    text = "".join(traceback.format_exception_only(exception)).strip()
    frames = traceback.extract_tb(exception.__traceback__)
    package = str(Path(__file__).parent) + os.sep
    if frames and not frames[-1].filename.startswith((package, "<frozen")):
        text += f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"
    elif isinstance(exception, Error):
        text = str(exception)
    return as_message(text)


def _failing_with_text(
    function: Callable[..., Any], describe: Callable[[BaseException], str] = _describe
) -> Callable[..., Any]:
    """The runtime takes a string for the message of a failure."""

    def call(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except BaseException as exception:
            return describe(exception)

    return call


def _import(name: str, folder: Path | None = None) -> ModuleType:
    """A `folder` is where a pipeline file expects the module to be."""
    global _has_imported
    if not all(part.isidentifier() for part in name.split(".")):
        raise Error("a module is named as in an import statement, such as package.module")
    if name == "__main__":
        raise Error("__main__ is another module in each process; give the function one of its own")
    for place in (folder, Path.cwd() if _is_command else None):
        # At the end, a stray file there takes the place of no installed package.
        if place is not None and str(place) not in sys.path:
            sys.path.append(str(place))
    importlib.invalidate_caches()
    if folder is not None:
        _require_origin(name.partition(".")[0], folder)
    _has_imported = True
    return importlib.import_module(name)


def _require_origin(name: str, folder: Path) -> None:
    """A process has one module of each name, and another file's must not pass for this one's."""
    spec = importlib.util.find_spec(name)
    origin = spec.origin if spec is not None else None
    expected = [(folder / file).resolve() for file in (f"{name}.py", f"{name}/__init__.py")]
    if origin is None or Path(origin).resolve() not in expected:
        raise Error(f"the module {name} in {folder} needs another name: that one means {origin}")


def _ports(ports: list[_native.PythonPort]) -> list[Port]:
    texts = {"str": str, "bytes": bytes}
    return [
        Port(port.name, texts[port.text], is_optional=port.is_optional) if port.text else plain
        for port, plain in zip(ports, python_ports(ports), strict=True)
    ]


@_failing_with_text
def bind(
    wanted: _native.PythonFunction, reader: _native.SettingsReader, given: list[str]
) -> Callable[..., Any]:
    """Imports a function, and gives it with its settings, as the runtime calls it."""
    module, _, name = wanted.path.partition(":")
    if not name.isidentifier():
        raise Error("an import path has the form package.module:function")
    function = getattr(_import(module, wanted.folder), name)
    if not callable(function):
        raise Error(f"it is a {type(function).__name__}, which cannot be called")
    settings = read_settings(function, len(wanted.inputs), reader, given)
    stage = Function(
        functools.partial(function, **settings), _ports(wanted.inputs), _ports(wanted.outputs)
    )
    return _failing_with_text(
        stage.for_items if wanted.is_fan_out else stage.once,
        _describe if _is_command else message_for,
    )


@_failing_with_text
def offered_by(name: str) -> list[str]:
    """Those in `__all__`, or else its own public ones: never what it has merely imported."""
    module = _import(name)
    names = getattr(module, "__all__", None)
    if names is None:
        names = [
            key
            for key, value in list(vars(module).items())
            if not key.startswith("_") and getattr(value, "__module__", None) == name
        ]
    paths = [f"{name}:{key}" for key in names if callable(getattr(module, key, None))]
    if not paths:
        raise Error("it defines no public function, and lists none in __all__")
    return paths


@_failing_with_text
def command() -> list[str]:
    """How to start the child worker, where that may have to import functions."""
    if not (_has_imported and sys.executable):
        return []
    places = [str(Path(place).absolute()) for place in sys.path if isinstance(place, str)]
    return [sys.executable, "-P", "-c", _CHILD_PROGRAM, json.dumps(places)]
