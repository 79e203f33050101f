"""repair_wheel.py WHEEL FOLDER: writes a copy of the wheel that bundles the libraries it needs.

auditwheel does the bundling. This keeps two libraries with GPL code out of it, and adds the licence
texts of all the others. scripts/wheel runs it, with the tools that it needs.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COMPILER = os.environ.get("CXX", "c++").split()
# Their code is in headers, and so is compiled into Stagewise's own libraries.
HEADERS = [
    "include/CLI/CLI.hpp",
    "include/boost/version.hpp",
    "include/cereal/cereal.hpp",
    "include/nlohmann/json.hpp",
    "include/stb/stb_image.h",
]
PREFACE = """# Other projects' code in this wheel

Stagewise is under the licence in LICENSE. The shared libraries in stagewise.libs are those of the
Debian packages below, changed only in their names and search paths. Where a header is listed, that
project's headers are compiled in. The files named libjbig and libmp3lame hold none of those
projects' code: they are Stagewise's stand-ins.

bundled/PACKAGE has each package's copyright file, and bundled/common-licenses the texts that those
refer to. `apt-get source SOURCE=VERSION` fetches a package's source, and snapshot.debian.org keeps
the versions that have been replaced.

| File | Package | Version | Source package | Its version |
|---|---|---|---|---|
"""


def output_of(*words: str | Path, **variables: str) -> str:
    result = subprocess.run(
        words, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        sys.exit(f"{words[0]} has failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def build_stand_ins(folder: Path) -> list[str]:
    """Writes libraries with the names of those that hold GPL code, and returns the names."""
    # libsndfile links LAME only to write MP3, and Stagewise writes no sound.
    sndfile = output_of(*COMPILER, "-print-file-name=libsndfile.so").strip()
    needed = output_of("nm", "--dynamic", "--undefined-only", sndfile)
    (folder / "lame.cpp").write_text(
        "".join(
            f'extern "C" void {name}() {{ __builtin_abort(); }}\n'
            for name in re.findall(r"\b(?:lame|id3tag)_\w+", needed)
        )
    )
    sources = {
        "libjbig.so.0": ROOT / "libpipeline/python/stand_in/jbig.cpp",
        "libmp3lame.so.0": folder / "lame.cpp",
    }
    for name, source in sources.items():
        flags = ["-O2", "-shared", "-fPIC", "-s", f"-Wl,-soname,{name}"]
        output_of(*COMPILER, *flags, source, "-ldl", "-o", folder / name)
    return list(sources)


def owners_of(files: list[str]) -> dict[str, str]:
    """The Debian package of each file that has one. A file is given by the end of its path."""
    if not shutil.which("dpkg-query"):
        return {}
    # auditwheel's own list lacks the packages that say /lib where the file is found in /usr/lib.
    words = ["dpkg-query", "--search", *(f"*/{file}" for file in files)]
    lines = subprocess.run(words, capture_output=True, text=True, check=False).stdout.splitlines()
    return {
        file: line.partition(":")[0]
        for file in files
        for line in lines
        if line.endswith(f"/{file}")
    }


def describe(package: str) -> list[str]:
    """Its version, its source package and the version of that."""
    fields = "${Version} ${source:Package} ${source:Version}\n"
    # There is a line for each processor that it is installed for.
    return output_of("dpkg-query", "--show", f"--showformat={fields}", package).split()[:3]


def add_licences(tree: Path, stand_ins: list[str]) -> None:
    # auditwheel has put a hash into each name.
    libraries = {re.sub(r"-\w{8}(?=\.so)", "", file.name) for file in tree.glob("*.libs/*")}
    files = sorted(libraries - set(stand_ins)) + HEADERS
    owners = owners_of(files)

    nanobind = distribution("nanobind")
    texts = {"nanobind": nanobind.read_text("licenses/LICENSE") or ""}
    rows = [
        ["include/nanobind/nanobind.h", "nanobind", nanobind.version, "On PyPI", nanobind.version]
    ]
    for file in files:
        package = owners.get(file)
        if package and (notice := Path("/usr/share/doc", package, "copyright")).exists():
            texts[package] = notice.read_text("utf-8")
            rows.append([file, package, *describe(package)])
        else:
            print(f"warning: the wheel lacks the licence of {file}", file=sys.stderr)
    for common in Path("/usr/share/common-licenses").glob("*"):
        if any(f"common-licenses/{common.name}" in text for text in texts.values()):
            texts[f"common-licenses/{common.name}"] = common.read_text("utf-8")

    (folder,) = tree.glob("*.dist-info/licenses")
    (folder / "bundled/common-licenses").mkdir(parents=True)
    for name, text in texts.items():
        (folder / "bundled" / name).write_text(text, "utf-8")
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    (folder / "BUNDLED.md").write_text(PREFACE + table, "utf-8")


def main() -> None:
    plain, target = sys.argv[1:]
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        stand_ins = build_stand_ins(work)
        search = os.pathsep.join(filter(None, [name, os.environ.get("LD_LIBRARY_PATH")]))
        repair = ["repair", plain, "--zip-compression-level", "0", "--wheel-dir", name]
        output_of("auditwheel", *repair, LD_LIBRARY_PATH=search)
        output_of("wheel", "unpack", *work.glob("*.whl"), "--dest", work / "unpacked")
        (tree,) = (work / "unpacked").iterdir()
        add_licences(tree, stand_ins)
        Path(target).mkdir(parents=True, exist_ok=True)
        output_of("wheel", "pack", tree, "--dest-dir", target)


if __name__ == "__main__":
    main()
