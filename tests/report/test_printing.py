"""A fit as text and as HTML."""

import re
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import lsq_scale as lsq
from tests.inference.problems import problem


def parsed(fit):
    return ElementTree.fromstring(fit._repr_html_().replace("<br>", "<br/>\n"))


def row_of(text, name):
    (line,) = (line for line in text.splitlines() if line.startswith(name + " "))
    return line[len(name) :].split()


def test_the_table_holds_the_figures():
    case = problem()
    case.y[:3] = np.nan
    fit = lsq.ols(case.X, case.y, cluster=case.groups, missing="drop", diagnostics=True)
    text = str(fit)
    *figures, vif = map(float, row_of(text, "x1"))
    np.testing.assert_allclose(figures, fit.table().loc["x1"], rtol=0.05)
    assert figures[0] == pytest.approx(fit.coef[1], rel=1e-5) and vif == round(fit.diagnostics.vif[1], 2)
    for phrase in ("237 rows, after dropping 3", "by 17 clusters", "on 3 and 16 degrees", "! Normality"):
        assert phrase in text
    assert text.isascii() and max(map(len, text.splitlines())) <= 100
    cells = [[cell.text for cell in row] for row in parsed(fit).iter("tr")]
    assert ["x1", *row_of(text, "x1")] in cells and "lower 80%" in fit.text(level=0.8)


@pytest.mark.parametrize(
    ("fit", "phrase", "tested"),
    [
        (lambda X, y: lsq.ols(X, y, cov="HC3", intercept=False), "robust (HC3)", True),
        (lambda X, y: lsq.ols(X[:4], y[:4]), "no more rows than parameters", False),
        (lambda X, y: lsq.ols(X, y, cluster=np.arange(240) % 2), "No F test", True),
        (lambda X, y: lsq.ols(X, 0 * y), "RMSE 0", True),
        (lambda X, y: lsq.ols(X[:, :0], y), "y on 0 columns", True),
        (lambda X, y: lsq.ols(X, np.c_[y, -y], diagnostics=True), "Target y1", True),
        (lambda X, y: lsq.summarize(X, y, weights=y**2).ols(), "240 weighted rows", True),
        (lambda X, y: lsq.RecursiveLeastSquares(0.9).update(X, y).result(), "allowing for forgetting", True),
        (lambda X, y: lsq.ridge(X, y, 2.5), "Ridge (alpha 2.5)", False),
        (lambda X, y: lsq.lasso(X, y, 0.5), "Lasso (alpha 0.5)", False),
        (lambda X, y: lsq.lasso(X, y, 0.5, l1_ratio=0.25), "Elastic net (alpha 0.5, l1_ratio 0.25)", False),
        (lambda X, y: lsq.ols_cv(X, y), "Validated on 5 folds", True),
        (lambda X, y: lsq.ridge_cv(X, np.c_[y, -y]), "alphas", False),
        (lambda X, y: lsq.polyfit(X[:, 0], y, 2, diagnostics=True), "x0^2", True),
        (lambda X, y: lsq.polyfit_cv(X[:, 0], y, range(4)), "the best of 4 degrees", True),
        (lambda X, y: lsq.gradient_descent(X, y), "Converged after", False),
    ],
)
def test_every_kind_of_fit(fit, phrase, tested):
    case = problem()
    fit = fit(case.X, case.y)
    for text in (repr(fit), " ".join(parsed(fit).itertext())):
        assert phrase in text and ("stderr" in text) == tested
        assert not re.search(r"\b(nan|None)\b", text)


def test_what_is_not_determined_is_a_dash():
    case = problem()
    with pytest.warns(lsq.RankWarning):
        text = str(lsq.ols(case.X[:, [0, 0, 1]], case.y))
    assert row_of(text, "x0")[1:] == ["-"] * 5 and "-" not in row_of(text, "x2")
    assert "rank 2 for 3 columns" in text and "A dash marks" in text


def test_tiny_and_huge_values_keep_their_digits_and_their_columns():
    case = problem()
    fit = lsq.ols(case.X * [1e-200, 1e200, 1e-5], case.y)
    lines = [line for line in str(fit).splitlines() if re.match(r"x\d|Intercept", line)]
    assert len(set(map(len, lines))) == 1
    np.testing.assert_allclose([float(line.split()[1]) for line in lines[1:]], fit.coef, rtol=1e-5)
    assert "R-squared 0.99999999" in str(lsq.ols(case.X, case.X[:, 0] + 1e-5 * np.sin(case.y)))


