"""Generating text with a language model."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Self, Unpack

from . import _lifetime, _native
from ._description import Description, Lazy, fixed_options
from ._errors import Error
from ._futures import event_for_threads
from ._options import FilePath, GenerateOptions, Options
from ._plan import Host, copies
from ._report import Report

Prompt = str | Sequence[Mapping[str, str]] | Sequence[int]


class TokenStream:
    """One generation under way: an iterator of tokens, for `for` and for `async for`.

    It runs whether or not it is read. Letting go of it, or leaving its `with` block, cancels it.
    """

    def __init__(self, native: _native.TokenStream, model: "LanguageModel") -> None:
        self._native = native
        self._model = model  # Keeps it loaded.

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _native.Token:
        _lifetime.require_runtime()
        if (token := self._native.next()) is None:
            raise StopIteration
        return token

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> _native.Token:
        _lifetime.require_runtime()
        ready, wake = event_for_threads()
        self._native.when_ready(wake)
        await ready.wait()
        if (token := self._native.next()) is None:
            raise StopAsyncIteration
        return token

    def result(self) -> _native.Generation:
        """Waits for the end, and gives all of it, also the tokens that have been read."""
        for _ in self:
            pass
        return self._native.result()

    def cancel(self) -> None:
        """Frees its share of the cache. Reading past its tokens then raises an `Error`."""
        self._native.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()


class LanguageModel:
    """A folder of safetensors, one from ONNX Runtime GenAI's builder, or a name on the Hub.

    Any threads and tasks may use it at once, and their sequences are batched. A prompt is text, a
    list of {"role": ..., "content": ...} for the model's chat template, or token ids.

    A pickle holds how it was made, and the copy loads when it is first used.
    """

    _lazy: Lazy["LanguageModel"] | None = None

    def __init__(
        self,
        model: FilePath,
        *,
        weights: Literal["f32", "bf16", "q8", "q4"] | None = None,
        context: int | None = None,
        cache_bytes: int | None = None,
        cache_type: Literal["f32", "f16"] | None = None,
        **options: Unpack[Options],
    ) -> None:
        _lifetime.require_runtime()
        own = {
            "weights": weights,
            "context": context,
            "cache_bytes": cache_bytes,
            "cache_type": cache_type,
        }
        folder = _folder_of(model)
        self._native: _native.LanguageModel | None = _native.LanguageModel.open(
            folder, own, options
        )
        # A name on the Hub stays a name, since another machine has another cache.
        source = Path(model).absolute() if folder is model else model
        self._description = Description(LanguageModel, source, **own, **fixed_options(options))

    def __getstate__(self) -> Description["LanguageModel"]:
        return self._description

    def __setstate__(self, description: Description["LanguageModel"]) -> None:
        self._native, self._description, self._lazy = None, description, Lazy(description)

    @property
    def _running(self) -> _native.LanguageModel:
        _lifetime.require_runtime()
        if (lazy := self._lazy) is not None:
            return lazy.get()._running
        if self._native is None:
            raise Error("the model is closed", "closed")
        return self._native

    @property
    def context(self) -> int:
        """The most tokens in a sequence, prompt included."""
        return self._running.context()

    @property
    def vocabulary(self) -> int:
        """How many tokens it knows."""
        return self._running.vocabulary()

    def stream(self, prompt: Prompt, **options: Unpack[GenerateOptions]) -> TokenStream:
        """Starts a generation."""
        if isinstance(stop := options.get("stop"), str):
            options["stop"] = [stop]
        return TokenStream(self._running.stream(_native_prompt(prompt), options), self)

    def generate(self, prompt: Prompt, **options: Unpack[GenerateOptions]) -> _native.Generation:
        """Starts a generation, and waits for its end."""
        with self.stream(prompt, **options) as stream:
            return stream.result()

    def encode(self, prompt: Prompt) -> list[int]:
        """The tokens that the model would be given."""
        return self._running.encode(_native_prompt(prompt))

    def decode(self, ids: Sequence[int]) -> str:
        """Special tokens are left out."""
        return self._running.decode(list(ids))

    def metrics(self) -> _native.GenerationMetrics:
        """Counts of tokens, their times and the cache's use, as they are now."""
        return self._running.metrics()

    def hosts(self) -> list[Host]:
        """This machine and then the workers, as they are now; empty without workers."""
        return copies(Host, self._running.hosts())

    def add_worker(self, address: str) -> None:
        """As a pipeline's. Generations go on meanwhile."""
        self._running.add_worker(address)
        self._note_worker(address, is_listed=True)

    def remove_worker(self, address: str) -> None:
        """As a pipeline's. Generations go on meanwhile."""
        self._running.remove_worker(address)
        self._note_worker(address, is_listed=False)

    def _note_worker(self, address: str, *, is_listed: bool) -> None:
        others = [one for one in self._description.keywords["workers"] if one != address]
        workers = [*others, address] if is_listed else others
        self._description = self._description.with_keywords(workers=workers)

    def start_profiling(self, detail: Literal["kernels", "stages"] = "kernels") -> None:
        """Records the steps from now on, for the report."""
        self._running.start_profiling(detail)

    def report(self) -> Report:
        """As a pipeline's, with the times of tokens and the cache's use."""
        return Report(self._running.report())

    def close(self) -> None:
        """Frees its memory. Generations that are under way end with an `Error`."""
        self._native, self._lazy = None, None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _native_prompt(prompt: Prompt) -> object:
    if isinstance(prompt, str):
        return prompt.encode()
    if isinstance(prompt, bytes | Mapping):
        raise TypeError("a prompt must be text, a list of messages or a list of token ids")
    return [_pair_of(item) if isinstance(item, Mapping) else item for item in prompt]


def _pair_of(message: Mapping[str, str]) -> tuple[str, str]:
    if message.keys() != {"role", "content"}:
        raise ValueError(f"a message has a role and a content, and not {list(message)}")
    return message["role"], message["content"]


def _folder_of(model: FilePath) -> FilePath:
    """What is no path here, and looks like owner/name, is fetched from the Hub."""
    is_name = isinstance(model, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model)
    if not is_name or Path(model).exists():
        return model
    try:
        from huggingface_hub import snapshot_download
    except ImportError:
        raise Error(
            f"there is no folder {model!r}; to fetch it from the Hub, install huggingface_hub"
        ) from None
    wanted = ["*.json", "*.jinja", "model*.safetensors", "*.onnx", "*.onnx.data"]
    return str(snapshot_download(str(model), allow_patterns=wanted, ignore_patterns=["*/*"]))
