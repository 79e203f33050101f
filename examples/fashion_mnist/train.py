"""Trains the demo's network on Debian's dataset-fashion-mnist and writes model.onnx.

Needs torch, onnx and onnxscript from PyPI. The test images are used only for the printed accuracy.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

BATCH = 128
EPOCHS = 8


def read_split(folder: Path, split: str) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns images scaled to 0..1, and their labels."""
    pixels = gzip.decompress((folder / f"{split}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{split}-labels-idx1-ubyte.gz").read_bytes())
    images = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 1, 28, 28)
    classes = np.frombuffer(labels, np.uint8, offset=8)
    return torch.tensor(images / 255, dtype=torch.float32), torch.tensor(classes, dtype=torch.int64)


def convolution(inputs: int, outputs: int) -> list[nn.Module]:
    layer = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return [layer, nn.BatchNorm2d(outputs), nn.ReLU()]


def make_network() -> nn.Module:
    return nn.Sequential(
        *convolution(1, 32),
        nn.MaxPool2d(2),
        *convolution(32, 32),
        *convolution(32, 32),
        nn.MaxPool2d(2),
        *convolution(32, 64),
        *convolution(64, 64),
        nn.Flatten(),
        nn.Dropout(0.3),
        nn.Linear(64 * 7 * 7, 10),
    )


def train(network: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    steps = EPOCHS * -(-len(images) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=4e-3, total_steps=steps)
    for epoch in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            loss = nn.functional.cross_entropy(network(images[batch]), labels[batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
        print(f"epoch {epoch + 1} of {EPOCHS}: loss {loss.item():.3f}", flush=True)


def export(network: nn.Module, path: Path) -> None:
    example = (torch.zeros(1, 1, 28, 28),)
    torch.onnx.export(
        network, example, path, input_names=["image"], output_names=["logits"], external_data=False
    )
    # The exporter notes stack traces, with the paths of the training machine, on each node.
    model = onnx.load(path)
    graph = model.graph
    for part in [graph, *graph.node, *graph.input, *graph.output, *graph.value_info]:
        del part.metadata_props[:]
    onnx.save(model, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name("model.onnx"))
    arguments = parser.parse_args()

    torch.manual_seed(0)
    network = make_network()
    train(network, *read_split(arguments.data, "train"))

    network.eval()
    images, labels = read_split(arguments.data, "t10k")
    with torch.no_grad():
        guesses = torch.cat([network(batch).argmax(1) for batch in images.split(BATCH)])
    print(f"test accuracy {(guesses == labels).float().mean():.2%}")
    export(network, arguments.output)


if __name__ == "__main__":
    main()
