"""Standing in under the name `onnxruntime`, and finding the package that really has that name."""

import os
import sys
import warnings
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from types import ModuleType
from typing import Unpack

from .._options import Options
from . import interface, loading
from .process import VERSION

_NAME = "onnxruntime"


def tell_ort_backend() -> None:
    """Says where pip's package lies, without importing it, whatever holds its name meanwhile.

    The environment takes that to the plug-in, also in the native program and in child workers.
    """
    spec = PathFinder.find_spec(_NAME)
    for folder in (spec and spec.submodule_search_locations) or ():
        os.putenv("STAGEWISE_ORT_PACKAGE", os.path.abspath(folder))  # noqa: PTH100


def _is_ours(module: ModuleType) -> bool:
    return getattr(module, "InferenceSession", None) is interface.InferenceSession


def install_as_onnxruntime(**options: Unpack[Options]) -> None:
    """From now on, `import onnxruntime` gives Stagewise's interface of that name.

    Call it before importing the libraries that are to use it. The keywords are those of `load`.
    They apply to every later session, ahead of its `SessionOptions` and its providers.
    """
    from .. import capi

    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"there is no option {min(unknown)!r}; see stagewise.Options")
    loading.defaults.clear()
    loading.defaults.update(options)
    tell_ort_backend()
    if present := sys.modules.get(_NAME):
        if _is_ours(present) and "onnxruntime.capi" in sys.modules:
            return
        if not _is_ours(present):
            warnings.warn(
                "onnxruntime has been imported already, and whatever imported it keeps it",
                stacklevel=2,
            )

    # A module of its own, since libraries compare its version with ONNX Runtime's releases.
    module = module_from_spec(ModuleSpec(_NAME, None, is_package=True))
    vars(module).update({name: getattr(interface, name) for name in interface.__all__})
    vars(module).update(__version__=VERSION, __file__=interface.__file__, capi=capi)
    sys.modules[_NAME] = module
    sys.modules[f"{_NAME}.capi"] = capi
    for name in capi.__all__:
        sys.modules[f"{_NAME}.capi.{name}"] = getattr(capi, name)
