"""What a pipeline has recorded."""

import json
import tempfile
from html import escape
from pathlib import Path
from typing import Any

from . import _native
from ._options import FilePath


class Report:
    """The graph that really ran, and where its time went. Printing it gives a summary."""

    def __init__(self, native: _native.Report) -> None:
        self._native = native

    def save(self, file: FilePath) -> None:
        """In the form that the name ends in: .json, .trace.json, .html, .dot, .svg or .onnx."""
        self._native.save(file)

    def to_dict(self) -> dict[str, Any]:
        """What a .json report holds."""
        return dict(json.loads(self._text("report.json")))

    def summary(self) -> str:
        """The table of stages and the verdict, for a terminal."""
        return self._native.summary()

    def __str__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        page = escape(self._text("report.html"))
        return (
            f'<iframe sandbox="allow-scripts" width="100%" height="700" srcdoc="{page}"></iframe>'
        )

    def _text(self, name: str) -> str:
        with tempfile.TemporaryDirectory() as folder:
            self.save(Path(folder, name))
            return Path(folder, name).read_text("utf-8")
