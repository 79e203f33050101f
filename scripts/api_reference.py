#!/usr/bin/env python3
"""Writes the manual's API reference from the public headers and the Python package's source.

It imports and compiles nothing, so it needs no build. With --check it writes nothing, and fails if
a page is out of date.
"""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "libpipeline/python/stagewise"
NOTICE = "<!-- Written by scripts/api_reference.py. Change the source, and run that again. -->"
WIDTH = 100
# Special methods that say how an object can be used.
PROTOCOLS = {"__init__", "__enter__", "__iter__", "__aiter__", "__await__"}

Function = ast.FunctionDef | ast.AsyncFunctionDef


def public_part(header: str) -> tuple[str, str]:
    """A header's opening comment, and its declarations. It relies on clang-format's indentation."""
    opening = re.search(r"((?:^///.*\n)*)^namespace stagewise \{\n", header, re.MULTILINE)
    assert opening is not None
    code = header[opening.end() :]
    for hidden in (
        r"^namespace detail \{\n(?s:.*?)^\}(?!;).*\n",
        r"^ private:\n(?s:.*?)(?=^\};)",
        r"^(\}  // namespace stagewise|// clang-format \w+|(class|struct) \w+;)\n",
    ):
        code = re.sub(hidden, "", code, flags=re.MULTILINE)
    code = re.sub(r"\n{3,}", "\n\n", code).replace("\n\n};", "\n};")
    return opening[1].replace("/// ", "").strip(), code.strip()


def cpp_page() -> str:
    headers = sorted(ROOT.glob("*/include/stagewise/*.hpp"), key=lambda header: header.name)
    index, sections = [], []
    for header in headers:
        if header.name == "stagewise.hpp":
            continue
        purpose, code = public_part(header.read_text("utf-8"))
        names = re.findall(r"^(?:class|struct|enum class|using) (\w+)", code, re.MULTILINE)
        names += re.findall(r"^\w[\w:<> ]*[ &](\w+)\(", code, re.MULTILINE)
        listed = ", ".join(f"`{name}`" for name in dict.fromkeys(names))
        index.append(f"| [{header.name}](#{header.name.replace('.', '')}) | {listed} |")
        sections += [f"## {header.name}", purpose, f"```cpp\n{code}\n```"]
    return page(
        "C++ reference",
        "These are the public declarations, all in the namespace `stagewise`. Include\n"
        "`<stagewise/stagewise.hpp>` to get them all. [C++](cpp-api.md) has a first program.",
        "\n".join(["| Header | Declares |", "|---|---|", *index]),
        *sections,
    )


def find(file: Path, name: str) -> tuple[Path, ast.stmt] | None:
    """Where a name in that file is defined, following the package's own imports."""
    for node in reversed(ast.parse(file.read_text("utf-8")).body):
        if isinstance(node, Function | ast.ClassDef) and node.name == name:
            return file, node
        if not isinstance(node, ast.ImportFrom) or node.level == 0 or node.module is None:
            continue
        for alias in node.names:
            if (alias.asname or alias.name) == name:
                stem = file.parents[node.level - 1].joinpath(*node.module.split("."))
                source = stem.with_suffix(".py")
                return find(source if source.exists() else stem.with_suffix(".pyi"), alias.name)
    return None


def docstring(node: Function | ast.ClassDef) -> list[str]:
    text = ast.get_docstring(node)
    if text is None:
        return []
    return (f'"""{text}\n"""' if "\n" in text else f'"""{text}"""').splitlines()


def decorators(node: Function | ast.ClassDef) -> list[str]:
    return [f"@{ast.unparse(decorator)}" for decorator in node.decorator_list]


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}".rstrip() for line in lines]


def function_stub(node: Function) -> list[str]:
    keyword = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
    result = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    arguments = re.sub(r"(?<=[\w\]])=", " = ", ast.unparse(node.args))
    lines = [f"{keyword} {node.name}({arguments}){result}:"]
    if len(lines[0]) > WIDTH:
        # Commas between brackets belong to a type.
        parts = [""]
        for piece in arguments.split(", "):
            parts[-1] += f"{piece}, "
            if len(re.findall(r"[\[(]", parts[-1])) == len(re.findall(r"[\])]", parts[-1])):
                parts.append("")
        lines = [f"{keyword} {node.name}(", *indented(parts[:-1]), f"){result}:"]
    if not docstring(node):
        lines[-1] += " ..."
    return [*decorators(node), *lines, *indented(docstring(node))]


