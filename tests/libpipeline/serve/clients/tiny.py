"""Small models for the server to serve."""

import json
from pathlib import Path

import numpy as np
from onnx import helper, numpy_helper

# Three seeded layers, with a tokenizer of bytes and a chat template.
LANGUAGE_MODEL = Path(__file__).parents[3] / "compatibility/0.2/stored/language_model"

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "cat", "dog", "sat", "ran"]
TABLE = np.random.default_rng(1).normal(size=(len(WORDS), 8)).astype(np.float32)
LONGEST_TEXT = 16
FOREVER = 2**62


def port(name, dtype="float32", shape=None):
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, shape)


def save(path, nodes, inputs, outputs, **weights):
    constants = [
        numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()
    ]
    graph = helper.make_graph(nodes, "test", inputs, outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def node(kind, reads, writes, **attributes):
    return helper.make_node(kind, reads.split(), writes.split(), **attributes)


def scale(path, factor=2):
    """y = factor * x, and z = -y."""
    ports = {name: port(name, shape=["n", 3]) for name in "xyz"}
    nodes = [node("Mul", "x w", "y"), node("Neg", "y", "z")]
    return save(path, nodes, [ports["x"]], [ports["y"], ports["z"]], w=np.float32(factor))


def identity(path, dtype):
    return save(path, [node("Identity", "x", "y")], [port("x", dtype)], [port("y", dtype)])


def spin(path):
    """Runs for as many turns as its input says."""
    body = helper.make_graph(
        [node("Identity", "go", "again"), node("Neg", "old", "new")],
        "body",
        [port("turn", "int64", []), port("go", "bool", []), port("old")],
        [port("again", "bool", []), port("new")],
    )
    nodes = [node("Loop", "turns yes one", "y", body=body)]
    inputs = [port("turns", "int64", [])]
    return save(path, nodes, inputs, [port("y", shape=[])], yes=np.True_, one=np.float32(1))


def spin_request(turns, **parameters):
    turns = {"name": "turns", "datatype": "INT64", "shape": [], "data": [turns]}
    return {"inputs": [turns], "parameters": parameters}


def total(folder, version=1, factor=1):
    """In Triton's layout: a sequence's running total of factor * x."""
    nodes = [node("Mul", "x w", "more"), node("Add", "more before", "sum")]
    inputs = [port("x", shape=[1]), port("before", shape=[1])]
    model = folder / f"{version}/model.onnx"
    save(model, nodes, inputs, [port("sum", shape=[1])], w=np.float32(factor))
    (folder / "config.pbtxt").write_text(
        'sequence_batching { state [{ input_name: "before" output_name: "sum" dims: [1] }] }'
    )
    return folder


def encoder(folder, reranks=False):
    """A text's embedding is the mean of its words' rows in TABLE. A pair's logit is the sum of the
    first column."""
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    model = {"type": "WordPiece", "unk_token": "[UNK]", "vocab": vocabulary}
    model |= {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    ends = {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]}
    tokenizer = {"model": model, "pre_tokenizer": {"type": "Whitespace"}, "post_processor": ends}
    inputs = [port(name, "int64", ["n", "tokens"]) for name in ("input_ids", "attention_mask")]
    if reranks:
        nodes = [node("Gather", "table input_ids", "each")]
        nodes += [node("Cast", "attention_mask", "mask", to=1), node("Mul", "each mask", "kept")]
        nodes += [node("ReduceSum", "kept axis", "logits")]
        output, weights = port("logits", shape=["n", 1]), {"table": TABLE[:, 0], "axis": [1]}
    else:
        nodes = [node("Gather", "table input_ids", "last_hidden_state")]
        output, weights = port("last_hidden_state", shape=["n", "tokens", 8]), {"table": TABLE}
    save(folder / "onnx/model.onnx", nodes, inputs, [output], **weights)
    architecture = "BertForSequenceClassification" if reranks else "BertModel"
    config = {"architectures": [architecture], "max_position_embeddings": LONGEST_TEXT}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def rows_of(text):
    return TABLE[[WORDS.index(word) for word in f"[CLS] {text} [SEP]".split()]]


def embedding_of(text):
    mean = rows_of(text).mean(axis=0)
    return mean / np.linalg.norm(mean)


def score_of(query, document):
    return 1 / (1 + np.exp(-rows_of(f"{query} [SEP] {document}")[:, 0].sum()))


def row(value, count=1):
    return {"x": np.full((count, 3), value, np.float32)}


def row_request(value, **fields):
    return {
        "inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 3], "data": [value] * 3}]
    } | fields
