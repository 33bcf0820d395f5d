"""ai.onnx.ml, with the forms that today's exporters leave out."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from onnx import numpy_helper

from ..layout import Array
from .case import RANDOM, Case, integers, reals, texts

ML = "ai.onnx.ml."
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
# Thresholds and features are drawn from these, so that they are often equal.
NUMBERS = [-np.inf, -1.5, -0.0, 0.0, 1e-40, 1, 2, np.inf]
FEATURES, TREES, BRANCHES = 4, 6, 7


def rows(count: int, dtype: str = "f4") -> Array:
    return RANDOM.choice([*NUMBERS, np.nan, 0.5], (count, FEATURES)).astype(dtype)


def named_trees(prefix: str, targets: int, low: float = 0.001, high: float = 1 / TREES) -> dict[str, Any]:
    """Full trees, whose nodes have gaps in their numbers. Each leaf votes for every target."""
    nodes = list(product(range(TREES), range(2 * BRANCHES + 1)))
    votes = [(tree, 3 * i, target) for tree, i in nodes if i >= BRANCHES for target in range(targets)]
    return {
        "nodes_treeids": [tree for tree, _ in nodes],
        "nodes_nodeids": [3 * i for _, i in nodes],
        "nodes_truenodeids": [3 * (2 * i + 1) * (i < BRANCHES) for _, i in nodes],
        "nodes_falsenodeids": [3 * (2 * i + 2) * (i < BRANCHES) for _, i in nodes],
        "nodes_modes": [str(RANDOM.choice(MODES)) if i < BRANCHES else "LEAF" for _, i in nodes],
        "nodes_featureids": integers(0, FEATURES, len(nodes)).tolist(),
        "nodes_values": RANDOM.choice(NUMBERS, len(nodes)).tolist(),
        "nodes_missing_value_tracks_true": integers(0, 2, len(nodes)).tolist(),
        **{f"{prefix}_{name}": [v[i] for v in votes] for i, name in enumerate(["treeids", "nodeids", "ids"])},
        f"{prefix}_weights": RANDOM.uniform(low, high, len(votes)).tolist(),
    }


def older_ensembles() -> Iterator[Case]:
    runs = [[rows(count)] for count in (70, 1, 1300)]
    regressor, classifier = ML + "TreeEnsembleRegressor", ML + "TreeEnsembleClassifier"
    for aggregate in ["SUM", "AVERAGE", "MIN", "MAX"]:
        settings = {"n_targets": 2, "aggregate_function": aggregate, "base_values": [0.5, -1.0]}
        yield Case(f"trees-{aggregate}", regressor, runs, named_trees("target", 2, -1) | settings)
    for transform in TRANSFORMS:
        settings = {"classlabels_strings": ["a", "", "é"], "post_transform": transform}
        below_half = named_trees("class", 3, high=0.08)  # near 0.5, onnxruntime's probit cancels
        yield Case(f"trees-{transform}", classifier, runs[:2], below_half | settings, 2)
    for name, low, transform in [
        ("shares", 0.0, "NONE"),
        ("margins", -0.2, "NONE"),
        ("odds", -0.2, "LOGISTIC"),
    ]:
        settings = {"classlabels_int64s": [0, 1], "post_transform": transform}
        yield Case(f"trees-binary-{name}", classifier, runs[:2], named_trees("class", 1, low) | settings, 2)
    whole = named_trees("class", 3) | {"classlabels_int64s": [7, 8, 9]}
    yield Case("trees-integers", classifier, [[integers(-2, 3, 40, FEATURES)]], whole, 2)
    doubles = named_trees("target", 1) | {"n_targets": 1}
    doubles["nodes_values_as_tensor"] = numpy_helper.from_array(np.array(doubles.pop("nodes_values")) + 1e-12)
    yield Case("trees-doubles", regressor, [[rows(40, "f8")]], doubles)


def ensemble_with_sets() -> Case:
    """Both trees share node 2, and one of them holds a set."""
    attributes = {
        "n_targets": 2,
        "tree_roots": [0, 1],
        "nodes_modes": numpy_helper.from_array(np.array([6, 1, 6], "u1")),
        "nodes_featureids": [0, 1, 2],
        "nodes_splits": numpy_helper.from_array(np.array([0, 1, 0], "f4")),
        "nodes_truenodeids": [0, 2, 1],
        "nodes_trueleafs": [1, 0, 1],
        "nodes_falsenodeids": [2, 3, 2],
        "nodes_falseleafs": [0, 1, 1],
        "nodes_missing_value_tracks_true": [0, 1, 1],
        "membership_values": numpy_helper.from_array(np.array([2, 0, np.nan, -1.5, np.inf, np.nan], "f4")),
        "leaf_targetids": [0, 1, 0, 1],
        "leaf_weights": numpy_helper.from_array(np.array([1, 10, 100, 1000], "f4")),
    }

    def formula(x: Array) -> Array:
        shared = np.where((np.isin(x[:, 2], [-1.5, np.inf]) | np.isnan(x[:, 2]))[:, None], [0, 10], [100, 0])
        first = np.where(np.isin(x[:, :1], [2, 0]), [1, 0], shared)
        return (first + np.where(~(x[:, 1:2] >= 1), shared, [0, 1000])).astype("f4")

    return Case("trees-sets", ML + "TreeEnsemble", [[rows(300)]], attributes, ml_opset=5, formula=formula)


def linear_models() -> Iterator[Case]:
    runs = [[RANDOM.uniform(0, 1, (count, 3)).astype("f4")] for count in (9, 1)]
    for transform in TRANSFORMS:
        weights = {"coefficients": RANDOM.uniform(0, 0.3, 9).tolist(), "intercepts": [0.01, 0.02, 0.0]}
        weights["post_transform"] = transform
        labels = {"classlabels_strings": ["x", "y", "z"]}
        yield Case(f"linear-{transform}", ML + "LinearClassifier", runs, weights | labels, 2)
        yield Case(f"linear-targets-{transform}", ML + "LinearRegressor", runs, weights | {"targets": 3})


def machines() -> Iterator[Case]:
    runs = [[reals(count, 3)] for count in (9, 1)]
    for kernel in ["LINEAR", "POLY", "RBF", "SIGMOID"]:
        shared = {
            "kernel_type": kernel,
            "kernel_params": [0.3, 0.5, 3.0],
            "support_vectors": reals(18).tolist(),
        }
        for one_class in (0, 1):
            settings = {
                "n_supports": 6,
                "coefficients": reals(6).tolist(),
                "rho": [0.1],
                "one_class": one_class,
            }
            yield Case(f"svm-{kernel}-{one_class}", ML + "SVMRegressor", runs, shared | settings)
        for counts, has_probabilities in product([[4, 2], [1, 3, 2]], [False, True]):
            pairs = len(counts) * (len(counts) - 1) // 2
            settings = {
                "vectors_per_class": counts,
                "classlabels_ints": [5, 6, 7][: len(counts)],
                "coefficients": reals(6 * (len(counts) - 1)).tolist(),
                "rho": reals(pairs).tolist(),
            } | ({"prob_a": [-1.0] * pairs, "prob_b": reals(pairs).tolist()} if has_probabilities else {})
            name = f"svm-{kernel}-{len(counts)}-classes{'-probabilities' * has_probabilities}"
            yield Case(name, ML + "SVMClassifier", runs, shared | settings, 2)


def features() -> Iterator[Case]:
    x, whole = np.array([[1, np.nan, 3], [0, 0, 0], [np.nan, -5, -1]], "f4"), integers(-1, 3, 4, 3)
    nan = {"imputed_value_floats": [7.0, 8.0, 9.0], "replaced_value_float": np.nan}
    yield Case("imputer-nan", ML + "Imputer", [[x]], nan)
    yield Case(
        "imputer-integers",
        ML + "Imputer",
        [[whole]],
        {"imputed_value_int64s": [9], "replaced_value_int64": -1},
    )
    yield Case("scaler", ML + "Scaler", [[whole]], {"offset": [1.0, 2.0, 3.0], "scale": [0.5, 1.0, 2.0]})
    yield Case("scaler-one", ML + "Scaler", [[reals(5)]], {"offset": [1.0], "scale": [0.5]})
    for norm in ["MAX", "L1", "L2"]:
        yield Case(f"normalizer-{norm}", ML + "Normalizer", [[np.nan_to_num(x)], [reals(4)]], {"norm": norm})
    parts = [[reals(2, 3), reals(2, 1), reals(2, 4)]]
    yield Case("feature-vectorizer", ML + "FeatureVectorizer", parts, {"inputdimensions": [3, 2, 2]})


def encoders() -> Iterator[Case]:
    words, numbers = texts(["b", "", "é"], ["?", "a", "b"]), np.array([[1, 2, 0], [-1, 1 << 40, 3]])
    columns = {"strings": ["a", "b", "é"], "int64s": [1, 1 << 40, 0], "floats": [np.nan, 0.0, 2.5]}
    inputs = {"strings": words, "int64s": numbers, "floats": np.array([np.nan, -0.0, 2.5, 1], "f4")}
    for keys, values in product(columns, columns):
        attributes = {f"keys_{keys}": columns[keys], f"values_{values}": columns[values][::-1]}
        yield Case(f"labels-{keys}-{values}", ML + "LabelEncoder", [[inputs[keys]]], attributes)
    for kind in ["strings", "int64s"]:
        run = [[inputs[kind]]]
        first = {"classes_strings": columns["strings"]} | (
            {"default_int64": 77} if kind == "strings" else {"default_string": "none"}
        )
        yield Case(f"labels-first-{kind}", ML + "LabelEncoder", run, first, ml_opset=1)
        both = {"cats_strings": columns["strings"], "cats_int64s": columns["int64s"]}
        yield Case(f"categories-{kind}", ML + "CategoryMapper", run, both)
        yield Case(f"one-hot-{kind}", ML + "OneHotEncoder", run, {f"cats_{kind}": columns[kind]})
        labels = {f"classlabels_{kind}": sorted(columns[kind])}  # as onnxruntime gives them
        yield Case(f"zip-{kind}", ML + "ZipMap", [[reals(4, 3)], [reals(3)]], labels)
    yield Case(
        "one-hot-known", ML + "OneHotEncoder", [[texts("b", "a")]], {"cats_strings": ["a", "b"], "zeros": 0}
    )


def maps() -> Iterator[Case]:
    one = np.float32(1)
    runs = [[{"c": 8 * one, "a": 4 * one, "unknown": one}], [{"z": one}]]
    yield Case("dict-strings", ML + "DictVectorizer", runs, {"string_vocabulary": ["a", "c", "b", "z"]})
    by_number = [[{3: 2.5 * one, 0: -one, 1: 1e10 * one}]]
    yield Case("dict-integers", ML + "DictVectorizer", by_number, {"int64_vocabulary": [3, 7, 0]})
    for form, to in product(["DENSE", "SPARSE"], ["TO_FLOAT", "TO_INT64"]):
        yield Case(
            f"cast-map-{form}-{to}",
            ML + "CastMap",
            by_number,
            {"map_form": form, "cast_to": to, "max_map": 5},
        )


def cases() -> Iterator[Case]:
    yield ensemble_with_sets()
    for group in (older_ensembles, linear_models, machines, features, encoders, maps):
        yield from group()
