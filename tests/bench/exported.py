"""Runs the stages that `stagewise plan --export` writes one after another in ONNX Runtime."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from agreement import plain_session, share_of_tolerance
from rounds import output_of, print_table


def is_valid(stage: Path) -> bool:
    try:
        onnx.checker.check_model(stage)
    except onnx.checker.ValidationError as error:
        print(stage.name, error)
        return False
    return True


def check(program: Path, folder: Path, stages: int) -> list[str]:
    """Stops unless every file passes ONNX's checker and the results are the whole model's."""
    whole = plain_session(folder / "model.onnx")
    with tempfile.TemporaryDirectory() as parts:
        output_of([program, "plan", folder / "model.onnx", "--stages", stages, "--export", parts])
        files = sorted(Path(parts).glob("*.onnx"))
        valid = sum(map(is_valid, files))
        sessions = [plain_session(file) for file in files]
    errors: list[float] = []
    required = [port.name for port in whole.get_inputs()]
    names = [port.name for port in whole.get_outputs()]
    for request in (folder / "requests").iterdir():
        values = {name: np.load(request)[name] for name in required}
        expected = whole.run(names, values)
        for session in sessions:
            made = session.run(
                None, {port.name: values[port.name] for port in session.get_inputs()}
            )
            values.update(zip((port.name for port in session.get_outputs()), made, strict=True))
        errors += map(share_of_tolerance, [values[name] for name in names], expected)
    if valid < len(files) or max(errors) > 1:
        raise SystemExit(f"the export of {folder.name} is invalid or wrong: {max(errors):.0%}")
    return [folder.name, str(len(files)), f"{max(errors):.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="with model.onnx and requests/")
    parser.add_argument("--program", type=Path, required=True)
    parser.add_argument("--stages", type=int, default=4)
    arguments = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    rows = [check(arguments.program, folder, arguments.stages) for folder in arguments.folders]
    print_table(["Exported and chained", "Files", "Of the tolerance"], rows)


if __name__ == "__main__":
    main()
