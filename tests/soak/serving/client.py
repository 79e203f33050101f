"""One simulated user of the server, with the connections that it keeps for the whole soak."""

import http.client
import json
import queue
import random
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

from harness import Server, Triton
from repository import Repository

# An answer that has not come after this many seconds counts as lost.
PATIENCE = 60


def expect(found: object, expected: object) -> None:
    assert found == expected, f"got {found!r} in place of {expected!r}"


class Client(ExitStack):
    def __init__(self, server: Server, repository: Repository, seed: int) -> None:
        super().__init__()
        self.server, self.repository, self.random = server, repository, random.Random(seed)
        self.http = self.enter_context(Triton(server, "http", network_timeout=PATIENCE))
        self.grpc = self.enter_context(Triton(server, "grpc"))
        self.streamed: queue.Queue[Any] = queue.Queue()
        self.grpc.client.start_stream(lambda result, error: self.streamed.put(error or result))
        self.connection = self.enter_context(closing(self.connect()))

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(self.server.http, timeout=PATIENCE)

    def triton(self) -> Triton:
        return self.random.choice([self.http, self.grpc])

    def model(self, name: str) -> str:
        return self.random.choice([name, f"steady_{name}"])

    def infer(self, triton: Triton, model: str, tensors: dict[str, Any], **options: Any) -> Any:
        patience = {"client_timeout": PATIENCE} if triton.is_grpc else {}
        return triton.infer(model, tensors, **patience | options)

    def post(self, path: str, body: dict[str, Any], status: int = 200) -> bytes:
        self.connection.request("POST", path, json.dumps(body))
        response = self.connection.getresponse()
        payload = response.read()
        assert response.status == status, f"got status {response.status}: {payload!r}"
        return payload

    def linger(self) -> None:
        """Lets a request get anywhere from the socket to the middle of its run."""
        time.sleep(self.random.uniform(0, 0.003))


# What a client may do, and how often each is chosen.
Actions = dict[Callable[[Client], None], int]
