"""A small Fit or Summary of every kind, and all that a user can see of one."""

import dataclasses
import functools
import json
import warnings
import zipfile

import numpy as np
import pandas as pd

import lsq_scale as lsq
from lsq_scale._storage.kinds import Record
from lsq_scale._storage.layout import CONTENTS

_rng = np.random.default_rng(11)
X = _rng.normal(size=(40, 3)) * [1, 1e3, 1e-3] + [0, 1.7e9, 0]
Y = (X - X.mean(axis=0)) @ [[2, 0], [1e-3, 2e-3], [0, 500]] + _rng.normal(size=(40, 2))
y, w, groups = Y[:, 0], _rng.uniform(0.5, 2, 40), np.arange(40) % 8
TABLE = pd.DataFrame(
    {
        "y": np.where(np.arange(40) == 5, np.nan, y),
        "a": X[:, 0],
        'größe "m²"': w,
        "city": np.array(["Zürich", "nan", "東京"])[np.arange(40) % 3],
        "size": np.array([0.5, 2.0, 1e-7, 3.0])[np.arange(40) % 4],
        "id": 2**62 + groups % 2 * (np.arange(40) > 9),
        "new": np.arange(40) % 5 == 0,
        "day": pd.date_range("2013-01-01", periods=40),
    }
)
FORMULA = 'y ~ a * new + log(`größe "m²"`) + C(city, Treatment("nan")) + C(size) + C(id) + day'
_PANEL = TABLE.assign(side=np.where(groups % 4 < 2, "l", "r"), half=groups % 4)
_LONE = np.c_[X, np.arange(40) == 0]
_NEAR = np.c_[X[:, 0], X[:, 0] + 1e-6 * X[:, 2]]

# For each kind: how to make it, and the rows to which it applies.
KINDS = {
    "ols": (lambda: lsq.ols(X, y), X),
    "weighted": (lambda: lsq.ols(X, y, weights=w, method="tsqr", intercept=False), X),
    "targets": (lambda: lsq.ols(X, Y, cov="HC1", diagnostics=True), X),
    "one_of_targets": (lambda: lsq.ols(X, Y[:, :1], diagnostics=True), X),
    "diagnostics": (lambda: lsq.ols(X, y, cluster=groups, diagnostics=True), X),
    "leverage": (lambda: lsq.ols(_LONE, y, cov="HC3"), _LONE),
    "deficient": (lambda: lsq.ols(X[:, [0, 0, 1]], y, diagnostics=True), X[:, [0, 0, 1]]),
    "near_dependence": (lambda: lsq.ols(_NEAR, y, cov="HC1"), _NEAR),
    "spanned": (lambda: lsq.ols("y ~ 0 + city + a", TABLE, weights="size", cluster="day"), TABLE),
    "multiway": (lambda: lsq.ols(X, y, cluster=TABLE[["city", "size"]]), X),
    "newey_west": (lambda: lsq.ols(X, y, cov="HAC", time=TABLE["day"]), X),
    "iv": (lambda: lsq.iv(X[:, :1], Y, endog=X[:, 1], instruments=np.c_[Y[:, 1], w], cov="HC1"), X[:, :2]),
    "iv_formula": (lambda: lsq.iv("y ~ new | a ~ C(city) + size", TABLE), TABLE),
    "effects": (lambda: lsq.ols("y ~ a | side:new + half", _PANEL), _PANEL),
    "wide": (lambda: lsq.ols(X[:2], y[:2]), X),
    "mean": (lambda: lsq.ols(X[:, :0], y), X[:, :0]),
    "huge": (lambda: lsq.ols(X * 1e200, y * 1e-100), X * 1e200),
    "frame": (lambda: lsq.ols(TABLE[["a", "size"]], y), TABLE),
    "formula": (lambda: lsq.ols(FORMULA, TABLE), TABLE),
    "learnt": (lambda: lsq.ols("scale(y) ~ bs(a, df=4) + poly(size, 2) + center(day)", TABLE), TABLE),
    "ridge": (lambda: lsq.ridge(X, y, 3.0, standardize=True), X),
    "lasso": (lambda: lsq.lasso(X, y, 0.1, l1_ratio=0.7), X),
    "lasso_targets": (lambda: lsq.lasso(X, Y, 0.1), X),
    "bounded": (lambda: lsq.lasso(X, Y, 0.1, bounds=(0, None)), X),
    "constrained": (lambda: lsq.ols(X, y, constraints="x0 + x1 = 2", cov="HC1"), X),
    "descent": (lambda: lsq.gradient_descent(X, y), X),
    "descent_targets": (lambda: lsq.gradient_descent(X, Y, alpha=1.0, max_epochs=1), X),
    "polynomial": (lambda: lsq.polyfit(X[:, 1], y, 4), X[:, 1]),
    "polynomial_formula": (lambda: lsq.polyfit("y ~ a", TABLE, 2, intercept=False), TABLE),
    "polynomial_cv": (lambda: lsq.polyfit_cv(X[:, 0], Y, [0, 1, 2, 3]), X[:, 0]),
    "ols_cv": (lambda: lsq.ols_cv(X, y, folds=groups), X),
    "ridge_cv": (lambda: lsq.ridge_cv(X, Y, [0.0, 1e-6, 10.0]), X),
    "lasso_cv": (lambda: lsq.lasso_cv(X, y, [0.001, 0.1, 1.0], standardize=True), X),
    "recursive": (lambda: lsq.RecursiveLeastSquares(0.95).update(X, y).result(), X),
    "summary": (lambda: lsq.summarize(X, Y, weights=w), X),
    "summary_formula": (lambda: lsq.summarize(FORMULA, TABLE, method="tsqr"), TABLE),
    "summary_one_row": (lambda: lsq.summarize(X[:1], y[:1], intercept=False), X),
}


