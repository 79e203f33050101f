"""Pipelines and their parts, pickled by their descriptions."""

import multiprocessing
import operator
import pickle
from pathlib import Path

import numpy as np
import pytest
import stagewise
from sketches import LANGUAGE_MODEL, X, Y, affine, of_function, row
from stagewise import Builder, Module, Node
from test_process import finish, start


def again(anything):
    return pickle.loads(pickle.dumps(anything))


def negation(_):
    return Module.function(np.negative, X, Y)


def tunable():
    builder = Builder().input("x").add("net", Module.model(affine()), x="x").output("y", "net.y")
    return builder.parameters("all", "net")


def test_a_file_keeps_its_options_wherever_it_is_loaded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.onnx").write_bytes(affine())
    Path("note").write_text("hello")
    outputs = ["y"]
    reader = Module.function("steps:read", X, {"y": str}, settings={"file": Path("note")})
    originals = [
        stagewise.load("m.onnx", stages=2, in_flight=5, outputs=outputs),
        stagewise.load(Module.model("m.onnx")),
        stagewise.load(reader),
    ]
    outputs.append("z")
    monkeypatch.chdir("/")
    cut, whole, note = again(originals)
    assert (len(cut.stages), cut.in_flight, list(cut.run({"x": row(1)}))) == (2, 5, ["y"])
    assert whole.run({"x": row(1)})["z"][0, 0] == -3
    assert bytes(note.run({"x": 0})["y"]) == b"hello"


def test_every_kind_of_module(tmp_path):
    top = Module.builtin("top_k", k=1).with_options(concurrency=2)
    Builder().input("x").add("top", top, scores="x").output("y", "top.values").build().save(
        tmp_path / "p.yaml"
    )
    rows = {"y": ("float32", [3])}
    add = Module.operators([Node("Add", ["x", "w"], ["y"])], X, ["y"], weights={"w": row(10)})
    builder = (
        Builder()
        .input("x")
        .add("nested", Module.pipeline(tunable()), x="x")
        .add("replaced", Module.model(affine(), replace={"Relu": negation}), x="nested.y")
        .add("add", add, x="replaced.y")
        .add("rows", Module.fan_out(list, X, rows), x="add.y")
        .add("all", Module.gather(rows), y="rows.y")
        .add("top", top, scores="all.y")
        .add("file", Module.pipeline(tmp_path / "p.yaml"), x="top.values")
        .add("sum", Module.function(operator.add, X | {"old": "float32"}, Y), x="file.y")
        .state("sum.y", "sum.old", np.float32([[100]]))
        .output("y", "sum.y")
    )
    pipeline = builder.build()
    builder.output("later", "add.y")
    stream = again(again(pipeline)).stream()
    assert [stream.run({"x": row(1)}) for _ in range(2)] == [{"y": 103}, {"y": 106}]
    assert list(again(builder).build().run({"x": row(1)})) == ["y", "later"]


def test_replaced_weights_go_along():
    pipeline, weights = tunable().build(), np.full(3, 5, np.float32)
    pipeline.set_params("all", {"w": weights})
    weights[:] = 0
    copy, clone = again(pipeline), pipeline.clone()
    copy.set_params("all", {"b": [2, 2, 2]})
    results = [again(one).run({"x": row(1)})["y"][0, 0] for one in (pipeline, clone, copy)]
    assert results == [6, 6, 7]


def test_what_has_no_description_is_refused():
    with pytest.raises((pickle.PicklingError, AttributeError), match="lambda"):
        pickle.dumps(of_function(lambda x: x))
    with stagewise.load(affine()) as pipeline, again(pipeline) as unused:
        stream = pipeline.stream()
    with pytest.raises(pickle.PicklingError, match="stream"):
        pickle.dumps(stream)
    with pytest.raises(stagewise.Error, match="closed"):
        pickle.dumps(pipeline)
    with pytest.raises(stagewise.Error, match="closed"):
        unused.run({"x": row(1)})


def test_a_missing_file_is_an_error_of_the_first_use(tmp_path):
    (tmp_path / "m.onnx").write_bytes(affine())
    packed = pickle.dumps(stagewise.load(Module.model(tmp_path / "m.onnx")))
    (tmp_path / "m.onnx").unlink()
    pipeline = pickle.loads(packed)
    assert "not been loaded" in repr(pipeline)
    with pytest.raises(stagewise.Error, match=r"m\.onnx"):
        pipeline.run({"x": row(1)})


def test_a_language_model():
    with stagewise.LanguageModel(LANGUAGE_MODEL, context=64) as model, again(model) as copy:
        assert copy.context == 64
        assert copy.generate("Hi", max_tokens=4).ids == model.generate("Hi", max_tokens=4).ids


def test_a_spawned_process_loads_it():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        result = pool.apply_async(stagewise.Pipeline.run, (tunable().build(), {"x": row(1)}))
        assert result.get(60)["y"][0, 0] == 3


def test_a_fork_before_any_load_works_and_a_later_one_is_told():
    script = """
import multiprocessing
module = stagewise.Module.model(affine(), stages=2)
fork = multiprocessing.get_context("fork")
with fork.Pool(1) as early:
    task = stagewise.Pipeline.run, (stagewise.load(module), {"x": row(1)})
    print(early.apply(*task)["y"])
with fork.Pool(1) as late:
    try: late.apply(*task)
    except stagewise.Error as error: print(error.kind, error)"""
    printed, errors, status = finish(start(script))
    assert printed.startswith("[[3. 3. 3.]]\nclosed the runtime's threads do not survive"), errors
    assert status == 0
