"""Trains the demo's model with scikit-learn, and saves it as ONNX beside this file.

The data is R. A. Fisher's iris measurements (1936), as shipped with scikit-learn.
"""

from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

iris = load_iris()
rows = iris.data.astype(np.float32)
model = make_pipeline(StandardScaler(), LogisticRegression())
model.fit(rows, iris.target_names[iris.target])
Path(__file__).with_name("iris.onnx").write_bytes(to_onnx(model, rows[:1]).SerializeToString())
