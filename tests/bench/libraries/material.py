"""The models and inputs of the libraries, made once so that both sides read the same files."""

import shutil
from pathlib import Path

import numpy as np

SENTENCES = [
    "The ferry leaves the harbour at seven, whatever the weather.",
    "Invoice 20418 is due on the third of March.",
    "Each stage hands its results to the next one.",
    "A kettle takes four minutes to boil two litres of water.",
]
SPOKEN = ["Alexa.", SENTENCES[0], "Hey Jarvis.", SENTENCES[2], "Hey Mycroft.", SENTENCES[3]]
SAMPLE_RATE = 16_000

_PIPER = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_ENCODER = ["config.json", "special_tokens_map.json", "tokenizer.json", "tokenizer_config.json"]
_DOWNLOADS = {
    "piper.onnx": ("rhasspy/piper-voices", _PIPER),
    "piper.onnx.json": ("rhasspy/piper-voices", f"{_PIPER}.json"),
    "kokoro.onnx": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
} | {
    f"encoder/{file}": ("Xenova/all-MiniLM-L6-v2", file) for file in [*_ENCODER, "onnx/model.onnx"]
}


def _draw_page(file: Path) -> None:
    from PIL import Image, ImageDraw, ImageFont

    page = Image.new("RGB", (960, 400), "white")
    for row, sentence in enumerate(SENTENCES):
        font = ImageFont.load_default(28)
        ImageDraw.Draw(page).text((30, 40 + 85 * row), sentence, "black", font)
    page.save(file)


def _record_speech(folder: Path) -> None:
    """Wake words and sentences by Piper, with pauses between them."""
    from piper import PiperVoice, SynthesisConfig
    from scipy.signal import resample_poly

    voice = PiperVoice.load(folder / "piper.onnx")
    pause = np.zeros(SAMPLE_RATE * 5 // 2, np.float32)
    parts = [pause]
    for text in SPOKEN:
        for chunk in voice.synthesize(text, SynthesisConfig(noise_scale=0, noise_w_scale=0)):
            parts += [resample_poly(chunk.audio_float_array, SAMPLE_RATE, chunk.sample_rate), pause]
    np.save(folder / "speech.npy", 0.7 * np.concatenate(parts).astype(np.float32))


def prepare(folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    if (folder / "speech.npy").exists():
        return
    for name, source in _DOWNLOADS.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(hf_hub_download(*source), folder / name)
    # A seeded style vector stands in for Kokoro's voices, which are published apart from it. Most
    # seeds give a roar on either runtime, and of ten this one is closest to the level of speech.
    style = np.random.default_rng(8).normal(0, 0.15, (1, 1, 256)).astype(np.float32)
    np.savez(folder / "voices.npz", seeded=np.repeat(style, 510, axis=0))
    _draw_page(folder / "page.png")
    _record_speech(folder)
