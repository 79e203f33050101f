"""Functions that the tests name by their import paths."""

import os
from os import getcwd  # noqa: F401 (workers must not offer it)
from pathlib import Path

import numpy as np


def count(text, factor: int = 1, shout=False, tag: "str | None" = None, other=None):
    print("counting")
    if text == "bad":
        raise ValueError("a bad text")
    return len(text) * factor, (text.upper() if shout else text) + (tag or ""), os.getpid()


def split(text):
    for word in text.split():
        yield len(word), os.getpid()


def leaky(x, alpha: float):
    return np.where(x < 0, x * np.float32(alpha), x)


def read(_, file: Path):
    return file.read_text()


def process(_):
    return os.getpid()


def crash(x):
    if x < 0:
        os._exit(1)
    return x


def _private():
    return os.getpid()
