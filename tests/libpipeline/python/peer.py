"""Comparing a few nodes of any domain with ONNX Runtime."""

import hashlib
import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import stagewise
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, numpy_helper
from sketches import port

RANDOM = np.random.default_rng(0)


def real(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def node(kind, reads, writes="y", **attributes):
    """A name of "_" is an input or an output that is left out."""
    domain, _, name = kind.rpartition(".")
    reads, writes = ([word.strip("_") for word in names.split()] for names in (reads, writes))
    return helper.make_node(name, reads, writes, domain=domain, **attributes)


def keep_seed(model):
    """For scripts/fuzz, since no C++ test writes the operators that these models have."""
    if (seeds := os.environ.get("STAGEWISE_SEEDS")) and len(model) <= 8192:
        Path(seeds, "model", hashlib.sha256(model).hexdigest()).write_bytes(model)


def model_of(nodes, inputs, weights=None):
    """Its outputs are those of its last node."""
    tensors = [
        value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(value, name)
        for name, value in (weights or {}).items()
    ]
    ports = [port(name, value.dtype, value.shape) for name, value in inputs.items()]
    outputs = [helper.make_empty_tensor_value_info(name) for name in nodes[-1].output if name]
    opsets = {"": 21, "com.microsoft": 1, "ai.onnx.ml": 3}
    model = helper.make_model(
        helper.make_graph(nodes, "test", ports, outputs, tensors),
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        ir_version=10,
    ).SerializeToString()
    keep_seed(model)
    return model


def peer_results(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options).run(None, inputs)


def assert_same(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        if other.dtype.kind == "f":
            assert_allclose(one, other, rtol=1e-4, atol=1e-5, strict=True)
        else:
            assert_array_equal(one, other, strict=True)


def check(nodes, inputs, weights=None):
    model = model_of(nodes, inputs, weights)
    assert_same(stagewise.InferenceSession(model).run(None, inputs), peer_results(model, inputs))
