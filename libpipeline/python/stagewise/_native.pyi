from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from ._options import FilePath, Options

_Keywords = Mapping[str, object]

version: str

def leave_interpreter() -> None: ...
def is_runtime_thread() -> bool: ...
def list_backends() -> list[BackendInfo]: ...
def current_call() -> CallInfo: ...

class BackendInfo:
    name: str
    is_usable: bool
    description: str

class CallInfo:
    stream: int
    is_stopped: bool

class Tensor:
    type: int
    shape: list[int]
    items: list[Tensor] | None
    strings: list[str]
    @staticmethod
    def of_strings(shape: Sequence[int], texts: Sequence[str], /) -> Tensor: ...
    @staticmethod
    def borrow(array: Any, type: int, /) -> Tensor: ...
    @staticmethod
    def sequence(items: Sequence[Tensor], type: int, /) -> Tensor: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

class Port:
    name: str
    type: int
    shape: list[int] | None
    is_sequence: bool
    is_optional: bool
    labels: Tensor | None
    def __init__(
        self, name: str, type: int, shape: list[int] | None, is_sequence: bool, is_optional: bool, /
    ) -> None: ...

class PythonPort(Port):
    text: str
    def __init__(self, port: Port, text: str, /) -> None: ...

class PythonFunction:
    path: str
    inputs: list[PythonPort]
    outputs: list[PythonPort]
    is_fan_out: bool
    folder: Path | None

class SettingsReader:
    def mention(self, name: str, /) -> None: ...
    def text(self, name: str, /) -> str: ...
    def flag(self, name: str, /) -> bool: ...
    def integer(self, name: str, /) -> int: ...
    def number(self, name: str, /) -> float: ...
    def numbers(self, name: str, /) -> list[float]: ...
    def path(self, name: str, /) -> Path: ...

def import_function(
    path: str,
    inputs: list[PythonPort],
    outputs: list[PythonPort],
    is_fan_out: bool,
    settings: dict[str, str],
    /,
) -> Module: ...

class Node:
    type: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    def __init__(
        self, type: str, inputs: list[str], outputs: list[str], attributes: dict[str, Any], /
    ) -> None: ...

class Module:
    inputs: list[Port]
    outputs: list[Port]
    paths: dict[str, Path]
    @staticmethod
    def operators(
        inputs: list[Port],
        weights: dict[str, Tensor],
        nodes: list[Node],
        outputs: Sequence[str],
        opset: int,
        replace: Mapping[str, Callable[..., Any]],
        options: _Keywords,
        /,
    ) -> Module: ...
    @staticmethod
    def model(
        file: FilePath, replace: Mapping[str, Callable[..., Any]], options: _Keywords, /
    ) -> Module: ...
    @staticmethod
    def function(
        inputs: list[Port], outputs: list[Port], call: Callable[..., Any], options: _Keywords, /
    ) -> Module: ...
    @staticmethod
    def fan_out(
        inputs: list[Port], outputs: list[Port], call: Callable[..., Any], options: _Keywords, /
    ) -> Module: ...
    @staticmethod
    def gather(ports: list[Port], /) -> Module: ...
    @staticmethod
    def pipeline(source: Builder | FilePath, /) -> Module: ...
    @staticmethod
    def builtin(name: str, settings: dict[str, str], /) -> Module: ...
    @staticmethod
    def library(file: FilePath, name: str, settings: dict[str, str], /) -> Module: ...
    def with_options(self, options: _Keywords, /) -> Module: ...

class Builder:
    def add(self, name: str, module: Module, /) -> Builder: ...
    def input(self, port: Port, fed: Sequence[str], /) -> Builder: ...
    def connect(self, source: str, port: str, /) -> Builder: ...
    def output(self, name: str, source: str, /) -> Builder: ...
    def state(self, source: str, port: str, initial: Tensor, /) -> Builder: ...
    def parameters(self, group: str, module: str, weights: Sequence[str], /) -> Builder: ...

class StageInfo:
    backend: str
    nodes: list[str]
    inputs: list[str]
    outputs: list[str]
    estimated_share: float
    reasons: list[str]

class StagePort:
    stage: int

class ParameterGroup:
    weights: list[Port]

class PlanInfo:
    stages: list[StageInfo]
    inputs: dict[str, list[StagePort]]
    outputs: dict[str, StagePort]
    parameters: dict[str, ParameterGroup]

class HostInfo:
    name: str
    is_up: bool
    problem: str
    stages: list[int]
    threads: int
    gflops: float
    memory_bytes: int
    link_bytes_per_second: float
    weight_bytes_sent: int
    backends: list[str]

class StageLoad:
    requests: int
    busy_seconds: float
    waiting_seconds: float

class Histogram:
    buckets: list[int]
    count: int
    sum_seconds: float
    @staticmethod
    def upper_bound(bucket: int, /) -> float: ...
    def quantile(self, share: float, /) -> float: ...

