"""KServe's protocol, through tritonclient and by hand."""

import json
import queue
import re
import subprocess

import grpc
import numpy as np
import pytest
import tiny
from harness import Triton, perf_analyzer
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

EXTREMES = {
    "bool": [True, False],
    "uint8": [0, 255],
    "int16": [-32768, 32767],
    "uint64": [0, 2**64 - 1],
    "int64": [-(2**63), 2**63 - 1],
    "float32": [1e-45, -0.0, 3.4028235e38, 0.1, np.nan, np.inf, -np.inf],
    "float64": [5e-324, 1.7976931348623157e308, 0.1, 1e22],
}


@pytest.mark.parametrize("dtype", [*EXTREMES, "float16"])
def test_binary_tensors_come_back_bit_for_bit(triton, dtype):
    values = np.array(EXTREMES.get(dtype, [6e-8, 65504]), dtype)
    for x in (
        values,
        values[:1].reshape(()),
        values[:0].reshape(2, 0),
        np.tile(values, (400_000, 1)),
    ):
        y = triton.infer(dtype, {"x": x}).as_numpy("y")
        assert (y.shape, y.tobytes()) == (x.shape, x.tobytes())
        assert y.dtype == x.dtype or x.size == 0  # The HTTP client makes every empty one float64.


@pytest.mark.parametrize("dtype", EXTREMES)
def test_json_tensors_come_back_bit_for_bit(server, dtype):
    x = np.array(EXTREMES[dtype], dtype)
    with Triton(server, "http") as triton:
        outputs = [triton.api.InferRequestedOutput("y", binary_data=False)]
        inputs = triton.inputs({"x": x}, binary_data=False)
        assert (
            triton.client.infer(dtype, inputs, outputs=outputs).as_numpy("y").tobytes()
            == x.tobytes()
        )


def test_bytes_may_be_any_bytes(triton):
    x = np.array([[b"", "naïve".encode()], [b"\0\xff", b'"\n']], object)
    assert triton.infer("object", {"x": x}).as_numpy("y").tolist() == x.tolist()


def test_json_has_strings_and_refuses_to_garble_other_bytes(server):
    tensor = {"name": "x", "datatype": "BYTES", "shape": [2], "data": ['"ï\n', "[]"]}
    answer = json.loads(server.fetch("/v2/models/object/infer", {"inputs": [tensor]}).text)
    assert answer["outputs"][0]["data"] == tensor["data"]
    with Triton(server, "http") as triton, pytest.raises(InferenceServerException, match="binary"):
        outputs = [triton.api.InferRequestedOutput("y", binary_data=False)]
        triton.infer("object", {"x": np.array([b"\xff"], object)}, outputs=outputs)


@pytest.mark.parametrize("coding", ["gzip", "deflate"])
def test_compression(triton, coding):
    keys = ["compression_algorithm"]
    keys = keys if triton.is_grpc else [f"{side}_{keys[0]}" for side in ("request", "response")]
    result = triton.infer("scale", tiny.row(1, 50_000), **dict.fromkeys(keys, coding))
    assert np.array_equal(result.as_numpy("y"), tiny.row(2, 50_000)["x"])


def test_a_response_has_the_id_the_version_and_only_the_outputs_asked_for(triton):
    outputs = [triton.api.InferRequestedOutput("z")]
    result = triton.infer(
        "scale", tiny.row(1), outputs=outputs, request_id='a"b', model_version="1"
    )
    response = triton.response(result)
    assert (response["id"], response["model_name"], response["model_version"]) == (
        'a"b',
        "scale",
        "1",
    )
    assert [output["name"] for output in response["outputs"]] == ["z"]
    assert result.as_numpy("z").tolist() == [[-2] * 3]


def test_descriptions(triton):
    assert triton.client.is_server_live() and triton.client.is_server_ready()
    assert triton.client.is_model_ready("scale") and not triton.client.is_model_ready("scale", "7")
    assert "sequence" in triton.ask("get_server_metadata")["extensions"]
    metadata = triton.ask("get_model_metadata", "scale")
    assert metadata["versions"] == ["1"]
    (x,) = metadata["inputs"]
    assert (x["name"], x["datatype"], list(map(int, x["shape"]))) == ("x", "FP32", [-1, 3])

    def config_of(name):
        config = triton.ask("get_model_config", name)
        return config.get("config", config)

    config = config_of("scale")
    assert config["max_batch_size"] > 0
    assert [list(map(int, port["dims"])) for port in config["input"] + config["output"]] == [
        [3]
    ] * 3
    assert config_of("object")["input"][0]["data_type"] == "TYPE_STRING"
    assert "sequence_batching" in config_of("total") and "sequence_batching" not in config


