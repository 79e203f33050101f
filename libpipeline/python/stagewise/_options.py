"""The keyword arguments. Times are in seconds, and None stands for the default."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from numpy.typing import NDArray

FilePath = str | os.PathLike[str]


class _Cutting(TypedDict, total=False):
    stages: int | None
    cuts: Sequence[str] | None
    plan: FilePath | None
    inputs: Sequence[str] | None
    outputs: Sequence[str] | None
    backends: Sequence[str] | None
    place: Mapping[str, str] | None


class Options(_Cutting, total=False):
    """Of a pipeline. Each means what the command's flag of that name does.

    Pipelines that give the same name as `budget` share one `in_flight_bytes`.
    """

    threads: int | None
    in_flight: int | None
    in_flight_bytes: int | None
    budget: str | None
    precision: Literal["f32", "bf16", "tf32", "f16"] | None
    low_memory: bool | None
    workers: Sequence[str] | None
    keys: FilePath | None
    local_fallback: bool | None
    tries: int | None
    silence: float | None
    patience: float | None


class BatchInput(TypedDict, total=False):
    """`axis` (0) is where requests are joined; with None, only equal values merge.

    With `padding`, requests merge whose other sizes differ.
    """

    axis: int | None
    padding: float


class BatchOutput(TypedDict, total=False):
    """`axis` (0) is where requests are parted; `padded_like` names the input to cut it back to."""

    axis: int | None
    padded_like: str


class Batch(TypedDict, total=False):
    """Runs up to `size` requests in one call, of which the first waits at most `delay` (0.001)."""

    size: int
    delay: float
    inputs: Mapping[str, BatchInput]
    outputs: Mapping[str, BatchOutput]


class _Scheduling(TypedDict, total=False):
    concurrency: int | None
    cores: Sequence[int] | None
    batch: Batch | None
    workers: Sequence[str] | None


class ModelOptions(_Cutting, _Scheduling, total=False):
    """Of a model in a composition: how it is cut, and how and where its stages run."""


class FunctionOptions(_Scheduling, total=False):
    """`concurrency` (1) bounds its calls at once; `in_order` makes it see each stream in order."""

    in_order: bool | None
    runs_on: Literal["compute_thread", "blocking_thread", "handler"] | None


class RequestOptions(TypedDict, total=False):
    """`outputs` asks for some only, and `timeout` counts from the submission.

    A higher `priority` (0) goes first wherever requests wait. `into` has arrays for some outputs
    to be written to, of exactly their types and shapes.
    """

    outputs: Sequence[str] | None
    into: Mapping[str, NDArray[Any]] | None
    timeout: float | None
    when_full: Literal["wait", "refuse", "drop_oldest"] | None
    priority: int | None


class GenerateOptions(TypedDict, total=False):
    """Each means what the flag of `stagewise generate` with that name does.

    `prompt_logprobs` asks for the log-probabilities of the prompt's tokens, from the second on.
    A higher `priority` (0) goes first, for room in the cache and for the rows of each step.
    """

    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    seed: int | None
    stop: str | Sequence[str] | None
    ignore_eos: bool | None
    logprobs: int | None
    prompt_logprobs: bool | None
    priority: int | None
