"""Compares a language model's greedy tokens and its perplexity with the peers'."""

import json
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from rounds import output_of, print_table
from tokenizers import Tokenizer

PROMPTS = ("The capital of France is", "def fibonacci(n):", "It was a dark and stormy night")
NEAR_TIE = 1e-3
# As llama-perplexity has it: the text is cut into chunks, whose second halves are scored.
CHUNK = 512
CHUNKS = 40


class Reference:
    """ONNX Runtime on one of GenAI's folders."""

    def __init__(self, folder: Path) -> None:
        self.session = onnxruntime.InferenceSession(folder / "model.onnx")
        sizes = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
        empty = np.zeros((1, sizes["num_key_value_heads"], 0, sizes["head_size"]), np.float32)
        names = [port.name for port in self.session.get_inputs()]
        self.past = {name: empty for name in names if name.startswith("past")}

    def logits(self, ids: list[int]) -> NDArray[Any]:
        tokens = np.array([ids])
        inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), **self.past}
        return np.asarray(self.session.run(["logits"], inputs)[0][0], np.float64)

    def logprobs(self, ids: list[int]) -> NDArray[Any]:
        logits = self.logits(ids)[:-1]
        logits -= logits.max(1, keepdims=True)
        return np.asarray(logits[range(len(logits)), ids[1:]] - np.log(np.exp(logits).sum(1)))


def compare_greedy(program: Path, model: Path) -> None:
    """Each token must be the reference's likeliest after the tokens before it."""
    flags = ["--json", "--max-tokens", 128, "--ignore-eos"]
    lines = output_of([program, "generate", model / "fp32", *PROMPTS, *flags]).splitlines()
    reference = Reference(model / "fp32")
    shortfalls: list[float] = []
    for line in map(json.loads, lines):
        logits = reference.logits(line["prompt_ids"] + line["ids"])[
            len(line["prompt_ids"]) - 1 : -1
        ]
        shortfalls += list(logits.max(1) - logits[range(len(logits)), line["ids"]])
    equal, wrong = shortfalls.count(0), sum(gap > NEAR_TIE for gap in shortfalls)
    print(f"\nIn float32, {equal} of {len(shortfalls)} greedy tokens are ONNX Runtime's.")
    print(f"{wrong} of the others are more than a near tie from it.")


def perplexity_of(logprobs: Any) -> float:
    return float(np.exp(-np.asarray(logprobs)[:, CHUNK // 2 :].mean()))


def compare_perplexity(helper: Path, llama: Path, model: Path) -> None:
    files = sorted(Path("/usr/share/common-licenses").iterdir())
    text = "".join(file.read_text() for file in files if not file.is_symlink())
    ids = Tokenizer.from_file(str(model / "hf/tokenizer.json")).encode(text).ids
    chunks = np.reshape(ids[: CHUNKS * CHUNK], (CHUNKS, CHUNK)).tolist()

    def ours(folder: str, weights: str) -> float:
        command = [str(helper), "score", str(model / folder), weights]
        scores = subprocess.check_output(command, input=json.dumps(chunks), text=True)
        return perplexity_of(json.loads(scores))

    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        command = [
            llama,
            "-m",
            model / "q4_0.gguf",
            "-f",
            file.name,
            "-c",
            CHUNK,
            "--chunks",
            CHUNKS,
        ]
        log = subprocess.check_output(list(map(str, command)), stderr=subprocess.STDOUT, text=True)
    reference = Reference(model / "int4")
    pairs = {
        "GenAI's file, against ONNX Runtime": (
            ours("int4", "stored"),
            perplexity_of([reference.logprobs(chunk) for chunk in chunks]),
        ),
        "Safetensors, against llama.cpp's Q4_0": (
            ours("hf", "q4"),
            float(re.findall(r"PPL = ([0-9.]+)", log)[-1]),
        ),
    }
    rows = [[name, f"{a:.3f}", f"{b:.3f}", f"{a / b - 1:+.1%}"] for name, (a, b) in pairs.items()]
    print_table([f"Perplexity of {model.name}", "Stagewise", "Peer", "Difference"], rows)
