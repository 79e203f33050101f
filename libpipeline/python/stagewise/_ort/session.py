"""`InferenceSession`, which is ONNX Runtime's way to load and run a model."""

import copy
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Unpack

import numpy as np

from .. import _native
from .._errors import Error
from .._futures import Future
from .._options import FilePath
from .._pipeline import Pipeline
from .._ports import NUMBER_CODES, Port
from .._values import Inputs, from_tensor, to_tensor
from . import errors
from .binding import IOBinding
from .loading import Loader, SessionKeywords
from .options import SessionOptions, cancelled_by, terminated
from .ports import ModelMetadata, NodeArg, node_args
from .providers import Chosen, Providers, Settings, backends_of, choose
from .values import OrtValue

Names = Sequence[str] | None
Tensors = dict[str, _native.Tensor]


def _to_tensors(feed: Inputs, ports: Mapping[str, Port]) -> Tensors:
    """As `to_tensors`, with `OrtValue`s, and quick for the arrays that need no conversion."""
    if type(feed) is not dict and not isinstance(feed, Mapping):
        raise errors.InvalidType(
            f"expected a dict with the keys {list(ports)}, not {type(feed).__name__}"
        )
    tensors = {}
    for name, given in feed.items():
        value = given._value if isinstance(given, OrtValue) else given
        port = ports.get(name)
        is_plain = type(value) is np.ndarray and port and not port.is_sequence
        if is_plain and (code := NUMBER_CODES.get(value.dtype)) and value.flags.carray:
            tensors[name] = _native.Tensor.borrow(value, code)
        elif value is not None:
            try:
                tensors[name] = to_tensor(name, value, port)
            except ValueError as error:
                raise errors.InvalidValue(str(error)) from error
            except TypeError as error:
                raise errors.InvalidType(str(error)) from error
    return tensors


