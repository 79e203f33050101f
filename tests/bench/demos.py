"""Times `map` beside the C++ program, and each demo beside a plain loop over ONNX Runtime."""

import argparse
import io
import itertools
import json
import re
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import detect
import numpy as np
import onnxruntime
import search
import skimage.data
import speak
import stagewise
from agreement import share_of_tolerance
from rounds import Command, output_of, print_table
from models import folder_of
from PIL import Image

ROUNDS = 5
# For a difference smaller than the drift between rounds.
PAIRED_ROUNDS = 41
Side = Callable[[], Any]


def race(*sides: Side) -> tuple[list[float], list[Any]]:
    """Each side's best seconds over alternating rounds, and its result."""
    best, results = [np.inf] * len(sides), [None] * len(sides)
    for _, (place, side) in itertools.product(range(ROUNDS), enumerate(sides)):
        start = time.perf_counter()
        results[place] = side()
        best[place] = min(best[place], time.perf_counter() - start)
    return best, results


def row(name: str, count: int, ours: float, theirs: float, are_equal: bool) -> list[str]:
    if not are_equal:
        sys.exit(f"{name}: the results differ")
    return [name, f"{count / ours:.1f}", f"{count / theirs:.1f}", f"{theirs / ours:.2f}"]


def session_of(name: str) -> Any:
    return onnxruntime.InferenceSession(folder_of(name) / "model.onnx")


def photos() -> list[bytes]:
    """scikit-image's samples, as JPEG files."""
    data = skimage.data
    files = []
    for pixels in (data.astronaut(), data.chelsea(), data.coffee(), data.stereo_motorcycle()[0]):
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "JPEG", quality=90)
        files.append(file.getvalue())
    return files


def map_share(programs: Path, folder: Path) -> str:
    files = [folder / "model.onnx", folder / "requests" / "00.npz"]
    request = dict(np.load(files[1]))
    shares = []
    with stagewise.load(files[0]) as pipeline:
        for _ in range(PAIRED_ROUNDS):
            printed = output_of([programs / "stagewise", "bench", *files, "--json", "--seconds", 1])
            native = json.loads(printed)["throughput"]
            start = time.perf_counter()
            count = sum(1 for _ in pipeline.map(itertools.repeat(request, int(native))))
            shares.append(count / (time.perf_counter() - start) / native)
    low, median, high = np.percentile(shares, [25, 50, 75])
    return (
        f"map on {folder.name}: {median:.1%} of C++; the middle half gave {low:.1%} to {high:.1%}"
    )


def classifying(programs: Path) -> list[list[str]]:
    session = session_of("resnet")
    labels = (folder_of("resnet") / "labels.txt").read_text().splitlines()

    def classify(file: Path) -> str:
        photo = Image.open(file).convert("RGB")
        side = min(photo.size) * 0.875
        left, top = (photo.width - side) / 2, (photo.height - side) / 2
        fitted = photo.resize(
            (224, 224), Image.Resampling.BILINEAR, (left, top, left + side, top + side)
        )
        return labels[int(np.argmax(session.run(None, {"image": detect.normalised(fitted)})[0]))]

    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name, "photos")).mkdir()
        files = [folder / f"{number:02}.jpg" for number in range(48)]
        for file, photo in zip(files, itertools.cycle(photos())):
            file.write_bytes(photo)
        command: Command = [
            programs / "classify_photos",
            folder_of("resnet"),
            folder,
            Path(name, "page.html"),
        ]
        printed: list[str] = []
        (_, theirs), (_, expected) = race(
            lambda: printed.append(output_of(command)), lambda: list(map(classify, files))
        )
    # The program's own time leaves out its loading, as the loop's does.
    ours = min(float(re.findall(r"photos in (\S+) s", text)[0]) for text in printed)
    found = re.findall(r"\t([^\t]*) \(\d+%\)", printed[0])
    return [row("Classify, photos", len(files), ours, theirs, found == expected)]


