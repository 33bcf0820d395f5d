"""Strings. The same cases hold the operators in JavaScript and those in C to one answer."""

from collections.abc import Iterator

import numpy as np

from onnx import TensorProto

from .case import Case, Weight, texts

PROSE = texts(
    "It's 42°C — naïve_café, I think.", "", "a\tb  c\nd\ve", "\ufeff日本語 😀😀 x-ray re-entry [^]\\"
)
PATTERNS = [
    r"\w+",
    r"\b\w\w+\b",
    r"[^\s,.]+",
    r"\S\s\S",
    r"\w+(?:-\w+)*",
    r"(?i)IT|[A-C]",
    r"[[:upper:][:digit:]]{1,2}",
    r"[]^\\[-]",
    r"^.|.$",
    r"😀|[é°]",
    r"\D\W",
    r"(?P<pair>a.)",
]


def patterns() -> Iterator[Case]:
    settings = {"mark": 0, "mincharnum": 1, "pad_value": "#"}
    for number, pattern in enumerate(PATTERNS):
        yield Case(f"tokens-{number}", "com.microsoft.Tokenizer", [[PROSE]], settings | {"tokenexp": pattern})
    runs = [[PROSE], [PROSE.reshape(2, 2)], [texts("", "")]]
    for name, changes in {
        "long": {"tokenexp": r"[^ ]+", "mincharnum": 3, "mark": 1},
        "characters": {"separators": [""], "mark": 1},
        "separators": {"separators": [" ", r"[-,.]"], "mincharnum": 2},
    }.items():
        yield Case(f"tokens-{name}", "com.microsoft.Tokenizer", runs, settings | changes)
    words = texts("", "a", "ab", "abab", "a\n", "é", "a{", "\v", "cat", "catdog")
    for number, pattern in enumerate(
        ["", "a|ab", "(ab)*", "a.", "(?s)a.", ".", "a{", r"\s", "(cat|dog)+", "a$"]
    ):
        yield Case(f"match-{number}", "RegexFullMatch", [[words]], {"pattern": pattern})


def operators() -> Iterator[Case]:
    spaced = texts(" a b  c ", "", "a,b,,c,", "日 本")
    for number, attributes in enumerate(
        [{}, {"maxsplit": 1}, {"delimiter": ","}, {"delimiter": ",", "maxsplit": 2}]
    ):
        # Python's own, since onnxruntime gives no piece for an empty string.
        def split(x: np.ndarray, given: dict = attributes) -> tuple[np.ndarray, np.ndarray]:
            delimiter, most = given.get("delimiter"), given.get("maxsplit", -1)
            rows = [(text if delimiter else text.strip()).split(delimiter, most) for text in x]
            width = max(map(len, rows))
            return texts(*(row + [""] * (width - len(row)) for row in rows)), np.array(list(map(len, rows)))

        yield Case(f"split-{number}", "StringSplit", [[spaced]], attributes, 2, formula=split)
    lower = {"case_change_action": "LOWER", "stopwords": ["ÉTÉ"]}
    runs = [[texts("Été", "ÀB", "Ж")]]
    yield Case("lower", "StringNormalizer", runs, lower, formula=lambda _: texts("àb", "ж"))
    yield Case("concat", "StringConcat", [[texts(["a"], ["é"]), Weight(texts("", "😀", "z"))]])
    grams = {
        "mode": "TFIDF",
        "pool_strings": ["a", "b", "a", "b", "b", "b"],
        "ngram_counts": [0, 2],
        "ngram_indexes": [3, 0, 1, 2],
        "weights": [1.0, 0.5, 2.0, 3.0],
        "min_gram_length": 1,
        "max_gram_length": 2,
        "max_skip_count": 1,
    }
    yield Case("grams", "TfIdfVectorizer", [[texts(list("abxbb"), list("bbaab"))], [texts("b")]], grams)


def casts() -> Iterator[Case]:
    numbers = np.array([0, -0.0, 1.5, 0.1, 1e-5, 123456789, 1e30, -1e-4, np.nan, np.inf, -np.inf])
    for dtype in ["f4", "f8", "i1", "i8", "u8", "bool"]:
        x = numbers.astype(dtype) if dtype[0] == "f" else np.array([0, 100, -1, 2**62 + 1]).astype(dtype)
        yield Case(f"cast-from-{dtype}", "Cast", [[x]], {"to": TensorProto.STRING})
    written = texts("1", "-2.5", "1e-3", "1E8", ".5", "NaN", "+INF", "-inf", " 7")
    yield Case("cast-to-float", "Cast", [[written]], {"to": TensorProto.FLOAT})
    yield Case(
        "cast-to-integer", "Cast", [[texts("9007199254740993", "-3", "100.5")]], {"to": TensorProto.INT64}
    )
    yield Case("cast-constant", "CastLike", [[Weight(texts("4", "5")), np.array([1], "i4")]])


def movement() -> Iterator[Case]:
    x, known = texts(["a", "b", "c"], ["d", "é", ""]), Weight(texts(["c", "b", "new"]))
    yield Case("strings-where", "Where", [[np.array([True, False, True]), x, known]])
    yield Case("strings-equal", "Equal", [[x, known], [x[::-1], known]])
    yield Case("strings-concat", "Concat", [[x, known]], {"axis": 0})
    yield Case("strings-gather", "Gather", [[x, np.array([2, -3])]], {"axis": 1})
    yield Case("strings-transpose", "Transpose", [[x]])
    yield Case("strings-scatter", "ScatterElements", [[x, np.array([[1, 0, 1]]), known]])
    yield Case("strings-sequence", "SplitToSequence", [[x]], {"axis": 1})
    yield Case("strings-constant", "Constant", [[]], {"value_strings": ["p", "", "q"]})


def cases() -> Iterator[Case]:
    for group in (patterns, operators, casts, movement):
        yield from group()