@functools.cache
def model(kind):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return KINDS[kind][0]()


def seen(value, rows):
    """Return every public attribute, what is printed and what is predicted."""
    names = (name for name in dir(value) if not name.startswith("_"))
    facts = {name: getattr(value, name) for name in names}
    facts = {name: fact for name, fact in facts.items() if name == "polynomial" or not callable(fact)}
    facts["repr"] = repr(value)
    if isinstance(value, lsq.Summary):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            fits = {"ols": value.ols(), "ridge": value.ridge(2.0), "twice": (value + value).ols()}
        return facts | {name: seen(fit, rows) for name, fit in fits.items()}
    facts |= {"html": value._repr_html_(), "table": value.table().to_numpy(), "limits": value.conf_int()}
    facts["predict"] = value.predict(rows)
    facts["effects"] = {key: (each.index.tolist(), each.to_numpy()) for key, each in value.effects.items()}
    if value.cov_type is not None and not value.effects:
        facts["interval"] = value.predict(rows, "prediction", weights=1.0)
    return facts


def bits(value):
    """Return a form of a tree that is equal only for the same kinds of value with the same bits."""
    if isinstance(value, np.polynomial.Polynomial):
        return bits(value.coef), bits(value.domain)
    if dataclasses.is_dataclass(value):
        return type(value), {each.name: bits(getattr(value, each.name)) for each in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: bits(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value), [bits(item) for item in value]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    value = value.item() if isinstance(value, np.generic) else value
    return value.hex() if isinstance(value, float) else (type(value), value)


def _records(kind):
    if isinstance(kind, Record):
        yield kind
        for _, inner in kind.keys.values():
            yield from _records(inner)
    elif hasattr(kind, "kind"):
        yield from _records(kind.kind)


RECORDS = [record for content in CONTENTS.values() for record in _records(content)]


def unpack(path):
    """Return the header of a saved file, and the bytes of its other members."""
    with zipfile.ZipFile(path) as zipped:
        members = {name: zipped.read(name) for name in zipped.namelist()}
    return json.loads(members.pop("lsq_scale.json")), members


def pack(path, header, members, compression=zipfile.ZIP_STORED):
    """Write a file whose checksums are right, whatever it holds."""
    with zipfile.ZipFile(path, "w", compression) as zipped:
        zipped.writestr("lsq_scale.json", header if isinstance(header, str) else json.dumps(header))
        for name, data in members.items():
            zipped.writestr(name, data)
    return path
