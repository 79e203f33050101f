"""The module `tokenize` against the package `tokenizers`, on tiny tokenizers trained here."""

import json
import random
from itertools import pairwise

import numpy as np
import pytest
import stagewise
from stagewise import Builder, Module
from tokenizers import AddedToken, Regex, Tokenizer, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

SPECIAL = ["<unk>", "<pad>", "<s>", "</s>"]
WORDS = [
    *["the", "quick", "Brown", "fox's", "DON'T", "12345", "3.14", "...", "--", "##", "naïve"],
    *["İstanbul", "ΟΔΟΣ", "Привет", "你好世界", "ｶﾞｷﾞ", "한국어", "مرحبا", "नमस्ते", "สวัสดี"],
    *["👩\u200d👧", "🇩🇪", "ﬁ", "½", "Ⅷ", "▁", "e\u0301\u0323", "\u1112\u1161\u11ab", "<s>", "</s>"],
    *["  ", "\n", "\r\n", "\t", "\xa0", "\u3000", "\u200b", "\u180e", "\0", "\x85", "\ufffd"],
    *[" "] * 15,
]
# Blocks that all versions of Unicode in either library agree on.
BLOCKS = [(0, 0x24F), (0x300, 0x4FF), (0x900, 0x97F), (0x1100, 0x11FF), (0x1E00, 0x2064)]
BLOCKS += [(0x3000, 0x30FF), (0x4E00, 0x9FA5), (0xAC00, 0xD7A3), (0xFF00, 0xFFEE)]
LLAMA_3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]


def texts(seed, count):
    chance = random.Random(seed)

    def part():
        if chance.random() < 0.75:
            return chance.choice(WORDS)
        block = chance.choice(BLOCKS)
        return "".join(chr(chance.randint(*block)) for _ in range(chance.randint(1, 4)))

    return ["".join(part() for _ in range(chance.randrange(14))) for _ in range(count)]


def precompiled(table):
    """SentencePiece's double-array trie, with a block of 256 units for each node."""
    units, values, blocks = [256 << 10] + [0] * 511, b"", {b"": 256}
    for key, value in table.items():
        path = key.encode()
        for size in range(1, len(path) + 1):
            place = blocks[path[: size - 1]] ^ path[size - 1]
            if path[:size] not in blocks:
                blocks[path[:size]] = len(units)
                units[place] = (place ^ len(units)) << 10 | path[size - 1]
                units += [0] * 256
        units[place] |= 1 << 8
        units[blocks[path]] = 1 << 31 | len(values)
        values += value.encode() + b"\0"
    return norm.Precompiled(np.array([4 * len(units), *units], "<u4").tobytes() + values)


def trained(kind, normalizer=None, pre_tokenizer=None, affixes=None, **changes):
    common = {"vocab_size": 700, "special_tokens": SPECIAL, "show_progress": False}
    model, trainer = {
        "bpe": (models.BPE(), trainers.BpeTrainer(**common, **(affixes or {}))),
        "word_piece": (models.WordPiece(unk_token="<unk>"), trainers.WordPieceTrainer(**common)),
        "unigram": (models.Unigram(), trainers.UnigramTrainer(unk_token="<unk>", **common)),
    }[kind]
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.train_from_iterator(texts(0, 100), trainer)
    file = json.loads(tokenizer.to_str())
    file["model"].update(changes)
    vocabulary = file["model"]["vocab"]
    # Some bytes are left out, so that the unknown token is needed too.
    for byte in range(0xEB if changes.get("byte_fallback") else 0):
        if kind == "bpe":
            vocabulary[f"<0x{byte:02X}>"] = len(vocabulary)
        else:
            vocabulary.append([f"<0x{byte:02X}>", 0])
    return Tokenizer.from_str(json.dumps(file))


