"""Runs the command lines of examples/deploy's manifests, and replaces every worker under load.

scripts/check-deploy starts this as root in namespaces of its own, which nothing else can reach.
Each pod has a network, its volumes and its user, and /etc/hosts stands for the headless service.
"""

import http.client
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parents[2]
API_KEY = "rehearsal"
IMAGE = {"name": "image", "datatype": "FP32", "shape": [1, 1, 28, 28], "data": [0.5] * 784}


def run(*words: object) -> str:
    return subprocess.check_output([str(word) for word in words], text=True)


def ip(command: str) -> None:
    run("ip", *command.split())


def wait_until(what: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, f"it never came true that {what}"
        time.sleep(0.2)
    print("ok:", what, flush=True)


def manifest(file: str, kind: str) -> Any:
    documents = yaml.safe_load_all((ROOT / "examples/deploy" / file).read_text())
    return next(document for document in documents if document["kind"] == kind)


def lay_out_secret(source: Path, volume: Path, mode: int, group: int) -> None:
    """As the kubelet does: each name is a link through ..data to a file that root owns."""
    files = volume / "..2027_01_01_00_00_00.1"
    files.mkdir()
    (volume / "..data").symlink_to(files.name)
    for file in source.iterdir():
        copy = Path(shutil.copy(file, files))
        os.chown(copy, 0, group)
        copy.chmod(mode)
        (volume / file.name).symlink_to(f"..data/{file.name}")


class Pod:
    """A Deployment's one container, at 10.77.0.NUMBER."""

    def __init__(self, file: str, number: int, work: Path) -> None:
        spec = manifest(file, "Deployment")["spec"]["template"]["spec"]
        self.container = spec["containers"][0]
        self.host = f"10.77.0.{number}"
        self.log = work / f"{number}.log"
        user = spec["securityContext"]
        name = f"pod{number}"
        ip(f"netns add {name}")
        ip(f"link add {name} up master pods type veth peer name eth0 netns {name}")
        ip(f"-n {name} address add {self.host}/24 dev eth0")
        for link in ("eth0", "lo"):
            ip(f"-n {name} link set {link} up")

        steps: list[list[str]] = []
        for mount in self.container["volumeMounts"]:
            volume = next(one for one in spec["volumes"] if one["name"] == mount["name"])
            folder = work / name / mount["name"]
            folder.mkdir(parents=True)
            if "secret" in volume:
                mode = volume["secret"]["defaultMode"]
                lay_out_secret(work / "keys", folder, mode, user["fsGroup"])
            elif "emptyDir" in volume:
                folder.chmod(0o777)
            else:
                shutil.copy(ROOT / "examples/fashion_mnist/model.onnx", folder)
            options = "bind,ro" if mount.get("readOnly") else "bind"
            steps.append(["mount", "--mkdir", "-o", options, str(folder), mount["mountPath"]])
        steps.append(["mount", "-o", "remount,bind,ro", "/"])
        identity = [f"--reuid={user['runAsUser']}", f"--regid={user['runAsGroup']}"]
        identity += [f"--groups={user['fsGroup']}", "--no-new-privs"]
        steps.append(["exec", "setpriv", *identity, "/usr/bin/stagewise", *self.container["args"]])
        script = " && ".join(shlex.join(step) for step in steps)
        environment = {one["name"]: one["value"] for one in self.container.get("env", [])}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                ["ip", "netns", "exec", name, "chroot", work / "root", "sh", "-c", script],
                env={"PATH": os.environ["PATH"], **environment},
                stdout=log,
                stderr=log,
            )
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            self.wait_for(probe)

    def ask(self, path: str, body: Any = None, key: str = API_KEY) -> tuple[int, str]:
        ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        link = http.client.HTTPConnection(self.host, ports["http"], timeout=60)
        try:
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            link.request("POST" if body else "GET", path, body and json.dumps(body), headers)
            answer = link.getresponse()
            return answer.status, answer.read().decode()
        except OSError as error:
            return 0, str(error)
        finally:
            link.close()

    def wait_for(self, probe: str) -> None:
        def passes() -> bool:
            assert self.process.poll() is None, self.log.read_text()
            return self.ask(self.container[probe]["httpGet"]["path"], key="")[0] == 200

        wait_until(f"{self.host} passes its {probe}", passes)

    def stop(self) -> None:
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log.read_text()


