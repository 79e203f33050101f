"""ONNX Runtime's operators for language models and for diffusion models, and narrow integers."""

import numpy as np
import pytest
import stagewise
from onnx import TensorProto, helper
from peer import RANDOM, assert_same, check, model_of, node, peer_results, real


def grouped_attention(steps, counts, past, extra="", **attributes):
    """Each row of the batch has that count of tokens, the new ones included."""
    batch = len(counts)
    inputs = {
        "q": real(batch, steps, 64),
        "k": real(batch, steps, 32),
        "v": real(batch, steps, 32),
        "keys": real(batch, 2, past, 16),
        "values": real(batch, 2, past, 16),
        "last": np.array(counts, np.int32) - 1,
        "total": np.array(max(counts), np.int32),
    }
    reads = f"{' '.join(inputs)} {extra}"
    attention = node(
        "com.microsoft.GroupQueryAttention",
        reads,
        "y present_keys present_values",
        num_heads=4,
        kv_num_heads=2,
        **attributes,
    )
    return attention, inputs


@pytest.mark.parametrize("steps, past", [(5, 0), (1, 6), (3, 4)])
@pytest.mark.parametrize(
    "extra, attributes",
    [
        ("", {}),
        ("", {"local_window_size": 3, "softcap": 0.8, "scale": 0.5}),
        ("", {"smooth_softmax": 1}),
        ("cos sin", {"do_rotary": 1}),
        ("cos sin positions", {"do_rotary": 1, "rotary_interleaved": 1}),
        ("_ _ _ bias", {}),
        ("_ _ _ _ sinks", {}),
    ],
)
def test_grouped_attention_on_a_prompt_a_token_and_a_later_prompt(steps, past, extra, attributes):
    attention, inputs = grouped_attention(steps, [steps + past], past, extra, **attributes)
    weights = {
        "cos": real(16, 8),
        "sin": real(16, 8),
        "positions": np.arange(past, past + steps)[None],
        "bias": real(1, 4, steps, steps + past),
        "sinks": real(4),
    }
    check([attention], inputs, {name: weights[name] for name in extra.split() if name != "_"})


def test_grouped_attention_on_rows_of_unequal_length_in_a_longer_cache():
    attention, inputs = grouped_attention(1, [7, 3], 10)
    model = model_of([attention], inputs)

    def in_use(results):
        return [
            results[0],
            *(part for one in results[1:] for part in (one[0, :, :7], one[1, :, :3])),
        ]

    ours = stagewise.InferenceSession(model).run(None, inputs)
    assert_same(in_use(ours), in_use(peer_results(model, inputs)))


def test_grouped_attention_with_queries_keys_and_values_side_by_side():
    attention, inputs = grouped_attention(1, [5, 5], 4)
    inputs["q"] = np.concatenate([inputs["q"], inputs.pop("k"), inputs.pop("v")], -1)
    attention.input[1:3] = ["", ""]
    check([attention], inputs)


