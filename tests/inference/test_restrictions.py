"""Linear restrictions as text."""

import numpy as np
import pandas as pd
import pytest

import lsq_scale as lsq
from lsq_scale._inference.restrictions import restriction_matrix
from tests.inference.problems import close, problem

NAMES = ["a", "b", "a:b", "C(g)[T.x-1, y=2]", "I(a - b)", "unit price", "7", "u", "u-v", "a^2"]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("a = b", [({"a": 1, "b": -1}, 0)]),
        ("a==1.5e1", [({"a": 1}, 15)]),
        ("-(a - 2*b)/4 + 1 = b*3 - -.5", [({"a": -0.25, "b": -2.5}, -0.5)]),
        ("a = b = 2, a:b = a^2", [({"a": 1, "b": -1}, 0), ({"b": 1}, 2), ({"a:b": 1, "a^2": -1}, 0)]),
        ("C(g)[T.x-1, y=2] = (I(a-b))", [({"C(g)[T.x-1, y=2]": 1, "I(a - b)": -1}, 0)]),
        ("unit price - `unit price`/2 = `7` + 07", [({"unit price": 0.5, "7": -1}, 7)]),
        ("`u-v` = `u`-b", [({"u-v": 1, "u": -1, "b": 1}, 0)]),
        ("a = 0.1*b, 10*a = b, b = 10*a", [({"a": 1, "b": -0.1}, 0)]),
    ],
)
def test_texts_are_read(text, rows):
    A, b = restriction_matrix([text], NAMES)
    assert A.tolist() == [[weights.get(name, 0) for name in NAMES] for weights, _ in rows]
    assert b.tolist() == [value for _, value in rows]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a + b", "needs an equals sign"),
        ("a = ", "lacks a name or a number at position 5"),
        ("a = (b", "unclosed"),
        ("a = b)", "after its end"),
        ("a*b = 1", "not linear"),
        ("1/a = 1", "not linear"),
        ("a**2 = 1", "not linear"),
        ("a/(1 - 1) = 1", "divides by zero"),
        ("a >= b", "inequality"),
        ("a = a", "restricts no coefficient"),
        ("2a = 1", r'Write a product as "2\*a"'),
        ("(unit prize) = 1", "'unit prize', which is no coefficient. The nearest are 'unit price'"),
        ("a = 7", "both a number and a name"),
        ("u-v = 0", "could mean any of 'u', 'u-v'"),
        ("a = 1, b = 1, a = b + 1", "contradict"),
        ("a = 1e999", "beyond the range"),
        ("1e-999*a = 1", "beyond the range"),
        ("(" * 500 + "a = 1", "nested"),
    ],
)
def test_bad_texts_are_refused(text, message):
    with pytest.raises(ValueError, match=message):
        restriction_matrix([text], NAMES)


@pytest.mark.parametrize("kind", ["classical", "HC3", "cluster"])
@pytest.mark.parametrize(
    ("texts", "A", "b"),
    [
        ("a = b", [[0, 1, -1, 0]], [0]),
        (["c", "Intercept + a/3 = 2"], [[0, 0, 0, 1], [1, 1 / 3, 0, 0]], [0, 2]),
        (["a = b = 1", "a + b = 2"], [[0, 1, 0, 0], [0, 0, 1, 0]], [1, 1]),
    ],
)
def test_restrictions_agree_with_statsmodels(kind, texts, A, b):
    case = problem(weighted=True)
    X = pd.DataFrame(case.X, columns=["a", "b", "c"])
    test = lsq.ols(X, case.y, weights=case.w, **case.arguments(kind)).wald_test(texts)
    expected = case.expected(kind).f_test((np.array(A), np.array(b)))
    close([test.statistic, test.pvalue, test.df], [expected.fvalue, expected.pvalue, len(b)])


def test_restrictions_do_not_depend_on_origin_or_unit():
    case = problem()
    X = np.round(case.X * 1024)
    Y = np.column_stack([case.y, np.sin(case.y)])
    expected = lsq.ols(X, Y, cov="HC1").wald_test("Intercept = 1, x0 = x1").statistic
    far = lsq.ols(X + np.array([1e14, 0, 0]), Y, cov="HC1")
    close(far.wald_test("Intercept + 1e14*x0 = 1, x0 = x1").statistic, expected)
    scaled = lsq.ols(X * np.array([1e100, 1e-100, 1]), Y, cov="HC1")
    close(scaled.wald_test("Intercept = 1, 1e100*x0 = x1/1e100").statistic, expected)


def test_restrictions_on_a_polynomial():
    case = problem()
    x = np.round(case.X[:, 1] * 1024) / 1024
    case.X = x[:, None] ** [1, 2, 3]
    expected = case.expected("HC1").f_test((np.array([[0, 1, 0, 0], [0, 0, 0, 1]]), [2, 0.5])).fvalue
    close(lsq.polyfit(x, case.y, 3, cov="HC1").wald_test("x0 = 2, x0^3 = 0.5").statistic, expected)
    far = lsq.polyfit(x + 1e9, case.y, 3, cov="HC1")
    close(far.wald_test("x0 + 2e9*x0^2 + 3e18*x0^3 = 2, x0^3 = 0.5").statistic, expected)


def test_a_sum_without_an_equals_sign_is_refused():
    case = problem()
    with pytest.raises(ValueError, match="A restriction is an equation"):
        lsq.ols(case.X, case.y).wald_test("x0 + x1")
    with pytest.raises(ValueError, match="'Intercept', which is no coefficient"):
        lsq.ols(case.X, case.y, intercept=False).wald_test("Intercept = 1")


def test_a_contrast_of_unidentified_coefficients_can_be_tested():
    case = problem()
    X = np.column_stack([case.X[:, 0], case.groups[:, None] % 3 == np.arange(3)])
    with pytest.warns(lsq.RankWarning):
        trapped = lsq.ols(X, case.y, cov="HC1")
    expected = lsq.ols(X[:, :3], case.y, cov="HC1").wald_test("x1 = 1, Intercept = 2")
    close(trapped.wald_test("x1 - x3 = 1, Intercept + x3 = 2").statistic, expected.statistic)
    for text in ("x1 = 0", "1e-30*x1 = 1e-30*x2/2", "x0 = Intercept"):
        with pytest.raises(ValueError, match="cannot be tested"):
            trapped.wald_test(text)
