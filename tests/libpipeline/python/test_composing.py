import json
import logging
from xml.etree import ElementTree

import numpy as np
import pytest
import stagewise
from numpy.testing import assert_array_equal
from sketches import X, Y, affine, model, of_function, port, row
from stagewise import Builder, Module


def chain(last=np.negative):
    return (
        Builder()
        .input("x")
        .add("first", Module.function(np.abs, X, Y), x="x")
        .add("net", Module.model(affine(), stages=2), x="first.y")
        .add("last", Module.function(last, X, Y), x="net.y")
        .output("y", "last.y")
    )


def test_callables_and_models_compose_and_nest():
    outer = (
        Builder()
        .input("in", "inner.x")
        .add("inner", Module.pipeline(chain()))
        .output("out", "inner.y")
    )
    assert_array_equal(outer.build().run({"in": row(-2)})["out"], row(-5))


def test_mistakes_are_named():
    with pytest.raises(stagewise.Error, match="absent"):
        chain().output("z", "absent.y").build()
    with pytest.raises(stagewise.Error, match="float64"):
        of_function(lambda x: x.astype(np.float64)).run({"x": 1})
    with pytest.raises(ValueError, match="read-only"):
        of_function(lambda x: x.fill(0)).run({"x": row(1)})
    with pytest.raises(TypeError, match="a tuple or a dict"):
        stagewise.load(Module.function(np.abs, X, X | Y)).run({"x": 1})
    with pytest.raises(TypeError, match="ports need types"):
        Module.function(np.abs, ["x"], ["y"])


def test_fan_out_with_skipped_and_no_items():
    pipeline = (
        Builder()
        .input("x")
        .add("each", Module.fan_out(iter, X, Y), x="x")
        .add("keep", Module.function(lambda x: x * 10 if x > 0 else None, X, Y), x="each.y")
        .add("all", Module.gather({"y": ("float32", [])}), y="keep.y")
        .output("y", "all.y")
        .build()
    )
    assert pipeline.run({"x": [1, -2, 3]})["y"].tolist() == [10, 30]
    assert pipeline.run({"x": []})["y"].shape == (0,)


def test_streams_keep_their_own_state():
    add = Module.function(np.add, X | {"total": "float32"}, Y)
    builder = Builder().input("x").add("add", add, x="x").output("y", "add.y")
    pipeline = builder.state("add.y", "add.total", np.float32(100)).build()
    first, second = pipeline.stream(), pipeline.stream()
    assert [result["y"] for result in first.map({"x": n} for n in (1, 2, 3))] == [101, 103, 106]
    assert second.run({"x": 1})["y"] == 101
    assert first.submit({"x": 1}).result()["y"] == 107
    first.reset()
    assert first.run({"x": 5})["y"] == 105


def test_a_function_knows_its_stream():
    pipeline = of_function(lambda x: stagewise.current_call().stream, in_order=True)
    streams = [pipeline, pipeline.stream(), pipeline.stream()]
    numbers = [stream.run({"x": 0})["y"].item() for stream in streams]
    assert numbers[0] == 0
    assert len(set(numbers)) == 3


def test_parameter_groups_and_clones():
    pipeline = chain().parameters("head", "net", ["w"]).build()
    assert pipeline.parameters == {"head": [stagewise.Port("w", np.float32, (3,))]}
    twin = pipeline.clone()
    pipeline.set_params("head", {"w": [1, 2, 3]})
    assert pipeline.run({"x": row(1)})["y"].tolist() == [[-2, -3, -4]]
    del pipeline
    assert_array_equal(twin.run({"x": row(1)})["y"], row(-3))


def test_batches_are_padded_and_parted():
    shapes = []

    def double(x):
        shapes.append(x.shape)
        return 2 * x

    batch = {
        "size": 3,
        "delay": 60,
        "inputs": {"x": {"padding": 0}},
        "outputs": {"y": {"padded_like": "x"}},
    }
    results = of_function(double, batch=batch).map({"x": [[n] * n]} for n in (1, 2, 3))
    assert [result["y"].tolist() for result in results] == [[[2]], [[4, 4]], [[6, 6, 6]]]
    assert shapes == [(3, 3)]


def test_a_node_is_replaced():
    def scale(node):
        return Module.function(lambda x: x * node.attributes["by"], X, Y)

    odd = model([("Scale", "x", "a", {"by": 3.0}), ("Neg", "a", "y")], [port("x")], [port("y")])
    assert stagewise.load(Module.model(odd, replace={"Scale": scale})).run({"x": 2})["y"] == -6
    with pytest.raises(ZeroDivisionError):
        Module.model(odd, replace={"Scale": lambda node: 1 / 0})


def test_built_in_modules_and_pipeline_files(tmp_path):
    best = Module.builtin("top_k", k=2, softmax=False).with_options(concurrency=2)
    stagewise.load(best).save(tmp_path / "best.yaml")
    for source in (tmp_path / "best.yaml", Module.pipeline(tmp_path / "best.yaml")):
        assert stagewise.load(source).run({"scores": [[1, 3, 2]]})["indices"].tolist() == [[1, 2]]
    with pytest.raises(stagewise.Error, match="first"):
        chain().build().save(tmp_path / "chain.yaml")


def test_a_report_outlasts_its_pipeline(tmp_path):
    with chain().build() as pipeline:
        pipeline.start_profiling()
        list(pipeline.map([{"x": row(1)}] * 5))
    report = pipeline.report()
    report.save(tmp_path / "report.json")
    assert json.loads((tmp_path / "report.json").read_text()) == report.to_dict()
    assert report.to_dict()["verdict"]["requests"] == 5
    assert "first" in str(report)
    assert report._repr_html_().count("<") == 2


def test_a_notebook_gets_the_stages_with_names_as_text():
    pipeline = chain().output('<b a="&">\1', "net.y").build()
    picture = ElementTree.fromstring(pipeline._repr_svg_())
    texts = [text.text for text in picture.findall(".//{*}text")]
    assert {"x", "first", "last", '<b a="&">?'} <= set(texts)
    assert len(picture.findall(".//{*}rect")) == len(pipeline.stages) + 3
    assert len(picture.findall("{*}path")) == sum(len(s.inputs) for s in pipeline.stages) + 2


def test_models_go_to_workers_and_survive_the_loss_of_one(start_worker, caplog):
    def refuse_seven(x):
        if x.max() == 7:
            raise LookupError
        return x

    (first, one), (_, other) = start_worker(), start_worker()
    with chain(refuse_seven).build(workers=[one, other]) as pipeline:
        assert all(host.stages for host in pipeline.hosts())
        for number, result in enumerate(
            pipeline.map(({"x": row(n)} for n in range(300)), return_exceptions=True)
        ):
            if number == 3:
                assert isinstance(result, LookupError)
                first.kill()
            else:
                assert_array_equal(result["y"], row(2 * number + 1))
    assert any(
        one in message for *_, level, message in caplog.record_tuples if level == logging.WARNING
    )
