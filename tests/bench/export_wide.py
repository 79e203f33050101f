"""Exports the wide set: architectures of many kinds, with seeded weights and sample requests.

The models in `tuning/` are profiled to find what to improve. Those in `aside/` are only ever timed,
so that they show how the kernels do on models that nobody has looked at.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import networks
import numpy as np
import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn

IMAGE = (1, 3, 224, 224)
VOCABULARY = 8000


@dataclass
class Entry:
    make: Callable[[], nn.Module]
    shape: tuple[int, ...] = IMAGE
    takes_tokens: bool = False

    def sample(self, items: int = 1) -> Tensor:
        shape = (items * self.shape[0], *self.shape[1:])
        return torch.randint(VOCABULARY, shape) if self.takes_tokens else torch.randn(shape)


class Picked(nn.Module):  # type: ignore[misc]
    """A network that gives one tensor in place of a collection."""

    def __init__(self, network: nn.Module, pick: Callable[[Any, Tensor], Tensor]) -> None:
        super().__init__()
        self.network = network
        self.pick = pick

    def forward(self, values: Tensor) -> Tensor:
        return self.pick(self.network, values)


def from_timm(name: str) -> Entry:
    return Entry(partial(timm.create_model, name))


def from_torchvision(name: str, **options: object) -> Callable[[], nn.Module]:
    return partial(torchvision.models.get_model, name, **options)


def from_transformers(kind: str, **options: object) -> Callable[[], nn.Module]:
    def make() -> nn.Module:
        model = getattr(transformers, kind)
        network = model(model.config_class(**options))
        return Picked(network, lambda inner, values: first_tensor(inner(values)))

    return make


def first_tensor(result: Any) -> Tensor:
    return result if isinstance(result, Tensor) else next(iter(result.values()))


def ssdlite() -> nn.Module:
    """Up to its scores, since with seeded weights suppression would take all the time."""
    network = from_torchvision("ssdlite320_mobilenet_v3_large", weights_backbone=None)()
    return Picked(
        network, lambda ssd, image: ssd.head(list(ssd.backbone(image).values()))["cls_logits"]
    )


def deeplab() -> nn.Module:
    network = from_torchvision("deeplabv3_mobilenet_v3_large", weights_backbone=None)()
    return Picked(network, lambda inner, image: inner(image)["out"])


def encoder_sizes(width: int, layers: int) -> dict[str, int]:
    return {
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "num_attention_heads": width // 64,
        "num_hidden_layers": layers,
    }


TUNING = {
    "squeezenet": Entry(from_torchvision("squeezenet1_1")),
    "googlenet": Entry(from_torchvision("googlenet", aux_logits=False, init_weights=True)),
    "resnext50": from_timm("resnext50_32x4d"),
    "regnet_y": from_timm("regnety_016"),
    "mobilenet_v3": from_timm("mobilenetv3_large_100"),
    "convnext": from_timm("convnext_pico"),
    "deit_small": from_timm("deit_small_patch16_224"),
    "swin": from_timm("swin_tiny_patch4_window7_224"),
    "ssdlite": Entry(ssdlite, (1, 3, 320, 320)),
    "deeplab": Entry(deeplab, (1, 3, 384, 384)),
    "diffusion_unet": Entry(networks.diffusion_unet, (1, 4, 64, 64)),
    "unet_3d": Entry(networks.unet_3d, (1, 1, 32, 48, 48)),
    "wav2vec2": Entry(from_transformers("Wav2Vec2Model", **encoder_sizes(512, 4)), (1, 32000)),
    "distilbert": Entry(
        from_transformers("DistilBertModel", vocab_size=VOCABULARY), (1, 128), takes_tokens=True
    ),
    "lstm": Entry(lambda: networks.Tagger(nn.LSTM(128, 256, 2, bidirectional=True)), (100, 1, 128)),
    "perceptron": Entry(networks.perceptron, (8, 64)),
}
ASIDE = {
    "shufflenet": Entry(from_torchvision("shufflenet_v2_x1_0")),
    "efficientnet_v2": from_timm("tf_efficientnetv2_b0"),
    "mobilevit": Entry(partial(timm.create_model, "mobilevit_xs"), (1, 3, 256, 256)),
    "yolos": Entry(
        from_transformers(
            "YolosForObjectDetection", image_size=[320, 320], **encoder_sizes(192, 12)
        ),
        (1, 3, 320, 320),
    ),
    "upscaler": Entry(networks.upscaler, (1, 3, 128, 128)),
    "video_resnet": Entry(from_torchvision("r3d_18"), (1, 3, 8, 64, 64)),
    "hifigan": Entry(
        from_transformers("SpeechT5HifiGan", upsample_initial_channel=256, initializer_range=0.04),
        (1, 64, 80),
    ),
    "gru": Entry(lambda: networks.Tagger(nn.GRU(80, 384, 2)), (100, 4, 80)),
}


def seeded(entry: Entry) -> nn.Module:
    """Without real batch statistics the signal dies out, and any output would look right."""
    torch.manual_seed(0)
    network = entry.make().eval()
    norms = [
        part for part in network.modules() if isinstance(part, nn.BatchNorm2d | nn.BatchNorm3d)
    ]
    with torch.no_grad():
        for norm in norms:
            norm.train().momentum = 1.0
            # Some libraries start a residual branch at zero, which would hide its errors.
            norm.weight.clamp_(min=0.25)
        if norms:
            network(entry.sample(4))
        for weights in network.parameters():
            # Exporters merge equal constants, which no trained model has.
            weights += 0.01 * torch.randn_like(weights) * (weights.dim() == 1)
    return network.eval()


def export(entry: Entry, folder: Path) -> None:
    network = seeded(entry)
    (folder / "requests").mkdir(parents=True, exist_ok=True)
    np.savez(folder / "requests" / "00.npz", input=entry.sample().numpy())
    torch.onnx.export(
        network,
        (entry.sample(),),
        folder / "model.onnx",
        input_names=["input"],
        output_names=["output"],
        opset_version=18,
        dynamo=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    root: Path = parser.parse_args().folder
    for part, entries in {"tuning": TUNING, "aside": ASIDE}.items():
        for name, entry in entries.items():
            if not (root / part / name).exists():
                export(entry, root / part / f".{name}")
                (root / part / f".{name}").rename(root / part / name)


if __name__ == "__main__":
    main()
