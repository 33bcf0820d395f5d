"""Models of scikit-learn, XGBoost and LightGBM, as their exporters write them by default.

The answers are each library's own, on rows that it was not trained on.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnxmltools
import pandas as pd
import skl2onnx
import xgboost
from onnxmltools.convert.common import data_types as booster_types
from skl2onnx.common import data_types
from sklearn import (
    calibration,
    cluster,
    compose,
    decomposition,
    ensemble,
    feature_extraction,
    feature_selection,
    gaussian_process,
    impute,
    linear_model,
    mixture,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.feature_extraction import text
from sklearn.pipeline import make_pipeline

import onnx

from .layout import Array, DataSet, write_case

TRAINING_ROWS, FEATURES = 240, 6
RANDOM = np.random.default_rng(7)

X = RANDOM.normal(size=(TRAINING_ROWS + 40, FEATURES)).astype("f4")
AMOUNT = X[:, 0] * 2 + X[:, 1] * X[:, 2] + RANDOM.normal(size=len(X)).astype("f4") / 2
YES, GRADE = (AMOUNT > 0).astype("i8"), np.digitize(AMOUNT, [-1, 1])
SPECIES = np.array(["dunlin", "knot", "bécasseau"])[GRADE]
GAPPY = np.where(RANDOM.random(X.shape) < 0.15, np.nan, X).astype("f4")
CODED = np.column_stack([(GRADE * 3 + RANDOM.integers(0, 4, len(X))), X[:, 1:]]).astype("f4")

WORDS = ["mud flat Tide worm", "rock Shell wave kelp", "tundra NEST moss chick"]
COMMON = ["the", "bird", "of", "and", "flock", "42"]
NOTES = np.array(
    [", ".join(RANDOM.choice(WORDS[g].split() + COMMON, RANDOM.integers(1, 9))) + "." for g in GRADE], object
)
TABLE = pd.DataFrame(
    {
        "coast": pd.Series(np.array(["north", "south", "île"])[(GRADE + (X[:, 3] > 1)) % 3], dtype=object),
        "month": RANDOM.integers(1, 5, len(X)),
        "weight": GAPPY[:, 0],
    }
)
TABLE.loc[len(X) - 1, "coast"] = "unheard of"
RECORDS = [{"mass": row[0], f"site={grade}": np.float32(1)} for row, grade in zip(X, GRADE, strict=True)]


@dataclass
class Pipeline:
    model: Any
    x: Any
    y: Any = None
    # What gives the graph's outputs, in order. By default they follow from the kind of model.
    answers: Callable[[Any, Any], list[Any]] | None = None


def prepared_table(*more: Any) -> Any:
    numbers = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    categories = preprocessing.OneHotEncoder(handle_unknown="ignore")
    steps = [(categories, ["coast"]), (categories, ["month"]), (numbers, ["weight"])]
    return make_pipeline(compose.make_column_transformer(*steps), *more)


def with_margins(model: Any, x: Any) -> list[Any]:
    return [model.predict(x), model.decision_function(x)]


def with_both_margins(model: Any, x: Any) -> list[Any]:
    return [model.predict(x), np.column_stack([-(margin := model.decision_function(x)), margin])]


def as_columns(model: Any, x: Any) -> list[Any]:
    return [answer[:, None] for answer in with_margins(model, x)]


def scikit_learn(trees: int) -> dict[str, Pipeline]:
    forest = {"n_estimators": trees, "max_depth": 2 + trees // 4, "random_state": 0}
    boosted = {"n_estimators": trees, "random_state": 0}
    logistic, scaler = linear_model.LogisticRegression, preprocessing.StandardScaler
    ordinal = preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    return {
        "logistic-regression": Pipeline(make_pipeline(scaler(), logistic()), X, SPECIES),
        "logistic-binary": Pipeline(logistic(), X, YES),
        "ridge": Pipeline(make_pipeline(preprocessing.PolynomialFeatures(), linear_model.Ridge()), X, AMOUNT),
        "linear-svc": Pipeline(svm.LinearSVC(), X, SPECIES, with_margins),
        "svc": Pipeline(svm.SVC(), X, YES, lambda m, x: [m.predict(x), -with_both_margins(m, x)[1]]),
        "svc-probabilities": Pipeline(svm.SVC(probability=True, random_state=0), X, SPECIES),
        "svr": Pipeline(make_pipeline(preprocessing.MinMaxScaler(), svm.SVR()), X, AMOUNT),
        "one-class-svm": Pipeline(svm.OneClassSVM(), X, None, as_columns),
        "decision-tree": Pipeline(tree.DecisionTreeClassifier(random_state=0), X, SPECIES),
        "random-forest": Pipeline(ensemble.RandomForestClassifier(**forest), X, SPECIES),
        "random-forest-binary": Pipeline(ensemble.RandomForestClassifier(**forest), X, YES),
        "extra-trees": Pipeline(ensemble.ExtraTreesRegressor(**forest), X, np.column_stack([AMOUNT, GRADE])),
        "gradient-boosting": Pipeline(ensemble.GradientBoostingClassifier(**boosted), X, GRADE),
        "gradient-boosting-binary": Pipeline(ensemble.GradientBoostingClassifier(**boosted), X, YES),
        "adaboost": Pipeline(ensemble.AdaBoostClassifier(n_estimators=5, random_state=0), X, GRADE),
        "calibrated": Pipeline(calibration.CalibratedClassifierCV(naive_bayes.GaussianNB(), cv=2), X, GRADE),
        "nearest-neighbours": Pipeline(neighbors.KNeighborsClassifier(), X, GRADE),
        "perceptron": Pipeline(
            neural_network.MLPClassifier((8,), solver="lbfgs", random_state=0), X, SPECIES
        ),
        "gaussian-process": Pipeline(
            gaussian_process.GaussianProcessRegressor(alpha=0.5), X.astype("f8"), AMOUNT
        ),
        "k-means": Pipeline(
            cluster.KMeans(3, random_state=0), X, None, lambda m, x: [m.predict(x), m.transform(x)]
        ),
        "mixture": Pipeline(
            mixture.GaussianMixture(2, random_state=0),
            X,
            None,
            lambda m, x: [m.predict(x)[:, None], m.predict_proba(x)],
        ),
        "pca": Pipeline(
            make_pipeline(
                preprocessing.Normalizer(),
                feature_selection.SelectKBest(k=4),
                decomposition.PCA(3),
                logistic(),
            ),
            X,
            GRADE,
        ),
        "one-hot-columns": Pipeline(prepared_table(logistic()), TABLE, SPECIES),
        "one-hot-forest": Pipeline(prepared_table(ensemble.RandomForestRegressor(**forest)), TABLE, AMOUNT),
        "ordinal-columns": Pipeline(
            make_pipeline(ordinal, tree.DecisionTreeClassifier()), TABLE[["coast"]], GRADE
        ),
        "tf-idf": Pipeline(make_pipeline(text.TfidfVectorizer(), logistic()), NOTES, SPECIES),
        "tf-idf-pairs": Pipeline(
            make_pipeline(text.TfidfVectorizer(ngram_range=(1, 2)), logistic()), NOTES, GRADE
        ),
        "word-counts": Pipeline(
            make_pipeline(text.CountVectorizer(), naive_bayes.MultinomialNB()), NOTES, SPECIES
        ),
        "records": Pipeline(
            make_pipeline(feature_extraction.DictVectorizer(sparse=False), logistic()), RECORDS, GRADE
        ),
    }


def boosters(trees: int) -> dict[str, Pipeline]:
    xgb = {"n_estimators": trees, "max_depth": 2 + trees // 8, "n_jobs": 1}
    lgb = {"n_estimators": trees, "num_leaves": 2 + trees // 2, "verbose": -1, "n_jobs": 1}
    categories = {"categorical_column": [0], "min_data_per_group": 5}
    return {
        "xgboost": Pipeline(xgboost.XGBClassifier(**xgb), GAPPY, GRADE),
        "xgboost-binary": Pipeline(xgboost.XGBClassifier(**xgb), GAPPY, YES),
        "xgboost-regressor": Pipeline(xgboost.XGBRegressor(**xgb), GAPPY, AMOUNT),
        "lightgbm": Pipeline(lightgbm.LGBMClassifier(**lgb), GAPPY, SPECIES),
        "lightgbm-binary": Pipeline(lightgbm.LGBMClassifier(**lgb), GAPPY, YES),
        "lightgbm-regressor": Pipeline(lightgbm.LGBMRegressor(**lgb), GAPPY, AMOUNT),
        "lightgbm-categories": Pipeline(lightgbm.LGBMRegressor(**lgb, **categories), CODED, AMOUNT),
    }


def export(model: Any, x: Any) -> onnx.ModelProto:
    numbers = [("x", booster_types.FloatTensorType([None, FEATURES]))]
    if isinstance(model, xgboost.XGBModel):
        return onnxmltools.convert_xgboost(model, initial_types=numbers)
    if isinstance(model, lightgbm.LGBMModel):
        return onnxmltools.convert_lightgbm(model, initial_types=numbers)
    if isinstance(x, list):
        record = data_types.DictionaryType(data_types.StringTensorType([1]), data_types.FloatTensorType([1]))
        return skl2onnx.to_onnx(model, initial_types=[("x", record)])
    if x is NOTES:
        return skl2onnx.to_onnx(model, initial_types=[("x", data_types.StringTensorType([None]))])
    return skl2onnx.to_onnx(model, x[:1])


def usual_answers(model: Any, x: Any) -> list[Any]:
    predicted = model.predict(x)
    return (
        [predicted, model.predict_proba(x)]
        if hasattr(model, "predict_proba")
        else [predicted.reshape(len(x), -1)]
    )


def as_output(port: onnx.ValueInfoProto, answer: Array, model: Any) -> Any:
    if port.type.HasField("sequence_type"):
        return [dict(zip(model.classes_.tolist(), row, strict=True)) for row in answer]
    return answer.astype(onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type))


def data_sets(pipeline: Pipeline, graph: onnx.GraphProto) -> Iterator[DataSet]:
    """Many rows and then one. A map is one row."""
    first = graph.input[0].name
    for start in (TRAINING_ROWS, len(X) - 1):
        x = pipeline.x[start:]
        if isinstance(x, list):
            x, feeds = x[:1], {first: x[0]}
        else:
            feeds = {name: x[[name]].to_numpy() for name in x} if isinstance(x, pd.DataFrame) else {first: x}
        answers = zip(graph.output, (pipeline.answers or usual_answers)(pipeline.model, x), strict=True)
        yield feeds, {port.name: as_output(port, answer, pipeline.model) for port, answer in answers}


def write_some(folder: Path, trees: int, names: list[str] | None = None) -> None:
    pipelines = scikit_learn(trees) | boosters(trees)
    for name in names or pipelines:
        pipeline = pipelines[name]
        pipeline.model.fit(
            pipeline.x[:TRAINING_ROWS], None if pipeline.y is None else pipeline.y[:TRAINING_ROWS]
        )
        model = export(pipeline.model, pipeline.x)
        write_case(folder / name, model, data_sets(pipeline, model.graph))


def write(folder: Path) -> None:
    write_some(folder, 40)


def write_tiny(folder: Path) -> None:
    """Those that are kept in tests/classical/tiny-pipelines."""
    write_some(folder, 4, ["random-forest", "one-hot-columns", "tf-idf", "xgboost-binary", "lightgbm"])
