"""Python functions by their import paths: in files, in the builder, in commands and on workers."""

import json
import os
import shutil
import signal
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pytest
import stagewise
from sketches import X, Y, model, port
from stagewise import Module

HERE = Path(__file__).parent
TEXT = {"text": str}
COUNTED = {"size": "int64", "echo": str, "pid": "int64"}
FILE = """
stagewise: 1
inputs: [text]
modules:
  count:
    python: {module}:count
    takes: {{text: str}}
    gives: {{size: {{type: int64, shape: []}}, echo: str, pid: {{type: int64, shape: []}}}}
    with: {{factor: 2}}
    inputs: {{text: text}}
outputs: {{size: count.size, pid: count.pid}}
"""


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(HERE))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


def beside_its_module(folder, module):
    folder.mkdir(exist_ok=True)
    shutil.copy(HERE / "steps.py", folder / f"{module}.py")
    (folder / "p.yaml").write_text(FILE.format(module=module))
    return folder / "p.yaml"


def counter(path="steps:count", **keywords):
    return Module.function(path, TEXT, COUNTED, **keywords)


def words():
    items = {"size": ("int64", []), "pid": ("int64", [])}
    return (
        stagewise.Builder()
        .input("text")
        .add("split", Module.fan_out("steps:split", TEXT, items), text="text")
        .add("all", Module.gather(items), size="split.size", pid="split.pid")
        .output("sizes", "all.size")
        .output("pids", "all.pid")
    )


def test_settings_take_the_types_of_their_parameters():
    module = counter(settings={"factor": 3, "shout": True, "tag": "007"})
    result = stagewise.load(module).run({"text": "één"})
    assert (result["size"], bytes(result["echo"]).decode()) == (9, "ÉÉN007")


def test_an_exception_reaches_the_caller():
    with pytest.raises(ValueError, match="a bad text"):
        stagewise.load(counter()).run({"text": "bad"})


@pytest.mark.parametrize(
    ("path", "settings", "message"),
    [
        ("nowhere:count", {}, "No module named 'nowhere'"),
        ("steps:nothing", {}, "has no attribute 'nothing'"),
        ("steps.count", {}, "package.module:function"),
        ("steps:os.getpid", {}, "package.module:function"),
        ("../steps:count", {}, "as in an import statement"),
        ("__main__:count", {}, "another module in each process"),
        ("steps:os", {}, "cannot be called"),
        ("steps:_private", {}, "too few for 1 inputs"),
        ("steps:leaky", {}, '"alpha" gets neither an input nor a setting'),
        ("steps:count", {"factr": 1}, 'no setting "factr"; it has "factor"'),
        ("steps:count", {"factor": 1.5}, 'setting "factor"'),
        ("steps:count", {"other": 1}, 'setting "other" needs one of these annotations'),
    ],
)
def test_a_mistake_is_named(path, settings, message):
    with pytest.raises(stagewise.Error, match=message):
        counter(path, settings=settings)


def test_a_saved_builder_loads_again(tmp_path):
    builder = words().add("count", counter(settings={"factor": 2}, concurrency=2), text="text")
    builder.output("size", "count.size").build().save(tmp_path / "p.yaml")
    result = stagewise.load(tmp_path / "p.yaml").run({"text": "a bcd"})
    assert (result["sizes"].tolist(), result["size"]) == ([1, 3], 10)


def test_a_replacement_reads_its_node_and_is_saved(tmp_path):
    file = tmp_path / "m.onnx"
    file.write_bytes(model([("LeakyRelu", "x", "y", {"alpha": 0.5})], [port("x")], [port("y")]))
    (tmp_path / "p.yaml").write_text("""
stagewise: 1
inputs: [x]
modules:
  net:
    model: m.onnx
    replace: {LeakyRelu: {python: "steps:leaky", takes: {x: float32}, gives: {y: float32}}}
    inputs: {x: x}
outputs: {y: net.y}
""")
    stagewise.load(tmp_path / "p.yaml").save(tmp_path / "q.yaml")
    assert "steps:leaky" in (tmp_path / "q.yaml").read_text()
    assert stagewise.load(tmp_path / "q.yaml").run({"x": [-4, 1]})["y"].tolist() == [-2, 1]


def test_two_modules_of_one_name_are_never_confused(tmp_path):
    assert stagewise.load(beside_its_module(tmp_path / "a", "twin")).run({"text": "x"})["size"] == 2
    with pytest.raises(stagewise.Error, match=r"line 6: .*needs another name"):
        stagewise.load(beside_its_module(tmp_path / "b", "twin"))