@pytest.mark.parametrize("kind", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_the_statistics_of_a_normalisation(kind):
    norm = node(f"com.microsoft.{kind}", "x skip scale", "y mean inverse sum", epsilon=0.1)
    check([norm], {"x": real(2, 3, 8), "skip": real(2, 3, 8)}, {"scale": real(8)})


@pytest.mark.parametrize("direction, count", [("forward", 1), ("bidirectional", 2)])
def test_a_dynamically_quantised_lstm(direction, count):
    weights = {
        "w": RANDOM.integers(-60, 60, (count, 12, 32), np.int8),
        "r": RANDOM.integers(-60, 60, (count, 8, 32), np.int8),
        "b": real(count, 64),
        "scale": np.full(count, 0.01, np.float32),
        "zero": np.zeros(count, np.int8),
    }
    reads = "x w r b _ _ _ _ scale zero scale zero"
    kind = "com.microsoft.DynamicQuantizeLSTM"
    lstm = node(kind, reads, "y state cell", hidden_size=8, direction=direction)
    check([lstm], {"x": real(4, 1, 12)}, weights)


def test_the_operators_of_diffusion_models_equal_their_definitions():
    """ONNX Runtime has these on GPUs only, so it runs their definitions."""
    inputs = {"x": real(2, 5, 4, 6)}
    weights = {"w": real(6, 3, 3, 6), "scale": real(6), "shift": real(6), "skip": real(2, 5, 4, 6)}
    first = node("Transpose", "x", "first", perm=[0, 3, 1, 2])
    last = node("Transpose", "made", "y", perm=[0, 2, 3, 1])
    normal = node("GroupNormalization", "first scale shift", "made", num_groups=3)
    definitions = [
        (
            node("com.microsoft.NhwcConv", "x w shift", strides=[2, 1]),
            [
                first,
                node("Transpose", "w", "filters", perm=[0, 3, 1, 2]),
                node("Conv", "first filters shift", "made", strides=[2, 1]),
                last,
            ],
        ),
        (
            node("com.microsoft.GroupNorm", "x scale shift", groups=3, activation=0),
            [first, normal, last],
        ),
        (
            node("com.microsoft.SkipGroupNorm", "x scale shift skip", groups=3, activation=1),
            [
                node("Add", "x skip", "sum"),
                node("Transpose", "sum", "first", perm=[0, 3, 1, 2]),
                normal,
                last,
                node("Sigmoid", "y", "gate"),
                node("Mul", "y gate", "z"),
            ],
        ),
        (
            node("com.microsoft.BiasAdd", "x shift skip"),
            [node("Sum", "x shift skip")],
        ),
        (
            node("com.microsoft.BiasSplitGelu", "x shift"),
            [
                node("Add", "x shift", "sum"),
                node("Split", "sum", "left right", axis=-1, num_outputs=2),
                node("Gelu", "right", "gate"),
                node("Mul", "left gate"),
            ],
        ),
    ]
    for fused, spelled_out in definitions:
        ours = stagewise.InferenceSession(model_of([fused], inputs, weights)).run(None, inputs)
        assert_same(ours, peer_results(model_of(spelled_out, inputs, weights), inputs))


def nibbles(name, shape, is_signed):
    levels = RANDOM.integers(0, 16, shape) - (8 if is_signed else 0)
    return helper.make_tensor(
        name, TensorProto.INT4 if is_signed else TensorProto.UINT4, shape, levels
    )


@pytest.mark.parametrize("is_signed", [False, True])
@pytest.mark.parametrize(
    "reader, axis, kernel",
    [
        (node("MatMul", "x w"), 0, "block_product"),
        (node("Gemm", "x w", transB=1), 1, "block_product"),
        (node("MatMul", "x w"), 1, "matmul"),
        (node("Gather", "w ids"), 1, "plain"),
    ],
)
def test_four_bit_integers_dequantised_in_blocks(is_signed, reader, axis, kernel):
    blocks = (3, 40) if axis == 0 else (40, 3)
    weights = {
        "levels": nibbles("levels", (40, 40), is_signed),
        "scales": real(*blocks),
        "zeros": nibbles("zeros", blocks, is_signed),
    }
    nodes = [node("DequantizeLinear", "levels scales zeros", "w", axis=axis, block_size=16), reader]
    inputs = {"x": real(3, 40), "ids": np.array([[39, 0, -2]])}
    check(nodes, inputs, weights)
    with stagewise.load(model_of(nodes, inputs, weights)) as pipeline:
        pipeline.start_profiling()
        pipeline.run(inputs)
        assert kernel in [one["implementation"] for one in pipeline.report().to_dict()["nodes"]]


@pytest.mark.parametrize("bits", [4, 8, None])
def test_gathering_from_a_table_in_blocks(bits):
    if bits is None:
        weights = {
            "table": nibbles("table", (9, 64), True),
            "zeros": nibbles("zeros", (9, 2), True),
        }
    else:
        weights = {
            "table": RANDOM.integers(0, 256, (9, 8 * bits), np.uint8),
            "zeros": RANDOM.integers(0, 256, (9, bits // 4), np.uint8),
        }
    kind = "com.microsoft.GatherBlockQuantized"
    for reads in ("table ids scales", "table ids scales zeros"):
        gather = node(kind, reads, block_size=32, bits=bits or 4)
        check([gather], {"ids": np.array([[8, 0], [3, -1]])}, {**weights, "scales": real(9, 2)})


def test_four_bit_integers_of_the_wrong_length_are_refused():
    levels = nibbles("levels", (4, 4), True)
    levels.dims[0] = 400
    nodes = [node("DequantizeLinear", "levels scale", "w"), node("MatMul", "x w")]
    model = model_of(nodes, {"x": real(1, 400)}, {"levels": levels, "scale": real()})
    with pytest.raises(stagewise.Error, match="a weight holds 8 bytes"):
        stagewise.load(model)
