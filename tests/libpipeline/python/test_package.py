"""The installed wheel: what it holds, the name it can take, and the library that it finds."""

import ast
import ctypes
import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import distribution, files
from pathlib import Path

import onnxruntime
import pytest
import stagewise
from sketches import affine

CHECKOUT = Path(__file__).resolve().parents[3]
PACKAGE = Path(stagewise.__file__).parent
BUNDLED = PACKAGE.with_name("stagewise.libs")
# Each with a function that only the real library has.
STAND_INS = {"libjbig.so.0": "arith_decode", "libmp3lame.so.0": "get_lame_version"}

needs_debian = pytest.mark.skipif(not shutil.which("dpkg-query"), reason="this is not Debian")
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


def test_one_wheel_suits_every_python():
    assert "Tag: cp311-abi3-" in distribution("stagewise").read_text("WHEEL")
    assert Path(stagewise._native.__file__).name == "_native.abi3.so"


def test_native_classes_have_the_summaries_of_their_stubs():
    stubs = {
        node.name: ast.get_docstring(node)
        for node in ast.parse((PACKAGE / "_native.pyi").read_text()).body
        if isinstance(node, ast.ClassDef) and node.name in stagewise.__all__
    }
    native = {
        name for name in stubs if getattr(stagewise, name) is getattr(stagewise._native, name)
    }
    assert "Metrics" in native
    for name in native:
        assert getattr(stagewise, name).__doc__ == stubs[name].splitlines()[0]


@needs_debian
def test_each_bundled_library_has_its_licence():
    wheel = distribution("stagewise")
    rows = re.findall(r"^\| (\S+) \| (\S+) \|", wheel.read_text("licenses/BUNDLED.md"), re.M)
    packages = dict(rows[1:])
    bundled = {re.sub(r"-\w{8}\.so", ".so", file.name) for file in BUNDLED.iterdir()}
    assert bundled - packages.keys() == set(STAND_INS)
    for package in packages.values():
        assert "copyright" in wheel.read_text(f"licenses/bundled/{package}").lower()
    assert "GNU LESSER" in wheel.read_text("licenses/bundled/common-licenses/LGPL-2.1")


@needs_debian
def test_the_stand_ins_hold_no_codec():
    for name, inner_function in STAND_INS.items():
        (file,) = BUNDLED.glob(name.replace(".so", "-*.so"))
        assert hasattr(ctypes.CDLL(name), inner_function)
        assert not hasattr(ctypes.CDLL(file), inner_function)


def write_jbig_tiff(file, row):
    """One row of eight pixels, through the machine's libtiff."""
    tiff = ctypes.CDLL("libtiff.so")
    tiff.TIFFOpen.restype = ctypes.c_void_p
    opened = ctypes.c_void_p(tiff.TIFFOpen(bytes(file), b"w"))
    width, height, bits, compression, photometric = 256, 257, 258, 259, 262
    for tag, value in {width: 8, height: 1, bits: 1, compression: 34661, photometric: 1}.items():
        assert tiff.TIFFSetField(opened, tag, value) == 1
    assert (
        tiff.TIFFWriteEncodedStrip(opened, 0, (ctypes.c_ubyte * 1)(row), ctypes.c_ssize_t(1)) == 1
    )
    tiff.TIFFClose(opened)


@needs_debian
def test_only_jbig_pictures_need_the_machines_libjbig(command, tmp_path):
    stored = CHECKOUT / "tests/compatibility/0.2/stored"
    write_jbig_tiff(tmp_path / "fax.tiff", 0b11010000)
    words = [command, "run", stored / "picture.yaml", "-o", "-"]
    image = json.loads(output_of([*words, "fax.tiff"], tmp_path))["outputs"]["image"]
    assert [pixel[0] for pixel in image[0]] == [255, 255, 0, 255, 0, 0, 0, 0]

    for name in STAND_INS:  # The loader finds these first, and cannot load them.
        (tmp_path / name).touch()
    result = subprocess.run(
        [*words, tmp_path / "fax.tiff", stored / "pictures/two.tiff"],
        env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1 and "Debian's package libjbig0" in result.stderr
    assert "[[[255,0,0],[0,51,255]]]" in result.stdout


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
