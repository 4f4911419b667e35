"""Every key of the saved format, beside the field that it fills. docs/format.md gives their meaning.

The keys are a promise to users: every later release reads them. Rename a field as you like, but never a key.
A new key is a `Maybe`, so that older files still load, and takes a new `VERSION`.
"""

import math
from typing import Any

from .._methods.polynomial.basis import LARGEST_X, Basis
from .._model.covariance import Covariance
from .._model.cross_validation import CrossValidation
from .._model.estimate import Estimate
from .._model.factor import ResidualFactor, RFactor
from .._model.instruments import InstrumentTests
from .._model.linear import LinearModel
from .._model.moments import Moments
from .._model.records import FitRecord, SummaryRecord
from .._model.relations import Relations
from .._model.results import Diagnostics, Finding, HypothesisTest
from .._model.schema import Schema
from .._numerics.double import Double
from .effects import EFFECTS
from .fits import fits
from .kinds import (
    Archive,
    Array,
    ByName,
    Count,
    Each,
    Flag,
    Json,
    Keys,
    Level,
    Maybe,
    Number,
    PerTarget,
    Record,
    SharedOrEach,
    Text,
    Vector,
)

FORMAT = "lsq_scale"
VERSION = 2

DEVICE = Text("cpu", "cuda")
_NODE = Number(f"a number within ±{LARGEST_X:g}", lambda value: abs(value) <= LARGEST_X)
_AMOUNT = Number("a finite number from 0", lambda value: 0 <= value < math.inf)
_SIZE = Number("a number from 0", lambda value: value >= 0)
_POSITIVE = Number("a finite number above 0", lambda value: 0 < value < math.inf)


def double(*shape: str) -> Record[Double]:
    array = Array(*shape, finite=True)
    return Record(Double, {"high": ("hi", array), "low": ("lo", array)})


class _Encoding(Record[dict[str, object]]):
    """A formula without transforms has no key for their states."""

    def write(self, value: dict[str, object], where: str, archive: Archive) -> Json:
        return super().write({"learnt": None, **value}, where, archive)

    def read(self, raw: Json, where: str, archive: Archive) -> dict[str, object]:
        return {key: item for key, item in super().read(raw, where, archive).items() if item is not None}


_FORMULA = _Encoding(
    dict,
    keys={
        "text": ("formula", Text()),
        "terms": ("terms", Each(Each(Text(), holds=list), holds=list)),
        "intercept": ("intercept", Flag()),
        "uses": ("columns", ByName(Text())),
        "levels": ("levels", ByName(Each(Level(), holds=list))),
        "learnt": ("learnt", Maybe(ByName(Each(Each(Number(), holds=list), holds=list)))),
    },
)


def _follows_formula(schema: Schema) -> object:
    if schema.encoding is None:
        return True
    from .._formula.design import Design

    return Design.restore(schema)  # it raises a ValueError of its own


def _targets_match_vector(schema: Schema) -> bool:
    return len(schema.targets) == 1 if schema.vector else len(schema.targets) > 0


def columns(width: str) -> Record[Schema]:
    """``width`` is the size that the names must have."""
    return Record(
        Schema,
        keys={
            "names": ("names", Each(Text(), width)),
            "targets": ("targets", Each(Text(), "k")),
            "named": ("named", Flag()),
            "vector": ("vector", Vector()),
            "formula": ("encoding", Maybe(_FORMULA)),
        },
        rules={
            "a target, and no more for a vector": _targets_match_vector,
            "a formula that gives its names": _follows_formula,
        },
    )


def _common(width: str) -> Keys:
    """Return the keys of every `ResultRecord`."""
    return {
        "columns": ("schema", columns(width)),
        "n_dropped": ("n_dropped", Count()),
        "device": ("device", DEVICE),
        "passes": ("passes", Count()),
        "weights_name": ("weights_name", Maybe(Text())),
    }


_MOMENTS = Record(
    Moments,
    keys={
        "n_rows": ("n", Count(1)),
        "weight_sum": ("weight", _POSITIVE),
        "log_weight_sum": ("log_weights", Number()),
        "resolution": ("resolution", Array("p", finite=True)),
        "mean": ("mean", double("p+k")),
    },
)

_LINEAR_MODEL = Record(
    LinearModel, {"shift": ("shift", Array("p+k", finite=True)), "coef": ("coef", double("1+p", "k"))}
)

