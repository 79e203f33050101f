"""What Python has of the C++ API beyond loading and running."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import stagewise
from sketches import LANGUAGE_MODEL, X, affine, of_function, row
from stagewise import Module, Node


def test_loads_and_the_summary_count_what_has_drained():
    with stagewise.load(affine(), stages=2) as pipeline:
        pipeline.start_profiling()
        called = []
        for _ in range(5):
            pipeline.submit({"x": row(1)}).add_done_callback(called.append)
        pipeline.drain()
        assert (len(called), pipeline.bytes_in_flight()) == (5, 0)
        loads = pipeline.stage_loads()
        assert [load.requests for load in loads] == [5, 5]
        assert all(load.busy_seconds > 0 for load in loads)
        assert "queue wait" in pipeline.report().summary()


def test_a_stage_cannot_drain_its_own_pipeline():
    pipeline = of_function(lambda _: pipeline.drain(), runs_on="compute_thread")
    with pytest.raises(stagewise.Error, match="wait for itself"):
        pipeline.run({"x": 1})


def test_the_options_in_force_load_the_same():
    options = stagewise.load(affine(), stages=2, patience=1.5).options()
    assert options.keys() == stagewise.Options.__optional_keys__
    assert (options["stages"], options["patience"], options["threads"] > 0) == (2, 1.5, True)
    assert stagewise.load(affine(), **options).options() == options


def test_outputs_land_in_buffers():
    pipeline, buffer = stagewise.load(affine()), row(0)
    assert np.shares_memory(pipeline.run({"x": row(1)}, into={"y": buffer})["y"], buffer)
    assert buffer.tolist() == [[3, 3, 3]]
    with pytest.raises(TypeError, match="contiguous"):
        pipeline.run({"x": row(1)}, into={"y": np.zeros((1, 6), np.float32)[:, ::2]})
    with pytest.raises(stagewise.Error, match="float64"):
        pipeline.run({"x": row(1)}, into={"y": np.zeros((1, 3))})


def test_operators_take_each_kind_of_attribute():
    nodes = [
        Node("Constant", [], ["c"], {"value": np.float32([[1, 2]])}),
        Node("Constant", [], ["d"], {"value_floats": [0.5, 1.0]}),
        Node("Concat", ["x", "c"], ["both"], {"axis": 0}),
        Node("Transpose", ["both"], ["turned"], {"perm": [1, 0]}),
        Node("LeakyRelu", ["turned"], ["leaked"], {"alpha": 0.5}),
        Node("Pad", ["d", "none"], ["same"], {"mode": "edge"}),
        Node("Mul", ["leaked", "same"], ["y"]),
    ]
    module = Module.operators(nodes, X, ["y"], weights={"none": [0, 0]})
    assert stagewise.load(module).run({"x": [[-4, 4]]})["y"].tolist() == [[-1, 1], [2, 2]]


def test_a_host_has_its_figures(start_worker):
    with stagewise.load(affine(), workers=[start_worker()[1]]) as pipeline:
        worker = pipeline.hosts()[1]
        assert (worker.threads, worker.gflops > 0, "cpu" in worker.backends) == (1, True, True)


def test_workers_come_and_go_under_requests(start_worker, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    (first, old), (second, new) = (start_worker("--import", "steps") for _ in range(2))
    module = Module.function("steps:process", X, {"pid": "int64"})
    with stagewise.load(module, workers=[old]) as pipeline:
        futures = [pipeline.submit({"x": 1}) for _ in range(20)]
        pipeline.add_worker(new)
        pipeline.remove_worker(old)
        assert {int(one.result()["pid"]) for one in futures} <= {first.pid, second.pid}
        assert pipeline.options()["workers"] == [new]
        first.kill()
        for one in (pipeline, pickle.loads(pickle.dumps(pipeline))):
            assert one.run({"x": 1})["pid"] == second.pid
        with pytest.raises(stagewise.Error, match=old):
            pipeline.remove_worker(old)


def test_a_language_model_moves_to_another_worker(start_worker):
    old, new = (start_worker()[1] for _ in range(2))
    with stagewise.LanguageModel(LANGUAGE_MODEL, workers=[old]) as model:
        before = model.generate("Hi", max_tokens=4).ids
        model.add_worker(new)
        model.remove_worker(old)
        for one in (model, pickle.loads(pickle.dumps(model))):
            assert one.generate("Hi", max_tokens=4).ids == before
            assert [host.name for host in one.hosts() if host.stages and host.is_up] == [new]


def test_a_language_model_has_a_vocabulary_and_details():
    with stagewise.LanguageModel(LANGUAGE_MODEL) as model:
        model.start_profiling("stages")
        assert model.generate("Hi", max_tokens=1).ids[0] < model.vocabulary
        assert not model.report().to_dict()["nodes"]
