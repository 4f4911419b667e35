"""The result of every fitting function."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import scipy

from .._methods.polynomial.basis import Basis
from .._model.covariance import Covariance, classical
from .._model.cross_validation import CrossValidation
from .._model.estimate import Estimate
from .._model.results import Diagnostics, HypothesisTest
from .._model.schema import Schema
from .._numerics.double import led_by
from .._numerics.norms import norms
from .._report import typeset
from .._sources.dataset import Dataset
from .._types import Array, Bools, Floats
from . import hypotheses, prediction, printing
from .arguments import check_level

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """A fitted linear model. It is immutable and holds no rows of data.

    Its arrays are NumPy float64 on every backend. With a two-dimensional y, each result has a last axis
    for the k targets. Standard errors and what follows from them are NaN for a coefficient that the data
    do not determine, and for penalised or iterative fits, to which classical inference does not apply.

    Attributes
    ----------
    n_dropped : int
        Rows left out for a missing value.
    device : str
        Where the data was reduced: "cpu" or "cuda".
    passes : int
        Reads of the data.
    alpha : float or None
        The strength of the penalty.
    l1_ratio : float or None
        For the lasso: the share of the penalty that is on ‖b‖₁.
    converged : bool or None
        For an iterative method: whether it met its stopping rule.
    history : array or None
        For gradient descent: the loss after each epoch, (Σw·r² + α‖b‖²) / Σw.
    cv : CrossValidation or None
        For a cross-validated fit: the `candidates`, their coefficient `path`, and each fold's `mse`.
    diagnostics : Diagnostics or None
        With ``diagnostics=True``: the checks of the model's assumptions.

    Examples
    --------
    >>> import lsq_scale as lsq
    >>> fit = lsq.ols([1, 2, 3, 4, 5], [1.0, 3.0, 2.0, 5.0, 4.0])
    >>> print(fit.coef, fit.stderr.round(3), fit.r2.round(2))
    [0.8] [0.346] 0.64
    """

    _estimate: Estimate
    _covariance: Covariance | None
    _schema: Schema
    n_dropped: int
    device: str
    passes: int
    alpha: float | None = None
    l1_ratio: float | None = None
    converged: bool | None = None
    history: Floats | None = None
    cv: CrossValidation | None = None
    _effective_rows: float | None = None
    """Under forgetting: what stands for `n_rows` in the degrees of freedom."""
    diagnostics: Diagnostics | None = None
    _basis: Basis | None = None
    """For a polynomial: `_schema` describes x, and `_estimate` the columns of ``_basis.expand(block)``."""

    @staticmethod
    def _of(estimate: Estimate, data: Dataset, **extras: Any) -> Fit:
        """Wrap an estimate, after the last pass over its data."""
        log = data.log
        return Fit(
            estimate, classical(estimate), data.schema, log.n_dropped, log.device, data.passes, **extras
        )

    @property
    def _weighted(self) -> bool:
        """Whether the user gave weights other than 0 and 1."""
        moments = self._estimate.moments
        return self._effective_rows is None and (moments.weight != moments.n or moments.log_weights != 0)

    def _shaped(self, values: Floats) -> Any:
        """Return a read-only copy, without the axis of the targets if y had none."""
        values = np.array(values[..., 0] if self._schema.vector else values, dtype=np.float64)
        values.flags.writeable = False
        return values[()]

    # The intercept and the coefficients together, with shape (1 + p, k).

    def _parameters(self) -> Floats:
        line = self._estimate.line
        if self._basis is not None:
            return self._basis.parameters(line)
        return np.asarray(led_by(line.intercept().hi, line.slopes))

    def _to_parameters(self, root: Floats) -> Floats:
        """Convert the rows of one or more matrices from the coefficients of the line to the parameters."""
        line, root = self._estimate.line, root.copy()
        root[..., 0, :] -= line.shift[: line.p] @ root[..., 1:, :]
        with np.errstate(over="ignore", invalid="ignore"):
            return root if self._basis is None else self._basis.to_powers() @ root

    def _known(self) -> Bools:
        """Tell which parameters have a standard error, in a fit that has a covariance."""
        estimate, covariance = self._estimate, self._covariance
        assert covariance is not None and estimate.identified is not None
        known = estimate.identified & led_by(estimate.intercept, np.ones(estimate.line.p, dtype=bool))
        return np.asarray(known & ~covariance.fails(self._to_parameters, estimate))

    def _root(self) -> tuple[Floats, Floats]:
        """Return `Covariance.root` and `Covariance.scale` for the parameters, with NaN in unknown rows."""
        estimate, covariance = self._estimate, self._covariance
        rows, k = estimate.line.coef.hi.shape
        if covariance is None or estimate.identified is None:
            return np.full((1, rows, 1), np.nan), np.ones(k)
        root = np.concatenate([covariance.root, np.zeros((len(covariance.root), rows, 1))], axis=2)
        root = self._to_parameters(root)
        root[:, ~self._known()] = np.nan
        return root, covariance.scale

    def _stderr(self) -> Floats:
        root, scale = self._root()
        return norms(root, 2).T * scale

    def _tvalues(self) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._parameters() / self._stderr()

    def _df(self) -> float:
        return np.nan if self._covariance is None else self._covariance.df

    def _pvalues(self) -> Floats:
        return np.asarray(2 * scipy.special.stdtr(self._df(), -np.abs(self._tvalues())))

    def _critical(self, level: float) -> float:
        return float(-scipy.special.stdtrit(self._df(), (1 - check_level(level)) / 2))

    @property
    def coef(self) -> Floats:
        """The coefficients, of shape (p,) or (p, k). The intercept is not among them."""
        slopes = self._estimate.line.slopes if self._basis is None else self._parameters()[1:]
        return np.asarray(self._shaped(slopes))

    @property
    def intercept(self) -> Any:
        """The constant term; 0 if none was fitted."""
        return self._shaped(self._parameters()[0])

    @property
    def names(self) -> list[str]:
        """The names of the coefficients: those of the columns or terms, or x0, x1, …"""
        names = self._schema.names
        return list(names if self._basis is None else self._basis.names(names[0]))

    @property
    def degree(self) -> int | None:
        """For a polynomial: its degree."""
        return None if self._basis is None else self._basis.degree

    @property
    def polynomial(self) -> Any:
        """For a polynomial: a `numpy.polynomial.Polynomial`, or a list with one for each target.

        Its domain is near the range of x, so that it evaluates stably; ``convert()`` gives plain powers.
        """
        if self._basis is None:
            return None
        each = self._basis.polynomials(self._estimate.line)
        return each[0] if self._schema.vector else each

    @property
    def stderr(self) -> Floats:
        """The standard errors of `coef`."""
        return np.asarray(self._shaped(self._stderr()[1:]))

    @property
    def tvalues(self) -> Floats:
        """`coef` over `stderr`."""
        return np.asarray(self._shaped(self._tvalues()[1:]))

    @property
    def pvalues(self) -> Floats:
        """Two-sided p-values of `tvalues`, from the t distribution."""
        return np.asarray(self._shaped(self._pvalues()[1:]))

    @property
    def intercept_stderr(self) -> Any:
        """The standard error of `intercept`."""
        return self._shaped(self._stderr()[0])

    @property
    def intercept_pvalue(self) -> Any:
        """The two-sided p-value of `intercept`."""
        return self._shaped(self._pvalues()[0])

    @property
    def covariance(self) -> Floats:
        """The covariance of `coef`, of shape (p, p) or (p, p, k)."""
        root, scale = self._root()
        root = root[:, 1:] * scale[:, None, None]
        with np.errstate(over="ignore"):
            return np.asarray(self._shaped(np.moveaxis(root @ root.mT, 0, -1)))

    def conf_int(self, level: float = 0.95) -> Floats:
        """Return the lower and upper confidence limits of `coef`, of shape (p, 2) or (p, 2, k)."""
        reach = self._critical(level) * self._stderr()[1:]
        coef = self._parameters()[1:]
        return np.asarray(self._shaped(np.stack([coef - reach, coef + reach], axis=1)))

    @property
    def cov_type(self) -> str | None:
        """The kind of covariance: "classical", "HC0" to "HC3", "cluster", "cluster-HC0" or "forgetting"."""
        return None if self._covariance is None else self._covariance.kind

    @property
    def n_clusters(self) -> int | None:
        """With ``cluster``: the number of labels among the observations."""
        return None if self._covariance is None else self._covariance.n_clusters

    @property
    def fvalue(self) -> Any:
        """The F statistic of the hypothesis that all of `coef` is zero, under the fit's covariance.

        It is NaN where that covariance is singular, as with no more clusters than coefficients.
        """
        return self._shaped(hypotheses.model_test(self)[0])

    @property
    def f_pvalue(self) -> Any:
        """The p-value of `fvalue`."""
        return self._shaped(hypotheses.model_test(self)[1])

    def wald_test(self, terms: str | Iterable[str]) -> HypothesisTest:
        """Test that some coefficients are all zero: an F test under the fit's covariance, with no read.

        Parameters
        ----------
        terms : str or list of str
            Names of coefficients, "Intercept", or terms of the formula, such as "C(carrier)".

        Returns
        -------
        HypothesisTest
            Its `statistic` is NaN if the covariance of these coefficients is singular.

        Examples
        --------
        >>> import lsq_scale as lsq
        >>> test = lsq.ols([1, 2, 3, 4, 5], [1.0, 3.0, 2.0, 5.0, 4.0]).wald_test("x0")
        >>> round(test.statistic, 3), round(test.pvalue, 3)
        (5.333, 0.104)
        """
        return hypotheses.wald_test(self, terms)

    @property
    def n_rows(self) -> int:
        """The observations: rows of positive weight with no missing value."""
        return self._estimate.moments.n

    @property
    def df_resid(self) -> float:
        """`n_rows` less the fitted parameters, or less their effective number under a penalty."""
        return (self._effective_rows or self.n_rows) - self._estimate.model_df

    @property
    def rank(self) -> int | None:
        """The rank of X, centred if there is an intercept. None for a method that never factors X."""
        return self._estimate.rank

    @property
    def condition_number(self) -> float | None:
        """κ of the centred, unit-scaled columns that are not constant; infinite if they are dependent."""
        return self._estimate.condition

    @property
    def method(self) -> str:
        """The algorithm that ran."""
        return self._estimate.method

    @property
    def rss(self) -> Any:
        """The residual sum of squares, Σw·r²."""
        with np.errstate(over="ignore"):
            return self._shaped(self._estimate.residual_norm**2)

    @property
    def mse(self) -> Any:
        """`rss` over the sum of the weights."""
        with np.errstate(over="ignore"):
            return self._shaped((self._estimate.residual_norm / np.sqrt(self._estimate.moments.weight)) ** 2)

    @property
    def r2(self) -> Any:
        """R²; uncentred without an intercept, and NaN if y does not vary."""
        return self._shaped(1 - self._estimate.unexplained())

    @property
    def adj_r2(self) -> Any:
        """R² adjusted for the degrees of freedom."""
        rows = self._effective_rows or self.n_rows
        ratio = (rows - self._estimate.intercept) / self.df_resid if self.df_resid > 0 else np.nan
        return self._shaped(1 - self._estimate.unexplained() * ratio)

    @property
    def aic(self) -> Any:
        """Akaike's information criterion, counted as statsmodels does."""
        return self._shaped(self._estimate.deviance() + 2 * self._estimate.model_df)

    @property
    def bic(self) -> Any:
        """The Bayesian information criterion, counted as statsmodels does."""
        return self._shaped(self._estimate.deviance() + np.log(self.n_rows) * self._estimate.model_df)

    def predict(
        self,
        X: Any,
        /,
        interval: Literal["confidence", "prediction"] | None = None,
        level: float = 0.95,
        *,
        weights: Any = None,
        read_options: Mapping[str, Any] | None = None,
    ) -> Array:
        """Return the fitted values for new rows; NaN for a row with a missing value.

        Named columns are matched by name. The result is CuPy for CuPy, lazy for Dask, and NumPy otherwise.

        Parameters
        ----------
        X
            New rows; for a formula fit, a table or path.
        interval : {"confidence", "prediction"}, optional
            Add limits for the mean of y at each row, or for one new y, under the fit's covariance. They are
            NaN for a row whose prediction the data do not determine.
        level : float, default 0.95
            The coverage of the interval.
        weights : array, str or float, optional
            For a prediction interval, which a weighted fit cannot give without them: the weights of the
            new rows. With a formula, a column name; or one number for all.
        read_options : dict, optional
            How to read CSV files, as in `lsq_scale.ols`.

        Returns
        -------
        array
            Of shape (n,) or (n, k). With an interval, (n, 3) or (n, 3, k): the value, the lower limit
            and the upper one.

        Examples
        --------
        >>> import lsq_scale as lsq
        >>> fit = lsq.ols([1, 2, 3, 4, 5], [1.0, 3.0, 2.0, 5.0, 4.0])
        >>> fit.predict([3], interval="confidence").round(2)
        array([[3.  , 1.44, 4.56]])
        """
        return prediction.predict(self, X, interval, level, weights, read_options)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Return the intercept and the coefficients with their inference, as a pandas frame."""
        return printing.frame(self, level)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit to a file for `lsq_scale.load`. If that fails, an existing file stays as it was."""
        from .storage.container import save

        save(self, path)

    def text(self, max_terms: int | None = None, level: float = 0.95) -> str:
        """Return what ``print`` shows, with every term and its full name, or with at most ``max_terms``."""
        return typeset.as_text(printing.sections(self, max_terms, level))

    def __repr__(self) -> str:
        return self.text(printing.MAX_TERMS)

    def _repr_html_(self) -> str:
        return typeset.as_html(printing.sections(self))
