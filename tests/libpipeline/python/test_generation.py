import asyncio
import math
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
import stagewise
from sketches import LANGUAGE_MODEL

SAMPLED = {"max_tokens": 30, "temperature": 1, "ignore_eos": True}


@pytest.fixture
def model():
    with stagewise.LanguageModel(LANGUAGE_MODEL) as loaded:
        yield loaded


def test_a_stream_gives_the_tokens_of_its_result(model):
    stream = model.stream("Once", seed=1, logprobs=3, prompt_logprobs=True, **SAMPLED)
    tokens = list(stream)
    result = stream.result()
    assert [token.id for token in tokens] == result.ids
    assert "".join(token.text for token in tokens) == result.text == model.decode(result.ids)
    assert (result.finish_reason, result.seed) == ("length", 1)
    assert len(result.prompt_logprobs) == len(result.prompt_ids) - 1
    assert 0 < sum(math.exp(logprob) for _, logprob in tokens[0].alternatives) < 1
    assert model.generate(result.prompt_ids, seed=1, **SAMPLED).ids == result.ids
    stop = result.text[5:7]
    assert model.generate("Once", seed=1, stop=stop, **SAMPLED).text == result.text.split(stop)[0]
    assert model.report().to_dict()["generation"]["generated_tokens"] > 60


def test_a_priority_changes_no_token(model):
    streams = [model.stream("Once", seed=1, priority=level, **SAMPLED) for level in (-1, 5)]
    expected = model.generate("Once", seed=1, **SAMPLED).ids
    assert [stream.result().ids for stream in streams] == [expected, expected]


def test_tasks_and_threads_get_what_each_would_alone(model):
    def alone(seed):
        return model.generate("Once", seed=seed, **SAMPLED).ids

    async def read(seed):
        return [token.id async for token in model.stream("Once", seed=seed, **SAMPLED)]

    async def read_all():
        return await asyncio.gather(*map(read, range(100)))

    expected = list(map(alone, range(100)))
    assert asyncio.run(read_all()) == expected
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(alone, range(100))) == expected


def test_a_chat_goes_through_the_template(model):
    ids = model.encode([{"role": "user", "content": "Hi"}])
    assert ids == model.encode("<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n")


@pytest.mark.parametrize(
    ("prompt", "options", "error", "cause"),
    [
        ("x" * 3000, {}, stagewise.Error, "3000 tokens, but the context is 2048"),
        ("a", {"top_q": 1}, TypeError, 'no option "top_q"'),
        ("a", {"seed": -1}, TypeError, "seed must be an integer from 0 on"),
        (["a", "b"], {}, TypeError, "a prompt must be text"),
        ([{"role": "user"}], {}, ValueError, "a role and a content"),
        ("\ud800", {}, UnicodeError, "surrogate"),
    ],
)
def test_mistakes_are_named(model, prompt, options, error, cause):
    with pytest.raises(error, match=cause):
        model.stream(prompt, **options)


def test_closing_ends_what_waits_or_runs():
    model = stagewise.LanguageModel(LANGUAGE_MODEL, cache_bytes=1 << 19)
    streams = [model.stream(f"{number}" * 100, ignore_eos=True) for number in range(200)]
    model.close()
    with pytest.raises(stagewise.Error) as caught:
        streams[-1].result()
    assert caught.value.kind == "closed"
    with pytest.raises(stagewise.Error, match="closed"):
        model.generate("a")


def test_a_name_that_is_no_folder_is_fetched_from_the_hub(monkeypatch):
    asked = []
    hub = types.SimpleNamespace(
        snapshot_download=lambda name, **_: asked.append(name) or LANGUAGE_MODEL
    )
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    assert stagewise.LanguageModel("owner/tiny").context == 2048
    with pytest.raises(stagewise.Error, match="is no folder"):
        stagewise.LanguageModel("./owner/tiny")
    assert asked == ["owner/tiny"]


def test_a_program_may_end_or_fork_in_mid_stream():
    program = f"""
import os, stagewise
stream = stagewise.LanguageModel({str(LANGUAGE_MODEL)!r}).stream("a", ignore_eos=True)
next(stream)
if os.fork() == 0:
    try:
        next(stream)
    except stagewise.Error as error:
        print(error)
else:
    assert os.wait()[1] == 0
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert "do not survive a fork" in ended.stdout
