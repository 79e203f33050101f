"""A pipeline's stages as a picture, for notebooks that have no Graphviz."""

from collections import Counter
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from html import escape

from . import _native

_WIDTH, _HEIGHT, _GAP = 220, 44, 26
_MOST_LETTERS = 30
_COLOURS = {"port": "#f1f1f1", "function": "#fdf0d5", "model": "#dceaf7"}


@dataclass
class _Box:
    title: str
    detail: str
    kind: str
    feeders: set[int] = field(default_factory=set)
    row: int = 0
    left: int = 0

    @property
    def top(self) -> int:
        return self.row * (_HEIGHT + _GAP) + 1


def _stage_box(number: int, stage: _native.StageInfo) -> _Box:
    nodes = stage.nodes or ["copy"]
    if stage.backend == "function":
        return _Box(nodes[0].removesuffix(".call"), f"stage {number}, function", "function")
    more = f", with {len(nodes) - 1} more" if len(nodes) > 1 else ""
    return _Box(nodes[-1], f"stage {number} on {stage.backend}{more}", "model")


def _boxes(plan: _native.PlanInfo) -> list[_Box]:
    stages = plan.stages
    boxes = [_stage_box(number, stage) for number, stage in enumerate(stages)]
    makers = {name: number for number, stage in enumerate(stages) for name in stage.outputs}
    fed = set()
    for name, ports in plan.inputs.items():
        for port in ports:
            boxes[port.stage].feeders.add(len(boxes))
            fed.add((port.stage, name))
        boxes.append(_Box(name, "input", "port"))
    for number, stage in enumerate(stages):
        inner = [name for name in stage.inputs if name in makers and (number, name) not in fed]
        boxes[number].feeders.update(makers[name] for name in inner)
    return boxes + [_Box(name, "output", "port", {at.stage}) for name, at in plan.outputs.items()]


def _arrange(boxes: list[_Box]) -> None:
    taken: Counter[int] = Counter()
    for number in TopologicalSorter({n: box.feeders for n, box in enumerate(boxes)}).static_order():
        box = boxes[number]
        box.row = max((boxes[feeder].row + 1 for feeder in box.feeders), default=0)
        box.left = 2 * _GAP + taken[box.row] * (_WIDTH + _GAP)
        taken[box.row] += 1


def _label(text: str) -> str:
    text = "".join(letter if letter.isprintable() else "?" for letter in text)
    return escape(text if len(text) <= _MOST_LETTERS else "…" + text[1 - _MOST_LETTERS :])


def _edge(source: _Box, target: _Box) -> str:
    if target.row == source.row + 1:
        start = f"{source.left + _WIDTH // 2},{source.top + _HEIGHT}"
        course = f"L{target.left + _WIDTH // 2},{target.top}"
    else:  # It goes round the boxes between.
        leaves, enters = source.top + _HEIGHT // 2, target.top + _HEIGHT // 2
        start = f"{source.left},{leaves}"
        bends = f"{source.left - 2 * _GAP},{leaves} {target.left - 2 * _GAP},{enters}"
        course = f"C{bends} {target.left},{enters}"
    return f'<path d="M{start} {course}" fill="none" stroke="#888" marker-end="url(#tip)"/>'


def _shape(box: _Box) -> str:
    return (
        f'<g transform="translate({box.left},{box.top})">'
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" rx="6" '
        f'fill="{_COLOURS[box.kind]}" stroke="#888"/>'
        f'<text x="{_WIDTH // 2}" y="18" fill="#111">{_label(box.title)}</text>'
        f'<text x="{_WIDTH // 2}" y="35" fill="#555">{_label(box.detail)}</text></g>'
    )


def draw(plan: _native.PlanInfo) -> str:
    boxes = _boxes(plan)
    _arrange(boxes)
    width = max(box.left for box in boxes) + _WIDTH + 2
    height = max(box.top for box in boxes) + _HEIGHT + 2
    edges = [_edge(boxes[feeder], box) for box in boxes for feeder in sorted(box.feeders)]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        ' font-family="sans-serif" font-size="12" text-anchor="middle">'
        '<marker id="tip" refX="7" refY="3" markerWidth="7" markerHeight="6" orient="auto">'
        '<path d="M0,0 L7,3 L0,6" fill="#888"/></marker>'
        f"{''.join([*edges, *map(_shape, boxes)])}</svg>"
    )
