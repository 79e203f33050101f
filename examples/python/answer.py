"""Answers questions from a folder of texts: one pipeline retrieves, reranks and generates."""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
import stagewise
from models import folder_of
from numpy.typing import NDArray
from stagewise import Module
from texts import passages_in
from workers import local_workers

Array = NDArray[Any]

PORTS = ("input_ids", "attention_mask", "token_type_ids")
RETRIEVED = 16
QUOTED = 3


def with_tokenizer(name: str, inputs: dict[str, str], **settings: object) -> stagewise.Builder:
    """A model called "model", behind its tokenizer."""
    folder = folder_of(name)
    words = Module.builtin("tokenize", tokenizer=folder / "tokenizer.json", **settings)
    builder = stagewise.Builder()
    for source in inputs.values():
        builder.input(source)
    return builder.add("words", words, inputs).add(
        "model", Module.model(folder / "model.onnx"), {port: f"words.{port}" for port in PORTS}
    )


def embedder() -> Module:
    return Module.pipeline(
        with_tokenizer("minilm", {"text": "text"}, max_length=256)
        .add(
            "mean",
            Module.builtin("pool", normalize=True),
            hidden_state="model.last_hidden_state",
            attention_mask="words.attention_mask",
        )
        .output("embedding", "mean.embedding")
    )


def reranker() -> Module:
    pairs = {"text": "question", "text_pair": "passages"}
    scorer = with_tokenizer("reranker", pairs, pairs=True, max_length=512)
    return Module.pipeline(scorer.output("scores", "model.logits"))


def make_builder(texts: Array, index: Array) -> stagewise.Builder:
    def retrieve(embedding: Array) -> Array:
        closest: Array = texts[np.argsort(-index @ embedding[0])[:RETRIEVED]]
        return closest

    def quote(question: Array, passages: Array, scores: Array) -> list[str]:
        best = "\n\n".join(passages[np.argsort(-scores[:, 0])[:QUOTED]])
        return [f"{best}\n\nUsing the text above, answer briefly: {question[0]}"]

    quoted = {"question": object, "passages": object, "scores": "float32"}
    writer = Module.builtin(
        "generate", model=folder_of("smollm2"), weights="q4", chat=True, max_tokens=100
    )
    return (
        stagewise.Builder()
        .input("question")
        .add("embed", embedder(), text="question")
        .add(
            "retrieve",
            Module.function(retrieve, {"embedding": "float32"}, {"passages": object}),
            embedding="embed.embedding",
        )
        .add("rerank", reranker(), question="question", passages="retrieve.passages")
        .add(
            "quote",
            Module.function(quote, quoted, {"prompt": object}),
            question="question",
            passages="retrieve.passages",
            scores="rerank.scores",
        )
        .add("write", writer, prompt="quote.prompt")
        .output("prompt", "quote.prompt")
        .output("answer", "write.text")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path, help="a folder with .txt, .md or .rst files")
    parser.add_argument("questions", nargs="*", help="by default, each line of standard input")
    parser.add_argument("--show-prompt", action="store_true")
    given = parser.parse_args()
    texts = np.array([passage.text for passage in passages_in(given.texts)], object)
    if len(texts) == 0:
        parser.error(f"there is no text in {given.texts}")
    questions = [question.strip() for question in given.questions or sys.stdin]

    with local_workers(2) as workers:
        with stagewise.load(embedder(), workers=list(workers)) as pipeline:
            batches = ({"text": texts[first : first + 8]} for first in range(0, len(texts), 8))
            index = np.concatenate([result["embedding"] for result in pipeline.map(batches)])
        with make_builder(texts, index).build(workers=list(workers)) as pipeline:
            results = pipeline.map({"question": [question]} for question in questions)
            for question, result in zip(questions, results, strict=True):
                asked = result["prompt"][0] if given.show_prompt else question
                print(f"\n{asked}\n  {result['answer'][0]}")


if __name__ == "__main__":
    main()
