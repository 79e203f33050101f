"""OpenAI's routes and reranking, through the packages that people use for them."""

import json
from concurrent.futures import ThreadPoolExecutor

import cohere
import numpy as np
import openai
import pytest
import tiny
from harness import NEW_TOKENS, generations, wait_until
from langchain_openai import ChatOpenAI, OpenAIEmbeddings

# The package has deprecated /v1/completions.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

HELLO = [{"role": "user", "content": "Hello"}]
SAMPLED = {"model": "chat", "max_tokens": NEW_TOKENS, "seed": 1, "extra_body": {"ignore_eos": True}}
TEXTS = ["a cat sat", "a dog", "a dog ran a cat ran a cat sat"]


@pytest.fixture
def connection(server):
    return {"base_url": f"http://{server.http}/v1", "api_key": "none", "max_retries": 0}


@pytest.fixture
def client(connection):
    with openai.OpenAI(**connection) as opened:
        yield opened


def generated(*words):
    """What `stagewise generate` gives with the settings of SAMPLED."""
    (generation,) = generations(tiny.LANGUAGE_MODEL, *words)
    return generation


def test_models_are_listed(client):
    assert {"chat", "embed", "scale"} <= {model.id for model in client.models.list()}
    assert client.models.retrieve("chat").model_version == "1"


def test_a_chat_gives_what_the_command_does(client):
    expected = generated("--system", "Be brief", "Hello")
    messages = [{"role": "developer", "content": [{"type": "text", "text": "Be brief"}]}, *HELLO]
    whole = client.chat.completions.create(messages=messages, **SAMPLED)
    assert whole.choices[0].message.content == expected["text"]
    assert (whole.choices[0].finish_reason, whole.model_version) == ("length", "1")
    assert whole.usage.prompt_tokens == len(expected["prompt_ids"])
    assert whole.usage.completion_tokens == 24

    usage = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = client.chat.completions.create(messages=messages, **usage, **SAMPLED)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == expected["text"]
    assert chunks[0].choices[0].delta.role == "assistant"
    assert [chunk.choices[0].finish_reason for chunk in chunks[-2:]] == [None, "length"]
    assert (last.choices, last.usage.total_tokens) == ([], whole.usage.total_tokens)


def test_completions_take_texts_ids_and_several_choices(client):
    expected = generated("Once")
    prompts = ["Once", expected["prompt_ids"]]
    whole = client.completions.create(prompt=prompts, n=2, echo=True, **SAMPLED)
    texts = [choice.text for choice in whole.choices]
    assert texts[0] == texts[2] == "Once" + expected["text"] != texts[1] == texts[3]
    streamed = [""] * 4
    for chunk in client.completions.create(prompt=prompts, n=2, echo=True, stream=True, **SAMPLED):
        streamed[chunk.choices[0].index] += chunk.choices[0].text
    assert streamed == texts
    stop = expected["text"][5:7]
    (choice,) = client.completions.create(prompt="Once", stop=stop, **SAMPLED).choices
    assert (choice.text, choice.finish_reason) == (expected["text"].split(stop)[0], "stop")


def test_logprobs_in_both_forms(client):
    chat = client.chat.completions.create(messages=HELLO, logprobs=True, top_logprobs=3, **SAMPLED)
    tokens = chat.choices[0].logprobs.content
    expected = generated("--chat", "--logprobs=3", "Hello")
    assert [token.logprob for token in tokens] == expected["logprobs"]
    assert {len(token.top_logprobs) for token in tokens} == {3}
    lists = client.completions.create(prompt="Once", logprobs=0, **SAMPLED).choices[0].logprobs
    assert lists.token_logprobs == generated("--logprobs=0", "Once")["logprobs"]
    assert lists.text_offset[:2] == [0, len(lists.tokens[0])]


@pytest.mark.parametrize(
    ("fields", "parameter"),
    [
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"logit_bias": {"5": 10}}, "logit_bias"),
        ({"reasoning_effort": "high"}, "reasoning_effort"),
        ({"guided_regex": "a+"}, "guided_regex"),
        ({"temperature": 3}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "tool", "content": "1"}]}, "messages[0].role"),
        (
            {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
            "messages[0].content[0].type",
        ),
        ({"model": "embed"}, "model"),
    ],
)
def test_what_would_change_the_answer_is_refused(client, fields, parameter):
    with pytest.raises(openai.BadRequestError) as raised:
        client.chat.completions.create(model="chat", messages=HELLO, extra_body=fields)
    assert (raised.value.param, raised.value.type) == (parameter, "invalid_request_error")


