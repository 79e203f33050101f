"""Keys, TLS and limits."""

import base64
import gzip
import http.client
import json
import queue
import ssl
import subprocess

import grpc
import numpy as np
import pytest
import tiny
from harness import Triton, refusal_to_start, response_on, wait_until, with_text
from tritonclient.utils import InferenceServerException

INFER = "/v2/models/scale/infer"
GRPC_INFER = "/inference.GRPCInferenceService/ModelInfer"


@pytest.mark.parametrize(
    "words", [("serve", "m.onnx", "--grpc"), ("worker", "--listen=0", "--http")]
)
def test_an_address_beyond_loopback_needs_keys_or_an_opt_out(words):
    assert "--api-keys FILE, or --no-auth" in refusal_to_start(*words, "0.0.0.0:0")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_api_keys(serve, models, tmp_path, protocol, encoding):
    (tmp_path / "keys").write_bytes("first\r\n# the team's\r\n\r\n second \r\n".encode(encoding))
    server = serve(models / "scale.onnx", "--api-keys", tmp_path / "keys")
    with Triton(server, protocol) as triton:
        assert triton.client.is_server_live() and triton.client.is_server_ready()
        for key in ("first", "second"):
            triton.infer("scale", tiny.row(1), headers={"authorization": f"Bearer {key}"})
        for headers in ({}, {"authorization": "Bearer firs"}, {"authorization": "Bearer #"}):
            with pytest.raises(InferenceServerException, match="API") as raised:
                triton.infer("scale", tiny.row(1), headers=headers)
            assert raised.value.status() == triton.status(401)
    assert [server.fetch(path).status for path in ("/", "/metrics", "/v2")] == [401] * 3
    assert json.loads(server.fetch("/v1/models").text)["error"]["code"] == "invalid_api_key"
    browser = {"Authorization": b"Basic " + base64.b64encode(b"anybody:first")}
    assert server.fetch("/", headers=browser).status == 200
    assert "firs" not in server.log()


@pytest.mark.parametrize(("text", "cause"), [("# none\n", "no key"), ("name key\n", "a space")])
def test_a_file_without_proper_keys_is_refused(tmp_path, text, cause):
    (tmp_path / "keys").write_text(text)
    assert cause in refusal_to_start("serve", "m.onnx", "--api-keys", tmp_path / "keys")


def make_certificate(stem):
    certificate, key = stem.with_suffix(".pem"), stem.with_suffix(".key")
    words = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    words += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*words.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    return certificate, key


def test_tls(serve, models, tmp_path):
    certificate, key = make_certificate(tmp_path / "own")
    flags = "--tls-cert", certificate, "--tls-key"
    _, other = make_certificate(tmp_path / "other")
    assert "other.key" in refusal_to_start("serve", "m.onnx", *flags, other)
    server = serve(models / "scale.onnx", *flags, key, "--client-timeout", 2)
    assert "https://" in server.greeting
    with Triton(server, "grpc", ssl=True, root_certificates=str(certificate)) as triton:
        assert triton.infer("scale", tiny.row(1, 300_000)).as_numpy("y").sum() == 1_800_000
    secure = http.client.HTTPSConnection(
        server.http, context=ssl.create_default_context(cafile=certificate)
    )
    secure.request("POST", INFER, json.dumps(tiny.row_request(1)))
    assert with_text(secure.getresponse()).status == 200
    secure.close()
    with pytest.raises((OSError, http.client.HTTPException)):
        server.fetch("/v2")
    with server.connect() as silent:
        assert silent.recv(1) == b""


@pytest.mark.parametrize("coding", [None, "gzip"])
def test_a_large_body_is_refused_also_after_inflating(serve, models, protocol, coding):
    server = serve(models / "scale.onnx", "--max-body", "1MiB")
    with Triton(server, protocol) as triton:
        option = {("" if triton.is_grpc else "request_") + "compression_algorithm": coding}
        with pytest.raises(InferenceServerException, match="--max-body") as raised:
            triton.infer("scale", tiny.row(0, 2_000_000), **option)
        assert raised.value.status() == triton.status(413)
        assert triton.infer("scale", tiny.row(1, 80_000), **option).as_numpy("y").shape[0] == 80_000


