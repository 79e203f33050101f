"""Times Stagewise and its peers on one model, in alternating rounds."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

PEERS = ("onnxruntime", "openvino")
CORES = len(os.sched_getaffinity(0))
PEER_SCRIPT = Path(__file__).with_name("peers.py")

Command = list[object]
Figures = dict[str, float]
Sides = dict[str, Command]


def output_of(command: Command) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    print()
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(row), "|", flush=True)


def machine() -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{CORES} cores of {next(iter(processor), 'a processor')}"


def side_names() -> list[str]:
    return ["Stagewise", f"ONNX Runtime {version(PEERS[0])}", f"OpenVINO {version(PEERS[1])}"]


@dataclass
class Case:
    """A model, and a folder of requests whose first is timed."""

    model: Path
    requests: Path

    @staticmethod
    def of(folder: Path) -> "Case":
        return Case(folder / "model.onnx", folder / "requests")

    def files(self) -> Command:
        return [self.model, min(self.requests.iterdir())]

    def ours(self, program: Path, *flags: object) -> Command:
        return [program, "bench", *self.files(), "--json", "--threads", CORES, *flags]

    def peer(self, peer: str, *flags: object) -> Sides:
        """With a request on each core, and with a lone one on all."""
        command = [sys.executable, PEER_SCRIPT, peer, *self.files(), "--cores", CORES, *flags]
        return {peer: [*command, "--streams", CORES], f"{peer} lone": [*command, "--streams", 1]}

    def all_sides(self, program: Path) -> Sides:
        return {"stagewise": self.ours(program)} | self.peer(PEERS[0]) | self.peer(PEERS[1])


def best_rates(sides: Sides, seconds: float, rounds: int) -> Figures:
    """The sides alternate, since a shared host's speed drifts. A peer loads the model once, and
    sleeps between its turns. One that cannot run the model is left out."""
    best: Figures = {}
    peers: dict[str, subprocess.Popen[str]] = {}
    with ExitStack() as stack:

        def take_turn(side: str, command: Command) -> str:
            if PEER_SCRIPT not in command:
                return output_of(command)
            if side not in peers:
                words = [*map(str, command), "--again"]
                pipe = subprocess.PIPE
                peers[side] = stack.enter_context(
                    subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True)
                )
            elif side in best:
                print(file=peers[side].stdin, flush=True)
            return next(peers[side].stdout or iter(()), "")

        for _ in range(rounds):
            for side, command in sides.items():
                if line := take_turn(side, [*command, "--seconds", seconds]):
                    best[side] = max(best.get(side, 0), json.loads(line)["throughput"])
    return best


def best_of(rates: Figures, side: str) -> float:
    """0 for a side that was left out."""
    return max(rates.get(side, 0), rates.get(f"{side} lone", 0))
