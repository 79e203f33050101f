"""Starts servers and workers, and talks to them without a client's package."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import tritonclient.grpc
import tritonclient.http
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import np_to_triton_dtype

PROGRAM = os.environ.get("STAGEWISE_PROGRAM", "stagewise")
IS_SANITIZED = "san/" in PROGRAM
ANY_PORT = "127.0.0.1:0"
NEW_TOKENS = 24
SAMPLING = {"max_tokens": NEW_TOKENS, "seed": 1, "ignore_eos": True}


def wait_until(condition, failure="it never happened"):
    """Returns the first true value, and fails after a minute."""
    end = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < end, failure
        time.sleep(0.01)
    return value


def refusal_to_start(*words):
    ended = subprocess.run(
        [PROGRAM, *map(str, words)], capture_output=True, text=True, timeout=60, check=False
    )
    assert ended.returncode in (1, 2), ended
    return ended.stderr


def perf_analyzer(*words, **options):
    """Starts Triton's load generator, which needs CUDA's runtime library even without a GPU."""
    libraries = Path(sysconfig.get_path("purelib"), "nvidia/cuda_runtime/lib")
    environment = os.environ | {"LD_LIBRARY_PATH": str(libraries)}
    program = Path(sys.executable).with_name("perf_analyzer")
    return subprocess.Popen([program, *words], env=environment, **options)


def generations(model, *words):
    """What `stagewise generate` gives for each prompt, with the settings of SAMPLING."""
    flags = [f"--max-tokens={NEW_TOKENS}", "--seed=1", "--temperature=1", "--ignore-eos", "--json"]
    lines = subprocess.check_output([PROGRAM, "generate", model, *flags, *words])
    return [json.loads(line) for line in lines.splitlines()]


class Daemon:
    """A process that prints its addresses once it listens, the first HTTP one being `http`."""

    def __init__(self, *words):
        self.folder = tempfile.TemporaryDirectory()
        self.log_file = Path(self.folder.name, "log")
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(
                [PROGRAM, *map(str, words)], stdout=subprocess.PIPE, stderr=log, text=True
            )
        self.greeting = self.process.stdout.readline()
        self.addresses = re.findall(r"[\d.]+:\d+", self.greeting)
        assert self.addresses, self.log()
        self.http = self.addresses[0]

    def log(self):
        return self.log_file.read_text()

    def close(self):
        """Unless it has been ended already, it must end in good order."""
        try:
            if self.process.poll() is None:
                self.process.send_signal(signal.SIGTERM)
                assert self.process.wait(60) == 0, self.log()[-4000:]
        finally:
            self.kill()
            self.process.stdout.close()
            self.folder.cleanup()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def connect(self, address=None):
        host, port = (address or self.http).split(":")
        return socket.create_connection((host, int(port)), timeout=60)

    def fetch(self, path, body=None, headers=None):
        """The response, with its whole body as `text`."""
        connection = http.client.HTTPConnection(self.http, timeout=60)
        try:
            payload = json.dumps(body) if isinstance(body, dict) else body
            method = "GET" if body is None else "POST"
            connection.request(method, path, payload, headers or {})
            return with_text(connection.getresponse())
        finally:
            connection.close()

    def send(self, path, body):
        """Sends a request, and returns the socket without waiting for the response."""
        payload = json.dumps(body).encode()
        client = self.connect()
        client.sendall(f"POST {path} HTTP/1.1\r\nContent-Length: {len(payload)}\r\n\r\n".encode())
        client.sendall(payload)
        return client

    def samples(self):
        families = text_string_to_metric_families(self.fetch("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum over the samples that have these labels."""
        return sum(
            sample.value
            for sample in self.samples()
            if sample.name in (name, f"stagewise_{name}")
            and labels.items() <= sample.labels.items()
        )

    def wait_for_zero(self, gauge):
        """Unlike `metric`, it fails if there is no such gauge."""

        def is_zero():
            values = [one.value for one in self.samples() if one.name == f"stagewise_{gauge}"]
            assert values, f"there is no gauge {gauge}"
            return not any(values)

        wait_until(is_zero, f"{gauge} stays above 0")


class Server(Daemon):
    def __init__(self, *words):
        super().__init__("serve", "--http", ANY_PORT, "--grpc", ANY_PORT, *words)
        self.grpc = self.addresses[1]


class Worker(Daemon):
    def __init__(self, *words, listen=ANY_PORT):
        usual = "--threads", 1, "--cache-size", 0, "--backend", "cpu", "--http", ANY_PORT
        super().__init__("worker", "--listen", listen, *usual, *words)
        self.address, self.http = self.addresses


def with_text(response):
    response.text = response.read().decode()
    return response


def response_on(client):
    response = http.client.HTTPResponse(client)
    response.begin()
    return with_text(response)


class Triton:
    """One of tritonclient's two clients, with what differs between them evened out."""

    def __init__(self, server, protocol, **options):
        self.is_grpc = protocol == "grpc"
        self.api = getattr(tritonclient, protocol)
        self.client = self.api.InferenceServerClient(getattr(server, protocol), **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()

    def status(self, code):
        """What an exception's `status()` is, for that status of HTTP's."""
        names = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED"}
        names |= {404: "NOT_FOUND", 413: "RESOURCE_EXHAUSTED"}
        names |= {429: "UNAVAILABLE", 504: "DEADLINE_EXCEEDED"}
        return f"StatusCode.{names[code]}" if self.is_grpc else str(code)

    def inputs(self, tensors, **encoding):
        made = []
        for name, value in tensors.items():
            made.append(self.api.InferInput(name, value.shape, np_to_triton_dtype(value.dtype)))
            made[-1].set_data_from_numpy(value, **encoding)
        return made

    def infer(self, model, tensors, **options):
        return self.client.infer(model, self.inputs(tensors), **options)

    def ask(self, method, *arguments):
        return getattr(self.client, method)(
            *arguments, **({"as_json": True} if self.is_grpc else {})
        )

    def response(self, result):
        return result.get_response(**({"as_json": True} if self.is_grpc else {}))
