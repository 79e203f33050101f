"""Reads a text aloud with a Piper voice. Each sentence is written while later ones are computed."""

import argparse
import json
import re
import sys
import time
import wave
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import stagewise
from models import folder_of
from numpy.typing import NDArray
from piper.phoneme_ids import phonemes_to_ids
from piper.phonemize_espeak import EspeakPhonemizer
from stagewise import Module

Array = NDArray[Any]

PORTS = {"input": "int64", "input_lengths": "int64", "scales": "float32"}
PAUSE_SECONDS = 0.2
SAMPLE = """Hello there. This voice is made one sentence at a time. You can listen to the first
while the others are still being worked out. Turning letters into sounds is one stage, and the
network is another. A third turns its numbers into samples. Every stage has its turn, and no core
has to wait."""


class Voice:
    def __init__(self, noise: float = 1) -> None:
        self.settings = json.loads((folder_of("piper") / "voice.json").read_text("utf-8"))
        self.rate = int(self.settings["audio"]["sample_rate"])
        usual = self.settings["inference"]
        self.scales = [
            noise * usual["noise_scale"],
            usual["length_scale"],
            noise * usual["noise_w"],
        ]
        self.phonemizer = EspeakPhonemizer()

    def spell(self, sentence: str) -> tuple[Array, Array, Array]:
        parts = self.phonemizer.phonemize(self.settings["espeak"]["voice"], sentence)
        sounds = [sound for part in parts for sound in [" ", *part]][1:]
        ids = phonemes_to_ids(sounds, self.settings["phoneme_id_map"])
        return np.array([ids]), np.array([len(ids)]), np.array(self.scales, np.float32)

    def sample(self, wave: Array) -> Array:
        samples = np.rint(wave.ravel().clip(-1, 1) * 32767).astype(np.int16)
        return np.pad(samples, (0, int(PAUSE_SECONDS * self.rate)))


def sentences_of(text: str) -> list[str]:
    parts = re.split(r"(?<=[.!?])\s+|\n\s*\n", text)
    return [" ".join(part.split()) for part in parts if re.search(r"\w", part)]


def make_pipeline(voice: Voice) -> stagewise.Pipeline:
    return (
        stagewise.Builder()
        .input("sentence")
        .add("spell", Module.function(voice.spell, {"sentence": str}, PORTS), sentence="sentence")
        .add(
            "say",
            Module.model(folder_of("piper") / "model.onnx"),
            {port: f"spell.{port}" for port in PORTS},
        )
        .add(
            "sample",
            Module.function(voice.sample, {"wave": "float32"}, {"samples": "int16"}),
            wave="say.output",
        )
        .output("samples", "sample.samples")
        .build()
    )


def speech(pipeline: stagewise.Pipeline, sentences: list[str]) -> Iterator[Array]:
    """The first sentence runs alone, and so has all the cores."""
    for part in (sentences[:1], sentences[1:]):
        for result in pipeline.map({"sentence": sentence} for sentence in part):
            yield result["samples"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, nargs="?", help="a file; by default, a sample")
    parser.add_argument(
        "-o", "--output", default="speech.wav", help="- for raw 16-bit samples, as for aplay"
    )
    given = parser.parse_args()
    sentences = sentences_of(given.text.read_text("utf-8-sig") if given.text else SAMPLE)
    voice, spoken = Voice(), 0.0

    with (
        make_pipeline(voice) as pipeline,
        nullcontext() if given.output == "-" else wave.open(given.output, "wb") as file,
    ):
        if file:
            file.setparams((1, 2, voice.rate, 0, "NONE", ""))
        start = time.perf_counter()
        for sentence, samples in zip(sentences, speech(pipeline, sentences), strict=True):
            if file:
                file.writeframes(samples.tobytes())
            else:
                sys.stdout.buffer.write(samples.tobytes())
                sys.stdout.flush()
            ready = time.perf_counter() - start
            print(
                f"ready at {ready:5.2f} s, heard from {spoken:5.2f} s: {sentence}", file=sys.stderr
            )
            spoken += len(samples) / voice.rate
    print(f"{spoken:.1f} s of speech at {voice.rate} Hz went to {given.output}", file=sys.stderr)


if __name__ == "__main__":
    main()
