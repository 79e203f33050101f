"""Streams requests through neural-network pipelines.

with stagewise.load("model.onnx", stages=4) as pipeline:
    for outputs in pipeline.map({"image": image} for image in images):
        ...
"""

from . import _native, capi
from ._builder import Builder
from ._errors import Error
from ._futures import Future
from ._generation import LanguageModel, TokenStream
from ._module import Call, Module, Node, current_call
from ._native import Generation, GenerationMetrics, Histogram, Metrics, StageMetrics, Token
from ._options import (
    Batch,
    BatchInput,
    BatchOutput,
    FunctionOptions,
    GenerateOptions,
    ModelOptions,
    Options,
    RequestOptions,
)
from ._ort.installing import install_as_onnxruntime
from ._ort.installing import tell_ort_backend as _tell_ort_backend
from ._ort.interface import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    InferenceSession,
    IOBinding,
    ModelMetadata,
    NodeArg,
    OrtValue,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    get_version_string,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from ._pipeline import Pipeline, load
from ._plan import Backend, Host, Stage, StageLoad, backends
from ._ports import Port
from ._report import Report
from ._requests import Stream

__version__: str = _native.version

_tell_ort_backend()

__all__ = [
    "Backend",
    "Batch",
    "BatchInput",
    "BatchOutput",
    "Builder",
    "Call",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "FunctionOptions",
    "Future",
    "GenerateOptions",
    "Generation",
    "GenerationMetrics",
    "GraphOptimizationLevel",
    "Histogram",
    "Host",
    "IOBinding",
    "InferenceSession",
    "LanguageModel",
    "Metrics",
    "ModelMetadata",
    "ModelOptions",
    "Module",
    "Node",
    "NodeArg",
    "Options",
    "OrtValue",
    "Pipeline",
    "Port",
    "Report",
    "RequestOptions",
    "RunOptions",
    "SessionOptions",
    "Stage",
    "StageLoad",
    "StageMetrics",
    "Stream",
    "Token",
    "TokenStream",
    "backends",
    "capi",
    "current_call",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "install_as_onnxruntime",
    "load",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]
