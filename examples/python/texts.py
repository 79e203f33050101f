"""Cuts a folder of text files into passages, for the demos that search them."""

import re
from pathlib import Path
from typing import NamedTuple

MOST_WORDS = 120


class Passage(NamedTuple):
    file: Path
    line: int
    text: str


def passages_in(folder: Path) -> list[Passage]:
    """The shortest first, so that those in a batch need little padding."""
    passages = []
    for file in sorted(folder.rglob("*")):
        if file.suffix.lower() in (".md", ".rst", ".txt") and file.is_file():
            data = file.read_bytes()
            encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
            text, line, counted = data.decode(encoding, "replace"), 1, 0
            for paragraph in re.finditer(r"(?m)(?:^.*\S.*$\n?)+", text):
                line, counted = (
                    line + text.count("\n", counted, paragraph.start()),
                    paragraph.start(),
                )
                words = paragraph[0].split()
                for start in range(0, len(words), MOST_WORDS):
                    passages.append(
                        Passage(file, line, " ".join(words[start : start + MOST_WORDS]))
                    )
    return sorted(passages, key=lambda passage: len(passage.text))
