"""Gives the demos their models: a folder each, made from Hugging Face's files on first use."""

import os
import shutil
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any


def download(repository: str, files: dict[str, str], folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    for ours, theirs in files.items():
        shutil.copyfile(hf_hub_download(repository, theirs), folder / ours)


def export(network: Any, outputs: list[str], folder: Path, free: dict[int, str]) -> None:
    import torch

    class Fields(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, image: Any) -> tuple[Any, ...]:
            result = self.network(image)
            return tuple(result[name] for name in outputs)

    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Fields().eval(),
            (torch.zeros(1, 3, 224, 224),),
            folder / "model.onnx",
            input_names=["image"],
            output_names=outputs,
            dynamic_axes={"image": free},
            dynamo=False,
        )
    (folder / "labels.txt").write_text(
        "".join(f"{label}\n" for label in labels_of(network)), "utf-8"
    )


def labels_of(network: Any) -> list[str]:
    names = network.config.id2label
    return [names[number].split(",")[0] for number in range(len(names))]


def resnet(folder: Path) -> None:
    from transformers import AutoModelForImageClassification

    network = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    export(network, ["logits"], folder, {})


def detr(folder: Path) -> None:
    from transformers import AutoModelForObjectDetection

    network = AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    export(network, ["logits", "pred_boxes"], folder, {2: "height", 3: "width"})


def minilm(folder: Path) -> None:
    files = {"model.onnx": "onnx/model.onnx", "tokenizer.json": "tokenizer.json"}
    download("Xenova/all-MiniLM-L6-v2", files, folder)


def reranker(folder: Path) -> None:
    import torch
    from transformers import AutoModelForSequenceClassification

    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    network = AutoModelForSequenceClassification.from_pretrained(name, attn_implementation="eager")
    ports = ["input_ids", "attention_mask", "token_type_ids"]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            (),
            folder / "model.onnx",
            kwargs={port: torch.tensor([[1, 1, 1], [1, 1, 0]]) for port in ports},
            input_names=ports,
            output_names=["logits"],
            dynamic_axes={port: {0: "batch", 1: "tokens"} for port in ports},
            dynamo=False,
        )
    download(name, {"tokenizer.json": "tokenizer.json"}, folder)


def smollm2(folder: Path) -> None:
    files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    download("HuggingFaceTB/SmolLM2-360M-Instruct", {file: file for file in files}, folder)


def piper(folder: Path) -> None:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    download("rhasspy/piper-voices", {"model.onnx": voice, "voice.json": f"{voice}.json"}, folder)


MAKERS: dict[str, Callable[[Path], None]] = {
    make.__name__: make for make in (resnet, detr, minilm, reranker, smollm2, piper)
}


def folder_of(name: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "stagewise", "demos")
    folder = Path(os.environ.get("STAGEWISE_DEMO_MODELS") or cache, name)
    if not folder.exists():
        print(f"Fetching {name} into {folder}", file=sys.stderr)
        unfinished = folder.with_name(f".{name}")
        unfinished.mkdir(parents=True, exist_ok=True)
        MAKERS[name](unfinished)
        unfinished.rename(folder)
    return folder


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        folder_of(wanted)
