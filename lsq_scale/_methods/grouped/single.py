"""The whole `Fit` of one group, from its Gram matrix."""

import numpy as np

from ..._backends.grams.records import Grams
from ..._model.covariance import Covariance, classical, noise_scale, residual_df
from ..._model.estimate import Estimate
from ..._model.fits import FitsRecord, GroupProducts
from ..._model.linear import LinearModel
from ..._model.moments import Moments
from ..._model.records import FitRecord
from ..._numerics.double import Double
from ..._numerics.expansion import Expansion, summed_products
from ..._types import EPS, Floats, Ints
from .rows import host_arithmetic, pays_kernels
from .solutions import Model, Solutions, penalties, solve


def solved_again(fits: FitsRecord, groups: Ints) -> Solutions:
    """Solve some groups from their products, and keep all three floats."""
    assert fits.groups is not None
    products = fits.groups.products
    schema = fits.schema
    model = Model(
        p=len(schema.names), k=len(schema.targets), intercept=fits.intercept, alpha=fits.alpha or 0.0
    )
    grams = Grams.empty(len(groups), model.layout(3))
    grams.count[:] = fits.n_rows[groups]
    high, low = grams.origin.parts
    high[:] = products.origin.hi[groups]
    low[:] = products.origin.lo[groups]
    for part, values in zip(grams.sums.parts, products.products[groups].swapaxes(0, 1), strict=False):
        part[:, grams.layout.triangle] = values
    arithmetic = host_arithmetic(len(groups) > 1 and pays_kernels(len(groups), model.m**2))
    return solve(arithmetic, grams, model, products.resolution, products.exponent[groups].T, kept_parts=3)


def fit_of_group(fits: FitsRecord, group: int) -> FitRecord:
    assert fits.groups is not None
    products = fits.groups.products
    with np.errstate(all="ignore"):
        solutions = solved_again(fits, np.array([group]))
        estimate = _estimate(solutions, products.resolution, float(products.log_weights[group]))
        covariance = classical(estimate)
        if fits.cov_type not in (None, "classical"):
            covariance = _robust(estimate, solutions, products, group, fits.cov_type)
    return FitRecord(
        schema=fits.schema,
        n_dropped=0,
        device=fits.device,
        passes=fits.passes,
        weights_name=fits.weights_name,
        estimate=estimate,
        covariance=covariance,
        alpha=fits.alpha,
    )


def _as_double(values: Expansion) -> Double:
    return Double(*values.resized(2).parts)


def _estimate(solutions: Solutions, resolution: Floats, log_weights: float) -> Estimate:
    model = solutions.model
    p = model.p
    exponent = solutions.exponent[:, 0]
    units = solutions.units()
    sums = solutions.grams.sums[0]
    mean = (solutions.grams.origin[0] + sums[solutions.grams.layout.entry[0]] * sums[0].reciprocal())[1:]
    shift = mean.rounded * model.intercept
    # The fit passes through the means. About the shift, the constant term makes up for their rounding.
    rounding = (mean - Expansion.of(shift)) * Expansion.of(float(model.intercept))
    V = solutions.triangle[:, :, 0]
    level = Expansion.of(np.eye(1, model.m)[0] * model.intercept).resized(3)
    for j, row in enumerate(range(model.m)[model.slopes]):
        level = level - V[row] * rounding[j]
    columns = Expansion(tuple(map(np.vstack, zip(level.parts, V[model.slopes].parts, strict=True))))
    coef = _as_double(-columns[:, model.targets])
    coef.hi[0] += rounding.rounded[p:]
    undetermined = solutions.undetermined[:, 0]
    coef.hi[1:][undetermined[1:]] = np.nan

    def norm(squares: Floats) -> Floats:
        return np.asarray(np.ldexp(np.sqrt(squares), exponent[model.targets] + exponent[0]))

    spans_constant = not model.intercept and bool(solutions.has_constant[0])
    centred = norm(solutions.of_targets(solutions.eliminated.centred)[:, 0])
    estimate = Estimate(
        linear=LinearModel(
            shift=np.ldexp(shift, exponent[1:]), coef=coef.ldexp(exponent[model.targets] - units)
        ),
        moments=Moments(
            n=int(solutions.count[0]),
            weight=float(np.ldexp(sums.rounded[0], 2 * exponent[0])),
            log_weights=log_weights,
            mean=_as_double(mean).ldexp(exponent[1:]),
            resolution=resolution,
        ),
        intercept=model.intercept,
        method="gram",
        residual_norm=norm(_rss(solutions)),
        total_norm=centred
        if model.intercept
        else norm(solutions.of_targets(solutions.eliminated.diagonal)[:, 0]),
        centred_norm=centred if spans_constant else None,
        model_df=int(solutions.rank[0]),
    )
    if model.alpha:
        shrinkage = (penalties(model, solutions.exponent) * solutions.variances[1:]).sum()
        return estimate.changed(model_df=max(model.q - float(shrinkage), 0.0))
    fitted = np.flatnonzero(solutions.eliminated.inverse[:, 0])
    scales = Expansion.of(np.sqrt(solutions.eliminated.inverse[fitted, 0]))
    G = _as_double(columns[:, fitted] * scales).ldexp(-units - exponent[0])
    return estimate.changed(
        rank=len(fitted) - model.intercept,
        inverse_factor=G.hi,
        inverse_factor_low=G.lo,
        inverse_factor_error=EPS + float(solutions.contraction[0]),
        residual_error=EPS,
        identified=~undetermined,
        constant=np.ldexp(-V.rounded[:p, p], -units[1:, 0]) if spans_constant else None,
    )


def _rss(solutions: Solutions) -> Floats:
    """Return it with all its digits, also where a penalty is most of the objective."""
    model = solutions.model
    if not (model.alpha and model.p):
        return solutions.rss[:, 0]
    matrix = solutions.eliminated.matrix[:, :, 0]
    targets = np.arange(model.m)[model.targets]
    slopes = matrix[model.slopes, model.targets]
    penalty = summed_products(slopes * slopes, Expansion.of(penalties(model, solutions.exponent)))
    return np.asarray(np.maximum((matrix[targets, targets] - penalty).rounded, 0.0))


def _robust(
    estimate: Estimate, solutions: Solutions, products: GroupProducts, group: int, kind: str
) -> Covariance:
    assert products.meat is not None
    assert products.unit_leverage is not None
    assert estimate.inverse_factor is not None
    fitted = np.flatnonzero(solutions.eliminated.inverse[:, 0])
    G = Expansion.of(estimate.inverse_factor, estimate.inverse_factor_low).each(
        lambda part: part.T[:, None, :, None]
    )
    factor = Expansion.of(np.zeros((solutions.model.k, len(estimate.inverse_factor), 1))).resized(2)
    if len(fitted):
        meat = np.moveaxis(products.meat[group][:, fitted], 1, 0)[:, :, None, fitted]
        factor = summed_products(G, Expansion.of(meat))
    unit_leverage = estimate.inverse_factor @ products.unit_leverage[group][fitted]
    df = residual_df(estimate)
    return Covariance(
        kind=kind,
        cov_factor=factor.parts[0],
        cov_factor_low=factor.parts[1],
        scale=noise_scale(estimate) * (1.0 if kind == "HC1" else np.sqrt(df / estimate.moments.n)),
        df=df,
        unit_leverage=unit_leverage[:, unit_leverage.any(axis=0)] if unit_leverage.any() else None,
    )
