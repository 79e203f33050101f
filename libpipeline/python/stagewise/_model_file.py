"""A model as the runtime reads it, which is from a file."""

import os
import tempfile
import weakref
from pathlib import Path

from ._options import FilePath


class ModelFile:
    """A path, or a model's bytes in a file that lasts as long as this does."""

    def __init__(self, model: FilePath | bytes) -> None:
        if isinstance(model, bytes):
            descriptor, name = tempfile.mkstemp(".onnx")
            self.path = Path(name)
            weakref.finalize(self, self._remove, self.path, os.getpid())
            with os.fdopen(descriptor, "wb") as file:
                file.write(model)
        else:
            self.path = Path(model)
        self._absolute, self._is_temporary = self.path.absolute(), isinstance(model, bytes)

    def __fspath__(self) -> str:
        return str(self._absolute)

    def __reduce__(self) -> tuple[type["ModelFile"], tuple[Path | bytes]]:
        return ModelFile, (self.path.read_bytes() if self._is_temporary else self._absolute,)

    @staticmethod
    def _remove(path: Path, maker: int) -> None:
        if os.getpid() == maker:
            path.unlink(missing_ok=True)
