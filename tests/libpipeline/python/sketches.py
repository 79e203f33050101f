"""Small models and pipelines for the tests."""

from pathlib import Path

import numpy as np
import onnx
import stagewise
from onnx import helper, numpy_helper

X = {"x": "float32"}
Y = {"y": "float32"}

# Three seeded layers, with a tokenizer of bytes and a chat template.
LANGUAGE_MODEL = Path(__file__).parents[2] / "compatibility/0.2/stored/language_model"


def port(name, dtype="float32", shape=None):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def model(nodes, inputs, outputs, **weights):
    """Its bytes. A node is (type, inputs, outputs) and perhaps its attributes."""
    made = [
        helper.make_node(kind, reads.split(), writes.split(), name=writes, **dict(*attributes))
        for kind, reads, writes, *attributes in nodes
    ]
    initializers = [
        numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()
    ]
    graph = helper.make_graph(made, "test", inputs, outputs, initializers)
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10
    ).SerializeToString()


def affine():
    """y = relu(2x + 1), and z = -y."""
    return model(
        [("Mul", "x w", "a"), ("Add", "a b", "c"), ("Relu", "c", "y"), ("Neg", "y", "z")],
        [port("x", shape=["n", 3])],
        [port("y", shape=["n", 3]), port("z", shape=["n", 3])],
        w=np.full(3, 2, np.float32),
        b=np.ones(3, np.float32),
    )


def identity(dtype, shape=None):
    return model([("Identity", "x", "y")], [port("x", dtype, shape)], [port("y", dtype, shape)])


def endless():
    body = helper.make_graph(
        [
            helper.make_node("Identity", ["go"], ["again"]),
            helper.make_node("Neg", ["old"], ["new"]),
        ],
        "body",
        [port("turn", "int64", []), port("go", "bool", []), port("old")],
        [port("again", "bool", []), port("new")],
    )
    return model(
        [("Loop", "turns yes x", "y", {"body": body})],
        [port("x")],
        [port("y")],
        turns=np.int64(2**62),
        yes=np.True_,
    )


def sequence_model():
    items = helper.make_tensor_sequence_value_info("items", onnx.TensorProto.FLOAT, None)
    more = helper.make_tensor_sequence_value_info("more", onnx.TensorProto.FLOAT, None)
    return model([("SequenceInsert", "items x", "more")], [items, port("x")], [more])


def of_function(function, pipeline=None, **options):
    return stagewise.load(stagewise.Module.function(function, X, Y, **options), **(pipeline or {}))


def row(value):
    return np.full((1, 3), value, np.float32)
