"""Strings, and the operators that scikit-learn's models are exported with."""

import numpy as np
import onnxruntime
import pytest
import stagewise
from peer import check, model_of, node, real

WORDS = np.array([["queue", "Straße", ""], ["The stage", "naïve, token", "queue"]], object)
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
NAMES = ["cat", "dog", "émeu"]


def ml(kind, writes="y", **attributes):
    return node(f"ai.onnx.ml.{kind}", "x", writes, **attributes)


def numbers(count):
    return real(count).tolist()


@pytest.mark.parametrize(
    "operation",
    [
        ml("Scaler", offset=numbers(4), scale=numbers(4)),
        ml("Binarizer", threshold=0.1),
        *(ml("Normalizer", norm=norm) for norm in ("MAX", "L1", "L2")),
        ml("Imputer", imputed_value_floats=numbers(4), replaced_value_float=0.5),
        ml("FeatureVectorizer", inputdimensions=[6]),
        node("ai.onnx.ml.ArrayFeatureExtractor", "x columns"),
        ml("LabelEncoder", keys_floats=[0.5], values_strings=["half"], default_string="other"),
        ml("LinearRegressor", coefficients=numbers(8), intercepts=numbers(2), targets=2),
        ml("SVMRegressor", coefficients=numbers(4), rho=[0.3], kernel_params=[0.0] * 3),
    ],
    ids=lambda operation: operation.op_type,
)
def test_operators_on_features(operation):
    rows = real(5, 4)
    rows[1, 2] = 0.5
    check([operation], {"x": rows}, {"columns": np.array([3, 0])})


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_linear_classifiers(transform):
    classifier = ml(
        "LinearClassifier",
        "label scores",
        coefficients=numbers(12),
        intercepts=numbers(3),
        classlabels_strings=NAMES,
        post_transform=transform,
    )
    check([classifier], {"x": real(9, 4)})


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("has_probabilities", [False, True])
def test_support_vector_classifiers(kernel, classes, has_probabilities):
    pairs = classes * (classes - 1) // 2
    odds = {"prob_a": numbers(pairs), "prob_b": numbers(pairs)} if has_probabilities else {}
    classifier = ml(
        "SVMClassifier",
        "label scores",
        classlabels_ints=[7, 3, 5][:classes],
        vectors_per_class=[2] * classes,
        support_vectors=numbers(8 * classes),
        coefficients=numbers(2 * classes * (classes - 1)),
        rho=numbers(pairs),
        kernel_type=kernel,
        kernel_params=[0.7, 0.2, 3.0],
        **odds,
    )
    check([classifier], {"x": real(9, 4)})


def stumps(prefix, targets, weights):
    """Three trees of one test each."""
    return {
        "nodes_treeids": [0, 0, 0, 1, 1, 1, 2, 2, 2],
        "nodes_nodeids": [0, 1, 2] * 3,
        "nodes_featureids": [0, 0, 0, 1, 0, 0, 3, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"] * 3,
        "nodes_values": [0.1, 0.0, 0.0] * 3,
        "nodes_truenodeids": [1, 0, 0] * 3,
        "nodes_falsenodeids": [2, 0, 0] * 3,
        f"{prefix}_treeids": [0, 0, 1, 1, 2, 2],
        f"{prefix}_nodeids": [1, 2] * 3,
        f"{prefix}_ids": targets,
        f"{prefix}_weights": weights,
    }


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_trees_that_regress(aggregate):
    trees = stumps("target", [0, 0, 1, 1, 0, 0], numbers(6))
    regressor = ml(
        "TreeEnsembleRegressor",
        n_targets=2,
        aggregate_function=aggregate,
        base_values=[1.0, 2.0],
        **trees,
    )
    check([regressor], {"x": real(20, 4)})


@pytest.mark.parametrize(
    "labels, targets, weights, transform",
    [
        (NAMES, [0, 1, 2, 0, 1, 2], [0.1, 0.2, 0.3, 0.4, 0.5, 0.7], "SOFTMAX"),
        (NAMES[:2], [0] * 6, [0.0, 0.3, 0.1, 0.25, 0.3, 0.05], "NONE"),
        (NAMES[:2], [0] * 6, [-1.0, 0.3, 0.1, -0.25, 0.3, 2.0], "LOGISTIC"),
    ],
)
def test_trees_that_classify(labels, targets, weights, transform):
    trees = stumps("class", targets, weights)
    classifier = ml(
        "TreeEnsembleClassifier",
        "label scores",
        classlabels_strings=labels,
        post_transform=transform,
        **trees,
    )
    check([classifier], {"x": real(20, 4)})


@pytest.mark.parametrize(
    "labels", [{"classlabels_strings": NAMES}, {"classlabels_int64s": [4, 9, 2]}]
)
def test_zip_map_gives_scores_with_labels_and_a_session_gives_dicts(labels):
    inputs = {"x": real(2, 3)}
    model = model_of([ml("ZipMap", **labels)], inputs)
    ours, theirs = stagewise.InferenceSession(model), onnxruntime.InferenceSession(model)
    assert ours.run(None, inputs) == theirs.run(None, inputs)
    assert ours.get_outputs()[0].type == theirs.get_outputs()[0].type
    assert [list(ours.pipeline.outputs[0].labels)] == list(labels.values())
    assert ours.pipeline.run(inputs)["y"].tolist() == inputs["x"].tolist()


def tokenizer(mincharnum=1, mark=0, **how):
    kind = "com.microsoft.Tokenizer"
    return node(kind, "x", "y", pad_value="#", mincharnum=mincharnum, mark=mark, **how)


@pytest.mark.parametrize(
    "operation",
    [
        ml("LabelEncoder", keys_strings=["Straße", "queue"], values_int64s=[4, 5]),
        ml("CategoryMapper", cats_strings=["", "queue"], cats_int64s=[4, 5], default_int64=9),
        ml("OneHotEncoder", cats_strings=["queue", "Straße"]),
        node("RegexFullMatch", "x", pattern=r"\pL+"),
        tokenizer(tokenexp="[a-zï]+", mincharnum=2),
        tokenizer(separators=[" ", ","], mark=1),
        tokenizer(separators=[""]),
        node(
            "TfIdfVectorizer",
            "x",
            mode="TF",
            min_gram_length=1,
            max_gram_length=2,
            max_skip_count=0,
            ngram_counts=[0, 1],
            ngram_indexes=[1, 0],
            pool_strings=["queue", "queue", "Straße"],
        ),
    ],
    ids=lambda operation: operation.op_type,
)
def test_operators_on_strings(operation):
    check([operation], {"x": WORDS})


def test_strings_come_in_any_form_and_nothing_else_counts_as_one(start_worker):
    model = model_of([node("StringConcat", "x x")], {"x": np.array(["", ""], object)})
    with stagewise.load(model, workers=[start_worker()[1]]) as pipeline:
        for given in (["é", "a\0b"], np.array(["é", "a\0b"]), ["é".encode(), b"a\0b"]):
            assert pipeline.run({"x": given})["y"].tolist() == ["éé", "a\0ba\0b"]
        with pytest.raises(TypeError, match="must hold strings, and not int"):
            pipeline.run({"x": ["a", 1]})
