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
    """How often each length of time has occurred.

    `buckets` has 64 counts, and the last of them also takes all longer times.
    """

    buckets: list[int]
    count: int
    sum_seconds: float
    @staticmethod
    def upper_bound(bucket: int, /) -> float:
        """In seconds: a microsecond for bucket 0, and twice as much for every second one after."""
    def quantile(self, share: float, /) -> float:
        """The least upper bound that this share of the times are within; 0 if there are none."""

class StageMetrics:
    """What one stage has counted, where each item of a fan-out is a request.

    `requests` are those that it has run, and `failures` those of them that failed. `queue_depth`
    counts those that have all their inputs now, and no thread yet. `batch_fill` is the mean number
    of requests in a run, as a share of the batch size. `waiting` times each request from having
    its inputs to starting, and `busy` times each run.
    """

    requests: int
    failures: int
    queue_depth: int
    batch_fill: float
    waiting: Histogram
    busy: Histogram

class Metrics:
    """What a pipeline has counted since it was loaded.

    `errors` counts the requests that failed or were refused, by `Error.kind`. `replays` counts
    how often one was started again after a worker's loss or fault. `in_flight` are those that have
    not ended, and `queue_depth` those of them that wait for room. `latency` times each success from
    its submission. What `stages` says of workers is up to a second behind.
    """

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
    def start_profiling(self, detail: str, /) -> None: ...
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
    """One generated token.

    `text` is what it adds, in whole characters, and so may be empty. With the option `logprobs`,
    `logprob` is its log-probability before penalties and temperature, and `alternatives` has the
    likeliest tokens as pairs of an id and a log-probability.
    """

    id: int
    text: str
    logprob: float
    alternatives: list[tuple[int, float]]

class Generation:
    """All that a language model has generated for one prompt.

    `tokens` and their `ids` include the one that ended the text. `finish_reason` is "stop" at an
    end-of-text token or a stop string. `seed` is the one that was given or drawn. `cached_tokens`
    counts the prompt's tokens that were in the cache already. `prompt_logprobs` is empty unless
    the option of that name is set.
    """

    prompt_ids: list[int]
    prompt_logprobs: list[float]
    tokens: list[Token]
    ids: list[int]
    text: str
    finish_reason: Literal["stop", "length"]
    seed: int
    cached_tokens: int

class GenerationMetrics:
    """What a language model has counted since it was loaded.

    `running` sequences hold a share of the cache now, and `waiting` ones wait for one.
    `cached_tokens` are those of `prompt_tokens` that were found in the cache. `steps` are runs of
    the model, and `computed_tokens` their rows. `preemptions` counts how often a sequence gave up
    its share for an earlier one, and `rebuilds` how often the cache was computed again.
    `cache_bytes` is the cache's bound. Sequences hold `cache_used_bytes` of it now, have held
    `cache_peak_bytes` at most, and have left `cache_kept_bytes` behind for their next turns.
    """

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
    def start_profiling(self, detail: str, /) -> None: ...
    def report(self) -> Report: ...
