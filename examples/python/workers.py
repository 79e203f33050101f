"""Starts workers on this machine, for the demos. On others, run `stagewise worker` yourself."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def local_workers(count: int) -> Iterator[dict[str, "subprocess.Popen[str]"]]:
    """Their processes, by address."""
    command = [sys.executable, "-m", "stagewise", "worker", "--listen", "127.0.0.1:0"]
    processes = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        for _ in range(count)
    ]
    try:
        # Each says "listening on ADDRESS with ...".
        yield {one.stdout.readline().split()[2]: one for one in processes if one.stdout}
    finally:
        for process in processes:
            process.kill()
            process.communicate()
