"""Writes forests of 500 trees into a folder, as <name>.onnx, and 10,000 rows for them as rows.f32."""

import sys
from pathlib import Path

import lightgbm
import onnxmltools
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

TREES, FEATURES, TRAINING_ROWS, ROWS = 500, 20, 3000, 10_000


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    x, y = make_classification(TRAINING_ROWS + ROWS, FEATURES, n_informative=12, flip_y=0.1, random_state=0)
    x = x.astype("f4")
    x[TRAINING_ROWS:].tofile(folder / "rows.f32")
    data, types = (x[:TRAINING_ROWS], y[:TRAINING_ROWS]), [("X", FloatTensorType([None, FEATURES]))]
    forest = RandomForestClassifier(TREES, random_state=0).fit(*data)
    # With no ZipMap, whose output onnxruntime-web cannot give.
    models = {
        "scikit-learn": skl2onnx.to_onnx(forest, x[:1], options={"zipmap": False}),
        "xgboost": onnxmltools.convert_xgboost(
            xgboost.XGBClassifier(n_estimators=TREES).fit(*data), initial_types=types
        ),
        "lightgbm": onnxmltools.convert_lightgbm(
            lightgbm.LGBMRegressor(n_estimators=TREES, verbose=-1).fit(*data), initial_types=types
        ),
    }
    for name, model in models.items():
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())


main()
