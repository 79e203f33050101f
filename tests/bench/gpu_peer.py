"""The networks of the GPU benchmark, and PyTorch running them with CUDA graphs.

Their weights are seeded random numbers, so the machine needs no model hub.
"""

import copy
import functools
import time
from typing import Any

import numpy as np
import torch
import torchvision
import transformers
from export_models import IMAGE_SHAPE, TOKENS
from export_zoo import Arrays, Fields


@functools.cache
def resnet50() -> Any:
    """Its batch norms are fitted to random images and its branches damped, as training leaves
    them. Otherwise its values would outgrow float16."""
    torch.manual_seed(0)
    network = torchvision.models.resnet50()
    for name, module in network.named_modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            torch.nn.init.constant_(module.weight, 0.2 if name.endswith("bn3") else 1)
    with torch.no_grad():
        network(torch.randn(4, *IMAGE_SHAPE[1:]))
    return network.eval()


@functools.cache
def minilm() -> Any:
    """The architecture of all-MiniLM-L6-v2."""
    torch.manual_seed(0)
    config = transformers.BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    model = transformers.BertModel(config, add_pooling_layer=False)
    return Fields(model, ["input_ids", "attention_mask"], ["last_hidden_state"]).eval()


def images(batch: int) -> Arrays:
    shape = (batch, *IMAGE_SHAPE[1:])
    return {"image": np.random.default_rng(0).standard_normal(shape, dtype=np.float32)}


def texts(batch: int) -> Arrays:
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, TOKENS))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


NETWORKS = {"resnet50": (resnet50, images), "minilm": (minilm, texts)}


class Lane:
    """One request at a time, from the caller's memory through pinned buffers and back."""

    def __init__(self, network: Any, inputs: Arrays, dtype: Any) -> None:
        self.network = network  # The graph reads its weights.
        self.given = [torch.from_numpy(array) for array in inputs.values()]
        self.pinned = [tensor.pin_memory() for tensor in self.given]
        self.inputs = [tensor.cuda() for tensor in self.given]
        self.stream = torch.cuda.Stream()
        self.graph = torch.cuda.CUDAGraph()

        def convert(tensor: Any) -> Any:
            is_image = tensor.dim() == 4
            return tensor.to(dtype, memory_format=torch.channels_last) if is_image else tensor

        def forward() -> Any:
            made = network(*map(convert, self.inputs))
            return (made[0] if isinstance(made, tuple) else made).float()

        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            for _ in range(3):
                forward()
        with torch.cuda.graph(self.graph, stream=self.stream):
            self.output = forward()
        self.result = torch.empty(self.output.shape, pin_memory=True)

    def start(self) -> None:
        with torch.cuda.stream(self.stream):
            for given, pinned, device in zip(self.given, self.pinned, self.inputs, strict=True):
                device.copy_(pinned.copy_(given), non_blocking=True)
            self.graph.replay()
            self.result.copy_(self.output, non_blocking=True)

    def finish(self) -> Any:
        self.stream.synchronize()
        return self.result.clone().numpy()


def lanes_for(name: str, inputs: Arrays, precision: str, count: int) -> list[Lane]:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision != "f32"
    dtype = torch.float16 if precision == "f16" else torch.float32
    network = copy.deepcopy(NETWORKS[name][0]())
    network.to("cuda", dtype, memory_format=torch.channels_last)
    with torch.no_grad():
        return [Lane(network, inputs, dtype) for _ in range(count)]


def rate_of(lanes: list[Lane], seconds: float) -> float:
    start = time.perf_counter()
    for lane in lanes:
        lane.start()
    count = len(lanes)
    while time.perf_counter() - start < seconds:
        lanes[count % len(lanes)].finish()
        lanes[count % len(lanes)].start()
        count += 1
    for lane in lanes:
        lane.finish()
    return count / (time.perf_counter() - start)
