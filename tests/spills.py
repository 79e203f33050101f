#!/usr/bin/env python3
"""spills.py OBJDUMP OBJECT...

Reads the aarch64 assembly of the matrix products, and fails if an inner loop keeps a vector in
memory for want of registers. An emulator cannot time them, but this much can be seen.
"""

import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator

MULTIPLIES = ("fmla", "sdot", "sadalp")
BRANCH = re.compile(r"(?:b|b\.\w+|[ct]bn?z)\s.*?\b([0-9a-f]+) <")
VECTOR_STORE = re.compile(r"st\w+\s+\{?[vqds]\d")
VECTOR_LOAD_FROM_STACK = re.compile(r"ld\w+\s+\{?[vqds]\d.*\[(?:sp|x29)\b")


def products(objdump: str, objects: list[str]) -> Iterator[tuple[str, dict[int, str]]]:
    command = [objdump, "--disassemble", "--demangle", "--no-show-raw-insn", *objects]
    for function in subprocess.check_output(command, text=True).split("\n\n"):
        name, _, body = function.partition("\n")
        if "::multiply_" in name:
            lines = re.findall(r"^ *([0-9a-f]+):\t(.*)", body, re.MULTILINE)
            yield name, {int(address, 16): text for address, text in lines}


def reached(first: int, edges: list[tuple[int, int]]) -> set[int]:
    found, waiting = set(), [first]
    while waiting:
        if (address := waiting.pop()) not in found:
            found.add(address)
            waiting += [target for source, target in edges if source == address]
    return found


def inner_loops(code: dict[int, str]) -> Iterator[list[str]]:
    """Each cycle through a branch backwards that multiplies, and holds no other that does."""
    edges = [(at, at + 4) for at, text in code.items() if text.split()[0] not in ("b", "ret")]
    edges += [(at, int(to[1], 16)) for at, text in code.items() if (to := BRANCH.match(text))]
    loops = set()
    for end, start in edges:
        if start <= end:
            inside = [edge for edge in edges if start <= min(edge) and max(edge) <= end]
            cycle = reached(start, inside) & reached(end, [(to, at) for at, to in inside])
            if any(code[address].startswith(MULTIPLIES) for address in cycle):
                loops.add(frozenset(cycle))
    for loop in loops:
        if not any(other < loop for other in loops):
            yield [code[address] for address in sorted(loop)]


def main() -> None:
    seen: Counter[str] = Counter()
    spilling = 0
    for name, code in products(sys.argv[1], sys.argv[2:]):
        for loop in inner_loops(code):
            seen.update(kind for kind in MULTIPLIES if any(text.startswith(kind) for text in loop))
            spills = [
                text
                for text in loop
                if VECTOR_STORE.match(text) or VECTOR_LOAD_FROM_STACK.match(text)
            ]
            if spills:
                spilling += 1
                print(f"{len(spills)} of {len(loop)} instructions, such as `{spills[0]}`: {name}")
    print(f"inner loops by their instruction: {dict(seen)}; {spilling} spill")
    sys.exit(spilling > 0 or len(seen) < len(MULTIPLIES))


if __name__ == "__main__":
    main()