_RELATIONS = Record(
    Relations,
    keys={
        "independent": ("independent", Array("i", types=("int64",))),
        "dependent": ("dependent", Array("d", types=("int64",))),
        "combination": ("combination", Array("i", "d")),
        "tolerance": ("tolerance", Array("d")),
    },
)


def _relates_its_columns(estimate: Estimate) -> bool:
    relations = estimate.relations
    if relations is None:
        return True
    return all(0 <= j < estimate.linear.p for j in (*relations.independent, *relations.dependent))


_ESTIMATE = Record(
    Estimate,
    keys={
        "method": ("method", Text()),
        "intercept": ("intercept", Flag()),
        "moments": ("moments", _MOMENTS),
        "line": ("linear", _LINEAR_MODEL),
        "residual_norm": ("residual_norm", Array("k")),
        "total_norm": ("total_norm", Array("k")),
        "model_df": ("model_df", _AMOUNT),
        "rank": ("rank", Maybe(Count())),
        "condition_number": ("condition", Maybe(Number())),
        "inverse_root": ("inverse_factor", Maybe(Array("1+p", "r"))),
        "identified": ("identified", Maybe(Array("1+p", types=("bool",)))),
        "inverse_root_low": ("inverse_factor_low", Maybe(Array("1+p", "r"))),
        "inverse_root_error": ("inverse_factor_error", Maybe(_AMOUNT)),
        "residual_error": ("residual_error", Maybe(_SIZE)),
        "relations": ("relations", Maybe(_RELATIONS)),
        "centred_norm": ("centred_norm", Maybe(Array("k"))),
        "constant": ("constant", Maybe(Array("p"))),
        "target_df": ("target_df", Maybe(Array("k"))),
        "singular_values": ("singular_values", Maybe(Array("v"))),
        "duality_gap": ("duality_gap", Maybe(Array("k"))),
        "at_bound": ("at_bound", Maybe(Array("p", "k", types=("bool",)))),
        "n_constraints": ("n_constraints", Maybe(Count(1))),
    },
    rules={
        "inverse_root and identified, or neither": lambda e: (
            (e.inverse_factor is None) == (e.identified is None)
        ),
        "the rank of its inverse_root": lambda e: (
            e.inverse_factor is None
            or (e.linear.p - e.n_constraints if e.n_constraints else e.rank)
            == e.inverse_factor.shape[1] - e.intercept
        ),
        "relations between its own columns": _relates_its_columns,
        "no degrees of freedom by target beside an inverse_root": lambda e: (
            e.inverse_factor is None or e.target_df is None
        ),
    },
)

_COVARIANCE = Record(
    Covariance,
    keys={
        "kind": ("kind", Text()),
        "root": ("cov_factor", Array("t", "1+p", "q")),
        "scale": ("scale", Array("k")),
        "df": ("df", Number()),
        "n_clusters": ("n_clusters", Maybe(Count(1))),
        "blind": ("unit_leverage", Maybe(Array("1+p", "m"))),
        "root_low": ("cov_factor_low", Maybe(Array("t", "1+p", "q"))),
        "cluster_counts": ("cluster_counts", Maybe(Each(Count(1)))),
        "repaired": ("repaired", Maybe(Flag())),
        "lags": ("lags", Maybe(Count())),
    },
    rules={"one root, or one for each target": lambda c: len(c.cov_factor) in (1, len(c.scale))},
)

_POLYNOMIAL = Record(
    Basis,
    keys={
        "degree": ("degree", Count()),
        "scales": ("scales", Each(_AMOUNT, "s")),
        "nodes": ("nodes", Each(Each(_NODE, "2"), "1+s")),
        "intercept": ("intercept", Flag()),
    },
    rules={"a scale for each degree, and a term": lambda b: len(b.scales) >= b.degree >= (not b.intercept)},
)

_CV = Record(
    CrossValidation,
    keys={
        "candidates": ("candidates", Array("c", types=("float64", "int64"))),
        "path": ("path", Array("c", "w", "k?")),
        "mse": ("mse", Array("c", "f", "k!")),
    },
    rules={"a candidate and a fold": lambda cv: cv.mse.size},
)

_TEST = Record(
    HypothesisTest,
    keys={
        "statistic": ("statistic", PerTarget()),
        "pvalue": ("pvalue", PerTarget()),
        "df": ("df", PerTarget()),
        "effect": ("effect", PerTarget()),
    },
)

