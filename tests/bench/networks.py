"""Small networks of kinds that timm, torchvision and transformers have no model of."""

import torch
from torch import Tensor, nn


class Residual(nn.Sequential):  # type: ignore[misc]
    def forward(self, values: Tensor) -> Tensor:
        return values + super().forward(values)


class Skip(nn.Sequential):  # type: ignore[misc]
    """One level of a U-Net: its input and its output, side by side."""

    def forward(self, values: Tensor) -> Tensor:
        return torch.cat([values, super().forward(values)], dim=1)


class PixelAttention(nn.Module):  # type: ignore[misc]
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(32, channels)
        self.attention = nn.MultiheadAttention(channels, 4, batch_first=True)

    def forward(self, image: Tensor) -> Tensor:
        pixels = self.norm(image).flatten(2).transpose(1, 2)
        mixed = self.attention(pixels, pixels, pixels, need_weights=False)[0]
        return image + mixed.transpose(1, 2).reshape(image.shape)


class Tagger(nn.Module):  # type: ignore[misc]
    def __init__(self, layers: nn.RNNBase) -> None:
        super().__init__()
        self.layers = layers
        self.head = nn.Linear(layers.hidden_size * (1 + layers.bidirectional), 48)

    def forward(self, steps: Tensor) -> Tensor:
        return self.head(self.layers(steps)[0])


def diffusion_unet() -> nn.Module:
    def layer(channels: int, filters: int) -> list[nn.Module]:
        return [nn.GroupNorm(32, channels), nn.SiLU(), nn.Conv2d(channels, filters, 3, padding=1)]

    def block(channels: int) -> nn.Module:
        return Residual(*layer(channels, channels), *layer(channels, channels))

    def level(outer: int, inner: int, *middle: nn.Module) -> list[nn.Module]:
        down = nn.Conv2d(outer, inner, 3, 2, 1)
        skip = Skip(down, block(inner), *middle, block(inner), nn.Upsample(scale_factor=2))
        return [skip, *layer(outer + inner, outer)]

    levels = level(64, 128, *level(128, 256, PixelAttention(256)))
    return nn.Sequential(nn.Conv2d(4, 64, 3, padding=1), block(64), *levels, *layer(64, 4))


def unet_3d() -> nn.Module:
    def layer(channels: int, filters: int) -> list[nn.Module]:
        norm = nn.InstanceNorm3d(filters, affine=True)
        return [nn.Conv3d(channels, filters, 3, padding=1), norm, nn.LeakyReLU()]

    def level(outer: int, *middle: nn.Module) -> list[nn.Module]:
        inner = 2 * outer
        up = nn.ConvTranspose3d(inner, outer, 2, 2)
        skip = Skip(nn.MaxPool3d(2), *layer(outer, inner), *middle, *layer(inner, inner), up)
        return [skip, *layer(inner, outer)]

    return nn.Sequential(*layer(1, 16), *level(16, *level(32)), nn.Conv3d(16, 3, 1))


def upscaler() -> nn.Module:
    layers = [nn.Conv2d(3, 48, 5, padding=2), nn.PReLU(48)]
    for _ in range(6):
        layers += [nn.Conv2d(48, 48, 3, padding=1), nn.PReLU(48)]
    return nn.Sequential(*layers, nn.Conv2d(48, 48, 3, padding=1), nn.PixelShuffle(4))


def perceptron() -> nn.Module:
    layers = [nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)]
    return nn.Sequential(*layers, nn.Softmax(dim=1))
