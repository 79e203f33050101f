"""Checks every ONNX file in some folders against ONNX Runtime, and times it beside the peers.

A model's requests are the .npz files in a folder `requests` beside it. Without one it gets random
floats and integers of 1, with a free first axis of 1 and other free axes of `--free-size`.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import onnx
from agreement import our_results, plain_results, relative_error, worst_error
from rounds import PEERS, Case, Figures, best_of, best_rates, machine, print_table, side_names

WAYS = (["--stages", "1"], ["--stages", "4"])
BFLOAT16 = ["--precision", "bf16"]
LEADS = ("Throughput", "Latency", "bf16 throughput")


def sample_of(port: onnx.ValueInfoProto, free_size: int) -> Any:
    tensor = port.type.tensor_type
    shape = [
        size.dim_value or (free_size if axis else 1) for axis, size in enumerate(tensor.shape.dim)
    ]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    values = np.random.default_rng(0).normal(size=shape) if dtype.kind == "f" else np.ones(shape)
    return np.asarray(values, dtype)


def case_of(model: Path, room: Path, free_size: int) -> Case:
    if (requests := model.with_name("requests")).is_dir():
        return Case(model, requests)
    graph = onnx.load(model, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    ports = [port for port in graph.input if port.name not in weights]
    np.savez(room / "00.npz", **{port.name: sample_of(port, free_size) for port in ports})
    return Case(model, room)


def leads_of(rates: Figures) -> Figures:
    """Our rate over the best peer's, for each measure that a peer could run."""
    pairs = [
        (best_of(rates, "stagewise"), max(best_of(rates, peer) for peer in PEERS)),
        (rates["stagewise lone"], max(rates.get(f"{peer} lone", 0) for peer in PEERS)),
        (rates.get("bf16 stagewise", 0), best_of(rates, "bf16 openvino")),
    ]
    return {
        name: ours / theirs for name, (ours, theirs) in zip(LEADS, pairs, strict=True) if theirs
    }


def measure(case: Case, given: argparse.Namespace) -> tuple[list[str], Figures]:
    """The model's cells, and its leads."""
    error = worst_error(given.program, case, WAYS)
    sides = case.all_sides(given.program)
    sides["stagewise lone"] = case.ours(given.program, "--in-flight", 1)
    narrow_error = "-"
    if given.bf16:
        narrow = {"stagewise": case.ours(given.program, *BFLOAT16)} | case.peer(
            "openvino", *BFLOAT16
        )
        sides |= {f"bf16 {side}": command for side, command in narrow.items()}
        results = our_results([given.program], case, BFLOAT16)
        narrow_error = f"{relative_error(results, plain_results(case)):.1%}"
    rates = best_rates(sides, given.seconds, given.rounds)
    leads = leads_of(rates) if rates else {}
    cells = [
        f"{rate:.1f}" if (rate := best_of(rates, side)) else "-" for side in ("stagewise", *PEERS)
    ]
    cells += [f"{leads[name]:.2f}" if name in leads else "-" for name in LEADS]
    return [*cells, f"{error:.1%}" if error <= 1 else "wrong", narrow_error], leads


def summary(name: str, all_leads: list[Figures]) -> list[str]:
    columns = [[leads[lead] for leads in all_leads if lead in leads] for lead in LEADS]
    cells = [f"{geometric_mean(one):.2f}, {min(one):.2f}" if one else "-" for one in columns]
    return [name, str(len(all_leads)), *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--program", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=1, help="for each side in each round")
    parser.add_argument("--rounds", type=int, default=3, help="with 0, nothing is timed")
    parser.add_argument("--free-size", type=int, default=128)
    parser.add_argument("--bf16", action="store_true", help="also beside OpenVINO in bfloat16")
    given = parser.parse_args()
    print(machine())

    rows = []
    leads: dict[Path, list[Figures]] = {}
    for folder in given.folders:
        if not (models := sorted(folder.rglob("*.onnx"))):
            parser.error(f"there is no ONNX file in {folder}")
        for model in models:
            name = model.parent.name if model.stem == "model" else model.stem
            try:
                with tempfile.TemporaryDirectory() as room:
                    cells, own = measure(case_of(model, Path(room), given.free_size), given)
            except subprocess.CalledProcessError as failure:
                sys.exit(f"{model}: {(failure.stderr or b'').decode(errors='replace')}")
            rows.append([name, *cells])
            leads.setdefault(folder, []).append(own)
            print(*rows[-1], file=sys.stderr)
    print_table(
        ["Requests a second", *side_names(), *LEADS, "Of the tolerance", "bf16 error"], rows
    )
    parts = [summary(folder.name, own) for folder, own in leads.items()]
    whole = summary("All", [one for own in leads.values() for one in own])
    print_table(["Geometric mean, and worst", "Models", *LEADS], [*parts, whole])
    if wrong := [row[0] for row in rows if "wrong" in row[1:]]:
        sys.exit(f"results differ from ONNX Runtime's for {', '.join(wrong)}")


if __name__ == "__main__":
    main()