def test_run_finds_the_module_of_a_file_that_was_saved_elsewhere(command, tmp_path):
    stagewise.load(beside_its_module(tmp_path / "a", "moved")).save(tmp_path / "saved.yaml")
    np.save(tmp_path / "in.npy", np.frombuffer(b"abc", np.uint8))
    line = [command, "run", "saved.yaml", "in.npy", "-o", "-"]
    ended = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert '"size":6' in json.dumps(json.loads(ended.stdout), separators=",:")
    assert "counting" in ended.stderr


@pytest.mark.parametrize("line", [["plan", "p.yaml"], ["worker", "--import", "steps"]])
def test_the_plain_program_says_what_to_use(line, tmp_path):
    beside_its_module(tmp_path, "plain")
    program = Path(stagewise.__file__).parent / "bin/stagewise"
    ended = subprocess.run([program, *line], cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 1
    assert "has no Python in it" in ended.stderr


def test_serve_calls_it_and_ends_in_good_order(command, tmp_path):
    line = [command, "serve", beside_its_module(tmp_path, "served"), "--http", "127.0.0.1:0"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def infer(text):
                given = {"name": "text", "datatype": "UINT8", "shape": [3], "data": list(text)}
                body = json.dumps({"inputs": [given]}).encode()
                with direct.open(f"{address}/v2/models/p/infer", body, 60) as response:
                    return {one["name"]: one["data"] for one in json.load(response)["outputs"]}

            assert infer(b"abc") == {"size": [6], "pid": [server.pid]}
            with pytest.raises(urllib.error.HTTPError) as caught:
                infer(b"bad")
            with caught.value:
                assert b"ValueError: a bad text (served.py, line" in caught.value.read()
            server.send_signal(signal.SIGTERM)
            assert server.wait(60) == 0
        finally:
            server.kill()


def test_workers_run_what_they_imported(start_worker):
    workers = dict(start_worker("--import", "steps") for _ in range(2))
    pids, addresses = {one.pid for one in workers}, list(workers.values())
    module = counter(settings={"shout": True}, workers=addresses)
    with stagewise.load(module, workers=addresses) as pipeline:
        results = list(pipeline.map([{"text": "é"}] * 200))
        assert {int(one["pid"]) for one in results} == pids
        assert {bytes(one["echo"]).decode() for one in results} == {"É"}
        with pytest.raises(stagewise.Error, match=r"ValueError: a bad text \(steps.py, line"):
            pipeline.run({"text": "bad"})
    with words().build(workers=addresses[:1]) as pipeline:
        result = pipeline.run({"text": "a bcd"})
        assert result["sizes"].tolist() == [1, 3]
        assert set(result["pids"].tolist()) < pids
    for process, ending in zip(workers, (signal.SIGTERM, signal.SIGINT), strict=True):
        process.send_signal(ending)
        assert process.wait(60) == 0


@pytest.mark.parametrize("path", ["steps:getcwd", "steps:_private", "os:getpid"])
def test_a_worker_offers_nothing_else(path, start_worker):
    workers = [start_worker("--import", "steps")[1]]
    module = Module.function(path, {}, {"y": "int64"}, workers=workers)
    builder = stagewise.Builder().input("x").add("f", module).output("y", "f.y")
    builder.add("g", Module.function(np.abs, X, Y), x="x").output("z", "g.y")
    with pytest.raises(stagewise.Error, match=path):
        builder.build(workers=workers)


def test_it_stays_here_where_no_worker_offers_it(start_worker):
    with stagewise.load(counter(), workers=[start_worker()[1]]) as pipeline:
        assert pipeline.run({"text": "x"})["pid"] == os.getpid()


def test_a_function_that_kills_its_worker_does_not_kill_its_caller(start_worker):
    workers = [start_worker("--import", "steps")[1]]
    module = Module.function("steps:crash", X, Y)
    with stagewise.load(module, workers=workers, local_fallback=True) as pipeline:
        with pytest.raises(stagewise.Error):
            pipeline.run({"x": -1})
        assert pipeline.run({"x": 1})["y"] == 1


@pytest.mark.parametrize(("module", "message"), [("nowhere", "No module"), ("errno", "no public")])
def test_a_worker_does_not_start_without_its_module(command, module, message):
    line = [command, "worker", "--listen", "127.0.0.1:0", "--import", module]
    ended = subprocess.run(line, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1
    assert message in ended.stderr
