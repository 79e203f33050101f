"""Compares Kokoro's published files with ONNX Runtime, from end to end and piece by piece.

Its Atan jumps by pi where a rounding error changes a sign, and its quantisers by a level. So for
the pieces, every such operation gets ONNX Runtime's values, whatever came before it.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from agreement import Results, our_results, plain_results, relative_error
from huggingface_hub import hf_hub_download
from rounds import Case, print_table

QUANTISERS = ("DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM")
REQUEST = {
    "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4, 0]]),
    "style": np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32),
    "speed": np.ones(1, np.float32),
}


def all_results(program: Path, model: onnx.ModelProto, request: dict[str, Any]) -> list[Results]:
    """ONNX Runtime's without its optimisations, with them, and ours."""
    with tempfile.TemporaryDirectory() as folder:
        case = Case.of(Path(folder))
        case.requests.mkdir()
        onnx.save(model, case.model)
        np.savez(case.requests / "00.npz", **request)
        expected = plain_results(case)
        optimised = onnxruntime.InferenceSession(case.model).run(None, request)
        return [expected, dict(zip(expected, optimised, strict=True)), our_results([program], case)]


def cells_of(results: list[Results], names: list[str]) -> list[str]:
    expected = {key: array for key, array in results[0].items() if key[1] in names}
    return [
        f"{relative_error(own, expected):.1e}"
        if all(own[key].shape == array.shape for key, array in expected.items())
        else "another length"
        for own in results[1:]
    ]


def compare(program: Path, file: str) -> list[list[str]]:
    model = onnx.load(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", f"onnx/{file}"))
    graph = model.graph
    spectra = [node.output[0] for node in graph.node if node.op_type == "STFT"]
    phases = [node.output[0] for node in graph.node if node.op_type == "Atan"]
    quantised = {node.input[0] for node in graph.node if node.op_type in QUANTISERS}
    cuts = [*spectra, *phases, *sorted(quantised - REQUEST.keys())]
    graph.output.extend(
        onnx.helper.make_tensor_value_info(cut, onnx.TensorProto.FLOAT, None) for cut in cuts
    )
    whole = all_results(program, model, REQUEST)

    given = {f"{cut}.given": whole[0]["00.npz", cut] for cut in cuts}
    graph.input.extend(
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, array.shape)
        for name, array in given.items()
    )
    for node in graph.node:
        node.input[:] = [f"{name}.given" if name in cuts else name for name in node.input]
    pieces = all_results(program, model, REQUEST | given)
    return [
        [f"{file}, up to the STFT", *cells_of(whole, spectra)],
        [f"{file}, the waveform", *cells_of(whole, ["waveform"])],
        [f"{file}, the last piece", *cells_of(pieces, ["waveform"])],
        [f"{file}, the worst of {len(cuts) + 1} pieces", *cells_of(pieces, [*cuts, "waveform"])],
    ]


if __name__ == "__main__":
    files = ("model.onnx", "model_quantized.onnx")
    rows = [row for file in files for row in compare(Path(sys.argv[1]), file)]
    print_table(["Distance from ONNX Runtime unoptimised", "ONNX Runtime", "Stagewise"], rows)
