"""Loading and managing pipelines."""

import pickle
from functools import cached_property
from typing import Literal, NoReturn, Self, Unpack

from . import _callbacks, _errors, _lifetime, _native
from ._description import Description, Lazy, fixed_options
from ._drawing import draw
from ._model_file import ModelFile
from ._module import Module
from ._options import FilePath, Options
from ._plan import Host, Stage, StageLoad, copies
from ._ports import Port, python_ports
from ._report import Report
from ._requests import Entrance, Requests, Stream
from ._values import Inputs, from_tensor, to_tensors


class Pipeline(Requests):
    """What `load` and `Builder.build` give, ready for requests from any threads.

    Leaving a `with` block closes it, and after an exception cancels its requests first. Inputs are
    not copied: leave an array's elements alone until its request has ended.

    A pickle holds how it was made, and its replaced weights. The copy loads when it is first used.
    """

    _is_profiled = False
    _last_report: Report | None = None
    _lazy: Lazy["Pipeline"] | None = None

    def __init__(
        self,
        handle: _native.Pipeline,
        *kept: object,
        description: Description["Pipeline"] | None = None,
    ) -> None:
        super().__init__(Entrance(handle, kept))
        self._description = description

    def __getstate__(self) -> tuple[Description["Pipeline"] | None, Description["Pipeline"]]:
        """How it was first made, and how to make it as it is now."""
        if self._lazy is not None and (pending := self._lazy.pending):
            return self._description, pending
        if self._description is None:
            raise pickle.PicklingError("this pipeline came neither from load nor from a Builder")
        weights = {
            group: {name: from_tensor(one, is_shared=True) for name, one in tensors.items()}
            for group, tensors in self._entrance.running.replaced_weights().items()
        }
        as_now = self._description.with_keywords(workers=self._entrance.running.workers())
        return self._description, Description(_load_again, as_now, weights)

    def __setstate__(self, state: tuple[Description["Pipeline"], Description["Pipeline"]]) -> None:
        self._description, self._lazy = state[0], Lazy(state[1])

    @cached_property
    def _entrance(self) -> Entrance:  # type: ignore[override]
        """Only an unpickled pipeline comes here."""
        assert self._lazy is not None
        return self._lazy.get()._entrance

    @property
    def _is_waiting_to_load(self) -> bool:
        return self._lazy is not None and self._lazy.pending is not None

    @property
    def inputs(self) -> list[Port]:
        """What every request must give."""
        return list(self._entrance.inputs)

    @property
    def optional_inputs(self) -> list[Port]:
        """Inputs for which the model has a default."""
        return list(self._entrance.optional_inputs)

    @property
    def outputs(self) -> list[Port]:
        """What a request gives."""
        return list(self._entrance.outputs)

    @property
    def in_flight(self) -> int:
        """How many requests may be under way before it is full."""
        return self._entrance.most_in_flight

    @property
    def stages(self) -> list[Stage]:
        """How it was cut."""
        return copies(Stage, self._entrance.plan.stages)

    @property
    def parameters(self) -> dict[str, list[Port]]:
        """The weights of each group that `set_params` can replace."""
        groups = self._entrance.plan.parameters
        return {name: python_ports(group.weights) for name, group in groups.items()}

    def hosts(self) -> list[Host]:
        """This machine and then the workers, as they are now; empty without workers."""
        return copies(Host, self._entrance.running.hosts())

    def add_worker(self, address: str) -> None:
        """Adds to the `workers` that it was loaded with. Stages move there while requests go on."""
        self._entrance.running.add_worker(address)

    def remove_worker(self, address: str) -> None:
        """Returns when the worker's stages have moved and its requests have ended.

        It raises, and the worker stays, if a stage would have no other place.
        """
        self._entrance.running.remove_worker(address)

    def options(self) -> Options:
        """The options in force, with every choice filled in."""
        handle = self._entrance.running
        return handle.options() | {"workers": handle.workers(), "in_flight": self.in_flight}

    def bytes_in_flight(self) -> int:
        """What counts against `in_flight_bytes` now."""
        return self._entrance.running.bytes_in_flight()

    def stage_loads(self) -> list[StageLoad]:
        """One for each of `stages`. It waits for the workers' latest."""
        return copies(StageLoad, self._entrance.running.stage_loads())

    def metrics(self) -> _native.Metrics:
        """The counters and histograms as they are now. It never waits for a worker."""
        return self._entrance.running.metrics()

    def stream(self) -> Stream:
        """A new stream. A request outside any starts from the initial state."""
        return Stream(self._entrance)

    def set_params(self, group: str, weights: Inputs) -> None:
        """Replaces some or all weights of a group, for the requests submitted after it returns."""
        ports = {port.name: port for port in self.parameters.get(group, [])}
        self._entrance.running.set_params(group, to_tensors(weights, ports))

    def clone(self) -> "Pipeline":
        """An independent pipeline that shares this one's present weights, and its functions."""
        handle = self._entrance.running.clone()
        return Pipeline(handle, *self._entrance.kept, description=self._description)

    def save(self, file: FilePath) -> None:
        """Writes a pipeline file. Python functions must have been named by their import paths."""
        self._entrance.running.save(file)

    def start_profiling(self, detail: Literal["kernels", "stages"] = "kernels") -> None:
        """Records the requests that are submitted from now on, and forgets any before."""
        self._entrance.running.start_profiling(detail)
        self._is_profiled = True

    def stop_profiling(self) -> None:
        """Later requests are not recorded."""
        self._entrance.running.stop_profiling()

    def report(self) -> Report:
        """What has been recorded so far, which is still there after `close`."""
        return self._last_report or Report(self._entrance.running.report())

    def drain(self) -> None:
        """Waits for the requests submitted so far, and for their futures' callbacks."""
        handle = self._entrance.running
        if _is_inside_request():
            raise _errors.Error("a stage or a callback cannot drain, which would wait for itself")
        handle.drain()
        self._entrance.callbacks.wait_until_done()

    def close(self, *, cancel: bool = False) -> None:
        """Takes no more requests, waits for those under way, and frees its threads and memory.

        With `cancel`, or after Ctrl-C, they are cancelled, and a stage that is in the middle of a
        call ends in the background. From a stage or a future's callback it always cancels.
        """
        if self._is_waiting_to_load:
            self._lazy = Lazy(Description(_refuse_as_closed))
            return
        handle = self._entrance.handle
        if not _lifetime.is_ours(handle) or handle.is_released():
            return
        waits = not (cancel or _is_inside_request())
        try:
            if waits:
                handle.close()
                self._entrance.callbacks.wait_until_done()
            if self._is_profiled:
                self._last_report = self.report()
        finally:
            _lifetime.abandon(handle)
            _errors.release_frames()
        if waits:
            handle.wait_until_freed(_lifetime.GRACE_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close(cancel=kind is not None)

    def __repr__(self) -> str:
        if self._is_waiting_to_load:
            return "<stagewise.Pipeline that has not been loaded>"
        inputs, outputs = ([port.name for port in ports] for ports in (self.inputs, self.outputs))
        return f"<stagewise.Pipeline from {inputs} to {outputs} in {len(self.stages)} stages>"

    def _repr_svg_(self) -> str:
        return draw(self._entrance.plan)


def _is_inside_request() -> bool:
    return _native.is_runtime_thread() or _callbacks.is_callback_thread()


def _refuse_as_closed() -> NoReturn:
    raise _errors.Error("the pipeline is closed", "closed")


def _load_again(description: Description[Pipeline], weights: dict[str, Inputs]) -> Pipeline:
    _lifetime.require_runtime()
    pipeline = description.make()
    for group, values in weights.items():
        pipeline.set_params(group, values)
    return pipeline


def load(model: FilePath | bytes | Module, **options: Unpack[Options]) -> Pipeline:
    """Reads, cuts and compiles an ONNX file or its bytes, a pipeline file, or one module."""
    _lifetime.require_runtime()
    source = model if isinstance(model, Module) else ModelFile(model)
    native = source._native if isinstance(source, Module) else source.path
    handle = _native.Pipeline.open(native, options)
    return Pipeline(handle, source, description=Description(load, source, **fixed_options(options)))
