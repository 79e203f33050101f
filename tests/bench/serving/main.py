"""Measures `stagewise serve`. docs/performance.md has the figures."""

import argparse
from pathlib import Path

import endurance
import rates

PARTS = {
    "throughput": rates.throughput,
    "processor": rates.processor,
    "chat": rates.chat,
    "priority": rates.priority,
    "overload": endurance.overload,
    "changes": endurance.changes,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(required=True)
    for name, measure in PARTS.items():
        part = parts.add_parser(name, help=measure.__doc__)
        part.set_defaults(measure=measure)
        part.add_argument("model", type=Path)
        part.add_argument("--seconds", type=float, default=10)
        part.add_argument("--rounds", type=int, default=3)
    parts.choices["processor"].add_argument(
        "--peer",
        nargs=3,
        metavar=("PID", "HTTP", "GRPC"),
        help='a server that has it as "model": its process, and HOST:PORT for each protocol',
    )
    arguments = parser.parse_args()
    arguments.measure(arguments)


if __name__ == "__main__":
    main()
