"""Finds the paragraphs in a folder of text files that come closest in meaning to a question.

It needs tokenizers below 1.0, as transformers does.
"""

import argparse
import sys
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
import stagewise
from models import folder_of
from numpy.typing import NDArray
from stagewise import Module
from texts import passages_in
from tokenizers import Tokenizer
from tqdm import tqdm

Array = NDArray[Any]

PORTS = ("input_ids", "attention_mask", "token_type_ids")
MOST_TOKENS = 256


def load_tokenizer() -> Any:
    tokenizer = Tokenizer.from_file(str(folder_of("minilm") / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MOST_TOKENS)
    return tokenizer


def pool(states: Array) -> Array:
    """The mean over the tokens, at length 1."""
    mean: Array = states[0].mean(0)
    return mean / float(np.linalg.norm(mean))


def make_pipeline(batch_size: int = 4) -> stagewise.Pipeline:
    tokenizer = load_tokenizer()

    def tokenise(text: str) -> tuple[Array, Array, Array]:
        ids = np.array([tokenizer.encode(text).ids])
        return ids, np.ones_like(ids), np.zeros_like(ids)

    encoder = Module.model(
        folder_of("minilm") / "model.onnx",
        batch={
            "size": batch_size,
            "inputs": {port: {"padding": 0} for port in PORTS},
            "outputs": {"last_hidden_state": {"padded_like": "input_ids"}},
        },
    )
    return (
        stagewise.Builder()
        .input("text")
        .add(
            "tokenise",
            Module.function(tokenise, {"text": str}, dict.fromkeys(PORTS, "int64")),
            text="text",
        )
        .add("encode", encoder, {port: f"tokenise.{port}" for port in PORTS})
        .add(
            "pool",
            Module.function(pool, {"states": "float32"}, {"meaning": "float32"}),
            states="encode.last_hidden_state",
        )
        .output("meaning", "pool.meaning")
        .build()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path, help="a folder with .txt, .md or .rst files")
    parser.add_argument("questions", nargs="*", help="by default, each line of standard input")
    parser.add_argument("--top", type=int, default=3)
    given = parser.parse_args()
    passages = passages_in(given.texts)
    if not passages:
        parser.error(f"there is no text in {given.texts}")

    with make_pipeline() as pipeline:
        results = pipeline.map({"text": passage.text} for passage in passages)
        index = np.stack([result["meaning"] for result in tqdm(results, total=len(passages))])
        for question in given.questions or sys.stdin:
            closeness = index @ pipeline.run({"text": question})["meaning"]
            print(f"\n{question.strip()}")
            for place in np.argsort(-closeness)[: given.top]:
                file, line, text = passages[place]
                print(f"  {closeness[place]:.2f}  {file}:{line}")
                print(f"        {textwrap.shorten(text, 200)}")


if __name__ == "__main__":
    main()
