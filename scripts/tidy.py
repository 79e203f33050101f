"""Runs clang-tidy on every file of the builds, except those that passed before just as they are."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Earlier ones take twice as long, since they also search the system's headers.
TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parent.parent
# The files to take from each build have this in their paths.
BUILDS = {ROOT / "build": "", ROOT / "build-wheel": "libpipeline/python/"}
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "stagewise" / "tidy"
SETTINGS = subprocess.check_output([TIDY, "--version"]) + (ROOT / ".clang-tidy").read_bytes()


def fingerprint(entry: dict[str, str]) -> str:
    """Covers the settings, and the file with all that it includes, wherever the checkout lies."""
    words = shlex.split(entry["command"])
    flags = words[: words.index("-o")]
    command = [*flags, "-E", "-fdirectives-only", "-P", "-C", entry["file"]]
    text = subprocess.check_output(command, cwd=entry["directory"])
    return hashlib.sha256(SETTINGS + text.replace(bytes(ROOT), b"")).hexdigest()


def passes(entry: dict[str, str]) -> bool:
    mark = PASSED / fingerprint(entry)
    if mark.exists():
        return True
    command = [TIDY, "-p", entry["directory"], "--quiet", entry["file"]]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
        return False
    mark.touch()
    return True


def main() -> None:
    PASSED.mkdir(parents=True, exist_ok=True)
    entries = [
        entry
        for build, part in BUILDS.items()
        for entry in json.loads((build / "compile_commands.json").read_text())
        if part in entry["file"] and not entry["file"].endswith(".pb.cc")
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        failures = list(threads.map(passes, entries)).count(False)
    if failures > 0:
        sys.exit(f"clang-tidy found faults in {failures} of {len(entries)} files")


if __name__ == "__main__":
    main()
