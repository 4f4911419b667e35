"""The plots show the right numbers, whatever the backend and the chunking."""

import io
import tracemalloc

import matplotlib
import numpy as np
import pandas as pd
import pytest
import scipy
from matplotlib.collections import PathCollection, QuadMesh
from matplotlib.figure import Figure

import lsq_scale as lsq
from lsq_scale import plot
from tests.inference.problems import close, problem
from tests.optional import optional

da = optional("dask.array")


def axes():
    return Figure().add_subplot()


def drawn(ax, kind):
    (found,) = (each for each in ax.collections if isinstance(each, kind))
    return found


def dots(ax):
    return np.asarray(drawn(ax, PathCollection).get_offsets())


def counts(ax):
    return drawn(ax, QuadMesh).get_array().filled(0)


def render(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=20)


def test_few_rows_are_drawn_as_they_are(backend):
    case = problem(weighted=True)
    case.y[3], case.w[4] = np.nan, 0.0
    keep = ~np.isin(np.arange(240), [3, 4])
    fit = lsq.ols(case.X, case.y, weights=case.w, missing="drop")
    X, y, w = map(backend.put, (case.X, case.y, case.w))
    fitted = fit.predict(case.X)
    e = np.sqrt(case.w) * (case.y - fitted)
    close(dots(plot.fitted(fit, X, y, axes(), weights=w)), np.c_[fitted, case.y][keep])
    close(dots(plot.residuals(fit, X, y, axes(), weights=w)), np.c_[fitted, e][keep])
    z, values = plot.qq(fit, X, y, axes(), weights=w).lines[0].get_data()
    close(values, np.sort(e[keep]))
    close(scipy.special.ndtr(z), (np.arange(238) + 0.5) / 238)


def test_many_rows_are_counted_and_outliers_keep_their_place(backend):
    case = problem(50_000)
    case.y[[0, 31_000]] += [200, -150]
    fit = lsq.ols(case.X, case.y)
    fitted = fit.predict(case.X)
    r = case.y - fitted
    ax = plot.residuals(fit, backend.put(case.X), backend.put(case.y), axes())
    corners = drawn(ax, QuadMesh).get_coordinates()
    expected = np.histogram2d(r, fitted, [corners[:, 0, 1], corners[0, :, 0]])[0]
    shown = counts(ax) > 0
    assert (counts(ax)[shown] == expected[shown]).all()
    assert len(dots(ax)) == np.count_nonzero(expected[~shown]) and expected.sum() == 50_000
    for i in (0, 31_000):
        assert np.isclose(dots(ax), [fitted[i], r[i]]).all(axis=1).any()
    assert ax.get_ylim()[0] < r.min() and r.max() < ax.get_ylim()[1]

    z, values = plot.qq(fit, backend.put(case.X), backend.put(case.y), axes()).lines[0].get_data()
    ranks = np.round(scipy.special.ndtr(z) * 50_000 - 0.5).astype(int)
    assert {*range(100), *range(49_900, 50_000)} <= set(ranks) and len(ranks) < 600
    assert np.abs(values - np.sort(r)[ranks]).max() <= np.ptp(r) / 8000


def test_the_picture_does_not_depend_on_the_chunking():
    x = np.sort(np.random.default_rng(0).standard_cauchy(20_000))
    y = np.sin(x) + np.cos(np.arange(20_000))
    fit = lsq.ols(x, y)
    whole, cut = (plot.fitted(fit, X, y, axes()) for X in (x, da.from_array(x, ((1, 9_999, 0, 2, 9_998),))))
    assert (counts(whole) == counts(cut)).all()
    close(dots(cut), dots(whole))