@pytest.mark.parametrize(
    ("sent", "status", "cause"),
    [
        (b"POST /v2 HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n", 413, "--max-body"),
        (
            b"POST /v2 HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nffffffffff\r\nab",
            413,
            "--max-body",
        ),
        (b"GET /v2 HTTP/1.1\r\nA: " + b"a" * 20_000, 431, "16.0 KiB"),
        (b"GET /v2 HTTP/1.1\r\n" + b"A: a\r\n" * 5_000 + b"\r\n", 431, "16.0 KiB"),
        (b"POST /v2 HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", 400, "not valid"),
        (b"POST /v2 HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", 400, "not chunked"),
        (b"POST /v2 HTTP/1.1\r\nContent-Encoding: br\r\n\r\n", 415, "neither gzip"),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400, "not valid"),
        (b"DELETE /v2 HTTP/1.1\r\n\r\n", 405, "takes GET"),
        (b"GET /v3 HTTP/1.1\r\n\r\n", 404, "no route"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_wrong_head_is_refused_without_waiting_for_more(server, sent, status, cause):
    with server.connect() as client:
        client.sendall(sent)
        response = response_on(client)
    assert response.status == status and cause in json.loads(response.text)["error"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"a":' + "[" * 100_000 + "]" * 100_000 + "}", "64 deep"),
        ('{"a":[' + "0," * 2**20 + "0]}", "1048576 values"),
        (json.dumps(dict.fromkeys(range(2000))), "1024 keys"),
        ('{"a":1,"a":2}', "twice"),
        ("{} {}", "not valid JSON"),
        ('{"a":nul}', "not valid JSON"),
        (b'{"a":"\xff"}', "UTF-8"),
        ("[]", "not a JSON object"),
    ],
    ids=range(8),
)
def test_wrong_json_is_refused_in_each_protocols_form(server, body, cause):
    assert cause in json.loads(server.fetch(INFER, body).text)["error"]
    assert cause in json.loads(server.fetch("/v1/completions", body).text)["error"]["message"]


def test_damaged_compression_is_refused(server):
    packed = gzip.compress(json.dumps(tiny.row_request(1)).encode())
    for body, status in ((packed, 200), (packed[:-5], 400), (packed + b"more", 400)):
        assert server.fetch(INFER, body, {"Content-Encoding": "gzip"}).status == status


def test_grpc_has_limits_on_metadata_and_on_fields(server):
    with grpc.insecure_channel(server.grpc) as channel:
        infer = channel.unary_unary(GRPC_INFER)
        with pytest.raises(grpc.RpcError, match="metadata has more than"):
            infer(b"", metadata=[("a", "a" * 20_000)])
        with pytest.raises(grpc.RpcError, match="more than 1048576 fields"):
            infer(b"\x2a\0" * 2_000_000)


def test_requests_may_be_chunked_pipelined_or_wait_for_leave(server):
    body = json.dumps(tiny.row_request(1)).encode()
    start = f"POST {INFER} HTTP/1.1\r\n".encode()
    chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n"
    with server.connect() as client, client.makefile("rb") as received:
        client.sendall(start + b"Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n")
        assert received.readline() == b"HTTP/1.1 100 Continue\r\n"
        client.sendall(chunks + b"HEAD /v2 HTTP/1.1\r\n\r\nGET /v2/health/live HTTP/1.0\r\n\r\n")
        text = received.read()
    assert text.count(b"HTTP/1.1 200 OK") == 3 and b"extensions" not in text
    assert b'"data":[2,2,2]' in text and text.endswith(b'{"live":true}')


def test_slow_and_idle_clients_are_let_go(serve, models):
    server = serve(models / "scale.onnx", "--client-timeout", 1, "--idle-timeout", 2)
    for sent in (b"GET /v2 HT", b"POST /v2 HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"):
        with server.connect() as client:
            client.sendall(sent)
            assert response_on(client).status == 408
    with (
        grpc.insecure_channel(server.grpc) as channel,
        pytest.raises(grpc.RpcError, match="paused"),
    ):
        never = queue.Queue()
        try:
            channel.stream_unary(GRPC_INFER)(iter(never.get, None))
        finally:
            never.put(None)
    for address in (server.http, server.grpc):
        with server.connect(address) as idle, idle.makefile("rb") as received:
            assert len(received.read()) < 100

    # One that does not read its response.
    head = {"name": "x", "datatype": "FP32", "shape": [10**6, 3], "data": [0.123] * 3 * 10**6}
    with server.send(INFER, {"inputs": [head]}):
        wait_until(lambda: server.metric("requests_total", status="200") == 1)
        wait_until(lambda: server.metric("connections") == 1)
        wait_until(lambda: server.metric("buffered_bytes") < 10_000)


def test_connections_beyond_the_limit_are_told_so(serve, models, protocol):
    server = serve(models / "scale.onnx", "--max-connections", 2)
    with server.connect(), server.connect(), Triton(server, protocol) as triton:
        response = server.fetch("/v2")
        assert (response.status, response.headers["Retry-After"]) == (503, "1")
        with pytest.raises(InferenceServerException, match="--max-connections"):
            triton.infer("scale", tiny.row(1))
    wait_until(lambda: server.fetch("/v2").status == 200)


def test_the_buffers_are_bounded(serve, models):
    server = serve(models / "scale.onnx", "--max-body", "1MiB", "--max-buffered", "1MiB")
    with server.connect() as first, Triton(server, "http") as triton:
        first.sendall(b"POST /v2 HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n" + bytes(900_000))
        wait_until(lambda: server.metric("buffered_bytes") > 900_000)
        with pytest.raises(InferenceServerException, match="buffers") as raised:
            triton.infer("scale", {"x": np.zeros((20_000, 3), np.float32)})
        assert raised.value.status() == "503"
