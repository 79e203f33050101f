"""Checks folders of models against ONNX Runtime, and times them beside the peers."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from agreement import worst_error
from compare import CORES, PEERS, output_of, print_table

WAYS = (["--stages", "1"], ["--stages", "4"])


def sides_of(program: Path, folder: Path) -> dict[str, list[object]]:
    files = [folder / "model.onnx", min((folder / "requests").iterdir())]
    sides: dict[str, list[object]] = {"stagewise": [program, "bench", *files, "--json"]}
    for peer in PEERS:
        theirs = [sys.executable, Path(__file__).with_name("peers.py"), peer, *files]
        for streams in {1, CORES}:
            sides[f"{peer} {streams}"] = [*theirs, "--cores", CORES, "--streams", streams]
    return sides


def best_rates(program: Path, folder: Path, seconds: float, rounds: int) -> dict[str, float]:
    """By runtime. A peer that cannot run the model is left out."""
    sides = sides_of(program, folder)
    best: dict[str, float] = {}
    for _ in range(rounds):
        for side, command in list(sides.items()):
            runtime = side.split()[0]
            try:
                rate = json.loads(output_of([*command, "--seconds", seconds]))["throughput"]
                best[runtime] = max(best.get(runtime, 0), rate)
            except subprocess.CalledProcessError:
                if runtime not in PEERS:
                    raise
                del sides[side]
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="with model.onnx and requests/")
    parser.add_argument("--program", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=3, help="for each side in each round")
    parser.add_argument("--rounds", type=int, default=3, help="with 0, nothing is timed")
    arguments = parser.parse_args()

    rows = []
    wrong = []
    for folder in arguments.folders:
        error = worst_error(arguments.program, folder, WAYS)
        wrong += [folder.name] if error > 1 else []
        rates = best_rates(arguments.program, folder, arguments.seconds, arguments.rounds)
        figures = [f"{rates[side]:.1f}" if side in rates else "-" for side in ("stagewise", *PEERS)]
        ratio = f"{rates.pop('stagewise') / max(rates.values()):.2f}" if len(rates) > 1 else "-"
        rows.append([folder.name, *figures, ratio, f"{error:.1%}"])
        print(*rows[-1], file=sys.stderr)
    sides = ["Stagewise", "ONNX Runtime", "OpenVINO"]
    print_table(["Requests a second", *sides, "Ratio to the best", "Of the tolerance"], rows)
    if wrong:
        sys.exit(f"results differ from ONNX Runtime's for {', '.join(wrong)}")


if __name__ == "__main__":
    main()
