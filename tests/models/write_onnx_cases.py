"""Writes the node cases of the installed onnx package into a folder, as its makers lay them out."""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases


def encode(value: Any, port: Any) -> bytes:
    if port.type.HasField("sequence_type"):
        value = onnx.numpy_helper.from_list(value)
    elif port.type.HasField("optional_type"):
        value = onnx.numpy_helper.from_optional(value)
    elif not isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.from_array(np.asarray(value))
    return bytes(value.SerializeToString())


def write_case(case: Any, folder: Path) -> None:
    graph = case.model.graph
    for number, data in enumerate(case.data_sets):
        inner = folder / f"test_data_set_{number}"
        inner.mkdir(parents=True, exist_ok=True)
        for role, values, ports in [
            ("input", data[0], graph.input),
            ("output", data[1], graph.output),
        ]:
            for place, value in enumerate(values):
                (inner / f"{role}_{place}.pb").write_bytes(encode(value, ports[place]))
    onnx.save(case.model, folder / "model.onnx")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    root: Path = parser.parse_args().folder
    unfinished = root.with_name(f".{root.name}")
    warnings.simplefilter("ignore")  # Some cases divide by zero on purpose.
    for case in collect_testcases(None):
        write_case(case, unfinished / "node" / case.name)
    unfinished.rename(root)


if __name__ == "__main__":
    main()
