"""A user's program for release 0.1."""

import asyncio

import numpy as np
import stagewise
from stagewise import Module

REQUEST = {"x": np.array([[-1, 1, 2]], np.float32)}
Y = [[0, 3, 5]]


def run_a_model() -> None:
    with stagewise.load(
        "model.onnx", stages=2, threads=2, in_flight=4, precision="f32"
    ) as pipeline:
        assert pipeline.inputs == [stagewise.Port("x", np.float32, (None, 3))]
        assert [stage.backend for stage in pipeline.stages] == ["cpu", "cpu"]
        pipeline.start_profiling()
        assert pipeline.run(REQUEST, outputs=["y"], timeout=100)["y"].tolist() == Y
        assert pipeline.submit(REQUEST, when_full="wait").result()["y"].tolist() == Y
        assert pipeline.report().to_dict()["verdict"]["requests"] == 2
        good, bad = pipeline.map([REQUEST, {}], return_exceptions=True)
        assert good["y"].tolist() == Y
        assert isinstance(bad, stagewise.Error) and bad.kind == "failed"

        async def wait() -> None:
            assert (await pipeline.submit(REQUEST))["y"].tolist() == Y

        asyncio.run(wait())
    assert any(backend.name == "cpu" and backend.is_usable for backend in stagewise.backends())


def open_files() -> None:
    assert len(stagewise.load("model.onnx", plan="plan.json").stages) == 2
    stream = stagewise.load("pipeline.yaml").stream()
    assert [result["count"][0, 0] for result in stream.map([REQUEST] * 2)] == [3, 7]
    stream.reset()
    assert stream.run(REQUEST)["best"].tolist() == [[22]]


def compose() -> None:
    floats = {"x": "float32"}
    pipeline = (
        stagewise.Builder()
        .input("x")
        .add("twice", Module.fan_out(lambda x: [x, -x], floats, floats), x="x")
        .add("model", Module.model("model.onnx", batch={"size": 2}), x="twice.x")
        .add("sum", Module.function(np.sum, floats, floats, concurrency=2), x="model.y")
        .add("all", Module.gather({"x": ("float32", [])}), x="sum.x")
        .add("best", Module.builtin("top_k", k=2))
        .connect("all.x", "best.scores")
        .parameters("gain", "model", ["w"])
        .output("sums", "best.values")
        .build()
    )
    clone = pipeline.clone()
    pipeline.set_params("gain", {"w": np.float32(3)})
    assert pipeline.run(REQUEST)["sums"].tolist() == [11, 4]
    assert clone.run(REQUEST)["sums"].tolist() == [8, 3]


def stand_in_for_onnx_runtime() -> None:
    options = stagewise.SessionOptions()
    options.intra_op_num_threads = 1
    session = stagewise.InferenceSession("model.onnx", options, providers=["CPUExecutionProvider"])
    assert [(port.name, port.type) for port in session.get_inputs()] == [("x", "tensor(float)")]
    assert session.run([session.get_outputs()[0].name], REQUEST)[0].tolist() == Y


run_a_model()
open_files()
compose()
stand_in_for_onnx_runtime()