_FINDING = Record(
    Finding,
    keys={
        "target": ("target", Maybe(Count())),
        "check": ("check", Text()),
        "figures": ("figures", Text()),
        "meaning": ("meaning", Text()),
        "concern": ("concern", Flag()),
    },
)

_DIAGNOSTICS = Record(
    Diagnostics,
    keys={
        "vif": ("vif", Array("p")),
        "durbin_watson": ("durbin_watson", PerTarget()),
        "breusch_pagan": ("breusch_pagan", _TEST),
        "jarque_bera": ("jarque_bera", _TEST),
        "reset": ("reset", _TEST),
        "skewness": ("skewness", PerTarget()),
        "kurtosis": ("kurtosis", PerTarget()),
        "findings": ("findings", Each(_FINDING)),
    },
)


_INSTRUMENTS = Record(
    InstrumentTests,
    keys={
        "endogenous": ("endogenous", Each(Text(), "d")),
        "names": ("instruments", Each(Text())),
        "first_stage": ("first_stage", Array("d")),
        "first_stage_df": ("first_stage_df", Number()),
        "sargan": ("sargan", Array("k")),
        "sargan_df": ("sargan_df", Count()),
    },
)


def _has_its_names(fit: FitRecord) -> bool:
    p = fit.estimate.linear.p
    if fit.basis is None:
        return len(fit.schema.names) == p
    return len(fit.schema.names) == 1 and fit.basis.degree == p


def _covariance_has_a_column(fit: FitRecord) -> bool:
    nothing_varies = not fit.estimate.rank or fit.estimate.n_constraints == fit.estimate.linear.p
    return fit.covariance is None or fit.covariance.cov_factor.size > 0 or nothing_varies


_FIT = Record(
    FitRecord,
    keys={
        **_common("x"),
        "estimate": ("estimate", _ESTIMATE),
        "covariance": ("covariance", Maybe(_COVARIANCE)),
        "polynomial": ("basis", Maybe(_POLYNOMIAL)),
        "alpha": ("alpha", Maybe(SharedOrEach(_AMOUNT))),
        "l1_ratio": ("l1_ratio", Maybe(_AMOUNT)),
        "converged": ("converged", Maybe(Flag())),
        "history": ("history", Maybe(Array("e", "k?"))),
        "effective_rows": ("effective_rows", Maybe(_POSITIVE)),
        "cv": ("cv", Maybe(_CV)),
        "diagnostics": ("diagnostics", Maybe(_DIAGNOSTICS)),
        "instruments": ("instruments", Maybe(_INSTRUMENTS)),
        "effects": ("effects", Maybe(EFFECTS)),
        "cluster_name": ("cluster_name", Maybe(Text())),
        "key_names": ("key_names", Maybe(ByName(Text()))),
    },
    rules={
        "a name for each coefficient, or a polynomial of that degree in one column": _has_its_names,
        "a covariance with a column": _covariance_has_a_column,
    },
)


_NOISE: Keys = {
    "gram_noise": ("gram_noise", Array("p+k", finite=True)),
    "qr_noise": ("qr_noise", Array("p+k", finite=True)),
}

_RESIDUALS = Record(
    ResidualFactor,
    keys={
        "slopes": ("slopes", Array("p", "k", finite=True)),
        "mean": ("mean", double("p+k")),
        "triangle": ("R", Array("*", "p+k", finite=True)),
        **_NOISE,
    },
)


def factor(rows: str) -> Record[RFactor]:
    """``rows`` names the size of the triangle's first axis."""
    return Record(
        RFactor,
        keys={
            "moments": ("moments", _MOMENTS),
            "triangle": ("R", Array(rows, "p+k", finite=True)),
            **_NOISE,
            "residuals": ("residuals", Maybe(_RESIDUALS)),
        },
        rules={"a triangle with no more rows than columns": lambda f: len(f.R) <= f.R.shape[1]},
    )


_SUMMARY = Record(
    SummaryRecord, {**_common("p"), "intercept": ("intercept", Flag()), "factor": ("factor", factor("r"))}
)

CONTENTS: dict[str, Record[Any]] = {"fit": _FIT, "fits": fits(_common("p")), "summary": _SUMMARY}
"""What a file may hold, by its key in the header."""
