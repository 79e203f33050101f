"""Streams requests through neural-network pipelines.

with stagewise.load("model.onnx", stages=4) as pipeline:
    for outputs in pipeline.map({"image": image} for image in images):
        ...
"""

from . import _native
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
from ._pipeline import Pipeline, load
from ._plan import Backend, Host, Stage, backends
from ._ports import Port
from ._report import Report
from ._requests import Stream
from ._session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    NodeArg,
    SessionOptions,
    get_available_providers,
)

__version__: str = _native.version

__all__ = [
    "Backend",
    "Batch",
    "BatchInput",
    "BatchOutput",
    "Builder",
    "Call",
    "Error",
    "ExecutionMode",
    "FunctionOptions",
    "Future",
    "GenerateOptions",
    "Generation",
    "GenerationMetrics",
    "GraphOptimizationLevel",
    "Histogram",
    "Host",
    "InferenceSession",
    "LanguageModel",
    "Metrics",
    "ModelOptions",
    "Module",
    "Node",
    "NodeArg",
    "Options",
    "Pipeline",
    "Port",
    "Report",
    "RequestOptions",
    "SessionOptions",
    "Stage",
    "StageMetrics",
    "Stream",
    "Token",
    "TokenStream",
    "backends",
    "current_call",
    "get_available_providers",
    "load",
]
