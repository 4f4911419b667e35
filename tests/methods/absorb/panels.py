"""Small panels, and their fits with explicit dummies."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

KEYS = ["person", "firm", "year"]


def panel(seed=0, n=400, islands=1):
    """Each island has its own people and firms. Some people have one row."""
    rng = np.random.default_rng(seed)
    island = rng.integers(0, islands, n)
    person = 1000 * island + rng.integers(0, n // (4 * islands), n)
    firm = 100 * island + rng.integers(0, 12 // islands, n)
    year = 2000 + rng.integers(0, 5, n)
    effects = np.sin(person) + np.cos(firm) + 0.1 * year
    a = rng.normal(size=n) + effects
    b = 100 + 10 * rng.normal(size=n) - effects
    y = 2 * a - 0.5 * b + 3 * effects + rng.normal(size=n)
    columns = {"y": y, "z": y * y / 100, "a": a, "b": b, "w": rng.uniform(0.2, 3, n)}
    return pd.DataFrame({**columns, "person": person, "firm": firm, "year": year, "region": firm // 2})


def without_singletons(frame, keys):
    while True:
        alone = np.any([~frame.duplicated(key, keep=False) for key in keys], axis=0)
        if not alone.any():
            return frame
        frame = frame[~alone]


@dataclass
class Dummies:
    rows: pd.DataFrame
    rank: int
    X: np.ndarray
    y: np.ndarray
    """Both less their effects, and times the roots of the weights."""
    roots: np.ndarray

    @staticmethod
    def of(frame, keys, columns=("a", "b"), target="y", weights=None):
        rows = without_singletons(frame, keys)
        roots = np.sqrt(rows[weights].to_numpy()) if weights else np.ones(len(rows))
        codes = [rows.groupby(key).ngroup().to_numpy() for key in keys]
        D = np.hstack([np.eye(each.max() + 1)[each] for each in codes]) * roots[:, None]
        U, values, _ = np.linalg.svd(D, full_matrices=False)
        U = U[:, values > 1e-9]
        Z = rows[[*columns, target]].to_numpy(float)
        Z = (Z - Z.mean(axis=0)) * roots[:, None]
        Z -= U @ (U.T @ Z)
        return Dummies(rows, U.shape[1], Z[:, :-1], Z[:, -1], roots)

    @property
    def coef(self):
        return np.linalg.lstsq(self.X, self.y)[0]

    @property
    def residuals(self):
        return self.y - self.X @ self.coef

    @property
    def df(self):
        return len(self.y) - self.rank - self.X.shape[1]

    def stderr(self, cov="classical", cluster=None, nested=0):
        n = len(self.y)
        bread = np.linalg.inv(self.X.T @ self.X)
        scores = self.X * self.residuals[:, None]
        if cluster:
            scores = pd.DataFrame(scores).groupby(self.rows[cluster].to_numpy()).sum().to_numpy()
            factor = len(scores) / (len(scores) - 1) * (n - 1) / (self.df + nested)
        elif cov == "HC1":
            factor = n / self.df
        else:
            return np.sqrt(np.diag(bread) * (self.residuals @ self.residuals) / self.df)
        return np.sqrt(np.diag(bread @ scores.T @ scores @ bread) * factor)

    def check(self, fit, **errors):
        np.testing.assert_allclose(fit.coef, self.coef, rtol=1e-10)
        np.testing.assert_allclose(fit.stderr, self.stderr(**errors), rtol=1e-10)
        np.testing.assert_allclose(fit.rss, self.residuals @ self.residuals, rtol=1e-10)
        assert (fit.n_rows, fit.df_resid) == (len(self.y), self.df)
