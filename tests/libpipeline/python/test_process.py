"""Signals, exit and forks, each in an interpreter of its own."""

import gc
import signal
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
import stagewise
from sketches import affine, of_function, row

PRELUDE = """
import os, sys, threading, time, stagewise
from sketches import *
def stuck(x):
    time.sleep(1000)
def busy(x):
    while True: pass
def announce():
    threading.Timer(0.2, lambda: print("waiting", flush=True)).start()
"""


def start(script):
    return subprocess.Popen(
        [sys.executable, "-B", "-c", PRELUDE + script],
        cwd=Path(__file__).parent,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def finish(process):
    try:
        return (*process.communicate(timeout=60), process.returncode)
    finally:
        process.kill()


@pytest.mark.parametrize(
    "source", ["stagewise.load(endless(), in_flight=1)", "of_function(stuck, {'in_flight': 1})"]
)
@pytest.mark.parametrize(
    "wait",
    [
        "p.run(one)",
        "p.submit(one).result()",
        "list(p.map([one] * 3))",
        "p.submit(one), p.submit(one)",
        "p.submit(one), p.close()",
    ],
)
def test_ctrl_c_ends_every_wait(source, wait):
    process = start(f"one = {{'x': 1}}\nwith {source} as p:\n  announce()\n  {wait}")
    assert process.stdout.readline() == "waiting\n"
    process.send_signal(signal.SIGINT)
    _, errors, status = finish(process)
    assert errors.endswith("KeyboardInterrupt\n")
    assert status == -signal.SIGINT


@pytest.mark.parametrize(
    "script",
    [
        "p = stagewise.load(endless()); p.submit({'x': 1})",
        "p = of_function(stuck); p.submit({'x': 1})",
        "p = of_function(busy, concurrency=2); p.submit({'x': 1}); p.submit({'x': 1})",
        "p = of_function(lambda x: [time.sleep(0.001) for _ in range(10**6)]); p.submit({'x': 1})",
        "r = stagewise.load(affine(), stages=2).map([{'x': row(1)}] * 1000); next(r)",
        """
p = stagewise.load(affine())
def callback(future):
    if threading.current_thread() is not threading.main_thread(): stuck(future)
p.submit({'x': row(1)}).add_done_callback(callback)""",
        """
p = of_function(np.abs)
def serve():
    while True:
        try: p.run({'x': 1})
        except stagewise.Error: time.sleep(0.001)
threading.Thread(target=serve, daemon=True).start()""",
    ],
)
def test_exit_never_hangs(script):
    assert finish(start(script + "\ntime.sleep(0.1)\nsys.exit(7)")) == ("", "", 7)


def test_a_forked_child_is_told_and_its_parent_goes_on():
    script = """
p = stagewise.load(affine())
if os.fork() == 0:
    with p:
        try: p.run({'x': row(1)})
        except stagewise.Error as error: print(error)
    sys.exit(3)
print(os.waitstatus_to_exitcode(os.wait()[1]), p.run({'x': row(1)})['y'])"""
    printed, _, status = finish(start(script))
    assert printed.endswith("'spawn'\n3 [[3. 3. 3.]]\n")
    assert status == 0


def test_a_pipeline_whose_stage_refers_to_it_is_collected():
    class Owner:
        def __init__(self):
            self.pipeline = of_function(self.stage)

        def stage(self, x):
            return x

    owner = Owner()
    assert owner.pipeline.run({"x": 1})["y"] == 1
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None


def test_a_stage_may_close_its_own_pipeline():
    returned = threading.Event()
    pipeline = of_function(lambda x: pipeline.close() or returned.set() or x)
    pipeline.submit({"x": 1})
    assert returned.wait(60)
    with pytest.raises(stagewise.Error, match="closed"):
        pipeline.run({"x": 1})


def test_the_command_comes_with_the_package(command, tmp_path):
    (tmp_path / "m.onnx").write_bytes(affine())
    np.save(tmp_path / "in.npy", row(1))
    subprocess.run([command, "run", "m.onnx", "in.npy", "-o", "out"], cwd=tmp_path, check=True)
    with np.load(tmp_path / "out" / "in.npz") as result:
        assert result["y"].tolist() == [[3, 3, 3]]
    assert stagewise.__version__ in subprocess.check_output([command, "--version"], text=True)


def test_no_library_of_the_build_machine_is_needed():
    assert "site-packages" in stagewise.__file__
    lines = Path("/proc/self/maps").read_text().splitlines()
    ours = [
        line for line in lines if any(name in line for name in ("libcaf", "libtbb", "libstagewise"))
    ]
    assert ours
    assert all("site-packages" in line for line in ours)


def limiting_memory(spare_mebibytes):
    """A script's lines that leave it only so much more memory, which threads' stacks count as."""
    return f"""
import resource
model, kept, usual = affine(), [], resource.getrlimit(resource.RLIMIT_DATA)
used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) << 10
resource.setrlimit(resource.RLIMIT_DATA, (used + ({spare_mebibytes} << 20), usual[1]))
"""


@pytest.mark.parametrize("spare_mebibytes", [4, 12])
def test_the_first_load_raises_when_no_thread_can_start(spare_mebibytes):
    process = start(f"""{limiting_memory(spare_mebibytes)}
try:
    stagewise.load(model)
except stagewise.Error as error:
    print(error)
resource.setrlimit(resource.RLIMIT_DATA, usual)
print(stagewise.load(model).run({{"x": row(1)}})["y"][0, 0], flush=True)
""")
    output, errors, status = finish(process)
    assert status == 0, errors
    assert output.startswith("cannot start a thread") and output.endswith("\n3.0\n")


@pytest.mark.parametrize("spare_mebibytes", [100, 108, 116, 124])
def test_loading_on_a_worker_raises_when_no_thread_can_start(spare_mebibytes, start_worker):
    process = start(f"""{limiting_memory(spare_mebibytes)}
try:
    for _ in range(200):
        kept.append(stagewise.load(model, workers={[start_worker()[1]]}, patience=0))
except (stagewise.Error, MemoryError):
    pass
else:
    sys.exit("no load was refused")
for pipeline in kept:
    pipeline.close()
print(stagewise.load(model).run({{"x": row(1)}})["y"][0, 0], flush=True)
""")
    output, errors, status = finish(process)
    assert (status, output) == (0, "3.0\n"), errors
