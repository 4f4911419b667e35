"""NIST's Statistical Reference Datasets for linear regression."""

import json

import numpy as np
import pytest

import lsq_scale as lsq
from tests.exact import digits, repeated


@pytest.fixture
def problems(reference_data):
    found = []
    for path in sorted((reference_data / "nist").glob("*.json")):
        data = json.loads(path.read_text())
        x = np.array(data["x"], dtype=float)
        X = x ** np.arange(1, data["degree"] + 1) if data["degree"] else x
        found.append((data, X, np.array(data["y"], dtype=float)))
    assert found
    return found


def _terms(data, intercept, rest):
    return np.r_[intercept, rest] if data["intercept"] else rest


def test_every_attainable_digit(backend, problems):
    for data, X, y in problems:
        fit = lsq.ols(backend.put(X), backend.put(y), intercept=data["intercept"])
        certified, name = data["certified"], data["name"]
        found = digits(_terms(data, fit.intercept, fit.coef), certified["coef"])
        assert found >= data["attainable_digits"]["ols"] - 0.5, name
        found = digits(_terms(data, fit.intercept_stderr, fit.stderr), certified["stderr"])
        assert found >= (6.5 if name == "Filip" else 9), name
        assert digits(fit.r2, certified["r_squared"]) >= 9, name


def test_rows_repeated_to_200_000(backend, problems):
    for data, X, y in problems:
        fit = lsq.ols(*map(backend.put, repeated(200_000, X, y)), intercept=data["intercept"])
        found = digits(_terms(data, fit.intercept, fit.coef), data["certified"]["coef"])
        assert found >= (7 if data["name"] == "Filip" else 10), data["name"]
