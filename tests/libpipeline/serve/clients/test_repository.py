"""Changing models while they are served."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import tiny
from harness import IS_SANITIZED, Triton, refusal_to_start, wait_until
from tritonclient.utils import InferenceServerException


def answer(server, model="m"):
    """The version that has answered, and its factor; or nothing."""
    response = server.fetch(f"/v2/models/{model}/infer", tiny.row_request(1))
    body = json.loads(response.text)
    return response.status == 200 and (body["model_version"], body["outputs"][0]["data"][0])


def reasons(server):
    index = json.loads(server.fetch("/v2/repository/index", "").text)
    return " ".join(entry.get("reason", "") for entry in index)


@pytest.fixture
def watch(serve, tmp_path):
    return lambda *words: serve("--repository", tmp_path, "--poll", 0.02, *words)


def test_versions_take_over_without_a_failed_request(watch, tmp_path):
    tiny.scale(tmp_path / "m/1/model.onnx", 1)
    server = watch()
    done = threading.Event()

    def ask(protocol):
        versions = []
        with Triton(server, protocol) as triton:
            while not done.is_set():
                result = triton.infer("m", tiny.row(1))
                versions.append(int(triton.response(result)["model_version"]))
                assert result.as_numpy("y")[0, 0] == versions[-1]
        return versions

    with ThreadPoolExecutor() as threads:
        clients = [threads.submit(ask, protocol) for protocol in ("http", "grpc")]
        try:
            for version in range(2, 13):
                tiny.scale(tmp_path / f"m/{version}/model.onnx", version)
                wait_until(lambda version=version: answer(server) == (str(version), version))
        finally:
            done.set()
    for client in clients:
        assert client.result() == sorted(client.result()) and len(set(client.result())) > 1
    wait_until(lambda: server.log().count("freed the model") == 11)
    shutil.rmtree(tmp_path / "m/12")
    wait_until(lambda: answer(server) == ("11", 11))


def test_a_broken_version_leaves_the_old_one_in_service(watch, tmp_path):
    whole = tiny.scale(tmp_path / "m/1/model.onnx", 1).read_bytes()
    server = watch()
    assert answer(server) == ("1", 1)
    (tmp_path / "m/2").mkdir()
    (tmp_path / "m/2/model.onnx").write_bytes(whole[:40])
    wait_until(lambda: "2/model.onnx" in reasons(server))
    # This one loads, but no request's size fits it.
    x, y = tiny.port("x", shape=["n", 3]), tiny.port("y")
    tiny.save(
        tmp_path / "m/3/model.onnx", [tiny.node("Reshape", "x s", "y")], [x], [y], s=[-1, 1001]
    )
    wait_until(lambda: "fails when it runs" in reasons(server))
    (tmp_path / "m/config.pbtxt").write_text("max_batch_size: {")
    wait_until(lambda: "config.pbtxt: line 1" in reasons(server))
    assert answer(server) == ("1", 1)
    assert server.fetch("/v2/health/ready").status == 200
    assert server.metric("load_failures_total") >= 3

    (tmp_path / "m/config.pbtxt").unlink()
    tiny.identity(tmp_path / "m/4/model.onnx", "int64")
    wait_until(lambda: json.loads(server.fetch("/v2/models/m").text)["versions"] == ["4"])


def test_plain_files_count_their_changes(watch, tmp_path):
    server = watch()
    (tmp_path / "twice.yaml").write_text(
        "stagewise: 1\ninputs: [x]\nmodules: {a: {model: m.onnx, inputs: {x: x}}}\n"
        "outputs: {y: a.y}\n"
    )
    for version, factor in (("1", 5), ("2", 6)):
        tiny.scale(tmp_path / "m.onnx", factor)
        for model in ("m", "twice"):
            wait_until(lambda: answer(server, model) == (version, factor))  # noqa: B023
    (tmp_path / "m.onnx").unlink()
    wait_until(lambda: not answer(server))
    assert answer(server, "twice") == ("2", 6)


def test_weights_that_are_overwritten_in_place_stay_as_they_were_loaded(serve, tmp_path):
    ports = [tiny.port("x", "int64", [1])], [tiny.port("y")]
    table = np.arange(300_000, dtype=np.float32)
    path = tiny.save(tmp_path / "m.onnx", [tiny.node("Gather", "t x", "y")], *ports, t=table)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="m.data")
    server = serve(path)
    (tmp_path / "m.data").write_bytes(b"")
    with Triton(server, "http") as triton:
        assert triton.infer("m", {"x": np.int64([250_000])}).as_numpy("y") == 250_000


def test_a_config_chooses_versions_and_batches(watch, tmp_path, protocol):
    for version in (1, 2, 3):
        tiny.scale(tmp_path / f"m/{version}/net.onnx", version)
    (tmp_path / "m/config.pbtxt").write_text(
        """name: "m"  # As Triton's documentation writes it.
        platform: "onnxruntime_onnx"
        default_model_filename: "net.onnx"
        max_batch_size: 2
        input [ { name: "x" data_type: TYPE_FP32 format: FORMAT_NONE dims: [ 3 ] } ]
        instance_group [ { count: 2 kind: KIND_CPU } ]
        parameters { key: "a" value: { string_value: "b [" } }
        dynamic_batching { preferred_batch_size: [ 2 ] max_queue_delay_microseconds: 1000000 }
        version_policy: { specific: { versions: [1, 2] } }
        """
    )
    server = watch()
    assert 'ignored_keys="format,instance_group,parameters,preferred_batch_size"' in server.log()

    def ask(version, value):
        with Triton(server, protocol) as triton:
            return triton.infer("m", tiny.row(value), model_version=version).as_numpy("y")[0, 0]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(ask, ["1", "1", "", "2"], [1, 3, 5, 7])) == [1, 3, 10, 14]
    runs = server.metric("stage_busy_seconds_count", version="2")
    assert server.metric("stage_requests_total", version="2") == runs + 1


@pytest.mark.parametrize(
    "text",
    [
        'input [{ name: "x" dims: [1] reshape: { shape: [] } }]',
        'ensemble_scheduling { step [{ model_name: "a" }] }',
        'sequence_batching { control_input [{ name: "START" }] }',
    ],
)
def test_a_key_that_would_change_the_answers_is_refused(tmp_path, text):
    tiny.scale(tmp_path / "1/model.onnx")
    (tmp_path / "config.pbtxt").write_text(text)
    assert "would answer differently" in refusal_to_start("serve", tmp_path)


@pytest.mark.parametrize(("end", "encoding"), [("\r", "utf-8"), ("\r\n", "utf-16")])
def test_a_config_may_be_saved_by_any_editor(watch, tmp_path, end, encoding):
    for version in (1, 2):
        tiny.scale(tmp_path / f"m/{version}/model.onnx", version)
    text = f"# Pinned{end}version_policy {{ specific {{ versions: 1 }} }}{end}"
    (tmp_path / "m/config.pbtxt").write_bytes(text.encode(encoding))
    assert answer(watch()) == ("1", 1)


def test_a_sequence_stays_with_its_version(watch, tmp_path):
    tiny.total(tmp_path / "m")
    server = watch()
    with Triton(server, "grpc") as triton:

        def add(sequence, **flags):
            result = triton.infer("m", {"x": np.float32([1])}, sequence_id=sequence, **flags)
            return result.get_response().model_version, result.as_numpy("sum")[0]

        assert add(1, sequence_start=True) == ("1", 1)
        tiny.total(tmp_path / "m", version=2, factor=10)
        wait_until(lambda: add(0) == ("2", 10))
        assert add(1, sequence_end=True) == ("1", 2)
    wait_until(lambda: 'freed the model model="m" version="1"' in server.log())


def test_loading_and_unloading_are_off_by_default(triton):
    for control in (triton.client.load_model, triton.client.unload_model):
        with pytest.raises(InferenceServerException, match="--model-control") as raised:
            control("scale")
        assert raised.value.status() == triton.status(403)


def test_clients_load_and_unload_only_what_is_in_the_repository(serve, tmp_path, protocol):
    outside = tiny.scale(tmp_path / "outside/1/model.onnx").parents[1]
    (tmp_path / "models").mkdir()
    server = serve("--repository", tmp_path / "models", "--poll", 0, "--model-control")
    tiny.scale(tmp_path / "models/m/1/model.onnx")
    (tmp_path / "models/link").symlink_to(outside)
    (tmp_path / "models/inner/1").mkdir(parents=True)
    (tmp_path / "models/inner/1/model.onnx").symlink_to(outside / "1/model.onnx")
    with Triton(server, protocol) as triton:
        assert not answer(server) and "not loaded" in reasons(server)
        triton.client.load_model("m")
        assert answer(server) == ("1", 2)
        for name in ("../outside", str(outside), "m/../../outside", "link", "inner"):
            with pytest.raises(
                InferenceServerException, match=r"no model|out of the repository|no route"
            ):
                triton.client.load_model(name)
        with pytest.raises(InferenceServerException, match="not supported"):
            triton.client.load_model("m", config="{}")
        from_a_page = {"Origin": "http://127.0.0.1:1"}
        assert server.fetch("/v2/repository/models/m/unload", "", from_a_page).status == 403
        triton.client.unload_model("m")
        assert not triton.client.is_model_ready("m") and "unloaded" in reasons(server)
        triton.client.load_model("m")
        assert answer(server) == ("1", 2)


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer keeps freed memory")
def test_unloading_gives_the_memory_back(watch, tmp_path):
    weights = np.ones((4096, 4096), np.float32)
    ports = [tiny.port("x", shape=[1, 4096])], [tiny.port("y")]
    tiny.save(tmp_path / "m.onnx", [tiny.node("MatMul", "x w", "y")], *ports, w=weights)
    server = watch("--model-control")
    loaded = server.metric("process_resident_memory_bytes")
    assert server.fetch("/v2/repository/models/m/unload", "").status == 200
    wait_until(
        lambda: server.metric("process_resident_memory_bytes") < loaded - 0.9 * weights.nbytes
    )


def test_a_named_model_that_is_broken_stops_the_start(tmp_path):
    assert "missing.onnx" in refusal_to_start("serve", tmp_path / "missing.onnx")
    assert "two models are called" in refusal_to_start("serve", "a/m.onnx", "b/m.onnx")
    assert "--repository" in refusal_to_start("serve")