def compare(tokenizer, folder, firsts, seconds=None, **settings):
    tokenizer.save(str(folder / "tokenizer.json"))
    # Reading may change the last bit of a score, so both sides read the same file.
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    module = Module.builtin(
        "tokenize", tokenizer=folder / "tokenizer.json", pairs=seconds is not None, **settings
    )
    request = {"text": np.array(firsts, object)}
    if seconds is not None:
        request["text_pair"] = np.array(seconds, object)
    with stagewise.load(module) as pipeline:
        result = pipeline.run(request)
    if "max_length" in settings:
        tokenizer.enable_truncation(settings["max_length"])
    if tokenizer.padding is None:
        tokenizer.enable_padding(pad_id=SPECIAL.index("<pad>"))
    inputs = firsts if seconds is None else list(zip(firsts, seconds, strict=True))
    for row, expected in enumerate(tokenizer.encode_batch(inputs)):
        assert result["input_ids"][row].tolist() == expected.ids, ascii(inputs[row])
        assert result["attention_mask"][row].tolist() == expected.attention_mask
        assert result["token_type_ids"][row].tolist() == expected.type_ids


FAMILIES = {
    "gpt2": lambda: trained("bpe", None, pre.ByteLevel(add_prefix_space=False)),
    "smollm2": lambda: trained("bpe", None, pre.Sequence([pre.Digits(True), pre.ByteLevel()])),
    "llama3_and_qwen": lambda: trained(
        "bpe",
        norm.NFC(),
        pre.Sequence(
            [
                pre.Split(Regex(LLAMA_3), "isolated"),
                pre.ByteLevel(add_prefix_space=False, use_regex=False),
            ]
        ),
        ignore_merges=True,
    ),
    "llama2_and_phi3": lambda: trained(
        "bpe",
        norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")]),
        unk_token="<unk>",
        byte_fallback=True,
        fuse_unk=True,
    ),
    "mistral": lambda: trained(
        "bpe",
        None,
        pre.Metaspace(prepend_scheme="first", split=False),
        unk_token="<unk>",
        byte_fallback=True,
    ),
    "affixes": lambda: trained(
        "bpe",
        None,
        pre.Whitespace(),
        {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"},
        unk_token="<unk>",
    ),
    "bert": lambda: trained("word_piece", norm.BertNormalizer(), pre.BertPreTokenizer()),
    "t5_and_xlm": lambda: trained(
        "unigram",
        precompiled({"ﬁ": "fi", "\n": " ", "\u200b": "", "e\u0301": "é", "½": "1/2", "ｶ": "カ"}),
        pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()]),
    ),
    "unigram_bytes": lambda: trained("unigram", norm.NFKC(), pre.Metaspace(), byte_fallback=True),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family(family, tmp_path):
    compare(FAMILIES[family](), tmp_path, texts(1, 400))


def test_unigram_breaks_ties_as_the_package_does(tmp_path):
    """After a first token, "x" "xxx" and "xxx" "x" have the same sum, but for rounding."""
    letters = [chr(0x4E00 + index) for index in range(500)]
    tokens = [*SPECIAL, *letters, *[3 * letter for letter in letters]]
    scores = np.random.default_rng(0).uniform(-14, -1, len(tokens)).astype(np.float32).tolist()
    tokenizer = Tokenizer(models.Unigram([*zip(tokens, scores, strict=True)], 0))
    compare(tokenizer, tmp_path, [one + 4 * other for one, other in pairwise(letters)])


def random_normalizer(chance):
    one, other = chance.random() < 0.5, chance.random() < 0.5
    return chance.choice(
        [
            *[norm.NFC(), norm.NFD(), norm.NFKC(), norm.NFKD(), norm.Lowercase()],
            *[norm.StripAccents(), norm.Strip(one, other), norm.Prepend("▁")],
            norm.Replace(Regex(" {2,}") if one else "'", " " if other else ""),
            norm.BertNormalizer(one, other, chance.choice([None, True, False]), one != other),
        ]
    )


