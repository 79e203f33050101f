"""A user's program for what release 0.2 has added."""

import inspect
import pickle
import subprocess
import sys
from functools import reduce
from pathlib import Path

import numpy as np
import stagewise

MODEL = "../0.1/model.onnx"
REQUEST = {"x": np.array([[-1, 1, 2]], np.float32)}


def find_names() -> None:
    """A line of names.txt has a name, and then its parameters, fields or members."""
    for line in Path("names.txt").read_text().splitlines():
        name, *parts = line.split()
        found: object = reduce(getattr, name.split("."), stagewise)
        if inspect.isroutine(found):
            assert [one for one in inspect.signature(found).parameters if one in parts] == parts, (
                line
            )
        else:
            fields = [
                getattr(found, key, ()) for key in ("__annotations__", "__dataclass_fields__")
            ]
            assert set(dir(found)).union(*fields) >= set(parts), line


def read_metrics() -> None:
    with stagewise.load(MODEL, in_flight_bytes=4096, budget="all") as pipeline:
        _, error = pipeline.map([REQUEST, {}], return_exceptions=True, priority=1)
        assert isinstance(error, stagewise.Error) and error.fault == "request"

        metrics: stagewise.Metrics = pipeline.metrics()
        assert (metrics.succeeded, metrics.errors) == (1, {"failed": 1})
        assert (metrics.replays, metrics.in_flight, metrics.queue_depth) == (0, 0, 0)
        latency: stagewise.Histogram = metrics.latency
        assert latency.count == sum(latency.buckets) == 1
        assert latency.upper_bound(63) > latency.quantile(0.5) >= latency.sum_seconds > 0
        stage: stagewise.StageMetrics = metrics.stages[0]
        assert (stage.requests, stage.failures, stage.queue_depth) == (1, 0, 0)
        assert stage.batch_fill == stage.waiting.count == stage.busy.count == 1


def pass_strings() -> None:
    upper = stagewise.Module.function(
        lambda words: [word.upper() for word in words], {"x": object}, {"y": object}
    )
    with stagewise.load(upper) as pipeline:
        assert pipeline.run({"x": ["één", ""]})["y"].tolist() == ["ÉÉN", ""]
        assert pipeline.outputs[0].labels is None


def import_and_pickle() -> None:
    stripped = stagewise.Module.function("textwrap:dedent", {"x": str}, {"y": str}, settings={})
    for source in (stripped, "stored/python.yaml"):
        with pickle.loads(pickle.dumps(stagewise.load(source))) as pipeline:
            assert bytes(pipeline.run({"x": "  a"})["y"]) == b"a"


def run_functions_on_a_worker() -> None:
    offer = ["worker", "--listen", "127.0.0.1:0", "--cache-size", "0", "--import", "letters"]
    words = [sys.executable, "-B", "-m", "stagewise", *offer]
    with subprocess.Popen(
        words, cwd="stored/functions", stdout=subprocess.PIPE, text=True
    ) as worker:
        try:
            assert worker.stdout is not None
            address = worker.stdout.readline().split()[2]
            with stagewise.load("stored/letters.yaml", workers=[address]) as pipeline:
                assert pipeline.run({"x": b"ab"})["y"].tolist() == [[97, 98]] * 2
                host = pipeline.hosts()[1]
                assert host.stages and host.threads > 0 and "cpu" in host.backends
        finally:
            worker.terminate()


def use_what_cpp_has() -> None:
    node = stagewise.Node("Mul", ["x", "w"], ["y"])
    double = stagewise.Module.operators(
        [node], {"x": "float32"}, ["y"], weights={"w": np.float32(2)}, opset=21
    )
    with stagewise.load(double) as pipeline:
        buffer = np.zeros((1, 3), np.float32)
        pipeline.run(REQUEST, into={"y": buffer})
        pipeline.drain()
        load: stagewise.StageLoad = pipeline.stage_loads()[0]
        assert (buffer.tolist(), load.requests, pipeline.bytes_in_flight()) == ([[-2, 2, 4]], 1, 0)
        assert pipeline.options()["threads"] and pipeline.report().summary()


def generate_text() -> None:
    with stagewise.LanguageModel(
        "stored/language_model", weights="f32", context=64, cache_bytes=1 << 20, cache_type="f32"
    ) as model:
        options = stagewise.GenerateOptions(
            max_tokens=4, temperature=1, seed=1, logprobs=1, priority=1
        )
        with model.stream([{"role": "user", "content": "Hi"}], **options) as stream:
            tokens: list[stagewise.Token] = list(stream)
            result: stagewise.Generation = stream.result()
        assert [token.id for token in tokens] == result.ids
        assert (result.finish_reason, result.seed, result.cached_tokens) == ("length", 1, 0)
        assert tokens[0].alternatives[0][1] >= tokens[0].logprob
        assert model.generate(result.prompt_ids, **options).text == model.decode(result.ids)
        assert (model.context, model.encode("x"), model.hosts()) == (64, [120], [])
        counts: stagewise.GenerationMetrics = model.metrics()
        assert (counts.generated_tokens, counts.time_to_first_token.count) == (8, 2)


def stand_in_for_onnx_runtime() -> None:
    stagewise.install_as_onnxruntime(threads=1)
    import onnxruntime
    from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

    assert onnxruntime.InferenceSession is stagewise.InferenceSession
    assert issubclass(InvalidArgument, stagewise.Error)
    options = stagewise.SessionOptions()
    options.add_free_dimension_override_by_name("unused", 1)
    session = stagewise.InferenceSession(MODEL, options, enable_fallback=False)
    assert session.get_modelmeta().custom_metadata_map == {}
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    binding: stagewise.IOBinding = session.io_binding()
    binding.bind_ortvalue_input("x", stagewise.OrtValue.ortvalue_from_numpy(REQUEST["x"]))
    binding.bind_output("y")
    session.run_with_iobinding(binding, stagewise.RunOptions())
    assert binding.copy_outputs_to_cpu()[0].tolist() == [[0, 3, 5]]


find_names()
stand_in_for_onnx_runtime()
generate_text()
read_metrics()
pass_strings()
import_and_pickle()
run_functions_on_a_worker()
use_what_cpp_has()
