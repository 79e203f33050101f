"""What clients do with tensor models. Each action checks every answer that it gets."""

import json
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
import tiny
from client import PATIENCE, Actions, Client, expect
from harness import Triton
from tritonclient.utils import InferenceServerException

ENDLESS = {"turns": np.array(tiny.FOREVER)}


def rows(client: Client) -> dict[str, Any]:
    """Now and then enough of them to be parsed off the connection's thread."""
    most = 40_000 if client.random.random() < 0.02 else 100
    count = client.random.randint(1, most)
    values = np.arange(3 * count, dtype=np.float32) + client.random.randrange(1000)
    return {"x": values.reshape(count, 3)}


def version_of(result: Any) -> int:
    response = result.get_response()
    return int(response["model_version"] if isinstance(response, dict) else response.model_version)


def check_scaled(result: Any, tensors: dict[str, Any]) -> None:
    assert not isinstance(result, Exception), result
    expected = tensors["x"] * np.float32(version_of(result))
    assert np.array_equal(result.as_numpy("y"), expected), "y is wrong"
    assert np.array_equal(result.as_numpy("z"), -expected), "z is wrong"


def expect_refusal(triton: Triton, status: int, call: Callable[[], object]) -> None:
    try:
        call()
    except InferenceServerException as error:
        assert error.status() == triton.status(status), error
    else:
        raise AssertionError(f"got an answer in place of status {status}")


def infer(client: Client) -> None:
    tensors, priority = rows(client), client.random.randint(1, 3)
    result = client.infer(client.triton(), client.model("scale"), tensors, priority=priority)
    check_scaled(result, tensors)


def infer_in_json(client: Client) -> None:
    value = client.random.randrange(1000)
    path = f"/v2/models/{client.model('scale')}/infer"
    reply = json.loads(client.post(path, tiny.row_request(value)))
    expect(reply["outputs"][0]["data"], [value * int(reply["model_version"])] * 3)


def infer_compressed_on_a_new_connection(client: Client) -> None:
    tensors = rows(client)
    if client.random.random() < 0.5:
        triton = Triton(client.server, "http")
        options = {f"{way}_compression_algorithm": "gzip" for way in ("request", "response")}
    else:
        # Otherwise gRPC's channels share one connection.
        triton = Triton(client.server, "grpc", channel_args=[("grpc.use_local_subchannel_pool", 1)])
        options = {"compression_algorithm": "gzip"}
    with triton:
        check_scaled(client.infer(triton, client.model("scale"), tensors, **options), tensors)


def stream(client: Client) -> None:
    """Answers come in order, also around a request that lacks its input."""
    sent = [rows(client) if client.random.random() < 0.9 else {} for _ in range(16)]
    for tensors in sent:
        client.grpc.client.async_stream_infer(client.model("scale"), client.grpc.inputs(tensors))
    for tensors, answer in [(one, client.streamed.get(timeout=PATIENCE)) for one in sent]:
        if tensors:
            check_scaled(answer, tensors)
        else:
            assert "missing input" in str(answer), answer


def sequence(client: Client) -> None:
    """It keeps its version, and its state through a failure. One in ten is left to expire."""
    model, name, length = client.model("total"), uuid.uuid4().hex, client.random.randint(1, 8)
    ends = client.random.random() < 0.9
    total, version = 0, 0
    for step in range(length):
        triton, value = client.triton(), client.random.randrange(100)
        if step == 3:
            expect_refusal(triton, 400, lambda: client.infer(triton, model, {}, sequence_id=name))  # noqa: B023
        flags = {"sequence_start": step == 0, "sequence_end": ends and step == length - 1}
        tensors = {"x": np.array([value], np.float32)}
        result = client.infer(triton, model, tensors, sequence_id=name, **flags)
        total, version = total + value, version or version_of(result)
        expect((version_of(result), result.as_numpy("sum")[0]), (version, total * version))


def miss_a_deadline(client: Client) -> None:
    triton = client.triton()
    is_grpcs_own = triton.is_grpc and client.random.random() < 0.5
    limit = {"client_timeout": 0.002} if is_grpcs_own else {"timeout": 1000}
    expect_refusal(triton, 504, lambda: client.infer(triton, "spin", ENDLESS, **limit))


def race_a_deadline(client: Client) -> None:
    triton, tensors, microseconds = client.triton(), rows(client), client.random.randint(1, 500)
    try:
        result = client.infer(triton, client.model("scale"), tensors, timeout=microseconds)
    except InferenceServerException as error:
        assert error.status() == triton.status(504), error
    else:
        check_scaled(result, tensors)


def hang_up(client: Client) -> None:
    with client.server.send("/v2/models/spin/infer", tiny.spin_request(tiny.FOREVER)):
        client.linger()


def hang_up_while_sending(client: Client) -> None:
    request = b"POST /v2/models/scale/infer HTTP/1.1\r\nContent-Length: 900\r\n\r\n" + b" " * 99
    with client.server.connect() as connection:
        connection.sendall(request[: client.random.randrange(len(request))])
        client.linger()


def cancel_a_call(client: Client) -> None:
    inputs = client.grpc.inputs(ENDLESS)
    call = client.grpc.client.async_infer("spin", inputs, lambda result, error: None)
    client.linger()
    call.cancel()


def cancel_a_stream(client: Client) -> None:
    with Triton(client.server, "grpc") as triton:
        triton.client.start_stream(lambda result, error: None)
        triton.client.async_stream_infer("spin", triton.inputs(ENDLESS))
        triton.client.async_stream_infer(client.model("scale"), triton.inputs(rows(client)))
        client.linger()
        triton.client.stop_stream(cancel_requests=True)


def send_a_bad_request(client: Client) -> None:
    triton = client.triton()
    status, model, tensors = client.random.choice(
        [
            (404, uuid.uuid4().hex, rows(client)),
            (400, client.model("scale"), {"x": np.ones((2, 4), np.float32)}),
            (400, client.model("scale"), {"x": np.ones((2, 3), np.int64)}),
            (400, client.model("scale"), {uuid.uuid4().hex: np.ones(1, np.float32)}),
        ]
    )
    expect_refusal(triton, status, lambda: client.infer(triton, model, tensors))
    expect(client.server.fetch("/v2/models/scale/infer", '{"inputs": [').status, 400)


def look_at_the_server(client: Client) -> None:
    paths = ["/", "/metrics", "/v1/models", "/v2/models/stats", "/v2/models/scale/config"]
    expect(client.server.fetch(client.random.choice(paths)).status, 200)


ACTIONS: Actions = {
    infer: 30,
    infer_in_json: 10,
    infer_compressed_on_a_new_connection: 2,
    stream: 3,
    sequence: 5,
    miss_a_deadline: 1,
    race_a_deadline: 3,
    hang_up: 1,
    hang_up_while_sending: 1,
    cancel_a_call: 1,
    cancel_a_stream: 1,
    send_a_bad_request: 2,
    look_at_the_server: 1,
}
