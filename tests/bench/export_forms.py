"""Makes the forms in which models are published, with ONNX Runtime's own tools.

Each form gets a folder beside that of its model, as export_models.py leaves them.
"""

import argparse
import logging
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info
from onnx.numpy_helper import from_array
from onnxruntime import quantization
from onnxruntime.quantization import matmul_bnb4_quantizer, matmul_nbits_quantizer
from onnxruntime.transformers import float16, optimizer

# From the float32 model's folder, into a file.
Maker = Callable[[Path, Path], None]


class Calibration:
    def __init__(self, folder: Path) -> None:
        self.files = iter(sorted((folder / "requests").glob("*.npz")))

    def get_next(self) -> dict[str, Any] | None:
        file = next(self.files, None)
        return None if file is None else dict(np.load(file))


def halved(model: Any) -> Any:
    return float16.convert_float_to_float16(model, keep_io_types=True)


def fp16(source: Path, target: Path) -> None:
    onnx.save(halved(onnx.load(source / "model.onnx")), target)


def static(source: Path, target: Path, **settings: Any) -> None:
    quantization.quantize_static(source / "model.onnx", target, Calibration(source), **settings)


def q4(source: Path, target: Path, *, in_halves: bool = False, level: int | None = None) -> None:
    quantiser = matmul_nbits_quantizer.MatMulNBitsQuantizer(
        onnx.load(source / "model.onnx"), block_size=32, is_symmetric=True, accuracy_level=level
    )
    quantiser.process()
    model = quantiser.model.model
    onnx.save(halved(model) if in_halves else model, target)


def bnb4(source: Path, target: Path) -> None:
    quantiser = matmul_bnb4_quantizer.MatMulBnb4Quantizer(onnx.load(source / "model.onnx"), 1, 64)
    quantiser.process()
    onnx.save(quantiser.model.model, target)


def optimised(source: Path, target: Path, *, in_halves: bool = False) -> None:
    model = optimizer.optimize_model(str(source / "model.onnx"), "bert", 12, 384, opt_level=0)
    if in_halves:
        model.convert_float_to_float16()
    model.save_model_to_file(str(target))


def export_large_q4(folder: Path) -> None:
    """A chain of products with seeded 4-bit weights, which dwarf the memory of any runtime."""
    layers, width = 32, 4096
    generator = np.random.default_rng(0)
    sizes: dict[str, Any] = {"K": width, "N": width, "bits": 4, "block_size": 32}
    nodes, weights = [], []
    for layer in range(layers):
        levels = generator.integers(0, 256, (width, width // 32, 16), np.uint8)
        scales = generator.random((width, width // 32), np.float32) / 200
        weights += [from_array(levels, f"levels{layer}"), from_array(scales, f"scales{layer}")]
        reads = [f"x{layer}", f"levels{layer}", f"scales{layer}"]
        product = make_node(
            "MatMulNBits", reads, [f"x{layer + 1}"], domain="com.microsoft", **sizes
        )
        nodes.append(product)
    ends = [
        make_tensor_value_info(f"x{at}", onnx.TensorProto.FLOAT, [1, width]) for at in (0, layers)
    ]
    graph = make_graph(nodes, "chain", ends[:1], ends[1:], weights)
    opsets = [make_opsetid("", 21), make_opsetid("com.microsoft", 1)]
    (folder / "requests").mkdir(parents=True)
    onnx.save(make_model(graph, opset_imports=opsets, ir_version=10), folder / "model.onnx")
    np.savez(folder / "requests" / "00.npz", x0=generator.random((1, width), np.float32))


UNSIGNED = {"activation_type": quantization.QuantType.QUInt8, "per_channel": True}
OPERATORS = {"quant_format": quantization.QuantFormat.QOperator, **UNSIGNED}

FORMS: dict[tuple[str, str], Maker] = {
    ("minilm", "fp16"): fp16,
    ("resnet18", "fp16"): fp16,
    ("resnet50", "qdq"): partial(static, **UNSIGNED),
    ("mobilenet_v2", "qdq"): partial(static, **UNSIGNED),
    ("resnet18", "qdq_signed"): static,
    ("mobilenet_v2", "qoperator"): partial(static, **OPERATORS),
    ("minilm", "q4"): q4,
    ("minilm", "q4_int8"): partial(q4, level=4),
    ("minilm", "q4f16"): partial(q4, in_halves=True),
    ("minilm", "bnb4"): bnb4,
    ("minilm", "o2"): optimised,
    ("minilm", "o4"): partial(optimised, in_halves=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    models: Path = parser.parse_args().models
    logging.disable(logging.CRITICAL)
    for (name, form), make in FORMS.items():
        folder = models / f"{name}_{form}"
        if not (folder / "requests").exists():
            folder.mkdir(exist_ok=True)
            make(models / name, folder / "model.onnx")
            shutil.copytree(models / name / "requests", folder / "requests")
    if not (models / "large_q4").exists():
        export_large_q4(models / "large_q4")


if __name__ == "__main__":
    main()
