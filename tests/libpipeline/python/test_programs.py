"""Whole programs: those of earlier releases, and those in the manual."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
RELEASES = sorted(program.parent for program in ROOT.glob("tests/compatibility/*/program.py"))
LISTINGS = [
    listing
    for page in ("README.md", "docs/python.md", "docs/onnxruntime.md")
    for listing in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
]


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_the_program_of_each_release_still_works(folder):
    assert subprocess.run([sys.executable, "-B", "program.py"], cwd=folder).returncode == 0


@pytest.mark.parametrize("number", range(len(LISTINGS)))
def test_each_listing_of_the_manual_runs(number):
    assert subprocess.check_output([sys.executable, "-c", LISTINGS[number]], cwd=ROOT)
