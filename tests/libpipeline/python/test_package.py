"""The installed wheel: what it holds, the name it can take, and the library that it finds."""

import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import files
from pathlib import Path

import onnxruntime
import pytest
import stagewise
from sketches import affine

CHECKOUT = Path(__file__).resolve().parents[3]
PACKAGE = Path(stagewise.__file__).parent

needs_plugin = pytest.mark.skipif(
    not (PACKAGE / "lib/stagewise/libstagewise_backend_ort.so").exists(),
    reason="the wheel was built without ONNX Runtime's headers",
)


def output_of(words, folder, **variables):
    """Without what this process has told the plug-in."""
    (folder / "m.onnx").write_bytes(affine())
    environment = {key: value for key, value in os.environ.items() if "STAGEWISE_ORT" not in key}
    return subprocess.check_output(words, cwd=folder, env=environment | variables, text=True)


def test_no_file_holds_a_path_of_the_build():
    # pip has written the others, which name where it installed them or took them from.
    shipped = [
        file.locate()
        for file in files("stagewise")
        if file.parts[0] != ".." and file.suffix != ".pyc" and file.name != "direct_url.json"
    ]
    assert any(file.name.startswith("libstagewise.so") for file in shipped)
    path = re.compile(rb"(?<![\w.])" + re.escape(bytes(CHECKOUT)) + b"/")
    holders = [file for file in shipped if bytes(CHECKOUT) in file.read_bytes()]
    assert [file for file in holders if path.search(file.read_bytes())] == []


def test_libraries_import_the_stand_in(tmp_path):
    program = """
import importlib.util, sys
import stagewise
stagewise.install_as_onnxruntime()
stagewise.install_as_onnxruntime(stages=2)
import onnxruntime as ort
import onnxruntime.capi._pybind_state as state
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile

assert ort.InferenceSession is InferenceSession is stagewise.InferenceSession
assert state.NoSuchFile is NoSuchFile and issubclass(NoSuchFile, stagewise.Error)
assert importlib.util.find_spec("onnxruntime") is not None
assert importlib.util.find_spec("onnxruntime.quantization") is None
assert ort.__version__ == ort.get_version_string() != stagewise.__version__
session = InferenceSession("m.onnx", providers=ort.get_available_providers())
assert "onnxruntime/capi" not in open("/proc/self/maps").read()
print(len(session.pipeline.stages), session.run(["y"], {"x": [[1, 2, 3]]})[0].tolist())
"""
    words = [sys.executable, "-W", "error", "-c", program]
    assert output_of(words, tmp_path) == "2 [[3.0, 5.0, 7.0]]\n"


def test_installing_too_late_warns(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", onnxruntime)
    with pytest.raises(UserWarning, match="imported already"):
        stagewise.install_as_onnxruntime()
    with pytest.raises(TypeError, match="no option 'thread'"):
        stagewise.install_as_onnxruntime(thread=1)


@needs_plugin
@pytest.mark.parametrize("stands_in", [False, True])
@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_the_ort_backend_finds_pips_package(stands_in, is_elsewhere, tmp_path):
    package = Path(onnxruntime.__file__).parent
    if is_elsewhere:  # As after `pip install --user`: earlier on the path, in another folder.
        (library,) = package.glob("capi/libonnxruntime.so*")
        package = tmp_path / "site/onnxruntime"
        (package / "capi").mkdir(parents=True)
        (package / "__init__.py").write_text("raise ImportError('it is not to be imported')")
        shutil.copy(library, package / "capi")
    program = f"""
import stagewise
if {stands_in}:
    stagewise.install_as_onnxruntime()
session = stagewise.InferenceSession("m.onnx", backends=["ort"])
assert [stage.backend for stage in session.pipeline.stages] == ["ort"]
assert session.run(["y"], dict(x=[[1, 2, 3]]))[0].tolist() == [[3, 5, 7]]
print(open("/proc/self/maps").read())
"""
    maps = output_of([sys.executable, "-c", program], tmp_path, PYTHONPATH=str(tmp_path / "site"))
    assert f"{package.resolve()}/capi/libonnxruntime.so" in maps


@needs_plugin
@pytest.mark.parametrize("is_native", [False, True])
def test_the_command_finds_pips_package(is_native, command, tmp_path):
    program = PACKAGE / "bin/stagewise" if is_native else command
    assert onnxruntime.__version__ in output_of([program, "backends"], tmp_path)
