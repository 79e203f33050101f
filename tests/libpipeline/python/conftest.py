import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """Keeps converted models out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def command():
    return str(Path(sys.executable).with_name("stagewise"))


@pytest.fixture
def start_worker(command):
    """Each call gives a process and its address."""
    started = []

    def start(*flags):
        words = [
            command,
            "worker",
            "--listen",
            "127.0.0.1:0",
            "--threads",
            "1",
            "--cache-size",
            "0",
            *flags,
        ]
        started.append(subprocess.Popen(words, stdout=subprocess.PIPE, text=True))
        return started[-1], started[-1].stdout.readline().split()[2]

    yield start
    for process in started:
        process.kill()
        process.communicate()
