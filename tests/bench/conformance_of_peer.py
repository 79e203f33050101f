"""Counts the conformance cases with plain ports that ONNX Runtime passes."""

import argparse
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from agreement import share_of_tolerance

PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 16}
SETS = ("node", "simple", "pytorch-converted", "pytorch-operator")


def has_plain_ports(model: Path) -> bool:
    graph = onnx.load(model).graph
    ports = [*graph.input, *graph.output]
    return all(port.type.tensor_type.elem_type in PLAIN_TYPES for port in ports)


def arrays(data: Path, role: str, count: int) -> list[Any]:
    paths = [data / f"{role}_{number}.pb" for number in range(count)]
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def passes(model: Path) -> bool:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(model, options)
        names = [port.name for port in session.get_inputs()]
        for data in model.parent.glob("test_data_set*"):
            inputs = dict(zip(names, arrays(data, "input", len(names)), strict=True))
            results = session.run(None, inputs)
            errors = map(share_of_tolerance, results, arrays(data, "output", len(results)))
            if "bernoulli" not in model.parent.name and max(errors) > 1:
                return False
    except Exception:  # It declines a case with exceptions of many types.
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(4)
    for folder in parser.parse_args().folders:
        models = [model for name in SETS for model in folder.glob(f"{name}/*/model.onnx")]
        plain = list(filter(has_plain_ports, models))
        print(f"{folder}: ONNX Runtime passes {sum(map(passes, plain))} of {len(plain)}")


if __name__ == "__main__":
    main()
