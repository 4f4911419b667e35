"""Use the estimators in a scikit-learn pipeline, and check one against scikit-learn's own.

python examples/sklearn_pipeline.py
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from lsq_scale.sklearn import LassoCV, LinearRegression, Ridge, RidgeCV, SGDRegressor

numbers, categories = ["dep_delay", "distance", "air_time"], ["carrier", "origin"]
flights = pd.read_parquet(Path(__file__).parent / "data" / "flights_sample.parquet")
flights = flights[[*numbers, *categories, "arr_delay"]].dropna()
X_train, X_test, y_train, y_test = train_test_split(
    flights[numbers + categories], flights["arr_delay"], random_state=0
)


def fitted(regressor):
    columns = make_column_transformer(
        (StandardScaler(), numbers),
        (OneHotEncoder(drop="first", sparse_output=False), categories),
        verbose_feature_names_out=False,
    )
    return make_pipeline(columns, regressor).set_output(transform="pandas").fit(X_train, y_train)


for regressor in LinearRegression(), RidgeCV(), LassoCV(alphas=None), SGDRegressor():
    r2 = fitted(regressor).score(X_test, y_test)
    alpha = f", alpha {regressor.alpha_:.3g}" if hasattr(regressor, "alpha_") else ""
    print(f"{type(regressor).__name__:17} held-out R² {r2:.4f}{alpha}")

ours, theirs = (fitted(kind(alpha=10.0)).predict(X_test) for kind in (Ridge, linear_model.Ridge))
print(f"Ridge is within {np.abs(ours - theirs).max():.0e} minutes of scikit-learn's.\n")

# The last step keeps the whole Fit, with the names that the pipeline gave the columns.
print(fitted(LinearRegression())[-1].result_)
