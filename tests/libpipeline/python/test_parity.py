"""What ONNX Runtime loads, we load, with the same results."""

import itertools
import math
from fractions import Fraction

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import stagewise
from numpy.testing import assert_allclose, assert_array_equal

SIZES = list(itertools.product(range(1, 41), repeat=2))
MAPPINGS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]


def parse(graph):
    header = '<ir_version: 9, opset_import: ["": 19]>'
    return onnx.parser.parse_model(f"{header} g {graph}").SerializeToString()


def noise(*shape):
    return np.random.default_rng(len(shape)).uniform(0.5, 2, shape).astype(np.float32)


def check(model, inputs):
    expected = onnxruntime.InferenceSession(model).run(["y"], inputs)[0]
    with stagewise.load(model) as pipeline:
        result = pipeline.run(inputs)["y"]
        assert result.shape == expected.shape
        assert_allclose(result, expected, rtol=1e-4, atol=1e-5)


def resizes(attributes):
    """For each pair of sizes: the pair, our result for a ramp, and ONNX Runtime's."""
    model = parse(
        "(float[1,1,1,w] x, int64[4] sizes) => (float[1,1,1,v] y)"
        f"{{ y = Resize<{attributes}>(x, , , sizes) }}"
    )
    session = onnxruntime.InferenceSession(model)
    with stagewise.load(model) as pipeline:
        for source, target in SIZES:
            ramp = np.arange(source, dtype=np.float32).reshape(1, 1, 1, -1)
            inputs = {"x": ramp, "sizes": np.array([1, 1, 1, target])}
            yield source, target, pipeline.run(inputs)["y"], session.run(None, inputs)[0]


def exact_nearest(mapping, rounding, source, target):
    half = Fraction(1, 2)
    for position in range(target):
        if mapping == "asymmetric":
            place = Fraction(position * source, target)
        elif mapping == "align_corners":
            place = Fraction(position * (source - 1), max(target - 1, 1))
        elif mapping == "pytorch_half_pixel" and target == 1:
            place = Fraction(0)
        else:
            place = (position + half) * source / target - half
        index = {
            "floor": math.floor(place),
            "ceil": math.ceil(place),
            "round_prefer_floor": math.ceil(place - half),
            "round_prefer_ceil": math.floor(place + half),
        }[rounding]
        yield min(max(index, 0), source - 1), (2 * place).denominator == 1


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_nearest_resize_is_exact_but_for_ties_where_it_follows_onnx_runtime(mapping, rounding):
    attributes = f'coordinate_transformation_mode = "{mapping}", nearest_mode = "{rounding}"'
    for source, target, ours, theirs in resizes(attributes):
        assert ours.tolist() == theirs.tolist(), (source, target)
        exact = exact_nearest(mapping, rounding, source, target)
        for got, (index, is_tie) in zip(ours.ravel().tolist(), exact, strict=True):
            assert got == index or is_tie, (source, target)


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_interpolating_resize_matches_for_all_small_sizes(mapping, mode):
    attributes = f'coordinate_transformation_mode = "{mapping}", mode = "{mode}"'
    for source, target, ours, theirs in resizes(attributes):
        assert np.allclose(ours, theirs, rtol=1e-4, atol=1e-4), (source, target)


