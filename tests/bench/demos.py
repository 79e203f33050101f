"""Times `map` beside the C++ program, and each demo beside the best loop over ONNX Runtime."""

import argparse
import io
import itertools
import json
import re
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path
from typing import Any

import detect
import numpy as np
import search
import skimage.data
import speak
import stagewise
from agreement import share_of_tolerance
from models import folder_of
from PIL import Image
from race import loops, race
from rounds import Command, output_of, print_table
from texts import passages_in

# For a difference smaller than the drift between rounds.
PAIRED_ROUNDS = 41


def row(name: str, count: int, ours: float, theirs: float, are_equal: bool) -> list[str]:
    if not are_equal:
        sys.exit(f"{name}: the results differ")
    return [name, f"{count / ours:.1f}", f"{count / theirs:.1f}", f"{theirs / ours:.2f}"]


def file_of(name: str) -> Path:
    return Path(folder_of(name), "model.onnx")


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
    labels = (folder_of("resnet") / "labels.txt").read_text().splitlines()

    def classify(session: Any, file: Path) -> str:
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
        (_, *theirs), (_, expected, _) = race(
            lambda: printed.append(output_of(command)), *loops(classify, files, file_of("resnet"))
        )
    # The program's own time leaves out its loading, as the loop's does.
    ours = min(float(re.findall(r"photos in (\S+) s", text)[0]) for text in printed)
    found = re.findall(r"\t([^\t]*) \(\d+%\)", printed[0])
    return [row("Classify, photos", len(files), ours, min(theirs), found == expected)]


def detecting() -> list[list[str]]:
    paint = detect.Painter()

    def plain(detector: Any, classifier: Any, file: bytes) -> dict[str, Any]:
        photo, image = detect.decode(file)
        boxes, classes = detect.select(photo, *detector.run(None, {"image": image}))
        logits = [classifier.run(None, {"image": crop})[0] for crop in detect.crops(photo, boxes)]
        kinds = np.array([np.argmax(one) for one in logits], np.int64)
        return {"boxes": boxes, "kinds": kinds, "picture": paint(photo, boxes, classes, kinds)}

    files = 2 * photos()
    with detect.make_pipeline() as pipeline:
        (ours, *theirs), results = race(
            lambda: list(pipeline.map({"file": file} for file in files)),
            *loops(plain, files, file_of("detr"), file_of("resnet")),
        )
    pairs = itertools.product(zip(*results[:2], strict=True), ("boxes", "kinds"))
    are_equal = all(share_of_tolerance(one[key], other[key]) <= 1 for (one, other), key in pairs)
    return [row("Detect, crop and classify, photos", len(files), ours, min(theirs), are_equal)]


def searching() -> list[list[str]]:
    tokenizer = search.load_tokenizer()
    tokenizer.enable_padding()
    texts = [passage.text for passage in passages_in(Path(__file__).parents[2] / "docs")]

    def plain(session: Any, batch: list[str]) -> list[Any]:
        fields = [
            [one.ids, one.attention_mask, one.type_ids] for one in tokenizer.encode_batch(batch)
        ]
        inputs = dict(zip(search.PORTS, np.array(fields).swapaxes(0, 1), strict=True))
        rows = zip(session.run(None, inputs)[0], inputs["attention_mask"], strict=True)
        return [search.pool(states[None, : mask.sum()]) for states, mask in rows]

    peers = []
    for size in (1, 8, 32):
        batches = [texts[start : start + size] for start in range(0, len(texts), size)]
        peers += loops(plain, batches, file_of("minilm"))
    with search.make_pipeline() as pipeline:
        (ours, *theirs), (found, expected, *_) = race(
            lambda: [
                result["meaning"] for result in pipeline.map({"text": text} for text in texts)
            ],
            *peers,
        )
    are_equal = max(map(share_of_tolerance, found, itertools.chain(*expected))) <= 1
    return [row("Search, passages", len(texts), ours, min(theirs), are_equal)]


def speaking() -> list[list[str]]:
    voice = speak.Voice(noise=0)
    sentences = 2 * speak.sentences_of(speak.SAMPLE)

    # The speller is not safe for threads.
    lock = threading.Lock()

    def plain(session: Any, text: str) -> Any:
        with lock:
            request = dict(zip(speak.PORTS, voice.spell(text), strict=True))
        return voice.sample(session.run(None, request)[0])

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
            peers = loops(plain, sentences[:count], file_of("piper"))
            (ours, *theirs), results = race(partial(piped, count), *peers)
            are_equal = all(map(are_alike, *results[:2]))
            rows.append(row(f"Speak, {name}", count, ours, min(theirs), are_equal))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the build's bin folder")
    parser.add_argument("model", type=Path, help="a folder with model.onnx and requests/")
    given = parser.parse_args()
    print(map_share(given.programs, given.model))
    rows = [*classifying(given.programs), *detecting(), *searching(), *speaking()]
    print_table(["A second", "Stagewise", "ONNX Runtime", "Ratio"], rows)


if __name__ == "__main__":
    main()
