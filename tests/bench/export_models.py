"""Fetches or exports the benchmark models into a folder, each with sample requests."""

import argparse
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
import torchvision
from huggingface_hub import hf_hub_download

IMAGE_SHAPE = (1, 3, 224, 224)
TOKENS = 128
REQUESTS = 3


def export_classifier(network: torch.nn.Module, folder: Path) -> None:
    generator = np.random.default_rng(0)
    for number in range(REQUESTS):
        image = generator.standard_normal(IMAGE_SHAPE, dtype=np.float32)
        np.savez(folder / "requests" / f"{number:02}.npz", image=image)
    torch.onnx.export(
        network.eval(),
        (torch.zeros(IMAGE_SHAPE),),
        folder / "model.onnx",
        input_names=["image"],
        output_names=["logits"],
        external_data=False,
        verbose=False,
    )


def export_from_timm(name: str, folder: Path) -> None:
    export_classifier(timm.create_model(f"hf-hub:timm/{name}", pretrained=True), folder)


def export_seeded(name: str, folder: Path) -> None:
    """torchvision's architecture with seeded weights, which take as long to run as trained ones."""
    torch.manual_seed(0)
    network = torchvision.models.get_model(name).train()
    # Without real batch statistics the signal dies out, and any output would look right.
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        network(torch.randn(8, *IMAGE_SHAPE[1:]))
    export_classifier(network, folder)


def fetch_minilm(file: str, folder: Path) -> None:
    generator = np.random.default_rng(0)
    for number in range(REQUESTS):
        mask = np.ones((1, TOKENS), np.int64)
        mask[:, TOKENS - 40 * number :] = 0
        np.savez(
            folder / "requests" / f"{number:02}.npz",
            input_ids=generator.integers(1000, 30000, (1, TOKENS)),
            attention_mask=mask,
            token_type_ids=np.zeros((1, TOKENS), np.int64),
        )
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}")
    shutil.copyfile(model, folder / "model.onnx")


EXPORTERS: dict[str, Callable[[Path], None]] = {
    "resnet50": partial(export_from_timm, "resnet50.a1_in1k"),
    "resnet18": partial(export_from_timm, "resnet18.a1_in1k"),
    "mobilenet_v2": partial(export_seeded, "mobilenet_v2"),
    "minilm": partial(fetch_minilm, "model.onnx"),
    "minilm_int8": partial(fetch_minilm, "model_quantized.onnx"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    root: Path = parser.parse_args().folder
    for name, export in EXPORTERS.items():
        if (root / name).exists():
            continue
        unfinished = root / f".{name}"
        (unfinished / "requests").mkdir(parents=True, exist_ok=True)
        export(unfinished)
        unfinished.rename(root / name)


if __name__ == "__main__":
    main()
