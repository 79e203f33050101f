"""Finds the objects in photos with DETR, classifies each with ResNet, and draws both verdicts."""

import argparse
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import stagewise
from models import folder_of
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps
from stagewise import Module
from tqdm import tqdm

Array = NDArray[Any]

LONGER_SIDE = 640
LEAST_CHANCE = 0.9
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def normalised(picture: Image.Image) -> Array:
    return (
        ((np.asarray(picture, np.float32) / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None].copy()
    )


def decode(file: bytes) -> tuple[Array, Array]:
    """The photo, and the detector's input."""
    photo = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB")
    fitted = ImageOps.contain(photo, (LONGER_SIDE, LONGER_SIDE), Image.Resampling.BILINEAR)
    return np.asarray(photo), normalised(fitted)


def select(photo: Array, logits: Array, spans: Array) -> tuple[Array, Array]:
    """Boxes in pixels, and their classes. DETR's last class stands for no object."""
    chances = np.exp(logits[0] - logits[0].max(-1, keepdims=True))
    chances = (chances / chances.sum(-1, keepdims=True))[:, :-1]
    found = chances.max(-1) > LEAST_CHANCE
    centres, sizes = np.split(spans[0, found], 2, axis=1)
    corners = np.hstack([centres - sizes / 2, centres + sizes / 2]).clip(0, 1)
    return corners * np.array(2 * photo.shape[1::-1], np.float32), chances[found].argmax(-1)


def crops(photo: Array, boxes: Array) -> Iterator[Array]:
    picture = Image.fromarray(photo)
    for box in boxes:
        yield normalised(picture.resize((224, 224), Image.Resampling.BILINEAR, tuple(box.tolist())))


class Painter:
    def __init__(self) -> None:
        self.classes = (folder_of("detr") / "labels.txt").read_text("utf-8").splitlines()
        self.kinds = (folder_of("resnet") / "labels.txt").read_text("utf-8").splitlines()

    def __call__(self, photo: Array, boxes: Array, classes: Array, kinds: Array) -> bytes:
        picture = Image.fromarray(photo)
        pen, size = ImageDraw.Draw(picture), max(12, max(picture.size) // 40)
        for box, found, kind in zip(boxes.tolist(), classes, kinds, strict=True):
            pen.rectangle(box, outline="yellow", width=size // 6)
            words = f"{self.classes[found]}: {self.kinds[kind]}"
            place = (box[0] + size / 3, box[1] + size / 4)
            pen.text(place, words, "yellow", font_size=size, stroke_width=2, stroke_fill="black")
        file = io.BytesIO()
        picture.save(file, "JPEG", quality=90)
        return file.getvalue()


def make_pipeline(**options: Unpack[stagewise.Options]) -> stagewise.Pipeline:
    photo, boxes, classes = {"photo": "uint8"}, {"boxes": "float32"}, {"classes": "int64"}
    decoder = Module.function(decode, {"file": bytes}, photo | {"image": "float32"}, concurrency=2)
    selector = Module.function(
        select, photo | {"logits": "float32", "spans": "float32"}, boxes | classes
    )
    cropper = Module.fan_out(crops, photo | boxes, {"image": "float32"})
    chooser = Module.function(np.argmax, {"logits": "float32"}, {"kind": "int64"})
    painter = Module.function(
        Painter(), photo | boxes | classes | {"kinds": "int64"}, {"picture": bytes}
    )
    found = {"photo": "decode.photo", "boxes": "select.boxes"}
    return (
        stagewise.Builder()
        .input("file")
        .add("decode", decoder, file="file")
        .add("detect", Module.model(folder_of("detr") / "model.onnx"), image="decode.image")
        .add(
            "select",
            selector,
            photo="decode.photo",
            logits="detect.logits",
            spans="detect.pred_boxes",
        )
        .add("crop", cropper, found)
        # From here to the gather, each module runs once for each object.
        .add("classify", Module.model(folder_of("resnet") / "model.onnx"), image="crop.image")
        .add("choose", chooser, logits="classify.logits")
        .add("all", Module.gather({"kinds": ("int64", [])}), kinds="choose.kind")
        .add("paint", painter, found, classes="select.classes", kinds="all.kinds")
        .output("picture", "paint.picture")
        .output("boxes", "select.boxes")
        .output("kinds", "all.kinds")
        .build(**options)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder")
    parser.add_argument("-o", "--output", type=Path, default=Path("detected"), help="a folder")
    parser.add_argument("--workers", type=lambda text: text.split(","), help="HOST:PORT,...")
    parser.add_argument("--keys", type=Path, help="for workers on other machines")
    given = parser.parse_args()
    files = sorted(file for file in given.photos.glob("[!.]*") if file.is_file())
    if not files:
        parser.error(f"{given.photos} is no folder of photos")
    given.output.mkdir(parents=True, exist_ok=True)
    if given.output.samefile(given.photos):
        parser.error("the pictures need a folder of their own")

    failures = 0
    with make_pipeline(workers=given.workers, keys=given.keys) as pipeline:
        results = pipeline.map(
            ({"file": file.read_bytes()} for file in files), return_exceptions=True
        )
        for file, result in zip(tqdm(files, unit="photo"), results, strict=True):
            if isinstance(result, Exception):
                failures += 1
                tqdm.write(f"{file}: {result}", sys.stderr)
            else:
                (given.output / f"{file.name}.jpg").write_bytes(result["picture"])
                tqdm.write(f"{file}: {len(result['boxes'])} found")
    print(f"The pictures are in {given.output}")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
