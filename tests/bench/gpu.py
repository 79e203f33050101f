"""Checks the cuda backend against the cpu backend, and times it beside PyTorch."""

import argparse
import json
import sys
import tempfile
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import torch
from agreement import our_results, relative_error, share_of_tolerance
from gpu_peer import NETWORKS, lanes_for, rate_of
from PIL import Image
from rounds import Case, output_of, print_table

BATCHES = (1, 32)
PRECISIONS = ("f32", "tf32", "f16")
# Of the norm of a result, for formats of 11 significant bits.
MOST_ROUNDING = 0.02
LANES = 4

PHOTO_PIPELINE = """stagewise: 1
inputs: [photo]
modules:
  decode: {use: decode_image, inputs: {file: photo}}
  fit: {use: prepare_image, inputs: {image: decode.image}}
  classify: {model: model.onnx, batch: {size: 32}, inputs: {image: fit.tensor}}
  best: {use: top_k, inputs: {scores: classify.output}}
outputs: {classes: best.indices}
"""


def export(name: str, folder: Path) -> None:
    """With a free batch size, and a request of each size."""
    make_network, make_inputs = NETWORKS[name]
    (folder / "requests").mkdir(parents=True, exist_ok=True)
    for batch in BATCHES:
        np.savez(folder / "requests" / f"{batch}.npz", **make_inputs(batch))
    sample = make_inputs(2)
    torch.onnx.export(
        make_network(),
        tuple(map(torch.from_numpy, sample.values())),
        folder / "model.onnx",
        input_names=list(sample),
        output_names=["output"],
        dynamic_axes={port: {0: "batch"} for port in [*sample, "output"]},
        dynamo=False,
    )


@dataclass
class Bench:
    program: Path
    models: Path
    backend: str
    seconds: float
    rounds: int

    def flags(self, precision: str) -> list[str]:
        """With no cpu in the list, a model runs wholly on the device or not at all."""
        return ["--backend", self.backend, "--precision", precision]

    def our_rate(self, *arguments: object) -> float:
        command = [self.program, "bench", *arguments, "--json", "--seconds", self.seconds]
        return float(json.loads(output_of(command))["throughput"])

    def check(self, name: str) -> list[str]:
        folder = self.models / name
        expected = our_results([self.program], Case.of(folder))
        exact, *rounded = (
            our_results([self.program], Case.of(folder), self.flags(p)) for p in PRECISIONS
        )
        share = max(share_of_tolerance(exact[key], array) for key, array in expected.items())
        errors = [relative_error(results, expected) for results in rounded]
        if not (share <= 1 and all(error <= MOST_ROUNDING for error in errors)):
            sys.exit(f"{name} differs from the cpu backend: {share:.0%} of the tolerance, {errors}")
        return [name, f"{share:.1%}", *[f"{error:.2%}" for error in errors]]

    def race(self, name: str, batch: int, precision: str) -> list[str]:
        files = [self.models / name / "model.onnx", self.models / name / f"requests/{batch}.npz"]
        lanes = lanes_for(name, dict(np.load(files[1])), precision, LANES)
        cells = []
        for count in (1, LANES):
            ours = [*files, *self.flags(precision), "--in-flight", count]
            rounds = [
                (self.our_rate(*ours), rate_of(lanes[:count], self.seconds))
                for _ in range(self.rounds)
            ]
            our_best, their_best = np.max(rounds, axis=0)
            cells += [f"{our_best:.1f}", f"{their_best:.1f}", f"{our_best / their_best:.2f}"]
        return [f"{name}, batch {batch}, {precision}", *cells]

    def photo_rate(self) -> float:
        """From 640 x 480 JPEG files to classes, with all but the model on the CPU."""
        pipeline = self.models / "resnet50" / "photos.yaml"
        pipeline.write_text(PHOTO_PIPELINE)
        coarse = np.random.default_rng(0).integers(0, 256, (64, 60, 80, 3), np.uint8)
        with tempfile.TemporaryDirectory() as photos:
            for number, pixels in enumerate(coarse):
                Image.fromarray(pixels).resize((640, 480)).save(f"{photos}/{number}.jpg")
            return self.our_rate(pipeline, photos, *self.flags("f16"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, required=True)
    parser.add_argument("--models", type=Path, required=True, help="where they are exported to")
    parser.add_argument("--backend", default="cuda")
    parser.add_argument("--seconds", type=float, default=1, help="for each side in each round")
    parser.add_argument("--rounds", type=int, default=3)
    bench = Bench(**vars(parser.parse_args()))
    for name in NETWORKS:
        if not (bench.models / name / "model.onnx").exists():
            export(name, bench.models / name)
    print(output_of([bench.program, "backends"]))
    header = ["Against the cpu backend", "f32, of the tolerance", "Error in tf32", "Error in f16"]
    print_table(header, [bench.check(name) for name in NETWORKS])
    print(f"\nJPEG files to classes, ResNet-50 in f16: {bench.photo_rate():.1f} a second")
    sides = ["Stagewise", f"PyTorch {torch.__version__}", "Ratio"]
    print_table(
        ["Requests a second", *[f"{s}, {n} in flight" for n, s in product((1, LANES), sides)]],
        [bench.race(*case) for case in product(NETWORKS, BATCHES, PRECISIONS)],
    )


if __name__ == "__main__":
    main()