def make_root(build: Path, work: Path) -> None:
    """This machine's files with Stagewise installed, as a layer whose changes are thrown away."""
    for folder in ("root", "upper", "spare"):
        (work / folder).mkdir()
    layers = f"lowerdir=/,upperdir={work}/upper,workdir={work}/spare"
    run("mount", "-t", "overlay", "-o", layers, "overlay", work / "root")
    for folder in ("proc", "dev"):
        run("mount", "--rbind", f"/{folder}", work / "root" / folder)
    run("mount", "--bind", "/run", work / "root/run")  # For the volumes.
    run("cmake", "--install", build, "--prefix", work / "root/usr", "--component", "Unspecified")
    (work / "root/etc/nsswitch.conf").write_text("hosts: files\n")
    (work / "root/etc/host.conf").write_text("multi on\n")


def rehearse(build: Path, work: Path) -> None:
    make_root(build, work)
    ip("link add pods address 02:00:00:00:00:01 up type bridge")
    ip("address add 10.77.0.1/24 dev pods")
    run(build / "bin/stagewise", "keys", work / "keys")
    (work / "keys/api-keys").write_text(API_KEY + "\n")
    service = manifest("workers.yaml", "Service")["metadata"]["name"]

    def publish(*hosts: str) -> None:
        fresh = work / "root/etc/hosts.new"
        fresh.write_text("".join(f"{host} {service}\n" for host in hosts))
        fresh.replace(work / "root/etc/hosts")

    def wait_for_workers(*pods: Pod) -> None:
        def has_just_those() -> bool:
            lines = server.ask("/metrics")[1].splitlines()
            rows = [line for line in lines if line.startswith("stagewise_worker_up")]
            up = [row.split('worker="')[1].split(":")[0] for row in rows if row.endswith(" 1")]
            return len(rows) == len(pods) and sorted(up) == [pod.host for pod in pods]

        wait_until(f"the server uses just {[pod.host for pod in pods]}", has_just_those)

    def send_requests() -> None:
        while not enough.wait(0.02):
            status, text = server.ask("/v2/models/model/infer", {"inputs": [IMAGE]})
            answers.append(json.loads(text)["outputs"] if status == 200 else text)

    first = Pod("workers.yaml", 10, work)
    publish(first.host)
    server = Pod("server.yaml", 2, work)
    assert server.ask("/v2/models/model", key="")[0] == first.ask("/metrics", key="")[0] == 401
    answers: list[Any] = []
    enough = threading.Event()
    client = threading.Thread(target=send_requests, daemon=True)
    client.start()

    second = Pod("workers.yaml", 11, work)
    publish(first.host, second.host)
    wait_for_workers(first, second)
    status = ["stagewise", "status", f"--workers={service}:7000", "--keys=/etc/stagewise"]
    print(run("nsenter", "-t", server.process.pid, "--net", "--mount", "--root", *status))

    third = Pod("workers.yaml", 12, work)
    publish(second.host, third.host)
    first.stop()
    wait_for_workers(second, third)
    assert 'replays_total{model="model",version="1"} 0' in server.ask("/metrics")[1]

    fourth = Pod("workers.yaml", 13, work)
    second.process.kill()
    publish(third.host, fourth.host)
    wait_for_workers(third, fourth)

    # A machine with two addresses is still one worker.
    ip("-n pod13 address add 10.77.0.14/24 dev eth0")
    publish(third.host, fourth.host, "10.77.0.14")
    wait_until("its second address is seen", lambda: "same worker as" in server.ask("/")[1])

    enough.set()
    client.join()
    assert isinstance(answers[0], list), answers[0]
    assert all(answer == answers[0] for answer in answers), answers
    for pod in (server, third, fourth):
        pod.stop()
    print(f"ok: all {len(answers)} requests had the same answer, and each stop was clean")


if __name__ == "__main__":
    # Both mounts, and all that is in them, end with the namespace.
    run("mount", "-t", "tmpfs", "tmpfs", "/run")
    rehearse(Path(sys.argv[1]).resolve(), Path(tempfile.mkdtemp(dir="/run")))