SPELLINGS = {
    "batch norm of a vector": (
        "(float[5] x, float[1] s) => (float[5] y) { y = BatchNormalization(x, s, s, s, s) }",
        {"x": noise(5), "s": noise(1)},
    ),
    "STFT of a matrix": (
        "(float[2,32] x, float[8] w) => (float[2,7,5,2] y) <int64 step = {4}, int64 n = {8}>"
        "{ y = STFT(x, step, w, n) }",
        {"x": noise(2, 32), "w": noise(8)},
    ),
    "activations in lower case": (
        "(float[3,1,2] x, float[1,6,2] w) => (float[3,1,1,2] y)"
        '{ y = GRU<hidden_size = 2, activations = ["sigmoid", "tanh"]>(x, w, w) }',
        {"x": noise(3, 1, 2), "w": noise(1, 6, 2)},
    ),
    "Gemm of a vector": (
        "(float[] x, float[3,2] w) => (float[] y) { y = Gemm(x, w) }",
        {"x": noise(3), "w": noise(3, 2)},
    ),
    "Concat with an empty part of other sizes": (
        "(float[] a, float[] b) => (float[] y) { y = Concat<axis = 1>(a, b, a) }",
        {"a": noise(1, 0, 2), "b": noise(2, 3, 4)},
    ),
    "Squeeze of one axis twice": (
        "(float[] x) => (float[] y) <int64[2] axes = {0, -2}> { y = Squeeze(x, axes) }",
        {"x": noise(1, 3)},
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_loose_spellings_whose_meaning_is_clear(name):
    graph, inputs = SPELLINGS[name]
    check(parse(graph), inputs)


def test_a_clip_of_zero_is_refused():
    graph = "(float[3,1,2] x, float[1,2,2] w) => (float[] y) { y = RNN<clip = 0.0>(x, w, w) }"
    with pytest.raises(stagewise.Error, match="clip is 0"):
        stagewise.load(parse(graph))


WITH_FLOAT8 = """(float8e5m2[2] narrow) => (float[2] y, float8e5m2[2] again) {
    numbers = Cast<to = 1>(narrow)
    y = Neg(numbers)
    again = Cast<to = 19>(y)
}"""


def test_what_lies_outside_the_chosen_inputs_and_outputs_need_not_be_decodable():
    with pytest.raises(stagewise.Error, match="float8"):
        stagewise.load(parse(WITH_FLOAT8))
    with stagewise.load(parse(WITH_FLOAT8), inputs=["numbers"], outputs=["y"]) as part:
        assert_array_equal(part.run({"numbers": noise(2)})["y"], -noise(2))


def test_an_exported_angle_of_a_spectrum_is_pytorchs():
    """Its first and last bins are real, and the export tells pi from minus pi by `imag > 0`."""
    graph = parse(
        "(float[1,400] x) => (float[1,20,11,2] y) <int64 n = {20}> { y = STFT(x, n, , n) }"
    )
    x = np.random.default_rng(0).uniform(-1, 1, (1, 400)).astype(np.float32)
    (y,) = stagewise.InferenceSession(graph).run(None, {"x": x})
    expected = np.fft.rfft(x.reshape(1, 20, 20).astype(np.float64))
    assert_allclose(y[..., 0] + 1j * y[..., 1], expected, atol=1e-5)
    real, imaginary = y[0, :, ::10, 0], y[0, :, ::10, 1]
    assert (real < 0).any(axis=0).all()
    assert_array_equal(imaginary > 0, real < 0)


def test_real_bins_have_no_imaginary_part_where_onnx_runtime_gives_none():
    graph = parse(
        "(float[1,320] x) => (float[1,20,9,2] y) <int64 n = {16}> { y = STFT(x, n, , n) }"
    )
    for runtime in (onnxruntime, stagewise):
        (y,) = runtime.InferenceSession(graph).run(None, {"x": noise(1, 320)})
        assert not y[0, :, 0, 1].any()


def test_a_spectrogram_as_a_convolution_is_one_product():
    graph = parse(
        "(float[1,1,n] x, float[257,1,512] w) => (float[1,257,m] y)"
        "{ y = Conv<strides = [160]>(x, w) }"
    )
    proto = onnx.load_from_string(graph)
    proto.graph.input.pop()
    proto.graph.initializer.append(onnx.numpy_helper.from_array(noise(257, 1, 512), "w"))
    with stagewise.load(proto.SerializeToString()) as pipeline:
        pipeline.start_profiling()
        pipeline.run({"x": noise(1, 1, 1760)})
        (node,) = pipeline.report().to_dict()["nodes"]
    assert node["implementation"] == "conv"
