"""From a session's model, options and keywords to its pipeline."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from .. import _lifetime, _native
from .._description import Description, fixed_options
from .._errors import Error
from .._model_file import ModelFile
from .._module import Module
from .._options import FilePath, Options
from .._pipeline import Pipeline, load
from .._values import to_tensors
from . import errors
from .options import SessionOptions, warn_ignored
from .ports import ModelMetadata, Shape

# What `install_as_onnxruntime` has asked of every session.
defaults: dict[str, Any] = {}

# ONNX Runtime's own options do not list their entries, so we ask for those that change results.
_PROBED_ENTRIES = (
    "mlas.enable_gemm_fastmath_arm64_bfloat16",
    "optimization.enable_gelu_approximation",
    "session.disable_quant_qdq",
    "session.qdq_matmulnbits_accuracy_level",
    "session.set_denormal_as_zero",
    "session.x64quantprecision",
)


class SessionKeywords(Options, total=False):
    """Those of `load`, and ONNX Runtime's, which have no effect."""

    disabled_optimizers: Iterable[str] | None
    enable_fallback: bool | int | None
    read_config_from_model: bool | int | None


def _has_entry(options: Any, key: str) -> bool:
    try:
        return isinstance(options.get_session_config_entry(key), str)
    except (AttributeError, RuntimeError):
        return False


class Loader:
    """Keeps the options as they were when the session was made, and can load again."""

    def __init__(
        self, model: FilePath | bytes | Module, options: Any, keywords: Mapping[str, Any]
    ) -> None:
        self._model = model if isinstance(model, Module) else ModelFile(model)
        # ONNX Runtime takes any keyword, so libraries pass some that mean nothing.
        for key in keywords.keys() - SessionKeywords.__annotations__.keys():
            warn_ignored(f"the keyword {key!r}", depth=1)
        known = {key: keywords[key] for key in keywords.keys() & Options.__annotations__.keys()}
        threads = getattr(options, "intra_op_num_threads", 0)
        self._keywords = {"threads": threads} | defaults | known
        if isinstance(self._keywords["threads"], int) and self._keywords["threads"] < 0:
            self._keywords["threads"] = 0

        if getattr(options, "optimized_model_filepath", None):
            warn_ignored("optimized_model_filepath", depth=1)
        if not isinstance(options, SessionOptions):
            for key in _PROBED_ENTRIES:
                if _has_entry(options, key):
                    warn_ignored(f"the config entry {key!r}", depth=1)
        own = options if isinstance(options, SessionOptions) else SessionOptions()
        self._sizes = (own._table("sizes_by_name"), own._table("sizes_by_denotation"))
        self._weights = own._table("weights")
        prefix = getattr(options, "profile_file_prefix", own.profile_file_prefix)
        self.profile_prefix = prefix if getattr(options, "enable_profiling", False) else None

    def load(self, backends: list[str]) -> tuple[Pipeline, ModelMetadata, dict[str, Shape]]:
        """It also gives the shapes that the file states. A `backends` keyword comes first."""
        keywords = ({"backends": backends} if len(backends) > 1 else {}) | self._keywords
        try:
            return self._open(keywords)
        except Error as error:
            if isinstance(self._model, ModelFile) and not os.path.exists(self._model.path):  # noqa: PTH110
                raise errors.recast(error, errors.NoSuchFile) from None
            raise errors.load_error(error) from None

    def _reopen(self, **keywords: Any) -> Pipeline:
        """For a pickle of the pipeline, which keeps the overrides."""
        return self._open(keywords)[0]

    def _open(self, keywords: dict[str, Any]) -> tuple[Pipeline, ModelMetadata, dict[str, Shape]]:
        model = self._model
        if isinstance(model, ModelFile):
            _lifetime.require_runtime()
            weights = to_tensors(self._weights, {})
            if opened := _native.open_described(model.path, keywords, *self._sizes, weights):
                handle, metadata, shapes = opened
                again = Description(Loader._reopen, self, **fixed_options(keywords))
                return Pipeline(handle, model, description=again), ModelMetadata(**metadata), shapes
        if any(self._sizes) or self._weights:
            raise Error("the override of a size or a weight needs an ONNX file, not a pipeline")
        source = model.path if isinstance(model, ModelFile) else model
        return load(source, **keywords), ModelMetadata(), {}
