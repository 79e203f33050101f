"""Trains and exports scikit-learn and LightGBM models.

The small ones go into "classical", each with a request beside it, for outside_files.py. The large
forests get a folder for each size of batch, as export_models.py leaves its models.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnx
import onnxmltools
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn import (
    cluster,
    decomposition,
    ensemble,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

WORDS = ["stage", "actor", "Straße", "kernel", "queue", "naïve", "token", "the", "a", "I"]


def classifiers() -> dict[str, Any]:
    return {
        "logistic": make_pipeline(
            preprocessing.StandardScaler(), linear_model.LogisticRegression()
        ),
        "ridge": linear_model.RidgeClassifier(),
        "linear_svc": svm.LinearSVC(),
        "svc": svm.SVC(),
        "svc_poly": svm.SVC(kernel="poly", probability=True),
        "tree": tree.DecisionTreeClassifier(),
        "forest": ensemble.RandomForestClassifier(21),  # An even number could tie.
        "boosting": ensemble.GradientBoostingClassifier(n_estimators=20),
        "ada": ensemble.AdaBoostClassifier(n_estimators=5),
        "bayes": naive_bayes.GaussianNB(),
        "neighbours": neighbors.KNeighborsClassifier(),
        "mlp": neural_network.MLPClassifier(8, max_iter=20),
        "lightgbm": lightgbm.LGBMClassifier(n_estimators=20, verbose=-1),
    }


def others() -> dict[str, Any]:
    return {
        "linear": linear_model.LinearRegression(),
        "svr": svm.SVR(),
        "one_class": svm.OneClassSVM(),
        "extra_trees": ensemble.ExtraTreesRegressor(10),
        "isolation": ensemble.IsolationForest(n_estimators=5),
        "lightgbm": lightgbm.LGBMRegressor(n_estimators=20, verbose=-1),
        "means": make_pipeline(decomposition.PCA(4), cluster.KMeans(3)),
        "prepared": make_pipeline(
            impute.SimpleImputer(),
            preprocessing.Normalizer(),
            preprocessing.Binarizer(threshold=0.1),
        ),
        "binned": preprocessing.KBinsDiscretizer(4, encode="onehot-dense"),
    }


def converted(model: Any, rows: Any) -> Any:
    if isinstance(model, lightgbm.LGBMModel):
        types = [("X", FloatTensorType([None, rows.shape[1]]))]
        return onnxmltools.convert_lightgbm(model, initial_types=types)
    return to_onnx(model, rows[:1], target_opset={"": 18, "ai.onnx.ml": 3})


def export(model: Any, rows: Any, file: Path) -> None:
    onnx.save(converted(model, rows), file)
    has_missing = isinstance(model, lightgbm.LGBMModel)
    np.savez(file.with_suffix(".npz"), X=np.where(rows > 2, np.nan, rows) if has_missing else rows)


def export_forests(rows: Any, classes: Any, models: Path) -> None:
    """Both regress, since the votes of 500 trees can tie and ZipMap would slow the peer down."""
    forests = {
        "random_forest": ensemble.RandomForestRegressor(500, max_features="sqrt"),
        "lightgbm": lightgbm.LGBMRegressor(n_estimators=500, verbose=-1),
    }
    for name, forest in forests.items():
        model = converted(forest.fit(rows[:5000], classes[:5000] % 2), rows)
        for batch in (1, 1000):
            requests = models / f"{name}_{batch}" / "requests"
            requests.mkdir(parents=True, exist_ok=True)
            onnx.save(model, requests.with_name("model.onnx"))
            np.savez(requests / "00.npz", X=rows[-batch:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    folder: Path = parser.parse_args().models / "classical"
    folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    np.random.seed(0)
    rows, classes = make_classification(6000, 30, n_informative=12, n_redundant=0, n_classes=3)
    rows = rows.astype(np.float32)
    labels = {"two": classes % 2, "three": classes * 5, "named": np.array(WORDS)[classes]}
    for kind, wanted in labels.items():
        for name, model in classifiers().items():
            export(model.fit(rows[:300], wanted[:300]), rows[-100:], folder / f"{name}_{kind}.onnx")
    for name, model in others().items():
        export(model.fit(rows[:300], rows[:300, 0] ** 2), rows[-100:], folder / f"{name}.onnx")

    words = np.random.default_rng(0).choice(WORDS, (300, 6))
    encoders = [
        preprocessing.OneHotEncoder(handle_unknown="ignore"),
        preprocessing.OrdinalEncoder(),
    ]
    for encoder in encoders:
        model = make_pipeline(encoder, linear_model.LogisticRegression()).fit(words, classes[:300])
        export(model, words, folder / f"{type(encoder).__name__}.onnx")
    texts = np.array([" ".join(line) + "!" for line in words])
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), linear_model.LogisticRegression())
    export(model.fit(texts, classes[:300]), texts[:, None], folder / "text.onnx")

    export_forests(rows, classes, folder.parent)


if __name__ == "__main__":
    main()
