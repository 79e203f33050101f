import numpy as np
import onnxruntime
import pytest
import stagewise
from numpy.testing import assert_array_equal
from sketches import affine, identity, model, port, row, sequence_model


@pytest.mark.parametrize("names", [None, [], ["z"], ["z", "y"], ["y", "y"]])
def test_one_program_runs_on_either_import(names, tmp_path):
    (tmp_path / "m.onnx").write_bytes(affine())

    def program(ort):
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        session = ort.InferenceSession(
            str(tmp_path / "m.onnx"), options, providers=["CPUExecutionProvider"]
        )
        assert session.get_providers() == ["CPUExecutionProvider"]
        return session.run(names, {session.get_inputs()[0].name: row(2)})

    assert_array_equal(program(stagewise), program(onnxruntime), strict=True)


def with_default():
    ports = [port("x", "int64", [None, 2]), port("w", "int64", [1])]
    return model([("Add", "x w", "y")], ports, [port("y", "int64", [None, 2])], w=np.array([1]))


@pytest.mark.parametrize(
    "source",
    [identity("float64"), identity("bool"), sequence_model(), with_default()],
    ids=range(4),
)
def test_ports_are_described_alike(source):
    def describe(session):
        lists = [
            session.get_inputs(),
            session.get_outputs(),
            session.get_overridable_initializers(),
        ]
        return [[(one.name, one.type, one.shape) for one in ports] for ports in lists]

    assert describe(stagewise.InferenceSession(source)) == describe(
        onnxruntime.InferenceSession(source)
    )


def test_a_provider_that_is_not_there_gets_a_warning():
    with pytest.warns(UserWarning, match="AbsentExecutionProvider"):
        session = stagewise.InferenceSession(
            affine(), providers=[("AbsentExecutionProvider", {})], stages=2
        )
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert len(session.pipeline.stages) == 2