def random_pre_tokenizer(chance):
    flag, behavior = chance.random() < 0.5, chance.choice(BEHAVIORS)
    pattern = chance.choice([LLAMA_3, r"\w+", r"\d*", r"\p{Han}+", r"^\s|\s+$", r"[^\s[.,]]+"])
    return chance.choice(
        [
            *[pre.BertPreTokenizer(), pre.Whitespace(), pre.WhitespaceSplit(), pre.Digits(flag)],
            *[pre.Punctuation(behavior), pre.ByteLevel(add_prefix_space=flag)],
            *[pre.Split(Regex(pattern), behavior, flag), pre.Split(" ", behavior, flag)],
            pre.Metaspace("▁", chance.choice(["always", "first", "never"]), flag),
        ]
    )


@pytest.mark.parametrize("seed", range(60))
def test_random_steps_and_added_tokens(seed, tmp_path):
    chance = random.Random(seed)
    tokenizer = trained(
        ["bpe", "word_piece", "unigram"][seed % 3],
        norm.Sequence([random_normalizer(chance) for _ in range(chance.randrange(3))]),
        pre.Sequence([random_pre_tokenizer(chance) for _ in range(chance.randrange(3))]),
    )
    for content in ["fox", "Brown", "你好", "e q", "12", "123"]:
        flags = ["single_word", "lstrip", "rstrip", "normalized", "special"]
        tokenizer.add_tokens([AddedToken(content, **{f: chance.random() < 0.5 for f in flags})])
    compare(tokenizer, tmp_path, texts(seed, 150))


TEMPLATE = processors.TemplateProcessing(
    "<s> $A", "$B:2 </s> <s>:1 $A:1", [("<s>", 2), ("</s>", 3)]
)


@pytest.mark.parametrize(
    "processor",
    [
        None,
        processors.BertProcessing(("</s>", 3), ("<s>", 2)),
        processors.RobertaProcessing(("</s>", 3), ("<s>", 2)),
        processors.Sequence([processors.ByteLevel(), TEMPLATE]),
    ],
)
@pytest.mark.parametrize("settings", [{}, {"max_length": 12}, {"max_length": 21}])
def test_pairs_and_truncation(processor, settings, tmp_path):
    for seconds in (None, texts(3, 200)):
        tokenizer = FAMILIES["gpt2"]()
        tokenizer.post_processor = processor
        compare(tokenizer, tmp_path, texts(2, 200), seconds, **settings)


def test_the_file_s_own_truncation_and_padding(tmp_path):
    tokenizer = FAMILIES["bert"]()
    tokenizer.enable_truncation(9, strategy="only_second", direction="left")
    tokenizer.enable_padding(direction="left", pad_id=3, pad_type_id=1)
    compare(tokenizer, tmp_path, ["the fox"] * 100, texts(4, 100))


def test_tokenize_stays_here_and_pool_goes_to_a_worker(start_worker, tmp_path):
    tokenizer = FAMILIES["gpt2"]()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    builder = (
        Builder()
        .add("words", Module.builtin("tokenize", tokenizer=tmp_path / "tokenizer.json"))
        .add("pool", Module.builtin("pool", mode="last").with_options(workers=["0"]))
        .input("text", "words.text")
        .input("states", "pool.hidden_state")
        .connect("words.attention_mask", "pool.attention_mask")
        .output("embedding", "pool.embedding")
    )
    lines = ["the", "the quick Brown"]
    lengths = [len(tokenizer.encode(line)) for line in lines]
    states = np.random.default_rng(0).random((2, max(lengths), 3), np.float32)
    with builder.build(workers=[start_worker()[1]]) as pipeline:
        (tmp_path / "tokenizer.json").unlink()
        result = pipeline.run({"text": lines, "states": states})
    np.testing.assert_array_equal(result["embedding"], states[[0, 1], np.subtract(lengths, 1)])