def test_names_stay_text():
    case = problem()
    names = ["<script>alert('$x$')</script>", "a&b\x1b[2J\nc\u202e", "距離"]
    X = pd.DataFrame(case.X, columns=names)
    X[names[1]] = X[names[0]] + X[names[1]] / 100
    fit = lsq.ols(X, pd.Series(case.y, name="<b>\r"), diagnostics=True)
    text, html = str(fit), parsed(fit)
    assert all(line.isprintable() for line in text.split("\n")) and r"a&b\x1b[2J\nc\u202e" in text
    assert not {"script", "b"} & {element.tag for element in html.iter()}
    assert names[0] in [cell.text for cell in html.iter("th")] and "mathjax_ignore" in html.get("class")
    narrow, wide = (next(line for line in text.splitlines() if line.startswith(c)) for c in "<距")
    assert len(narrow) == len(wide) + 2


def test_long_names_are_shortened_only_while_they_differ():
    case = problem()
    names = ["start" + "x" * 100 + "end", "a" * 40 + "1" + "a" * 40, "a" * 40 + "2" + "a" * 40]
    fit = lsq.ols(pd.DataFrame(case.X, columns=names), case.y)
    assert re.search(r"^startx+\.\.\.x+end ", str(fit), re.M) and names[0] not in str(fit)
    assert names[1] in str(fit) and names[2] in str(fit) and names[0] in fit.text()
    single = lsq.ols(case.X[:, 0], pd.Series(case.y, name=names[0]))
    assert names[0] not in str(single) and names[0] in single.text()


def test_many_terms_and_targets():
    X = np.random.default_rng(0).standard_normal((600, 300))
    fit = lsq.ols(X, X.sum(axis=1) + np.sin(np.arange(600)))
    assert len(str(fit).splitlines()) < 65 and "251 terms in the middle" in str(fit) and "x299 " in str(fit)
    assert len(list(parsed(fit).iter("tr"))) == 52
    whole = fit.text()
    assert all(f"\n{name} " in whole for name in fit.names) and "Not shown" not in whole
    assert len(re.findall(r"^(x\d+|Intercept) ", fit.text(max_terms=7), re.M)) == 7
    sparse = str(lsq.lasso(X, 5 * X[:, 150] + 1, 1.0))
    assert "x150 " in sparse and "299 coefficients of exactly 0" in sparse
    several = lsq.ols(X[:, :2], X[:, 2:22])
    assert "the last 15 targets" in str(several) and "Target y19" in several.text()


def test_a_wide_descent_prints_without_a_square_matrix():
    p = 100_000
    X = scipy.sparse.random_array((200, p), density=1e-4, rng=0, format="csr")
    fit = lsq.gradient_descent(X, np.arange(200.0), alpha=1.0)
    tracemalloc.start()
    text, html = str(fit), fit._repr_html_()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "x99999 " in text and len(html) < 10_000 and peak < 400 * p


def test_many_targets_share_one_covariance():
    rng = np.random.default_rng(0)
    p, k = 100, 400
    fit = lsq.ols(rng.standard_normal((300, p)), rng.standard_normal((300, k)))
    tracemalloc.start()
    text = str(fit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "Target y4" in text and peak < 8 * p * p * k / 4


def test_standard_errors_with_few_digits_say_so():
    a, b, y = np.random.default_rng(0).standard_normal((3, 200))
    X = np.c_[a, a + 1e-12 * b]
    assert "correct digit" not in str(lsq.ols(X, y))
    with pytest.warns(lsq.AccuracyWarning):
        assert "only 3 correct digits" in str(lsq.ols(X, y, refine=False))


def test_the_weights_and_the_clusters_are_named():
    case = problem(weighted=True)
    table = pd.DataFrame({"x": case.X[:, 0], "y": case.y, "size": case.w, "firm": case.groups})
    by_name = lsq.ols("y ~ x", table, weights="size", cluster="firm")
    by_series = lsq.ols(table[["x"]], table.y, weights=table["size"], cluster=table.firm)
    for fit in (by_name, by_series):
        assert "240 weighted rows (weights 'size')" in str(fit) and "17 clusters of 'firm'" in str(fit)
    assert "(weights 'size')" in str(lsq.summarize("y ~ x", table, weights="size").ridge(1.0))
    assert "240 weighted rows\n" in str(lsq.ols(case.X, case.y, weights=case.w))
    for weights, rows in ((case.w, "240 weighted rows"), (None, "240 rows")):
        assert rows in str(lsq.RecursiveLeastSquares(0.9).update(case.X, case.y, weights).result())
