"""What each library is asked to do, through its own interface and with its code unchanged.

A task loads its models, and returns the call to time. That gives named arrays to compare.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from material import SENTENCES

Results = dict[str, Any]
Call = Callable[[], Results]


def rapidocr_task(folder: Path) -> Call:
    import rapidocr

    models = Path(rapidocr.__file__).with_name("models")
    # With their paths given, it does not look for newer ones.
    paths = {
        f"{part}.model_path": str(min(models.glob(f"*_{part.lower()}_*.onnx")))
        for part in ("Det", "Cls", "Rec")
    }
    reader = rapidocr.RapidOCR(params=paths | {"Global.log_level": "error"})

    def call() -> Results:
        page = reader(folder / "page.png")
        assert len(page.txts) >= len(SENTENCES)
        return {"texts": page.txts, "boxes": page.boxes, "scores": page.scores}

    return call


def fastembed_task(folder: Path) -> Call:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    model = TextEmbedding(
        name, cache_dir=str(folder / "fastembed"), specific_model_path=str(folder / "encoder")
    )
    texts = [" ".join((SENTENCES * 2)[first % 4 :][: 1 + first % 5]) for first in range(32)]
    return lambda: {"vectors": list(model.embed(texts))}


def magika_task(folder: Path) -> Call:
    from magika import Magika

    checkout = Path(__file__).parents[3]
    files = [*sorted(checkout.glob("docs/*")), *sorted(checkout.glob("examples/*/*.*"))]
    magika = Magika()

    def call() -> Results:
        results = magika.identify_paths(files)
        return {
            "labels": [str(result.output.label) for result in results],
            "scores": [result.score for result in results],
        }

    return call


def kokoro_task(folder: Path) -> Call:
    from kokoro_onnx import Kokoro

    kokoro = Kokoro(str(folder / "kokoro.onnx"), str(folder / "voices.npz"))
    return lambda: {"waveform": kokoro.create(SENTENCES[0], "seeded", trim=False)[0]}


def piper_task(folder: Path) -> Call:
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(folder / "piper.onnx")
    # Each runtime draws its own noise, so only speech without any can be compared.
    config = SynthesisConfig(noise_scale=0, noise_w_scale=0)

    def call() -> Results:
        chunks = voice.synthesize(" ".join(SENTENCES[:2]), config)
        return {"samples": np.concatenate([chunk.audio_float_array for chunk in chunks])}

    return call


def vad_task(folder: Path) -> Call:
    from faster_whisper.vad import get_speech_timestamps, get_vad_model

    speech = np.load(folder / "speech.npy")
    speech = speech[: len(speech) // 512 * 512]
    chances = get_vad_model()(speech.copy())

    def call() -> Results:
        spans = [(span["start"], span["end"]) for span in get_speech_timestamps(speech)]
        assert len(spans) > 1
        return {"spans": spans, "chances": chances}

    return call


def openwakeword_task(folder: Path) -> Call:
    from openwakeword.model import Model

    samples = (np.load(folder / "speech.npy") * 32767).astype(np.int16)
    frames = samples[: len(samples) // 1280 * 1280].reshape(-1, 1280)
    np.random.seed(0)
    # With a threshold, every frame also goes through its detector of speech.
    model = Model(vad_threshold=0.1)

    def call() -> Results:
        scores = np.array([list(model.predict(frame).values()) for frame in frames], np.float32)
        assert scores.max() > 0.5
        return {"scores": scores}

    return call


# By the name of the library's distribution.
TASKS: dict[str, Callable[[Path], Call]] = {
    "rapidocr": rapidocr_task,
    "fastembed": fastembed_task,
    "magika": magika_task,
    "kokoro-onnx": kokoro_task,
    "piper-tts": piper_task,
    "faster-whisper": vad_task,
    "openwakeword": openwakeword_task,
}
