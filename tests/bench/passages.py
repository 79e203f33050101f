"""Times MiniLM on passages of unequal lengths, with and without batches, beside ONNX Runtime."""

import re
import sys
from contextlib import ExitStack
from functools import partial
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import search
import stagewise
from agreement import share_of_tolerance
from models import folder_of
from race import loops, race
from rounds import print_table

COUNT = 2000
OUR_BATCHES = (1, 8, 32)
THEIR_BATCHES = (1, 8, 32)
MODEL = folder_of("minilm") / "model.onnx"


def token_lists() -> list[list[int]]:
    """Paragraphs of Python's language reference, in their order there."""
    paragraphs = dict.fromkeys(re.split(r"\n\s*\n", "\n\n".join(topics.values())))
    texts = [text for text in paragraphs if text.strip()][:COUNT]
    return [encoding.ids for encoding in search.load_tokenizer().encode_batch(texts)]


def request_of(passages: list[list[int]]) -> dict[str, Any]:
    ids = np.zeros((len(passages), max(map(len, passages))), np.int64)
    for row, passage in zip(ids, passages, strict=True):
        row[: len(passage)] = passage
    fields = (ids, (ids != 0).astype(np.int64), np.zeros_like(ids))
    return dict(zip(search.PORTS, fields, strict=True))


def pipeline_of(size: int) -> stagewise.Pipeline:
    batch: Any = {
        "size": size,
        "inputs": {port: {"padding": 0} for port in search.PORTS},
        "outputs": {"last_hidden_state": {"padded_like": "input_ids"}},
    }
    module = stagewise.Module.model(MODEL, batch=batch) if size > 1 else MODEL
    return stagewise.load(module, in_flight=256)


def main() -> None:
    passages = token_lists()
    lengths = list(map(len, passages))
    print(f"{len(passages)} passages: median {np.median(lengths):.0f} tokens, most {max(lengths)}")
    requests = [request_of([passage]) for passage in passages]
    order = np.argsort(lengths, kind="stable")

    def ours(pipeline: stagewise.Pipeline) -> list[Any]:
        return [result["last_hidden_state"][0, 0].copy() for result in pipeline.map(requests)]

    def theirs(session: Any, request: dict[str, Any]) -> Any:
        return session.run(None, request)[0][:, 0].copy()

    with ExitStack() as stack:
        sides = [partial(ours, stack.enter_context(pipeline_of(size))) for size in OUR_BATCHES]
        peers = []
        for size in THEIR_BATCHES:
            parts = np.split(order, range(size, len(order), size))
            peers += loops(
                theirs, [request_of([passages[at] for at in part]) for part in parts], MODEL
            )
        seconds, results = race(*sides, *peers)
    expected = np.concatenate(results[-1])
    if max(share_of_tolerance(np.array(own)[order], expected) for own in results[: len(sides)]) > 1:
        sys.exit("the results differ")
    best = min(seconds[len(sides) :])
    names = [*(f"Stagewise, batches of {size}" for size in OUR_BATCHES), "ONNX Runtime, sorted"]
    rows = [
        [name, f"{len(passages) / time:.1f}", f"{best / time:.2f}"]
        for name, time in zip(names, [*seconds[: len(sides)], best], strict=True)
    ]
    print_table(["", "Passages a second", "Ratio"], rows)


if __name__ == "__main__":
    main()