def test_memory_does_not_grow_with_the_rows():
    peaks = []
    for n in (100, 600_000, 2_400_000):
        x = np.linspace(0, 1, n)
        y, ax = np.sin(1e5 * x), axes()
        fit = lsq.ols(x, y)
        tracemalloc.start()
        plot.qq(fit, x, y, ax, threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # Only the merge tree grows, by one cloud for each doubling. That is less than a byte for each row.
    assert peaks[2] - peaks[1] < 2_400_000 - 600_000


@pytest.mark.parametrize("n", [200, 300_000])
@pytest.mark.parametrize("formula", ["y ~ two", "y ~ x + many", "high ~ x + two"])
def test_categories_and_a_boolean_response(formula, n):
    rows = np.arange(n)
    table = pd.DataFrame({"x": np.sin(rows), "two": np.array(["a", "b"])[rows % 2], "y": np.cos(rows) + 5})
    table = table.assign(many=pd.Categorical(rows % 70), high=table.y > 5)
    fit = lsq.ols(formula, table)
    residuals = table[formula.split()[0]].to_numpy(float) - fit.predict(table)
    figure = plot.overview(fit, table, figure=Figure())
    quantiles = figure.axes[2].lines[0].get_ydata()
    extremes = [residuals.min(), residuals.max()]
    np.testing.assert_allclose(quantiles[[0, -1]], extremes, atol=np.ptp(residuals) / 8000)


def test_the_trend_of_the_residuals_shows_a_missed_curve():
    x = np.linspace(-1, 1, 20_000)
    y = x + x**2 + 0.1 * np.sqrt(2) * np.sin(np.arange(20_000))
    ax = plot.residuals(lsq.ols(x, y), x, y, axes())
    (at, mean), (_, lower) = ax.lines[1].get_data(), ax.lines[2].get_data()
    np.testing.assert_allclose(mean, (at - 1 / 3) ** 2 - 1 / 3, atol=0.005)
    np.testing.assert_allclose(mean - lower, 0.2, atol=0.02)


def test_the_trend_pools_a_sparse_tail():
    x = np.r_[np.linspace(0, 1, 20_000), np.linspace(2, 40, 100)]
    ax = plot.residuals(lsq.ols([0, 1], [0, 1]), x, x - (x > 1), axes())
    at, mean = ax.lines[1].get_data()
    assert at.max() > 20 and mean[-1] == pytest.approx(-1)


@pytest.mark.parametrize("degree", [None, 3])
def test_the_curve_lies_over_the_data(degree):
    case = problem()
    x, Y = np.round(case.X[:, 1] * 1e6).astype(np.int64) + 10**15, np.c_[case.X[:, 0], case.y]
    fit = lsq.ols(x, Y) if degree is None else lsq.polyfit(x, Y, degree)
    ax = plot.fitted(fit, x, Y, axes(), target="y1")
    close(dots(ax), np.c_[x, case.y])
    at, curve = ax.lines[0].get_data()
    assert (at[0], at[-1]) == (x.min(), x.max())
    expected = fit.predict(at, "confidence")[..., 1]
    close(curve, expected[:, 0])
    band = ax.collections[-1].get_paths()[0].vertices[:, 1]
    close([band.min(), band.max()], [expected[:, 1].min(), expected[:, 2].max()])


@pytest.mark.parametrize("response", ["y", "log(w)", "late", "I(y > a)", "I(g == 'u')", "y + w"])
def test_a_formula_fit_on_other_rows_with_fewer_levels(response, tmp_path):
    case = problem(weighted=True)
    table = pd.DataFrame({"y": case.y, "a": case.X[:, 0], "w": case.w, "late": case.y > 8})
    table["g"], table["kind"] = np.array(["u", "v"])[case.groups % 2], np.array(list("pqr"))[case.groups % 3]
    fit = lsq.ols(f"{response} ~ a + kind", table)
    new = table[table.kind != "p"]
    new.to_csv(tmp_path / "new.csv", index=False)
    observed = {
        "log(w)": np.log(new.w),
        "late": new.late,
        "I(y > a)": new.y > new.a,
        "I(g == 'u')": new.g == "u",
    }
    expected = np.c_[fit.predict(new).reshape(len(new), -1)[:, 0], observed.get(response, new.y)]
    for data in (new, tmp_path / "new.csv"):
        np.testing.assert_allclose(dots(plot.fitted(fit, data, ax=axes())), expected, atol=1e-12)


def test_columns_are_matched_by_name_and_may_be_sparse():
    case = problem()
    X = pd.DataFrame(case.X, columns=["a", "b", "c"])
    fit = lsq.ols(X, case.y)
    for same in (X[["c", "a", "b"]], scipy.sparse.csr_array(case.X)):
        close(dots(plot.fitted(fit, same, case.y, axes()))[:, 0], fit.predict(X))


def test_coefficients():
    case = problem()
    fit = lsq.ols(case.X, case.y, cov="HC1")
    ax = plot.coefficients(fit, axes(), level=0.9, max_terms=2)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x0", "x1"] and "of 3" in ax.get_title()
    close(ax.lines[1].get_xdata(), fit.coef[:2])
    close([segment[:, 0] for segment in ax.collections[0].get_segments()], fit.conf_int(0.9)[:2])
    value, reach = map(float, ax.texts[0].get_text().split("±"))
    close([value, reach], [fit.coef[0], np.ptp(fit.conf_int(0.9)[0]) / 2], 0.05)


def test_path_cv_and_loss():
    case = problem()
    Y = np.c_[-case.y, case.y]
    fit = lsq.lasso_cv(case.X, Y)
    order = np.argsort(fit.cv.candidates)
    ax = plot.path(fit, axes(), target=1)
    assert [text.get_text() for text in ax.get_legend().get_texts()][:2] == ["x1", "x0"]
    close(ax.lines[0].get_ydata(), fit.cv.path[order, 1, 1])
    assert ax.get_xscale() == "log" and ax.lines[-1].get_xdata()[0] == fit.alpha
    close(plot.cv(fit, axes()).lines[5].get_ydata(), fit.cv.mse[order].mean(axis=1))
    plain = lsq.ols_cv(case.X, case.y)
    close(plot.cv(plain, axes()).lines[0].get_ydata(), plain.cv.mse[0])
    powers = plot.path(lsq.polyfit_cv(case.X[:, 0], case.y, [1, 2, 6]), axes()).get_legend().get_texts()
    assert "x0^6" in [text.get_text() for text in powers]
    descent = lsq.gradient_descent(case.X, Y)
    close(plot.loss(descent, axes(), target=1).lines[0].get_ydata(), descent.history[:, 1])


def test_the_path_names_the_column_that_lasts_whatever_its_unit():
    X = np.random.default_rng(0).standard_normal((400, 12))
    y = X.sum(axis=1) + 5 * X[:, 7] + np.sin(np.arange(400))
    X[:, 7] *= 1000
    ax = plot.path(lsq.lasso_cv(X, y, standardize=True), axes())
    assert "x7" in [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_overview_reads_once_and_keeps_names_as_text():
    case, reads = problem(), []
    names = [r"$\nonsense$", "_hidden", "tab\there"]
    y = pd.Series(case.y, name=r"$ per $\b")
    fit = lsq.ridge_cv(pd.DataFrame(case.X, columns=names), y)
    X = da.from_array(case.X).map_blocks(lambda block: reads.append(len(block)) or block, meta=case.X[:0])
    figure = plot.overview(fit, X, y, Figure())
    render(figure)
    assert sum(reads) == 240 and len(figure.axes) == 6
    listed = {text.get_text() for text in figure.axes[5].get_legend().get_texts()}
    assert {r"$\nonsense$", "_hidden", r"tab\there"} <= listed


@pytest.mark.filterwarnings("ignore::lsq_scale.RankWarning")
@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1.0], [2.0]),
        (np.ones(4000), np.full(4000, 7.0)),
        (np.arange(4000) * 1e200, np.sin(np.arange(4000)) * 1e200),
        (np.empty((50, 0)), np.arange(50.0)),
    ],
    ids=["one row", "constant", "huge", "no columns"],
)
def test_degenerate_data_still_gives_a_picture(x, y):
    figure = plot.overview(lsq.ols(x, y), x, y, Figure())
    render(figure)
    low, high = figure.axes[0].get_ylim()
    assert low <= min(y) and max(y) <= high