class InferenceSession:
    """Stands in for `onnxruntime.InferenceSession`. Further keywords are those of `load`.

    `pipeline` is the `Pipeline` behind it. Any threads may run it at once.
    """

    pipeline: Pipeline

    def __init__(
        self,
        path_or_bytes: FilePath | bytes,
        sess_options: Any = None,
        providers: Providers | None = None,
        provider_options: Sequence[Settings] | None = None,
        **options: Unpack[SessionKeywords],
    ) -> None:
        # Libraries read these two from ONNX Runtime's sessions.
        is_path = isinstance(path_or_bytes, str | os.PathLike)
        self._model_path = os.fspath(path_or_bytes) if is_path else None
        self._sess_options = SessionOptions() if sess_options is None else sess_options
        self._loader = Loader(path_or_bytes, self._sess_options, options)
        self._load(choose(providers, provider_options))

    def _load(self, chosen: Chosen) -> None:
        pipeline, self._metadata, self._stated_shapes = self._loader.load(backends_of(chosen))
        self._runner = _native.Runner()
        self._outputs = [port.name for port in pipeline.outputs]
        self._labels = {port.name: port.labels for port in pipeline.outputs if port.labels}
        self._profile_prefix = self._loader.profile_prefix
        if self._profile_prefix is not None:
            pipeline.start_profiling()
        self.pipeline, self._chosen = pipeline, chosen

    def run(self, output_names: Names, input_feed: Inputs, run_options: Any = None) -> list[Any]:
        """The named outputs in that order, or with None all."""
        entrance = self.pipeline._entrance
        tensors = _to_tensors(input_feed, entrance.by_name)
        asked = () if output_names is None or output_names == self._outputs else output_names
        try:
            if run_options is None:
                outputs = self._runner.run(entrance.running, tensors, asked)
            elif getattr(run_options, "terminate", False):
                raise terminated()
            else:
                ticket = entrance.running.submit(tensors, {"outputs": asked}, None, None, True)
                with cancelled_by(run_options, ticket.cancel):
                    outputs = ticket.result()
        except Error as error:
            raise self._explained(error, tensors, asked) from None
        return self._listed(output_names, outputs, from_tensor)

    def run_async(
        self,
        output_names: Names,
        input_feed: Inputs,
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Starts a run, which ends with `callback(outputs, user_data, error)`.

        `error` is empty, or else says why there are no outputs. A missing input raises here.
        """
        entrance = self.pipeline._entrance
        tensors = _to_tensors(input_feed, entrance.by_name)
        if missing := self._missing(tensors):
            raise errors.InvalidValue(f"the inputs {missing} are missing")
        future, watching = Future(entrance.callbacks), ExitStack()

        def report(_: object) -> None:
            watching.close()
            if error := terminated() if future.cancelled() else future.exception():
                callback([], user_data, str(error))
            else:
                callback(
                    self._listed(output_names, future.result(), lambda same: same), user_data, ""
                )

        def settle(outputs: Tensors | None, error: BaseException | None) -> None:
            future._settle({name: from_tensor(one) for name, one in (outputs or {}).items()}, error)

        # The callback is added first, so that it never runs on the caller's thread.
        future.add_done_callback(report)
        if getattr(run_options, "terminate", False):
            settle(None, terminated())
            return
        options = {"outputs": output_names}
        ticket = entrance.running.submit(tensors, options, None, settle, False)
        watching.enter_context(cancelled_by(run_options, ticket.cancel))
        if future.done():  # Then `report` may have come first.
            watching.close()

    def run_with_ort_values(
        self,
        output_names: Names,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: Any = None,
    ) -> list[OrtValue]:
        """As `run`, with each output as an `OrtValue`."""
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def io_binding(self) -> IOBinding:
        """A new one, with nothing bound."""
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        """Computes the bound outputs from the bound inputs."""
        iobinding._run(self, run_options)

    def _listed(
        self, names: Names, outputs: Mapping[str, Any], read: Callable[[Any], Any]
    ) -> list[Any]:
        listed = []
        for name in names or self._outputs:
            value = read(outputs[name]) if name in outputs else None
            if value is not None and (labels := self._labels.get(name)):
                rows = value.reshape(-1, len(labels)).tolist()
                value = [dict(zip(labels, row, strict=True)) for row in rows]
            listed.append(value)
        return listed

    def _missing(self, tensors: Tensors) -> list[str]:
        required = (port.name for port in self.pipeline.inputs if not port.is_optional)
        return [name for name in required if name not in tensors]

    def _explained(self, error: Error, tensors: Tensors, asked: Sequence[str]) -> Error:
        """As the class that ONNX Runtime raises. That of a Python stage stays what it is."""
        if type(error) is not Error:
            return error
        if error.kind != "failed":
            return errors.recast(error, errors.Fail)
        if self._missing(tensors):
            return errors.recast(error, errors.InvalidValue)
        if not _native.request_fits(self.pipeline._entrance.running, tensors, asked):
            return errors.recast(error, errors.InvalidArgument)
        return errors.run_error(error)

    def get_inputs(self) -> list[NodeArg]:
        """What every run must give."""
        return node_args(self.pipeline.inputs, self._stated_shapes)

    def get_outputs(self) -> list[NodeArg]:
        """What a run gives."""
        return node_args(self.pipeline.outputs, self._stated_shapes)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Inputs for which the model has a default."""
        return node_args(self.pipeline.optional_inputs, self._stated_shapes)

    def get_modelmeta(self) -> ModelMetadata:
        """What the model's file says of itself."""
        return copy.deepcopy(self._metadata)

    def get_session_options(self) -> Any:
        """Those that it was given, or the defaults."""
        return self._sess_options

    def get_providers(self) -> list[str]:
        """Those in use."""
        return list(self._chosen)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The settings of each provider in use, as strings."""
        return copy.deepcopy(self._chosen)

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Settings] | None = None
    ) -> None:
        """Loads the model again if that changes its backends."""
        chosen = choose(providers, provider_options)
        if backends_of(chosen) == backends_of(self._chosen):
            self._chosen = chosen
        else:
            self._load(chosen)

    def enable_fallback(self) -> None:
        """Has no effect: a run that fails is never tried on another provider."""

    def disable_fallback(self) -> None:
        """Has no effect."""

    def end_profiling(self) -> str:
        """Writes a trace for Perfetto and returns its path, or "" unless it was profiling."""
        prefix, self._profile_prefix = self._profile_prefix, None
        if prefix is None:
            return ""
        self.pipeline.stop_profiling()
        path = f"{prefix}_{time.time_ns()}.trace.json"
        self.pipeline.report().save(path)
        return path
