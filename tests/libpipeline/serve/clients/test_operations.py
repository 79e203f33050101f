"""Metrics, the status page, logs, and servers with workers."""

import json
import re
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from urllib.parse import quote

import pytest
import tiny
from harness import Triton, wait_until

INFER = "/v2/models/scale/infer"
AWKWARD = '<img src=x onerror="document.title=1">\\&amp;'


def is_ready(server):
    return server.fetch("/v2/health/ready").status == 200


def test_metrics_of_models_stages_and_workers(serve, start_worker, models):
    workers = [start_worker(), start_worker()]
    addresses = ",".join(worker.address for worker in workers)
    server = serve(models / "scale.onnx", "--cut", "y", "--workers", addresses)
    for _ in range(5):
        assert server.fetch(INFER, tiny.row_request(1)).status == 200
    assert server.metric("requests_total", model="scale", version="1", status="200") == 5
    assert server.metric("request_seconds_bucket", le="+Inf") == 5
    assert server.metric("responses_total", protocol="http", status="200") >= 5
    assert server.metric("worker_up") == 2
    runs = 2 * (5 + 1)  # Two stages, and the warm-up.
    wait_until(lambda: server.metric("stage_busy_seconds_count") == runs)
    own = [worker.metric("stage_busy_seconds_count") for worker in workers]
    assert sum(own) == runs
    assert own == [
        server.metric("worker_stage_requests_total", worker=one.address) for one in workers
    ]
    assert [is_ready(worker) for worker in workers] == [True, True]


def test_readiness_follows_the_workers(serve, start_worker, models):
    worker = start_worker()
    server = serve(models / "scale.onnx", "--workers", worker.address, "--patience", 0.1)
    assert is_ready(server)
    worker.kill()
    wait_until(lambda: not is_ready(server))
    with Triton(server, "grpc") as triton:
        assert triton.client.is_server_live() and not triton.client.is_server_ready()
        assert not triton.client.is_model_ready("scale")
    response = server.fetch(INFER, tiny.row_request(1))
    assert (response.status, response.headers["Retry-After"]) == (503, "1")
    assert server.metric("worker_up") == 0
    start_worker(listen=worker.address)
    wait_until(lambda: is_ready(server))
    assert server.fetch(INFER, tiny.row_request(1)).status == 200


def test_two_servers_share_workers_and_one_of_each_may_die(serve, start_worker, models):
    workers = [start_worker(), start_worker()]
    words = models / "scale.onnx", "--cut", "y", "--workers", ",".join(w.address for w in workers)
    survivor, victim = serve(*words), serve(*words)
    assert victim.fetch(INFER, tiny.row_request(1)).status == 200
    done = threading.Event()

    def ask():
        with Triton(survivor, "grpc") as triton:
            while not done.is_set():
                assert triton.infer("scale", tiny.row(3)).as_numpy("z")[0, 0] == -6

    with ThreadPoolExecutor() as threads:
        clients = [threads.submit(ask) for _ in range(3)]
        try:
            for process in (victim, workers[0]):
                process.kill()
                count = survivor.metric("requests_total")
                wait_until(lambda count=count: survivor.metric("requests_total") > count + 100)
        finally:
            done.set()
    assert [client.exception() for client in clients] == [None] * 3
    wait_until(lambda: workers[1].metric("worker_pipelines") == 1)


def test_json_logs_follow_a_request_to_its_worker(serve, start_worker, models):
    flags = "--log-format", "json", "--log-level", "debug"
    worker = start_worker(*flags)
    server = serve(models / "scale.onnx", "--workers", worker.address, *flags)
    response = server.fetch(INFER, tiny.row_request(1, id='a\n"b'), {"X-Request-Id": "trace-1"})
    assert response.headers["X-Request-Id"] == "trace-1"

    def lines_of(daemon):
        lines = [json.loads(line) for line in daemon.log().splitlines()]
        assert all(
            re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z", line["time"]) for line in lines
        )
        return [line for line in lines if line.get("request") == "trace-1"]

    (line,) = lines_of(server)
    assert (line["level"], line["status"], line["path"], line["id"]) == (
        "info",
        200,
        INFER,
        'a\\x0a"b',
    )
    assert [line["level"] for line in lines_of(worker)] == ["debug"]


def test_names_stay_text_in_logs_headers_and_labels(serve, models):
    server = serve(f"{AWKWARD.replace('=', '')}/x={models / 'scale.onnx'}")
    name = AWKWARD.replace("=", "") + "/x"
    with Triton(server, "http") as triton:
        assert triton.response(triton.infer(name, tiny.row(1)))["model_name"] == name
    assert server.metric("requests_total", model=name) == 1
    response = server.fetch("/v2/models/a%0D%0AForged:%20yes%ff", headers={"X-Request-Id": "a b"})
    assert response.status == 404 and "Forged" not in response.headers
    assert re.fullmatch("[0-9a-f]{16}", response.headers["X-Request-Id"])
    assert all(re.match(r"\S+Z (info|warning) ", line) for line in server.log().splitlines())


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts += [text] if text.strip() else []

    def after(self, text):
        return self.texts[self.texts.index(text) + 1]


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium")
def test_the_status_page_in_a_browser(serve, start_worker, tmp_path):
    folder = tmp_path / "models" / AWKWARD
    tiny.spin(folder / "7/model.onnx")
    (folder.parent / "<b>broken.onnx").write_text("no model")
    worker = start_worker()
    server = serve("--repository", folder.parent, "--workers", worker.address)
    assert server.fetch(f"/v2/models/{quote(AWKWARD)}/infer", tiny.spin_request(1000)).status == 200
    wait_until(lambda: server.metric("stage_requests_total") > 0)

    # No name resolves, so the browser reaches nothing but the server.
    words = ["chromium", "--headless", "--no-sandbox", "--disable-background-networking"]
    words += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    words += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", f"http://{server.http}/"]
    page = Page(subprocess.run(words, capture_output=True, text=True, check=True).stdout)
    assert not page.tags & {"img", "b", "script"}
    assert page.after(AWKWARD) == "version 7 · tensors · ready"
    assert (page.after("Answered / not"), page.after("Bottleneck")) == ("1 / 0", "stage 0")
    assert float(page.after("Requests a second")) >= 0
    assert page.texts.count(worker.address) == 2  # As the stage's host, and among the hosts.
    assert "<b>broken.onnx" in page.after("<b>broken") + page.texts[-1]
