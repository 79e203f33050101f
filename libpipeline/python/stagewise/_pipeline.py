"""Loading and managing pipelines."""

from typing import Literal, Self, Unpack

from . import _callbacks, _errors, _lifetime, _native
from ._drawing import draw
from ._module import ModelFile, Module
from ._options import FilePath, Options
from ._plan import Host, Stage, stages_of
from ._ports import Port, python_ports
from ._report import Report
from ._requests import Entrance, Requests, Stream
from ._values import Inputs, to_tensors


class Pipeline(Requests):
    """What `load` and `Builder.build` give, ready for requests from any threads.

    Leaving a `with` block closes it, and after an exception cancels its requests first. Inputs are
    not copied: leave an array's elements alone until its request has ended.
    """

    def __init__(self, handle: _native.Pipeline, *kept: object) -> None:
        super().__init__(Entrance(handle, kept))
        self._plan = handle.plan()
        self._is_profiled = False
        self._last_report: Report | None = None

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
        return stages_of(self._plan)

    @property
    def parameters(self) -> dict[str, list[Port]]:
        """The weights of each group that `set_params` can replace."""
        return {name: python_ports(group.weights) for name, group in self._plan.parameters.items()}

    def hosts(self) -> list[Host]:
        """This machine and then the workers, as they are now; empty without workers."""
        hosts = self._entrance.running.hosts()
        return [Host(host.name, host.is_up, host.problem, host.stages) for host in hosts]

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
        return Pipeline(self._entrance.running.clone(), *self._entrance.kept)

    def save(self, file: FilePath) -> None:
        """Writes a pipeline file. One with Python callables is refused."""
        self._entrance.running.save(file)

    def start_profiling(self, detail: Literal["kernels", "stages"] = "kernels") -> None:
        """Records the requests that are submitted from now on, and forgets any before."""
        if detail not in ("kernels", "stages"):
            raise ValueError(f"detail is {detail!r}, but must be 'kernels' or 'stages'")
        self._entrance.running.start_profiling(detail == "kernels")
        self._is_profiled = True

    def stop_profiling(self) -> None:
        """Later requests are not recorded."""
        self._entrance.running.stop_profiling()

    def report(self) -> Report:
        """What has been recorded so far, which is still there after `close`."""
        return self._last_report or Report(self._entrance.running.report())

    def close(self, *, cancel: bool = False) -> None:
        """Takes no more requests, waits for those under way, and frees its threads and memory.

        With `cancel`, or after Ctrl-C, they are cancelled, and a stage that is in the middle of a
        call ends in the background. From a stage or a future's callback it always cancels.
        """
        handle = self._entrance.handle
        if not _lifetime.is_ours(handle) or handle.is_released():
            return
        waits = not (cancel or _native.is_runtime_thread() or _callbacks.is_callback_thread())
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
        inputs, outputs = ([port.name for port in ports] for ports in (self.inputs, self.outputs))
        return f"<stagewise.Pipeline from {inputs} to {outputs} in {len(self.stages)} stages>"

    def _repr_svg_(self) -> str:
        return draw(self._plan)


def load(model: FilePath | bytes | Module, **options: Unpack[Options]) -> Pipeline:
    """Reads, cuts and compiles an ONNX file or its bytes, a pipeline file, or one module."""
    _lifetime.require_runtime()
    if isinstance(model, Module):
        return Pipeline(_native.Pipeline.open(model._native, options), model)
    file = ModelFile(model)
    return Pipeline(_native.Pipeline.open(file.path, options), file)
