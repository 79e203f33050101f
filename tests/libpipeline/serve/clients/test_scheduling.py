"""Queues, priorities, hang-ups and draining. An endless request holds the only thread."""

import json
import signal

import numpy as np
import pytest
import tiny
from harness import Triton, response_on, wait_until
from tritonclient.utils import InferenceServerException

SPIN = "/v2/models/spin/infer"


def queued(server, count):
    wait_until(lambda: server.metric("queue_places") == count)


@pytest.fixture
def held(serve, models, cleanup):
    """A server with room for three requests, and the socket of the endless one."""
    server = serve(models / "spin.onnx", "--threads=1", "--in-flight=1", "--max-queue=3")
    holder = cleanup.enter_context(server.send(SPIN, tiny.spin_request(tiny.FOREVER)))
    queued(server, 1)
    return server, holder


def test_a_full_queue_refuses_bulk_work_but_not_an_urgent_request(held, cleanup, protocol):
    server, holder = held
    bulk = [
        cleanup.enter_context(server.send(SPIN, tiny.spin_request(tiny.FOREVER))) for _ in range(2)
    ]
    queued(server, 3)
    response = server.fetch(SPIN, tiny.spin_request(1))
    assert (response.status, response.headers["Retry-After"]) == (429, "1")
    with Triton(server, protocol) as triton, pytest.raises(InferenceServerException) as raised:
        triton.infer("spin", {"turns": np.array(1)})
    assert raised.value.status() == triton.status(429)

    with server.send(SPIN, tiny.spin_request(1, priority=1)) as urgent:
        wait_until(
            lambda: (
                server.metric("queue_places") + server.metric("requests_total", status="200") == 4
            )
        )
        holder.close()
        # The bulk requests came first, and would never let it run.
        assert json.loads(response_on(urgent).text)["outputs"][0]["data"] == [-1]
    for client in bulk:
        client.close()
    queued(server, 0)
    assert server.metric("requests_total", status="499") == 3


def test_a_request_times_out_in_the_queue(held):
    server, _ = held
    assert server.fetch(SPIN, tiny.spin_request(1, timeout=1000)).status == 504
    with (
        Triton(server, "grpc") as triton,
        pytest.raises(InferenceServerException, match="DEADLINE"),
    ):
        triton.infer("spin", {"turns": np.array(1)}, client_timeout=0.05)
    queued(server, 1)


@pytest.mark.parametrize("how", ["cancel", "stream"])
def test_grpc_cancels_work(serve, models, how):
    server = serve(models / "spin.onnx")
    with Triton(server, "grpc") as triton:
        inputs = triton.inputs({"turns": np.array(tiny.FOREVER)})
        if how == "cancel":
            call = triton.client.async_infer("spin", inputs, lambda result, error: None)
        else:
            triton.client.start_stream(lambda result, error: None)
            triton.client.async_stream_infer("spin", inputs)
        queued(server, 1)
        call.cancel() if how == "cancel" else triton.client.stop_stream(cancel_requests=True)
        queued(server, 0)
    assert server.metric("requests_total", status="499") == 1


def test_sigterm_answers_what_has_come(held, cleanup):
    server, holder = held
    waiting = cleanup.enter_context(server.send(SPIN, tiny.spin_request(2)))
    idle = cleanup.enter_context(server.connect())
    triton = cleanup.enter_context(Triton(server, "grpc"))
    answers = []
    triton.client.start_stream(lambda result, error: answers.append(error or result))
    triton.client.async_stream_infer("spin", triton.inputs({"turns": np.array(3)}))
    queued(server, 3)

    server.process.send_signal(signal.SIGTERM)
    assert idle.recv(1) == b""
    with pytest.raises(ConnectionRefusedError):
        server.connect()
    assert server.process.poll() is None
    holder.close()
    response = response_on(waiting)
    assert (response.status, response.headers["Connection"]) == (200, "close")
    assert server.process.wait(60) == 0
    wait_until(lambda: len(answers) == 2)
    assert answers[0].as_numpy("y") == -1
    assert "shutting down" in answers[1].message()


def test_draining_has_a_limit(serve, models):
    server = serve(models / "spin.onnx", "--drain", 0.1)
    with server.send(SPIN, tiny.spin_request(tiny.FOREVER)):
        queued(server, 1)
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(60) == 1
    assert "ending with requests under way" in server.log()
