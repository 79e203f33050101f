"""The demos as users run them, on tiny models whose answers are known."""

import json
import os
import string
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import pytest
import stagewise
from PIL import Image
from sketches import LANGUAGE_MODEL, model, port
from tokenizers import Tokenizer, models, pre_tokenizers

DEMOS = Path(__file__).parents[3] / "examples" / "python"


@pytest.fixture
def place(tmp_path):
    def put(name, data):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)

    return put


@pytest.fixture
def demo(tmp_path):
    def run(name, *words):
        command = [sys.executable, "-B", DEMOS / f"{name}.py", *words]
        environment = os.environ | {"STAGEWISE_DEMO_MODELS": str(tmp_path), "HF_HUB_OFFLINE": "1"}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


def detector():
    """Finds the left half of a picture that has red in it, and nothing in any other."""
    nodes = [
        ("ReduceMax", "image plane", "peaks", {"keepdims": 0}),
        ("MatMul", "peaks redness", "scores"),
        ("Reshape", "scores shape", "logits"),
        ("Identity", "half", "pred_boxes"),
    ]
    return model(
        nodes,
        [port("image", shape=[1, 3, "height", "width"])],
        [port("logits"), port("pred_boxes")],
        plane=[2, 3],
        redness=np.float32([[9, 0], [0, 0], [0, 0]]),
        shape=[1, 1, 2],
        half=np.float32([[[0.25, 0.5, 0.5, 1]]]),
    )


@pytest.mark.parametrize("is_remote", [False, True])
def test_detecting_draws_what_was_found_and_goes_on_after_a_bad_file(
    demo, place, tmp_path, start_worker, is_remote
):
    colours = [("ReduceMean", "image plane", "logits", {"keepdims": 0})]
    place("detr/model.onnx", detector())
    place("detr/labels.txt", "thing\n")
    place("resnet/model.onnx", model(colours, [port("image")], [port("logits")], plane=[2, 3]))
    place("resnet/labels.txt", "red\ngreen\nblue\n")
    place("photos/broken.jpg", "no picture")
    for colour in ("red", "blue"):
        Image.new("RGB", (400, 200), colour).save(tmp_path / "photos" / f"{colour}.png")
    workers = ["--workers", f"{start_worker()[1]},{start_worker()[1]}"] if is_remote else []

    ended = demo("detect", "photos", *workers)

    assert ended.returncode == 1
    assert "broken.jpg: cannot identify image" in ended.stderr
    assert "blue.png: 0 found\nphotos/red.png: 1 found" in ended.stdout
    green = np.asarray(Image.open(tmp_path / "detected" / "red.png.jpg"))[100, :, 1]
    assert np.flatnonzero(green > 128).tolist() == [0, 1, 199, 200]


def test_searching_names_the_paragraph_with_the_words_of_the_question(demo, place):
    words = ["?", "cats", "purr", "dogs", "bark", "loudly"]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    names = ("input_ids", "attention_mask", "token_type_ids")
    one_hot = model(
        [("Gather", "table input_ids", "last_hidden_state")],
        [port(name, "int64", ["batch", "tokens"]) for name in names],
        [port("last_hidden_state", shape=["batch", "tokens", len(words)])],
        table=np.eye(len(words), dtype=np.float32),
    )
    place("minilm/model.onnx", one_hot)
    place("minilm/tokenizer.json", tokenizer.to_str())
    place("texts/a.txt", "cats purr\r\n\r\ndogs bark\r\nloudly\r\n".encode("utf-16"))
    place("texts/b.md", "\ufeffcats\n")

    ended = demo("search", "texts", "dogs bark loudly", "cats", "--top", "1")

    assert ended.returncode == 0, ended.stderr
    assert "1.00  texts/a.txt:3\n        dogs bark loudly\n" in ended.stdout
    assert "1.00  texts/b.md:1\n        cats\n" in ended.stdout


def test_speaking_writes_each_sentence_and_a_pause_in_order(demo, place, tmp_path):
    """The voice is one sample for each sentence, which grows with its length."""
    lengths = model(
        [("Cast", "input_lengths", "length", {"to": 1}), ("Mul", "length step", "output")],
        [port("input", "int64"), port("input_lengths", "int64"), port("scales")],
        [port("output")],
        step=np.float32(0.001),
    )
    settings = {
        "audio": {"sample_rate": 10},
        "espeak": {"voice": "en-us"},
        "inference": {"noise_scale": 0, "length_scale": 1, "noise_w": 0},
        "phoneme_id_map": {sign: [1] for sign in "_^$ " + string.ascii_lowercase},
    }
    place("piper/model.onnx", lengths)
    place("piper/voice.json", json.dumps(settings))
    place("text.txt", "Pop pop. Pop pop pop pop! Pop.")

    ended = demo("speak", "text.txt")

    assert ended.returncode == 0, ended.stderr
    with wave.open(str(tmp_path / "speech.wav")) as file:
        samples = np.frombuffer(file.readframes(99), np.int16).reshape(3, 3)
    assert samples[1, 0] > samples[0, 0] > samples[2, 0] > 0
    assert not samples[:, 1:].any()


def test_generating_goes_on_when_a_worker_is_killed(demo):
    ended = demo("generate", "--model", LANGUAGE_MODEL, "--max-tokens", "1500")

    assert ended.returncode == 0, ended.stderr
    assert "tokens equal those of a run with no loss" in ended.stdout
    assert ended.stderr.count("is lost") <= 1  # A tiny model may be done before it notices.


def test_answering_quotes_the_passage_that_the_reranker_likes_best(demo, place, tmp_path):
    """The reranker counts the word "loudly"."""
    words = ["?", "cats", "purr", "dogs", "bark", "loudly"]
    tokenizer = Tokenizer(models.WordPiece({w: n for n, w in enumerate(words)}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    names = ("input_ids", "attention_mask", "token_type_ids")
    inputs = [port(name, "int64", ["batch", "tokens"]) for name in names]
    table = np.eye(len(words), dtype=np.float32)
    embed = [("Gather", "table input_ids", "last_hidden_state")]
    count = [("Gather", "table input_ids", "hits"), ("ReduceSum", "hits axes", "logits")]
    place("minilm/model.onnx", model(embed, inputs, [port("last_hidden_state")], table=table))
    place("reranker/model.onnx", model(count, inputs, [port("logits")], table=table[5], axes=[1]))
    for name in ("minilm", "reranker"):
        place(f"{name}/tokenizer.json", tokenizer.to_str())
    (tmp_path / "smollm2").symlink_to(LANGUAGE_MODEL)
    place("texts/a.txt", "dogs bark\n\ndogs bark loudly\n")

    ended = demo("answer", "texts", "dogs", "--show-prompt")

    assert ended.returncode == 0, ended.stderr
    prompt = "dogs bark loudly\n\ndogs bark\n\nUsing the text above, answer briefly: dogs"
    with stagewise.LanguageModel(LANGUAGE_MODEL, weights="q4") as writer:
        answer = writer.generate([{"role": "user", "content": prompt}], max_tokens=100).text
    assert ended.stdout == f"\n{prompt}\n  {answer}\n".replace("\r\n", "\n").replace("\r", "\n")