def members(file: Path, node: ast.ClassDef) -> Iterator[tuple[str, list[str]]]:
    """The name and stub of each member, first those inherited from the package's own classes."""
    for base in node.bases:
        found = find(file, ast.unparse(base))
        if found is not None and isinstance(found[1], ast.ClassDef):
            yield from members(found[0], found[1])
    for member in node.body:
        if isinstance(member, Function):
            # Users never call a constructor that takes the package's own parts.
            if not re.search(r"\b(_native\.|Entrance|Callbacks)", ast.unparse(member.args)):
                is_setter = any(line.endswith(".setter") for line in decorators(member))
                yield member.name + "=" * is_setter, function_stub(member)
        elif isinstance(member, ast.AnnAssign):
            yield ast.unparse(member.target), [ast.unparse(member)]
        elif isinstance(member, ast.Assign):
            yield ast.unparse(member.targets[0]), [ast.unparse(member)]


def foreign_bases(file: Path, node: ast.ClassDef) -> Iterator[str]:
    """What it inherits from outside the package, such as `TypedDict`."""
    for base in node.bases:
        found = find(file, ast.unparse(base))
        if found is None:
            yield ast.unparse(base)
        elif isinstance(found[1], ast.ClassDef):
            yield from foreign_bases(found[0], found[1])


def class_stub(file: Path, node: ast.ClassDef) -> list[str]:
    bases = [*dict.fromkeys(foreign_bases(file, node)), *map(ast.unparse, node.keywords)]
    body = docstring(node)
    for name, lines in dict(members(file, node)).items():
        if not name.startswith("_") or name in PROTOCOLS:
            is_spaced = body and (len(lines) > 1 or body[-1].endswith('"""'))
            body += ["", *lines] if is_spaced else lines
    head = f"class {node.name}({', '.join(bases)}):" if bases else f"class {node.name}:"
    return [*decorators(node), head, *indented(body or ["..."])]


def python_page() -> str:
    top = PACKAGE / "__init__.py"
    exported = next(
        ast.literal_eval(node.value)
        for node in ast.parse(top.read_text("utf-8")).body
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__"
    )
    groups: dict[str, dict[str, list[str]]] = {"Stagewise's own": {}, "ONNX Runtime's": {}}
    for name in sorted(set(exported) - {"capi"}, key=str.lower):
        found = find(top, name)
        assert found is not None, f"{name} is neither a class nor a function"
        file, node = found
        assert isinstance(node, Function | ast.ClassDef)
        stub = class_stub(file, node) if isinstance(node, ast.ClassDef) else function_stub(node)
        groups["ONNX Runtime's" if "_ort" in file.parts else "Stagewise's own"][name] = stub

    index, sections = [], []
    for title, stubs in groups.items():
        links = ", ".join(f"[`{name}`](#{name.lower()})" for name in stubs)
        index.append(f"**{title} interface:** {links}")
        sections.append(f"## {title} interface")
        for name, stub in stubs.items():
            sections += [f"### {name}", "\n".join(["```python", *stub, "```"])]
    return page(
        "Python reference",
        "<!-- fmt:off -->",
        "These are the public names of the package `stagewise`. [Python](python.md) has a first\n"
        "program. An argument `**options: Unpack[Options]` takes the keys of that class as\n"
        "keywords. [Moving from ONNX Runtime](onnxruntime.md#errors) covers the subpackage `capi`.",
        *index,
        *sections,
    )


def page(title: str, *paragraphs: str) -> str:
    return "\n\n".join(filter(None, [f"# {title}", NOTICE, *paragraphs])) + "\n"


def main() -> None:
    for name, text in {
        "cpp-reference.md": cpp_page(),
        "python-reference.md": python_page(),
    }.items():
        file = ROOT / "docs" / name
        if "--check" not in sys.argv:
            file.write_text(text, "utf-8")
        elif file.read_text("utf-8") != text:
            sys.exit(f"docs/{name} is out of date; run scripts/api_reference.py")


if __name__ == "__main__":
    main()
