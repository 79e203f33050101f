"""A user's program for what release 0.2 has added."""

import pickle

import numpy as np
import stagewise

MODEL = "../0.1/model.onnx"
REQUEST = {"x": np.array([[-1, 1, 2]], np.float32)}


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


stand_in_for_onnx_runtime()
generate_text()
read_metrics()
pass_strings()
import_and_pickle()
use_what_cpp_has()
