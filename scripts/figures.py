#!/usr/bin/env python3
"""Draws the README's pictures. The chart's figures are read from docs/performance.md.

With --check it writes nothing, and fails if a picture is out of date.
"""

import sys
from html import escape
from itertools import pairwise
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
WIDTH = 860
INK, MUTED, PALE, BLUE, ORANGE = "#1f2328", "#59636e", "#f3f5f7", "#1f63c6", "#c4560c"
COLOURS = {
    "Stagewise": BLUE,
    "ONNX Runtime": "#69737e",
    "OpenVINO": "#9aa4ae",
    "llama.cpp": "#c3cad1",
}


def text(x: float, y: float, words: str, fill: str = INK, anchor: str = "start") -> str:
    return f'<text x="{x:g}" y="{y:g}" fill="{fill}" text-anchor="{anchor}">{escape(words)}</text>'


def heading(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<g font-weight="bold" font-size="14">{text(x, y, words, INK, anchor)}</g>'


def box(x: float, y: float, width: float, height: float, fill: str, radius: int = 2) -> str:
    size = f'width="{width:g}" height="{height:g}"'
    return f'<rect x="{x:g}" y="{y:g}" {size} rx="{radius}" fill="{fill}"/>'


def arrow(path: str) -> str:
    return (
        f'<path d="{path}" fill="none" stroke="{MUTED}" stroke-width="1.5" marker-end="url(#a)"/>'
    )


def picture(height: int, shapes: list[str]) -> str:
    """It has a background of its own, so that it can be read on a dark page too."""
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="Arial, sans-serif" font-size="12">',
        "<!-- Written by scripts/figures.py. -->",
        '<marker id="a" markerWidth="6" markerHeight="6" refX="5" refY="3" orient="auto">'
        f'<path d="M0 0L6 3L0 6z" fill="{MUTED}"/></marker>',
        box(0, 0, WIDTH, height, "white", 6),
        *shapes,
        "</svg>\n",
    ]
    return "\n".join(lines)


def stages() -> str:
    shapes = [
        box(16, 16, 150, 120, PALE, 8),
        heading(91, 40, "Coordinator", "middle"),
        text(91, 68, "Your program or", MUTED, "middle"),
        text(91, 84, "the server. It keeps", MUTED, "middle"),
        text(91, 100, "each request until", MUTED, "middle"),
        text(91, 116, "it has the result.", MUTED, "middle"),
    ]
    for stage, worker in enumerate("ABC"):
        left = 226 + 226 * stage
        middle = left + 83
        shapes += [
            arrow(f"M{left - 60} 76h58"),
            text(left - 31, 68, "tensors" if stage else "inputs", MUTED, "middle"),
            box(left, 16, 166, 120, PALE, 8),
            heading(middle, 40, f"Worker {worker}", "middle"),
            box(left + 19, 75, 128, 2, BLUE),
            *(box(left + 19 + 35 * layer, 54, 23, 44, BLUE, 4) for layer in range(4)),
            *(
                text(left + 30.5 + 35 * layer, 80, str(4 * stage + layer + 1), "white", "middle")
                for layer in range(4)
            ),
            text(middle, 120, f"Stage {stage} runs request {3 - stage}", ORANGE, "middle"),
        ]
    caption = "A model of 12 layers in three stages. If a worker dies, its stage moves to another."
    shapes += [
        arrow("M761 136v24H91v-22"),
        text(426, 154, "results, in order", MUTED, "middle"),
        text(WIDTH / 2, 186, caption, INK, "middle"),
    ]
    return picture(202, shapes)


def table(first_headings: str) -> list[dict[str, str]]:
    """The rows of the table that begins so. An empty first cell repeats the one above it."""
    page = (DOCS / "performance.md").read_text("utf-8")
    lines = page[page.index(f"| {first_headings} |") :].split("\n\n")[0].splitlines()
    names, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    for above, row in pairwise(rows):
        row[0] = row[0] or above[0]
    return [dict(zip(names, row, strict=True)) for row in rows]


def bars(left: int, title: str, note: str, groups: dict[str, dict[str, str]]) -> list[str]:
    """A group of bars for each row. Each group has its own scale, which starts at zero."""
    shapes = [heading(left, 28, title), text(left, 46, note, MUTED)]
    for number, (label, row) in enumerate(groups.items()):
        top = 62 + 64 * number
        # A figure in brackets after the first is for another file.
        figures = {side: row[side].split()[0] for side in COLOURS if row.get(side)}
        rates = {side: float(figure.replace(",", "")) for side, figure in figures.items()}
        shapes.append(text(left + 104, top + 6.5 * len(rates) + 3, label, INK, "end"))
        for place, (side, rate) in enumerate(rates.items()):
            length = round(250 * rate / max(rates.values()))
            y = top + 13 * place
            shapes.append(box(left + 112, y, length, 11, COLOURS[side]))
            shapes.append(text(left + 117 + length, y + 10, figures[side], MUTED))
    return shapes


def speed() -> str:
    rates = "Float32 requests a second"
    models = {row[rates]: row for row in table(rates)}
    tokens = {row["Measure"]: row for row in table("Model | Measure") if row["Model"] == "1.7B"}
    means = table("Geometric mean, and the worst")
    zen4, zen5 = (
        next(row["Throughput"] for row in means if name in row.values()).split(", ")
        for name in ("The wide set of 24", "On a Zen 5: the wide set")
    )
    shapes = [
        *bars(
            16,
            "Requests a second",
            "Float32, two Zen 4 cores, each side's best round",
            {name: models[name] for name in ("ResNet-50", "MobileNet-v2", "MiniLM")},
        ),
        *bars(
            440,
            "Tokens a second",
            "SmolLM2-1.7B in 4 bits, two Zen 5 cores, each side's best round",
            {name: tokens[name] for name in ("One stream", "Eight streams", "A prompt of 512")},
        ),
    ]
    for place, (side, colour) in enumerate(COLOURS.items()):
        left = 200 + 125 * place
        shapes += [box(left, 256, 11, 11, colour), text(left + 17, 266, side)]
    mean = f"Over 24 architectures in float32, the mean is {zen4[0]} times the better peer's rate"
    busy = f"On a busy Zen 5, the mean is {zen5[0]} and the worst {zen5[1]}."
    shapes.append(text(WIDTH / 2, 292, f"{mean}, and the worst {zen4[1]}.", INK, "middle"))
    shapes.append(text(WIDTH / 2, 308, busy, INK, "middle"))
    return picture(322, shapes)


def main() -> None:
    for name, drawing in {"stages.svg": stages(), "speed.svg": speed()}.items():
        if "--check" not in sys.argv:
            (DOCS / name).write_text(drawing, "utf-8")
        elif (DOCS / name).read_text("utf-8") != drawing:
            sys.exit(f"docs/{name} is out of date; run scripts/figures.py")


if __name__ == "__main__":
    main()
