"""A user's program for what release 0.2 has added."""

import numpy as np
import stagewise

MODEL = "../0.1/model.onnx"
REQUEST = {"x": np.array([[-1, 1, 2]], np.float32)}


def read_metrics() -> None:
    with stagewise.load(MODEL, in_flight_bytes=4096, budget="all") as pipeline:
        _, error = pipeline.map([REQUEST, {}], return_exceptions=True)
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


read_metrics()
pass_strings()