def test_metadata_falls_back_on_the_shapes_in_the_file(triton):
    (y,) = triton.ask("get_model_metadata", "spin")["outputs"]
    assert y.get("shape", []) == []


def test_statistics_count_requests_rows_and_failures(triton):
    def counts():
        (model,) = triton.ask("get_inference_statistics", "scale")["model_stats"]
        stats = model["inference_stats"]
        found = (
            model.get("inference_count"),
            stats["success"].get("count"),
            stats["fail"].get("count"),
        )
        return np.array([int(count or 0) for count in found])

    before = counts()
    triton.infer("scale", tiny.row(1, 5))
    with pytest.raises(InferenceServerException):
        triton.infer("scale", {"q": tiny.row(1)["x"]})
    assert (counts() - before).tolist() == [5, 1, 1]


@pytest.mark.parametrize(
    ("model", "inputs", "options", "status", "cause"),
    [
        ("nobody", tiny.row(1), {}, 404, 'no model "nobody"'),
        ("scale", tiny.row(1), {"model_version": "9"}, 404, 'no version "9"'),
        ("scale", {}, {}, 400, 'missing input "x"'),
        ("scale", {"x": np.zeros((1, 4), np.float32)}, {}, 400, r"\[1, 4\]"),
        ("scale", {"x": np.zeros((1, 3), np.int8)}, {}, 400, "int8"),
        ("chat", tiny.row(1), {}, 400, "/v1/chat/completions"),
        ("spin", {"turns": np.array(tiny.FOREVER)}, {"timeout": 20_000}, 504, "deadline"),
    ],
)
def test_a_refusal_names_its_cause(triton, model, inputs, options, status, cause):
    with pytest.raises(InferenceServerException, match=cause) as raised:
        triton.infer(model, inputs, **options)
    assert raised.value.status() == triton.status(status)


def test_extensions_that_the_server_lacks_are_refused(triton):
    outputs = [triton.api.InferRequestedOutput("y", class_count=2)]
    with pytest.raises(InferenceServerException, match="classification"):
        triton.infer("scale", tiny.row(1), outputs=outputs)
    (x,) = triton.inputs(tiny.row(1))
    x.set_shared_memory("region", 12)
    with pytest.raises(InferenceServerException, match="shared_memory"):
        triton.client.infer("scale", [x])


@pytest.mark.parametrize(
    ("datatype", "shape", "data", "cause"),
    [
        ("FP32", "[2,3]", "[[1,2],[3,4],[5,6]]", "neither flat nor nested"),
        ("FP32", "[2,2]", "[[1,2],3,4]", "neither flat nor nested"),
        ("FP32", "[2]", "[[1],[2]]", "nested deeper"),
        ("FP32", "[2]", "[1,2,3]", "has 3 elements"),
        ("FP32", "[1000000000]", "[1]", "far fewer"),
        ("FP32", "[4000000000,4000000000]", "[1]", "limit|overflow|too"),
        ("FP32", "[-1]", "[1]", "not negative"),
        ("FP32", "[1]", "[1e39]", "1e39, which is no float32"),
        ("FP32", "[1]", '["1"]', "no float32"),
        ("FP32", "[1]", "[Nope]", "no float32"),
        ("FP32", "[2]", "[1 2]", "not valid JSON"),
        ("FP32", "[1]", "1", "must be a list"),
        ("UINT8", "[1]", "[256]", "256, which is no uint8"),
        ("INT64", "[1]", "[1.5]", "no int64"),
        ("INT64", "[1]", "[9223372036854775808]", "no int64"),
        ("BOOL", "[1]", "[2]", "no bool"),
        ("FLOAT", "[1]", "[1]", '"FP32"'),
    ],
)
def test_wrong_json_data_is_never_made_to_fit(server, datatype, shape, data, cause):
    body = f'{{"inputs":[{{"data":{data},"name":"x","datatype":"{datatype}","shape":{shape}}}]}}'
    response = server.fetch("/v2/models/float32/infer", body)
    assert response.status == 400
    assert re.search(cause, json.loads(response.text)["error"])


