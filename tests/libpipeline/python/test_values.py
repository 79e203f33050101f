import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
import stagewise
from numpy.testing import assert_array_equal
from sketches import affine, identity, of_function, row, sequence_model
from stagewise import Module

TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"


class Foreign:
    """A tensor that has only DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


@pytest.mark.parametrize("dtype", [*TYPES.split(), ml_dtypes.bfloat16])
def test_every_type_and_rank_comes_back(dtype):
    pipeline = stagewise.load(identity(dtype))
    for shape in [(), (0,), (5,), (2, 0, 3), (2, 1, 3)]:
        given = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
        result = pipeline.run({"x": given})["y"]
        assert_array_equal(result, given, strict=True)
        assert result.flags.writeable
        assert not np.shares_memory(result, given)


def test_any_layout_gives_the_same_values():
    pipeline = stagewise.load(identity("float32"))
    grid = np.arange(12, dtype=np.float32).reshape(3, 4)
    unaligned = np.frombuffer(b"\0" + grid.tobytes(), np.float32, offset=1)
    for given in [
        grid.T,
        grid[::-1, ::2],
        grid.astype(">f4"),
        np.broadcast_to(grid[0], (2, 4)),
        unaligned,
    ]:
        assert_array_equal(pipeline.run({"x": given})["y"], given)
    assert_array_equal(pipeline.run({"x": Foreign(grid.T)})["y"], grid.T)


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_arrays_pass_in_and_between_callables_without_a_copy(wrap):
    given, made, seen = row(1), row(2), []

    def look(x):
        seen.append((x.ctypes.data, x.flags.writeable))
        return wrap(made)

    module = stagewise.Module.function(look, {"x": "float32"}, {"y": "float32"})
    builder = stagewise.Builder().input("x").add("a", module, x="x").add("b", module, x="a.y")
    result = builder.output("y", "b.y").build().run({"x": wrap(given)})["y"]
    assert seen == [(given.ctypes.data, False), (made.ctypes.data, False)]
    assert result.tolist() == made.tolist()


@pytest.mark.parametrize("kept", [row(1), np.frombuffer(row(1).tobytes(), np.float32)])
def test_an_output_is_never_the_array_that_a_callable_keeps(kept):
    pipeline = of_function(lambda x: kept)
    pipeline.run({"x": row(0)})["y"][:] = 7
    assert pipeline.run({"x": row(0)})["y"].ravel().tolist() == [1, 1, 1]


def test_an_input_is_kept_while_it_is_needed_and_then_let_go():
    with stagewise.load(affine()) as pipeline:
        given = row(1)
        alive = weakref.ref(given)
        future = pipeline.submit({"x": given})
        del given
        result = future.result()["y"]
    gc.collect()
    assert alive() is None
    assert_array_equal(result, row(3))


def test_plain_numbers_take_the_type_of_the_port():
    assert_array_equal(stagewise.load(affine()).run({"x": [[0, 0.5, 1]]})["y"], [[1, 2, 3]])
    assert stagewise.load(identity("int8")).run({"x": -3})["y"] == -3


@pytest.mark.parametrize(
    ("dtype", "value", "kind", "words"),
    [
        ("int8", [300], ValueError, "'x': its numbers do not fit int8"),
        ("int64", [1.5], ValueError, "do not fit int64"),
        ("uint64", -1, ValueError, "do not fit uint64"),
        ("float16", [1e9], ValueError, "do not fit float16"),
        ("float32", np.zeros(1), stagewise.Error, "float64"),
        ("float32", np.zeros(1, np.complex64), TypeError, "no tensors of complex64"),
        ("float32", object(), TypeError, "no array of numbers"),
        ("float32", np.ma.masked_all(1, np.float32), TypeError, "mask"),
        ("float32", None, stagewise.Error, '"x"'),
    ],
)
def test_a_value_that_would_change_is_refused(dtype, value, kind, words):
    with pytest.raises(kind, match=words):
        stagewise.load(identity(dtype)).run({"x": value})


def test_text_and_bytes():
    shout = Module.function(
        lambda text, tail: text.upper().encode() + tail,
        {"text": str, "tail": bytes},
        {"all": bytes},
    )
    pipeline = stagewise.load(shout)
    assert (
        bytes(pipeline.run({"text": "café", "tail": b"\xff\0"})["all"])
        == "CAFÉ".encode() + b"\xff\0"
    )
    assert bytes(pipeline.run({"text": "", "tail": b""})["all"]) == b""


def test_a_sequence_is_a_list():
    pipeline = stagewise.load(sequence_model())
    more = pipeline.run({"items": [row(1), [2.5]], "x": row(3)})["more"]
    assert [item.tolist() for item in more] == [[[1, 1, 1]], [2.5], [[3, 3, 3]]]
    assert len(pipeline.run({"items": [], "x": row(3)})["more"]) == 1
