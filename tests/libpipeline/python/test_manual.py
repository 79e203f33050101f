"""The README and docs/: their links, options, messages and examples. See docs/developing.md."""

import ast
import functools
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)( test)?\n(.*?)^```$", re.DOTALL | re.MULTILINE)
OPTION = r"(?<![\w-])(--?[a-z][a-z-]*)"
COMMANDS = [
    "run",
    "bench",
    "plan",
    "verify",
    "generate",
    "serve",
    "worker",
    "status",
    "keys",
    "backends",
]
# Of CMake, perf_analyzer, Triton and the scripts.
FOREIGN_OPTIONS = {
    "--prefix",
    "--input-data",
    "--model-repository",
    "--http-port",
    "--grpc-port",
    "--exit-timeout-secs",
    "--check",
    "--model",
}
SERVER = "127.0.0.1:8000"
# What the manual's pieces of C++ take for granted.
CPP_PREAMBLE = """
#include <iostream>
#include <stagewise/stagewise.hpp>
using namespace stagewise;
using namespace std::chrono_literals;
extern Pipeline pipeline;
extern Tensor image;
extern Tensors inputs, query;
extern std::vector<Tensors> passages;
extern std::vector<TensorInfo> takes, gives;
extern Function score;
extern Callback store;
extern float* my_floats;
Module my_function(const Node&);
"""

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def listings(page):
    """Of each: its language, whether it is marked to be run, and its text."""
    return FENCE.findall(page.read_text("utf-8"))


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def spans(text):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", text)]


def links(page):
    return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]+`", "", prose(page)))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@functools.cache
def options_of(program, name):
    """Those that its help lists, and not those that the help only mentions."""
    text = subprocess.check_output([program, name, "--help"], text=True)
    return set(",".join(re.findall(r"^  (-[\w,-]+)", text, re.MULTILINE)).split(","))


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    for link in links(page):
        if not link.startswith("https://"):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(links(PAGES[0]))


@each_page
def test_every_command_line_has_real_options(page, command):
    lines = spans(prose(page))
    for language, _, text in listings(page):
        if language in ("", "sh", "ini"):
            lines += text.replace("\\\n", " ").splitlines()
    for line in lines:
        found = re.search(
            r"(?:^|[|;&] |-- |bin/)stagewise +([a-z]+)(.*?)(?: [#|&] |$)", line.strip()
        )
        if found:
            assert found[1] in COMMANDS, line
            assert set(re.findall(OPTION, found[2])) <= options_of(command, found[1]), line


@each_page
def test_every_option_in_the_text_is_real(page, command):
    known = FOREIGN_OPTIONS.union(*(options_of(command, name) for name in COMMANDS))
    for span in spans(prose(page)):
        if span.startswith("--"):
            assert set(re.findall(OPTION, span)) <= known, span


def test_the_messages_to_troubleshoot_are_in_the_source():
    files = [
        file
        for folder in ("actors", "cmake", "graph", "libpipeline")
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".cmake", ".cpp", ".py")
    ] + [ROOT / "scripts/install-packages"]
    # A long message is written as several literals.
    source = re.sub(r'"\s*\n\s*"', "", "".join(file.read_text("utf-8") for file in files))
    cells = re.findall(r"^\| (`.*?) \|", prose(ROOT / "docs/troubleshooting.md"), re.MULTILINE)
    assert cells
    for message in spans(" ".join(cells)):
        pattern = r"\{[^}]*\}".join(map(re.escape, message.split("…")))
        assert re.search(pattern, source) is not None, message


@pytest.mark.parametrize("script", ["api_reference.py", "figures.py"])
def test_the_generated_files_are_current(script):
    subprocess.run([sys.executable, ROOT / "scripts" / script, "--check"], check=True)


def test_the_first_cpp_program_is_the_one_that_is_built():
    _, _, text = listings(ROOT / "docs/cpp-api.md")[0]
    assert text in (ROOT / "examples/first_program/main.cpp").read_text("utf-8")


def test_every_piece_of_cpp_compiles():
    source = CPP_PREAMBLE
    for page in PAGES:
        for language, _, text in listings(page):
            if language == "cpp" and "main(" not in text and page.name != "cpp-reference.md":
                source += f'void piece_{len(source)}() {{\n#line 1 "{page.name}"\n{text};}}\n'
    assert source != CPP_PREAMBLE
    folders = [f"-I{folder}" for folder in ROOT.glob("*/include")]
    words = ["c++", "-std=c++20", "-fsyntax-only", *folders, "-xc++", "-"]
    subprocess.run(words, input=source, text=True, check=True)


@each_page
def test_every_python_listing_parses(page):
    for language, _, text in listings(page):
        if language == "python":
            ast.parse(text)


def start_server(command, stack):
    """The server that the manual's clients expect, but on a free port. Gives its address."""
    model = f"clothes={ROOT}/examples/fashion_mnist/model.onnx"
    words = [command, "serve", model, "--http", "127.0.0.1:0"]
    server = stack.enter_context(subprocess.Popen(words, stdout=subprocess.PIPE, text=True))
    stack.callback(server.kill)
    return server.stdout.readline().split("http://")[1].strip()


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(is_marked for _, is_marked, _ in listings(page))],
    ids=lambda page: page.name,
)
def test_the_marked_listings_run(page, command, tmp_path):
    for folder in ("docs", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    environment = os.environ | {"PATH": f"{Path(command).parent}:{os.environ['PATH']}"}
    interpreters = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}

    for language, is_marked, text in listings(page):
        if not is_marked:
            continue
        if named := re.match(r"# (\S+\.\w+)\n", text):
            (tmp_path / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / named[1]).write_text(text, "utf-8")
            continue
        with ExitStack() as stack:
            address = start_server(command, stack) if SERVER in text else SERVER
            words = [*interpreters[language], text.replace(SERVER, address)]
            printed = subprocess.check_output(words, cwd=tmp_path, env=environment)
        assert printed or language == "sh", text
