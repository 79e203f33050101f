"""The programs that earlier releases have left, which must keep working."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
RELEASES = sorted(program.parent for program in ROOT.glob("tests/compatibility/*/program.py"))


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_the_program_of_each_release_still_works(folder):
    assert subprocess.run([sys.executable, "-B", "program.py"], cwd=folder).returncode == 0


def test_the_installed_command_runs_generates_and_serves(command):
    assert subprocess.run([ROOT / "tests/installed.sh", command]).returncode == 0
