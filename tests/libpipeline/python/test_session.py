import json
import pickle
import queue
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import stagewise
from numpy.testing import assert_array_equal
from sketches import affine, endless, identity, model, port, row, sequence_model

either = pytest.mark.parametrize("ort", [stagewise, onnxruntime], ids=["ours", "theirs"])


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


def negation(taken, given):
    return model([("Neg", "x", "y")], [port("x", shape=taken)], [port("y", shape=given)])


@pytest.mark.parametrize(
    "source",
    [
        identity("float64"),
        identity("bool"),
        sequence_model(),
        with_default(),
        affine(),
        negation(["n", 3], ["a", "b"]),
        negation(["n", 3], [1, 3]),
        negation([2, 3], ["a", 3]),
        negation(None, ["a", "b"]),
        negation([-1, "größe"], [None, "größe"]),
    ],
    ids=range(10),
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


def test_a_pipeline_keeps_none_for_a_named_size():
    assert stagewise.InferenceSession(affine()).pipeline.inputs[0].shape == (None, 3)


@pytest.mark.parametrize("is_described", [False, True])
def test_metadata_is_alike(is_described):
    proto = onnx.load_from_string(affine())
    if is_described:
        proto.producer_name, proto.domain, proto.model_version = "maker", "org.example", 7
        proto.doc_string, proto.graph.doc_string = "of the model", "of the graph"
        onnx.helper.set_model_props(proto, {"character": "a\n字\n", "": ""})
    ours, theirs = (
        ort.InferenceSession(proto.SerializeToString()).get_modelmeta()
        for ort in (stagewise, onnxruntime)
    )
    assert vars(ours) == {name: getattr(theirs, name) for name in dir(theirs) if name[0] != "_"}


def test_metadata_that_is_not_utf8_refuses_nothing():
    session = stagewise.InferenceSession(affine().replace(b"test", b"te\xfft"))
    assert session.get_modelmeta().graph_name == "te\ufffdt"


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_options_have_the_same_defaults(name):
    ours, theirs = (getattr(ort, name)() for ort in (stagewise, onnxruntime))
    fields = [one for one in dir(ours) if one[0] != "_" and not callable(getattr(ours, one))]
    assert len(fields) >= 5
    for field in fields:
        own, other = getattr(ours, field), getattr(theirs, field)
        assert own == (int(other) if isinstance(own, int) else other), field


@either
def test_what_libraries_ask_on_the_way(ort, tmp_path):
    (tmp_path / "m.onnx").write_bytes(affine())
    ort.disable_telemetry_events()
    ort.set_default_logger_severity(3)
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = -1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(
        path_or_bytes=tmp_path / "m.onnx",
        sess_options=options,
        providers=[("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})],
        disabled_optimizers=["ConstantFolding"],
        enable_fallback=0,
    )
    session.disable_fallback()
    session.set_providers(["CPUExecutionProvider"])
    assert ort.get_device() == "CPU"
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    assert session._model_path == str(tmp_path / "m.onnx")
    kept = session.get_session_options()
    assert kept.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    with pytest.raises(RuntimeError, match="absent"):
        kept.get_session_config_entry("absent")
    run_options = ort.RunOptions()
    run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    (z,) = session.run(output_names=["z"], input_feed={"x": [[1, 2, 3]]}, run_options=run_options)
    assert z.tolist() == [[-3, -5, -7]]


@either
@pytest.mark.parametrize("by", ["name", "denotation"])
def test_an_override_fixes_a_free_size(ort, by):
    proto = onnx.load_from_string(affine())
    proto.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    options = ort.SessionOptions()
    key = {"name": "n", "denotation": "data_batch"}[by]
    getattr(options, f"add_free_dimension_override_by_{by}")(key, 2)
    session = ort.InferenceSession(proto.SerializeToString(), options)
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [2, 3]
    assert session.run(["y"], {"x": np.ones((2, 3), np.float32)})[0].tolist() == [[3] * 3] * 2
    with pytest.raises(ort.capi.onnxruntime_pybind11_state.InvalidArgument):
        session.run(None, {"x": row(1)})


@either
def test_an_initializer_replaces_a_weight(ort):
    weight = ort.OrtValue.ortvalue_from_numpy(np.array([3, 4, 5], np.float32))
    options = ort.SessionOptions()
    options.add_initializer("w", weight)
    session = ort.InferenceSession(affine(), options)
    assert session.run(["y"], {"x": row(1)})[0].tolist() == [[4, 5, 6]]


def test_a_pickle_of_the_pipeline_keeps_the_overrides():
    options = stagewise.SessionOptions()
    options.add_free_dimension_override_by_name("n", 1)
    options.add_initializer("w", stagewise.OrtValue.ortvalue_from_numpy(row(5)[0]))
    copy = pickle.loads(pickle.dumps(stagewise.InferenceSession(affine(), options).pipeline))
    assert copy.inputs[0].shape == (1, 3)
    assert copy.run({"x": row(1)})["y"].tolist() == [[6, 6, 6]]


def test_wrong_overrides_are_refused():
    invalid = stagewise.capi.onnxruntime_pybind11_state.InvalidArgument
    with pytest.raises(invalid, match="no size"):
        stagewise.SessionOptions().add_free_dimension_override_by_name("n", -2)
    for name, cause in {"w": r"must be float32 \[3\]", "absent": "none that the model has"}.items():
        options = stagewise.SessionOptions()
        options.add_initializer(name, stagewise.OrtValue.ortvalue_from_numpy(row(1)))
        with pytest.raises(invalid, match=cause):
            stagewise.InferenceSession(affine(), options)


def test_what_is_not_honoured_warns_at_the_callers_line():
    options, theirs = stagewise.SessionOptions(), onnxruntime.SessionOptions()
    options.optimized_model_filepath = "optimised.onnx"
    options.anything_else = 1
    theirs.add_session_config_entry("session.set_denormal_as_zero", "1")
    for cause, call in {
        "session.x64": lambda: options.add_session_config_entry("session.x64quantprecision", "1"),
        "libops.so": lambda: options.register_custom_ops_library("libops.so"),
        "optimized_model_filepath": lambda: stagewise.InferenceSession(affine(), options),
        "denormal": lambda: stagewise.InferenceSession(affine(), theirs),
        "sess_opts": lambda: stagewise.InferenceSession(affine(), sess_opts=options),
        "set_seed": lambda: stagewise.set_seed(1),
    }.items():
        with pytest.warns(UserWarning, match=cause) as caught:
            call()
        assert [warning.filename for warning in caught] == [__file__]


def run(source, names=None, **feed):
    return lambda ort: ort.InferenceSession(source).run(names, feed)


def lookup():
    return model([("Gather", "w x", "y")], [port("x", "int64")], [port("y")], w=row(1))


FAULTS = {
    "no file": run("/nonexistent/m.onnx"),
    "no model": run(b"not a model at all"),
    "unknown operator": run(model([("Nonesuch", "x", "y")], [port("x")], [port("y")])),
    "undefined tensor": run(model([("Neg", "q", "y")], [port("x")], [port("y")])),
    "missing input": run(affine()),
    "unknown input": run(affine(), x=row(1), q=row(1)),
    "unknown output": run(affine(), ["q"], x=row(1)),
    "wrong type": run(affine(), x=np.ones((1, 3))),
    "wrong shape": run(affine(), x=np.ones((1, 4), np.float32)),
    "no array": run(affine(), x=object()),
    "wrong index": run(lookup(), x=np.array([5])),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_raises_the_same_class(fault):
    with pytest.raises(Exception) as theirs:
        FAULTS[fault](onnxruntime)
    expected = getattr(stagewise.capi.onnxruntime_pybind11_state, theirs.typename, theirs.type)
    with pytest.raises(expected) as ours:
        FAULTS[fault](stagewise)
    assert isinstance(ours.value, stagewise.Error)


@either
def test_terminate_ends_a_run_and_refuses_the_next(ort):
    session, options = ort.InferenceSession(endless()), ort.RunOptions()
    timer = threading.Timer(0.05, setattr, (options, "terminate", True))
    timer.start()
    for _ in range(2):
        with pytest.raises(ort.capi.onnxruntime_pybind11_state.Fail):
            session.run(None, {"x": row(1)}, options)
    timer.join()
    options.terminate = False
    assert ort.InferenceSession(affine()).run(["y"], {"x": row(1)}, options)[0].max() == 3


@either
def test_run_async_calls_back_on_another_thread(ort):
    options, ends = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(affine(), options)

    def callback(*arguments):
        ends.put((*arguments, threading.get_ident()))

    good, bad = {"x": row(1)}, {"x": np.ones((1, 4), np.float32)}
    session.run_async(["z", "y"], good, callback, "mine")
    (z, y), data, error, thread = ends.get()
    assert (z.max(), y.max(), data, error) == (-3, 3, "mine", "")
    assert thread != threading.get_ident()
    session.run_async(["y"], bad, callback, None)
    outputs, _, error, _ = ends.get()
    assert outputs == [] and re.search(r"\bx\b", error)
    with pytest.raises(ValueError, match="missing"):
        session.run_async(["y"], {}, callback, None)


def test_terminate_ends_an_asynchronous_run():
    session, options = stagewise.InferenceSession(endless()), stagewise.RunOptions()
    ends = queue.Queue()
    for _ in range(2):
        session.run_async(None, {"x": row(1)}, lambda *end: ends.put(end), 7, options)
        options.terminate = True
        outputs, data, error = ends.get()
        assert (outputs, data) == ([], 7) and "terminate" in error


@either
def test_values_share_their_arrays(ort):
    array = row(1)
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert (value.shape(), value.data_type(), value.element_type()) == ([1, 3], "tensor(float)", 1)
    assert (value.device_name(), value.data_ptr()) == ("cpu", array.ctypes.data)
    assert value.is_tensor() and value.has_value() and value.tensor_size_in_bytes() == 12
    value.update_inplace(row(2))
    assert array.max() == 2
    session = ort.InferenceSession(affine())
    assert session.run(["y"], {"x": value})[0].max() == 5
    assert session.run_with_ort_values(["y"], {"x": value})[0].numpy().max() == 5
    with pytest.raises(RuntimeError, match="cuda" if ort is stagewise else "device"):
        ort.OrtValue.ortvalue_from_numpy(array, "cuda", 0)


@either
def test_a_binding_reads_and_writes_the_callers_memory(ort):
    session = ort.InferenceSession(affine())
    x, z = row(1), row(0)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    with pytest.raises(RuntimeError, match="output"):
        session.run_with_iobinding(binding)
    binding.bind_output("z", "cpu", 0, onnx.TensorProto.FLOAT, z.shape, z.ctypes.data)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    copies = binding.copy_outputs_to_cpu()
    x += 1
    session.run_with_iobinding(binding)
    assert [one.max() for one in copies] == [-3, 3]
    assert [z.max(), *(one.numpy().max() for one in binding.get_outputs())] == [-5, -5, 5]

    binding.clear_binding_outputs()
    binding.bind_cpu_input("x", row(3))
    y = ort.OrtValue.ortvalue_from_shape_and_type([1, 3], np.float32)
    binding.bind_ortvalue_output("y", y)
    session.run_with_iobinding(binding)
    assert y.numpy().max() == 7
    binding.bind_cpu_input("x", np.ones((2, 3), np.float32))
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    with pytest.raises(RuntimeError, match="q"):
        binding.bind_cpu_input("q", x)


def test_profiling_writes_a_trace(tmp_path):
    options = stagewise.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "p")
    session = stagewise.InferenceSession(affine(), options)
    session.run(None, {"x": row(1)})
    assert json.loads(Path(session.end_profiling()).read_text())
    assert session.end_profiling() == ""


@pytest.mark.parametrize("threads", [1, 2])
def test_repeated_runs_from_many_threads_keep_their_own_results(threads):
    """All but the first may run on the callers' threads."""
    session = stagewise.InferenceSession(affine(), threads=threads)

    def work(number):
        x = np.full((4, 3), number, np.float32)[:: 1 + number % 2]
        if number % 7 == 0:
            with pytest.raises(stagewise.Error, match="unknown output"):
                session.run(["q"], {"x": x})
        return session.run(["z"] if number % 3 else ["y", "z"], {"x": x})[-1]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(400)))
    assert [set(z.flat) for z in results] == [{-2 * number - 1} for number in range(400)]
    session.pipeline.close()
    with pytest.raises(stagewise.Error, match="closed"):
        work(1)


def test_a_session_still_takes_a_pipeline_file():
    file = Path(__file__).parents[2] / "compatibility/0.1/pipeline.yaml"
    session = stagewise.InferenceSession(file)
    assert session.run(["count"], {"x": np.array([[-1, 1, 2]], np.float32)})[0][0, 0] == 3
    assert session.get_modelmeta().custom_metadata_map == {}