def test_json_may_be_nested_and_saved_by_any_editor(server):
    tensor = {"name": "x", "datatype": "FP32", "shape": [2, 3], "data": [[1, 2, 3], [4, 5, 6]]}
    text = json.dumps({"inputs": [tensor]}, indent=2).replace("\n", "\r\n") + "\r\n"
    answer = json.loads(server.fetch("/v2/models/scale/infer", text.encode("utf-8-sig")).text)
    assert answer["outputs"][0]["data"] == [2, 4, 6, 8, 10, 12]


@pytest.mark.parametrize(("size", "sent"), [(12, 11), (12, 13), (8, 8), (2**62, 12)])
def test_binary_data_must_have_its_size(server, size, sent):
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, 3]}
    head = json.dumps({"inputs": [tensor | {"parameters": {"binary_data_size": size}}]}).encode()
    headers = {"Inference-Header-Content-Length": len(head)}
    response = server.fetch("/v2/models/scale/infer", head + bytes(sent), headers)
    assert response.status == 400 and "bytes" in response.text


def test_grpc_takes_typed_contents(server):
    def infer(model, datatype, **contents):
        tensor = {"name": "x", "datatype": datatype, "shape": [2], "contents": contents}
        request = service_pb2.ModelInferRequest(model_name=model, inputs=[tensor])
        return stub.ModelInfer(request).raw_output_contents[0]

    with grpc.insecure_channel(server.grpc) as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        assert infer("int16", "INT16", int_contents=[1, -2]) == np.int16([1, -2]).tobytes()
        assert infer("object", "BYTES", bytes_contents=[b"a", b""]) == b"\1\0\0\0a\0\0\0\0"
        with pytest.raises(grpc.RpcError, match="40000, which is no int16"):
            infer("int16", "INT16", int_contents=[1, 40_000])
        with pytest.raises(grpc.RpcError, match="0 elements of type INT16"):
            infer("int16", "INT16", fp32_contents=[1, 2])
        with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
            channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")(b"\x2a\x7f")
        with pytest.raises(grpc.RpcError, match="UNIMPLEMENTED"):
            stub.TraceSetting(service_pb2.TraceSettingRequest())


def test_a_stream_keeps_its_order_and_outlives_a_wrong_request(server):
    answers = queue.Queue()
    with Triton(server, "grpc") as triton:
        triton.client.start_stream(lambda result, error: answers.put(error or result))
        send = triton.client.async_stream_infer
        send("spin", triton.inputs({"turns": np.array(2_000)}))
        send("scale", [])
        for value in range(50):
            send("scale", triton.inputs(tiny.row(value)))
        triton.client.stop_stream()
    assert answers.get().as_numpy("y") == 1
    assert "missing input" in answers.get().message()
    assert [answers.get().as_numpy("y")[0, 0] for _ in range(50)] == list(range(0, 100, 2))


def add(triton, value, sequence, **flags):
    inputs = {"x": np.float32([value])}
    return triton.infer("total", inputs, sequence_id=sequence, **flags).as_numpy("sum")[0]


def test_each_sequence_has_its_own_state(triton):
    assert [add(triton, 1, one, sequence_start=True) for one in (7, "7")] == [1, 1]
    assert [add(triton, 2, 7), add(triton, 10, "7"), add(triton, 5, 0)] == [3, 11, 5]
    with pytest.raises(InferenceServerException, match="missing input"):
        triton.infer("total", {}, sequence_id=7, sequence_end=True)
    assert add(triton, 4, 7, sequence_end=True) == 7
    assert add(triton, 1, "7", sequence_start=True, sequence_end=True) == 1
    with pytest.raises(InferenceServerException, match="no sequence 7"):
        add(triton, 1, 7)


def test_an_idle_sequence_expires(serve, models, protocol):
    server = serve(models / "total", "--sequence-idle", 0.05)
    with Triton(server, protocol) as triton:
        add(triton, 1, 7, sequence_start=True)
        server.wait_for_zero("sequences")
        with pytest.raises(InferenceServerException, match=r"idle for 0\.05 s"):
            add(triton, 1, 7)


@pytest.mark.parametrize(("model", "more"), [("scale", ["-b", "4"]), ("total", [])])
def test_perf_analyzer(server, protocol, model, more):
    words = ["-m", model, *more, "-i", protocol]
    words += ["-u", getattr(server, protocol), "--concurrency-range", "2", "-s", "999"]
    words += ["--measurement-mode", "count_windows"]
    with perf_analyzer(*words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        output = run.stdout.read()
    assert run.returncode == 0, output
    assert re.search(r"Successful request count: [1-9]", output)
