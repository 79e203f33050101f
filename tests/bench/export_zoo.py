"""Exports or fetches models that people really use into a folder, each with sample requests.

A PyTorch model gets a folder for each of the two exporters that can write it.
"""

import argparse
import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download

Arrays = dict[str, Any]
Generator = np.random.Generator
# "The quick brown fox jumps." and "Every stage has its turn."
SENTENCES = ["ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps.", "ˈɛvɹi stˈeɪdʒ hɐz ɪts tˈɜːn."]  # noqa: RUF001
REQUESTS = len(SENTENCES)


@dataclass
class Recipe:
    network: torch.nn.Module
    outputs: list[str]
    request: Callable[[Generator], Arrays]


class Fields(torch.nn.Module):  # type: ignore[misc]
    """Calls a Transformers model with named inputs, and returns some fields of its result."""

    def __init__(self, model: Any, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *values: Any) -> tuple[Any, ...]:
        result = self.model(**dict(zip(self.inputs, values, strict=True)))
        return tuple(result[name] for name in self.outputs)


def of_floats(model: Any, name: str, shape: tuple[int, ...], outputs: list[str]) -> Recipe:
    return Recipe(
        Fields(model, [name], outputs),
        outputs,
        lambda generator: {name: generator.standard_normal(shape, dtype=np.float32)},
    )


def vit() -> Recipe:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return of_floats(model, "pixel_values", (1, 3, 224, 224), ["logits"])


def detr() -> Recipe:
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    return of_floats(model, "pixel_values", (1, 3, 480, 640), ["logits", "pred_boxes"])


def whisper_encoder() -> Recipe:
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    return of_floats(model, "input_features", (1, 80, 3000), ["last_hidden_state"])


def distilgpt2() -> Recipe:
    model = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", use_cache=False)
    return Recipe(
        Fields(model, ["input_ids", "attention_mask"], ["logits"]),
        ["logits"],
        lambda generator: {
            "input_ids": generator.integers(0, 50000, (1, 64)),
            "attention_mask": np.ones((1, 64), np.int64),
        },
    )


def ssdlite() -> Recipe:
    """With seeded weights, and real batch statistics so that the signal reaches the heads."""
    torch.manual_seed(0)
    network = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        features = network.train().backbone(2 * torch.rand(8, 3, 320, 320) - 1)
        network.head(list(features.values()))
        # Spread scores, as a trained head has. Near ties would be ranked by rounding errors.
        for head in network.head.classification_head.module_list:
            head[-1].weight *= 4
    return Recipe(
        network,
        ["boxes", "scores", "labels"],
        lambda generator: {"images": generator.random((1, 3, 320, 320), dtype=np.float32)},
    )


RECIPES = [vit, detr, distilgpt2, whisper_encoder, ssdlite]


def make_folder(folder: Path, request: Callable[[Generator], Arrays], write: Any) -> None:
    """`write` is given the model's path. The folder appears only when it is complete."""
    unfinished = folder.with_name(f".{folder.name}")
    (unfinished / "requests").mkdir(parents=True, exist_ok=True)
    generator = np.random.default_rng(0)
    for number in range(REQUESTS):
        np.savez(unfinished / "requests" / f"{number:02}.npz", **request(generator))
    write(unfinished / "model.onnx")
    unfinished.rename(folder)


def export(recipe: Recipe, folder: Path, dynamo: bool) -> None:
    sample = recipe.request(np.random.default_rng(0))

    def write(path: Path) -> None:
        torch.onnx.export(
            recipe.network.eval(),
            tuple(map(torch.from_numpy, sample.values())),
            path,
            input_names=list(sample),
            output_names=recipe.outputs,
            dynamo=dynamo,
            verbose=False,
        )

    try:
        make_folder(folder, recipe.request, write)
    except Exception as error:  # Each exporter fails in ways of its own.
        print(f"{folder.name}: this exporter fails: {str(error)[:300]}", file=sys.stderr)


def fetch_piper(folder: Path) -> None:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    model = hf_hub_download("rhasspy/piper-voices", voice)
    settings = Path(hf_hub_download("rhasspy/piper-voices", f"{voice}.json"))
    numbers = json.loads(settings.read_text())["phoneme_id_map"]
    sentences = iter(SENTENCES)

    def request(_: Generator) -> Arrays:
        # Between a start and an end mark, with a blank after each sound.
        sounds = [numbers[sound][0] for sound in "_".join(f"^{next(sentences)}$")]
        return {
            "input": np.array([sounds]),
            "input_lengths": np.array([len(sounds)]),
            "scales": np.array([0, 1, 0], np.float32),  # Noise, length, and noise in lengths.
        }

    make_folder(folder, request, lambda path: shutil.copyfile(model, path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    root: Path = parser.parse_args().folder
    if not (root / "piper").exists():
        fetch_piper(root / "piper")
    for make_recipe in RECIPES:
        for exporter in ("dynamo", "torchscript"):
            folder = root / f"{make_recipe.__name__}_{exporter}"
            if not folder.exists():
                export(make_recipe(), folder, exporter == "dynamo")


if __name__ == "__main__":
    main()