def detecting() -> list[list[str]]:
    detector, classifier, paint = session_of("detr"), session_of("resnet"), detect.Painter()

    def plain(file: bytes) -> dict[str, Any]:
        photo, image = detect.decode(file)
        boxes, classes = detect.select(photo, *detector.run(None, {"image": image}))
        logits = [classifier.run(None, {"image": crop})[0] for crop in detect.crops(photo, boxes)]
        kinds = np.array([np.argmax(one) for one in logits], np.int64)
        return {"boxes": boxes, "kinds": kinds, "picture": paint(photo, boxes, classes, kinds)}

    files = 2 * photos()
    with detect.make_pipeline() as pipeline:
        (ours, theirs), results = race(
            lambda: list(pipeline.map({"file": file} for file in files)),
            lambda: list(map(plain, files)),
        )
    pairs = itertools.product(zip(*results, strict=True), ("boxes", "kinds"))
    are_equal = all(share_of_tolerance(one[key], other[key]) <= 1 for (one, other), key in pairs)
    return [row("Detect, crop and classify, photos", len(files), ours, theirs, are_equal)]


def searching() -> list[list[str]]:
    session, tokenizer = session_of("minilm"), search.load_tokenizer()
    tokenizer.enable_padding()
    texts = [passage.text for passage in search.passages_in(Path(__file__).parents[2] / "docs")]

    def plain(batch: int) -> list[Any]:
        meanings = []
        for start in range(0, len(texts), batch):
            encodings = tokenizer.encode_batch(texts[start : start + batch])
            fields = [[one.ids, one.attention_mask, one.type_ids] for one in encodings]
            inputs = dict(zip(search.PORTS, np.array(fields).swapaxes(0, 1), strict=True))
            for states, mask in zip(
                session.run(None, inputs)[0], inputs["attention_mask"], strict=True
            ):
                meanings.append(search.pool(states[None, : mask.sum()]))
        return meanings

    with search.make_pipeline() as pipeline:
        (ours, *theirs), (found, expected, *_) = race(
            lambda: [
                result["meaning"] for result in pipeline.map({"text": text} for text in texts)
            ],
            *[partial(plain, batch) for batch in (1, 8, 32)],
        )
    are_equal = max(map(share_of_tolerance, found, expected)) <= 1
    return [row("Search, passages", len(texts), ours, min(theirs), are_equal)]


def speaking() -> list[list[str]]:
    session, voice = session_of("piper"), speak.Voice(noise=0)
    sentences = 2 * speak.sentences_of(speak.SAMPLE)

    def plain(count: int) -> list[Any]:
        requests = (
            dict(zip(speak.PORTS, voice.spell(text), strict=True)) for text in sentences[:count]
        )
        return [voice.sample(session.run(None, request)[0]) for request in requests]

    def are_alike(ours: Any, theirs: Any) -> bool:
        """The tolerance of the floats, and one step for their rounding."""
        bound = 1 + 1e-3 * np.abs(theirs) + 1e-4 * np.abs(theirs).max()
        return bool(
            ours.shape == theirs.shape and np.all(np.abs(ours.astype(int) - theirs) <= bound)
        )

    rows = []
    with speak.make_pipeline(voice) as pipeline:

        def piped(count: int) -> list[Any]:
            return list(itertools.islice(speak.speech(pipeline, sentences), count))

        for name, count in (("sentences", len(sentences)), ("first sentences", 1)):
            (ours, theirs), results = race(partial(piped, count), partial(plain, count))
            rows.append(row(f"Speak, {name}", count, ours, theirs, all(map(are_alike, *results))))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the build's bin folder")
    parser.add_argument("model", type=Path, help="a folder with model.onnx and requests/")
    given = parser.parse_args()
    onnxruntime.disable_telemetry_events()
    print(map_share(given.programs, given.model))
    rows = [*classifying(given.programs), *detecting(), *searching(), *speaking()]
    print_table(["A second", "Stagewise", "ONNX Runtime in a loop", "Ratio"], rows)


if __name__ == "__main__":
    main()