class StageMetrics:
    requests: int
    failures: int
    queue_depth: int
    batch_fill: float
    waiting: Histogram
    busy: Histogram

class Metrics:
    succeeded: int
    errors: dict[str, int]
    replays: int
    in_flight: int
    queue_depth: int
    latency: Histogram
    stages: list[StageMetrics]

class Report:
    def save(self, file: FilePath, /) -> None: ...
    def summary(self) -> str: ...

class Stream: ...

class Ticket:
    def result(self) -> dict[str, Tensor]: ...
    def is_ready(self) -> bool: ...
    def cancel(self) -> None: ...

class Pipeline:
    @staticmethod
    def open(source: Builder | Module | FilePath, options: _Keywords, /) -> Pipeline: ...
    def submit(
        self,
        inputs: dict[str, Tensor],
        options: _Keywords,
        stream: Stream | None,
        callback: Callable[..., None] | None,
        may_block: bool,
        /,
    ) -> Ticket: ...
    def drain(self) -> None: ...
    def add_worker(self, address: str, /) -> None: ...
    def remove_worker(self, address: str, /) -> None: ...
    def workers(self) -> list[str]: ...
    def close(self) -> None: ...
    def cancel_all(self) -> None: ...
    def release(self) -> None: ...
    def is_released(self) -> bool: ...
    def leak(self) -> None: ...
    def wait_until_freed(self, seconds: float, /) -> bool: ...
    def open_stream(self) -> Stream: ...
    def inputs(self) -> list[Port]: ...
    def optional_inputs(self) -> list[Port]: ...
    def outputs(self) -> list[Port]: ...
    def most_in_flight(self) -> int: ...
    def most_bytes_in_flight(self) -> int: ...
    def options(self) -> Options: ...
    def bytes_in_flight(self) -> int: ...
    def stage_loads(self) -> list[StageLoad]: ...
    def replaced_weights(self) -> dict[str, dict[str, Tensor]]: ...
    def plan(self) -> PlanInfo: ...
    def hosts(self) -> list[HostInfo]: ...
    def metrics(self) -> Metrics: ...
    def set_params(self, group: str, weights: dict[str, Tensor], /) -> None: ...
    def clone(self) -> Pipeline: ...
    def save(self, file: FilePath, /) -> None: ...
    def start_profiling(self, has_kernels: bool, /) -> None: ...
    def stop_profiling(self) -> None: ...
    def report(self) -> Report: ...

class Runner:
    def run(
        self, pipeline: Pipeline, inputs: dict[str, Tensor], outputs: Sequence[str], /
    ) -> dict[str, Tensor]: ...

def open_described(
    file: FilePath,
    options: _Keywords,
    sizes_by_name: Mapping[str, int],
    sizes_by_denotation: Mapping[str, int],
    weights: Mapping[str, Tensor],
    /,
) -> tuple[Pipeline, dict[str, Any], dict[str, list[int | str | None]]] | None: ...
def request_fits(
    pipeline: Pipeline, inputs: dict[str, Tensor], outputs: Sequence[str], /
) -> bool: ...
def can_start(backend: str, /) -> bool: ...

class Token:
    id: int
    text: str
    logprob: float
    alternatives: list[tuple[int, float]]

class Generation:
    prompt_ids: list[int]
    prompt_logprobs: list[float]
    tokens: list[Token]
    ids: list[int]
    text: str
    finish_reason: Literal["stop", "length"]
    seed: int
    cached_tokens: int

class GenerationMetrics:
    running: int
    waiting: int
    prompt_tokens: int
    cached_tokens: int
    generated_tokens: int
    steps: int
    computed_tokens: int
    preemptions: int
    rebuilds: int
    cache_bytes: int
    cache_used_bytes: int
    cache_peak_bytes: int
    cache_kept_bytes: int
    time_to_first_token: Histogram
    time_between_tokens: Histogram

class TokenStream:
    def next(self) -> Token | None: ...
    def when_ready(self, callback: Callable[[], None], /) -> None: ...
    def result(self) -> Generation: ...
    def cancel(self) -> None: ...

class LanguageModel:
    @staticmethod
    def open(folder: FilePath, own: _Keywords, others: _Keywords, /) -> LanguageModel: ...
    def stream(self, prompt: object, options: _Keywords, /) -> TokenStream: ...
    def encode(self, prompt: object, /) -> list[int]: ...
    def decode(self, ids: list[int], /) -> str: ...
    def context(self) -> int: ...
    def vocabulary(self) -> int: ...
    def add_worker(self, address: str, /) -> None: ...
    def remove_worker(self, address: str, /) -> None: ...
    def metrics(self) -> GenerationMetrics: ...
    def hosts(self) -> list[HostInfo]: ...
    def start_profiling(self, has_kernels: bool, /) -> None: ...
    def report(self) -> Report: ...
