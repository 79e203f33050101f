"""What clients do at OpenAI's routes. Each action checks every answer that it gets."""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np
import tiny
from client import Actions, Client, expect
from harness import NEW_TOKENS, SAMPLING


class Question:
    """A chat or a completion, for one of the prompts whose answers are known."""

    def __init__(self, client: Client) -> None:
        self.repository = client.repository
        self.prompt = client.random.choice(self.repository.prompts)
        self.is_chat = client.random.random() < 0.5
        self.path = "/v1/chat/completions" if self.is_chat else "/v1/completions"
        self.body: dict[str, Any] = {"model": client.model("chat"), **SAMPLING}
        self.body["priority"] = client.random.randint(-1, 1)
        if self.is_chat:
            self.body["messages"] = [{"role": "user", "content": self.prompt}]
        else:
            self.body["prompt"] = self.prompt

    def expected(self, reply: dict[str, Any]) -> str:
        return self.repository.answer(reply["model_version"], self.prompt, self.is_chat)


def text_of(replies: list[dict[str, Any]]) -> str:
    """The text of the first choice, in a whole reply or in the chunks of a stream."""
    choices = [choice for reply in replies for choice in reply["choices"] if choice["index"] == 0]
    return "".join(
        choice.get("text") or choice.get("message", choice.get("delta", {})).get("content") or ""
        for choice in choices
    )


def chunks_in(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    for line in lines:
        if line.startswith(b"data: {"):
            chunk = json.loads(line.removeprefix(b"data: "))
            assert "error" not in chunk, chunk
            yield chunk


def generate(client: Client) -> None:
    question, count = Question(client), client.random.choice([1, 1, 1, 3])
    reply = json.loads(client.post(question.path, question.body | {"n": count}))
    expect(text_of([reply]), question.expected(reply))
    expect(reply["usage"]["completion_tokens"], count * NEW_TOKENS)


def generate_streamed(client: Client) -> None:
    question = Question(client)
    events = client.post(question.path, question.body | {"stream": True})
    chunks = list(chunks_in(events.splitlines()))
    expect(text_of(chunks), question.expected(chunks[0]))
    expect(events.split()[-1], b"[DONE]")


def hang_up_in_a_stream(client: Client) -> None:
    question = Question(client)
    body = question.body | {"stream": True, "max_tokens": 400}
    with closing(client.connect()) as connection:
        connection.request("POST", question.path, json.dumps(body))
        with connection.getresponse() as response:
            expect(response.status, 200)
            chunks = list(islice(chunks_in(response), client.random.randint(1, 5)))
    # The known answer may end in the middle of a character.
    text, expected = text_of(chunks), question.expected(chunks[0]).rstrip("\ufffd")
    expect(text[: len(expected)], expected[: len(text)])


def hang_up_before_the_answer(client: Client) -> None:
    question = Question(client)
    embedding = {"model": client.model("embed"), "input": texts(client, 200)}
    path, body = client.random.choice(
        [
            (question.path, question.body | {"max_tokens": 400, "n": 2}),
            ("/v1/embeddings", embedding),
        ]
    )
    with client.server.send(path, body):
        client.linger()


def texts(client: Client, most: int) -> list[str]:
    lengths = client.random.choices(range(1, 12), k=client.random.randint(1, most))
    return [" ".join(client.random.choices(tiny.WORDS[4:], k=length)) for length in lengths]


def embed(client: Client) -> None:
    sent = texts(client, client.random.choice([4, 4, 4, 70]))
    reply = json.loads(
        client.post("/v1/embeddings", {"model": client.model("embed"), "input": sent})
    )
    vectors = [item["embedding"] for item in reply["data"]]
    np.testing.assert_allclose(vectors, [tiny.embedding_of(text) for text in sent], atol=1e-5)


def rerank(client: Client) -> None:
    sent = texts(client, 8)
    body = {"model": "rerank", "query": "cat", "documents": sent}
    results = json.loads(client.post("/v1/rerank", body))["results"]
    scores = [one["relevance_score"] for one in sorted(results, key=lambda one: one["index"])]
    np.testing.assert_allclose(scores, [tiny.score_of("cat", text) for text in sent], atol=1e-5)


def ask_what_is_refused(client: Client) -> None:
    fields: dict[str, Any] = client.random.choice(
        [
            {"temperature": 3},
            {"prompt": ["a", "a b" * 1000]},
            {"prompt": [9999]},
            {"model": "embed"},
        ]
    )
    client.post("/v1/completions", {"model": client.model("chat"), "prompt": "a"} | fields, 400)


ACTIONS: Actions = {
    generate: 6,
    generate_streamed: 6,
    hang_up_in_a_stream: 2,
    hang_up_before_the_answer: 2,
    embed: 6,
    rerank: 2,
    ask_what_is_refused: 1,
}