def test_without_axes_a_figure_is_made():
    matplotlib.use("agg")
    from matplotlib import pyplot

    x, y = [1, 2, 3], [1, 2, 4]
    ax, figure = plot.qq(lsq.ols(x, y), x, y), plot.overview(lsq.polyfit(x, y, 1), x, y)
    assert {ax.figure.number, figure.number} <= set(pyplot.get_fignums()) and len(figure.axes) == 3
    pyplot.close(ax.figure)
    pyplot.close(figure)


def test_misuse_is_named():
    case = problem()
    fit, table = lsq.ols(case.X, case.y), pd.DataFrame({"y": case.y, "a": case.X[:, 0]})
    for call, error, message in [
        (lambda: plot.qq(fit, case.X), TypeError, "y is missing"),
        (lambda: plot.qq(lsq.ols("y ~ a", table), table, case.y), TypeError, "table or path alone"),
        (lambda: plot.qq(fit, case.X[:, :2], case.y), ValueError, "X has 2 columns"),
        (lambda: plot.qq(fit, case.X, case.X), ValueError, "y has 3 columns"),
        (lambda: plot.qq(fit, case.X, case.y, target=1), ValueError, "target must be one of 'y'"),
        (lambda: plot.qq(fit, case.X, case.y, color="red"), TypeError, "unexpected keyword argument 'color'"),
        (lambda: plot.qq(case.X, case.y), TypeError, "must be a Fit"),
        (lambda: plot.qq(fit, case.X, case.y, Figure().subplots(2)), TypeError, "one matplotlib Axes"),
        (lambda: plot.coefficients(fit, 0.9), TypeError, "one matplotlib Axes, not float"),
        (lambda: plot.path(fit), ValueError, "needs a cross-validated fit"),
        (lambda: plot.cv(fit), ValueError, "needs a cross-validated fit"),
        (lambda: plot.loss(fit), ValueError, "needs a fit from gradient_descent"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_the_groups_to_draw_must_be_chosen():
    fits = lsq.ols_by([1, 2, 3, 1, 2, 3], [1, 3, 2, 5, 4, 7], by=list("aaabbb"))
    with pytest.raises(TypeError, match="Choose the groups"):
        plot.coefficients(fits)
    legend = plot.coefficients({key: fits[key] for key in fits}).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["a", "b"]