def test_what_cannot_change_the_answer_is_taken(client):
    neutral = {"tools": [], "tool_choice": "auto", "logit_bias": {}, "user": "u", "store": False}
    neutral |= {"response_format": {"type": "text"}, "service_tier": "flex", "stop": None}
    plain, other = (
        client.chat.completions.create(messages=HELLO, **SAMPLED, **more) for more in ({}, neutral)
    )
    assert plain.choices == other.choices
    earlier = plain.choices[0].message.model_dump()
    assert client.chat.completions.create(messages=[*HELLO, earlier, *HELLO], **SAMPLED).choices


def test_an_unknown_model_and_a_long_prompt(client):
    with pytest.raises(openai.NotFoundError) as raised:
        client.completions.create(model="nobody", prompt="a")
    assert raised.value.code == "model_not_found"
    with pytest.raises(openai.BadRequestError, match="context"):
        client.completions.create(model="chat", prompt=["a", "a b" * 9000], stream=True)


def test_a_hang_up_cancels_the_generation(server):
    before = server.metric("requests_total", model="chat", status="499")
    body = {"model": "chat", "prompt": "a", "n": 128, "max_tokens": 9999, "ignore_eos": True}
    with server.send("/v1/completions", body | {"stream": True}) as client:
        assert client.recv(12) == b"HTTP/1.1 200"
    wait_until(lambda: server.metric("requests_total", model="chat", status="499") > before)
    server.wait_for_zero("generations_waiting")
    server.wait_for_zero("generations_running")


@pytest.mark.parametrize("form", [openai.omit, "float"])
def test_embeddings(client, form):
    reply = client.embeddings.create(model="embed", input=TEXTS, encoding_format=form)
    vectors = [item.embedding for item in reply.data]
    np.testing.assert_allclose(vectors, [tiny.embedding_of(text) for text in TEXTS], atol=1e-6)
    assert reply.usage.total_tokens == sum(len(text.split()) + 2 for text in TEXTS)


def test_clients_that_share_batches_get_their_own_embeddings(client):
    def check(seed):
        random = np.random.default_rng(seed)
        texts = [
            " ".join(random.choice(tiny.WORDS[4:], random.integers(1, 14))) for _ in range(300)
        ]
        vectors = [
            item.embedding for item in client.embeddings.create(model="embed", input=texts).data
        ]
        np.testing.assert_allclose(vectors, [tiny.embedding_of(text) for text in texts], atol=1e-6)

    with ThreadPoolExecutor(4) as threads:
        assert len(list(threads.map(check, range(8)))) == 8


def test_long_text_is_refused_or_truncated_as_asked(client):
    long = {"model": "embed", "input": ["a", "cat " * 14 + "dog"]}
    with pytest.raises(
        openai.BadRequestError, match="number 1, of more than the model's 16 tokens"
    ):
        client.embeddings.create(**long)
    reply = client.embeddings.create(**long, extra_body={"truncate": True})
    np.testing.assert_allclose(reply.data[1].embedding, tiny.embedding_of("cat " * 14), atol=1e-6)
    with pytest.raises(openai.BadRequestError, match="dimensions"):
        client.embeddings.create(model="embed", input="a", dimensions=4)


@pytest.mark.parametrize("ids", [[5, 6], [[5, 6]]])
def test_token_ids_are_refused_with_langchains_remedy(client, ids):
    with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length=False"):
        client.embeddings.create(model="embed", input=ids)


def test_langchain(connection, cleanup):
    chat = ChatOpenAI(**SAMPLED, **connection)
    cleanup.callback(chat.root_client.close)
    expected = generated("--chat", "Hello")["text"]
    assert chat.invoke("Hello").content == expected
    assert "".join(chunk.content for chunk in chat.stream("Hello")) == expected
    with openai.DefaultHttpxClient() as http:
        embeddings = OpenAIEmbeddings(
            model="embed", check_embedding_ctx_length=False, http_client=http, **connection
        )
        np.testing.assert_allclose(
            embeddings.embed_query("a cat"), tiny.embedding_of("a cat"), atol=1e-6
        )


def test_reranking_in_jinas_form_and_coheres(server):
    scores = [tiny.score_of("cat", text) for text in TEXTS]
    best = sorted(range(3), key=lambda index: -scores[index])[:2]
    asked = {"model": "rerank", "query": "cat", "top_n": 2}
    body = asked | {"documents": [{"text": text} for text in TEXTS]}
    results = json.loads(server.fetch("/v1/rerank", body).text)["results"]
    assert [result["document"]["text"] for result in results] == [TEXTS[index] for index in best]
    for kind in (cohere.Client, cohere.ClientV2):
        with kind("none", base_url=f"http://{server.http}") as client:
            results = client.rerank(documents=TEXTS, **asked).results
        assert [result.index for result in results] == best
        assert [one.relevance_score for one in results] == pytest.approx(
            [scores[i] for i in best], abs=1e-6
        )
    long = asked | {"documents": ["dog " * 30]}
    assert server.fetch("/v1/rerank", long).status == 200
    assert server.fetch("/v1/rerank", long | {"truncation": False}).status == 400
