"""Formulas give the columns, names and order that statsmodels and formulaic give, and never run code."""

import random
import warnings

import formulaic
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf

import lsq_scale as lsq
from tests.samples import matrix, sample

DATA = sample()


def assert_as_statsmodels(right):
    model = smf.ols(f"y ~ {right}", DATA)
    expected = pd.DataFrame(model.exog, columns=model.exog_names)
    ours = matrix(f"y ~ {right}", DATA)
    assert list(ours) == [name for name in expected if name != "Intercept"], right
    np.testing.assert_allclose(ours, expected[list(ours)], rtol=1e-15, err_msg=right)


@pytest.mark.parametrize(
    "right",
    [
        "x + a + x:z + z + a:x + b + I(x**2) + np.log(z)",
        "0 + x + a:b",
        "b + a - 1",
        "-1 + x + 1",
        "a:b",
        "a*b*x",
        "a*g*b - a:g",
        "a/x + g/a",
        "(x + z + a)**2",
        "(x + z + a + b)**3 - x:z",
        "(a + b):(x + z)",
        "C(i) + C(w > 1) + C(i * 2):x",
        "C(i * 1.0) + C(i / 1) + C(i // 2 % 3) + C(np.abs(-i)) + C(z // 1000) + C(b + i)",
        "C(a, Treatment('q')) + C(g,Treatment(reference=\"South\"))*x",
        "C(i, Treatment(10)) + C(a, Treatment(-1))",
        "C(a, levels=['r','q','p']):x + C(i, levels=[10, 2, 1])",
        "I(x>0) + I(x+z/2) + I(z**-1*(x+1)) + I(-x) + I(z//7 % 3)",
        "I((x > 0) & ~b | (a == 'p')) + I(a != 'q'):z",
        "np.where(x > 0, z, 1) + np.clip(x, -1, 1) + np.sin(2*np.pi*x) + np.maximum(x, 0) + Q('w')",
    ],
)
def test_columns_are_those_of_statsmodels(right):
    assert_as_statsmodels(right)


def test_a_choice_between_integers_has_integer_levels():
    assert lsq.ols("y ~ C(where(x > 0, 2, 1))", DATA).names == ["C(where(x > 0, 2, 1))[T.2]"]


def test_random_interactions_are_coded_as_statsmodels_codes_them():
    rng = random.Random(0)
    for _ in range(40):
        terms = [
            rng.choice("::*").join(rng.sample(["x", "z", "a", "b", "g", "C(i)"], rng.randint(1, 3)))
            for _ in range(rng.randint(1, 4))
        ]
        assert_as_statsmodels(" + ".join(terms) + rng.choice(["", " - 1"]))


@pytest.mark.parametrize(
    "right", ["log(z) + exp(x) + log10(`unit price`) + a", "`unit price`*a + {x + 1}", "C(i):x + g - 1"]
)
def test_columns_are_those_of_formulaic(right):
    data = DATA.assign(**{"unit price": DATA.z + 1})
    expected = formulaic.model_matrix(right, data).drop(columns="Intercept", errors="ignore")
    expected = expected.rename(columns={"x + 1": "I(x + 1)"})
    ours = matrix(f"y ~ {right}", data)
    assert sorted(ours) == sorted(expected)
    np.testing.assert_allclose(ours, expected[list(ours)].astype(float), rtol=1e-15)


def test_dot_leaves_out_the_response_the_weights_and_the_labels():
    fit = lsq.ols("log(z) ~ . - b", DATA, weights="w", cluster="g")
    assert fit.names == ["a[T.q]", "a[T.r]", "x", "i", "y"]


def test_names_of_any_spelling():
    names = ["class", "Sepal.Length", "größe", "a (b) + c", "it's `odd`", "2x", "True", "C", "dot", "f0"]
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 11)), columns=[*names, "y"])
    fit = lsq.ols("y ~ .", data)
    np.testing.assert_allclose(fit.predict(data), lsq.ols(data[names], data.y).predict(data))
    right = "class + Sepal.Length + größe + I(`a (b) + c` * class) + `2x` + `True` + C + dot + f0"
    assert lsq.ols(f"y ~ {right}", data).names == [*names[:3], "I(`a (b) + c` * class)", *names[5:]]


def test_a_column_cannot_share_the_name_of_the_intercept():
    with pytest.raises(ValueError, match="both be named 'Intercept'"):
        lsq.ols("y ~ Intercept", DATA.assign(Intercept=DATA.x))


def test_a_baseline_may_be_a_number_in_quotes():
    names = lsq.ols("y ~ C(i, Treatment('2'))", DATA).names
    assert names == ["C(i, Treatment('2'))[T.1]", "C(i, Treatment('2'))[T.10]"]


@pytest.mark.parametrize("date", ["31.01.2013", "2013-13-01"])
def test_dates_are_compared_with_iso_dates_alone(date):
    with pytest.raises(TypeError, match="Write the date as"):
        lsq.ols(f"y ~ I(t > '{date}')", DATA.assign(t=pd.date_range("2013-01-01", periods=len(DATA))))


def test_a_caret_is_a_power_and_true_is_one():
    ours = matrix("y ~ I(2*x^2 + 1) + I(b + b) + b:x - 1", DATA)
    np.testing.assert_allclose(ours["I(2 * x ^ 2 + 1)"], 2 * DATA.x**2 + 1)
    np.testing.assert_array_equal(ours["I(b + b)"], 2 * DATA.b)


def test_several_responses_and_no_intercept():
    both = lsq.ols("y + log(z) ~ x + a", DATA, intercept=False)
    assert both.names == ["a[p]", "a[q]", "a[r]", "x"]
    for k, response in enumerate(["y", "log(z)"]):
        np.testing.assert_allclose(both.coef[:, k], lsq.ols(f"{response} ~ x + a - 1", DATA).coef)
    assert lsq.ols("b ~ 1", DATA).intercept == pytest.approx(DATA.b.mean())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y", "not a formula"),
        ("y ~ x ~ z", "not a formula"),
        ("y - x ~ z", "left side"),
        ("y ~ x z", "lacks an operator"),
        ("y ~ x +", "lacks a term"),
        ("y ~ x + * z", r"lacks a term between '\+' and '\*'"),
        ("y ~ x:--z", "has '-' with no term before it"),
        ("y ~ (x + z)**a", "needs a whole number"),
        ("y ~ (x + z)**2**2", "needs a whole number"),
        ("y ~ (x + z)**0", "number 0"),
        ("y ~ (x + z", "unbalanced"),
        ("y ~ log(x", "never closed"),
        ("y ~ `x", "unclosed `"),
        ("y ~ x**2", r"I\(x \*\* 2\)"),
        ("y ~ x + x^2", r"I\(x \*\* 2\)"),
        ("y ~ 2*x", "number 2"),
        ("y ~ (x - 1)", "number 1"),
        ("y ~ (x | a)", "among its terms"),
        ("y ~ 0", "nothing to fit"),
        ("y ~ X", "no column 'X'. Did you mean 'x'"),
        ("y ~ . - nothing", "no column 'nothing'"),
        ("y ~ cr(x, df=4)", "The nearest is bs"),
        ("y ~ log(z, 2)", "1 argument"),
        ("y ~ I(1)", "uses no column"),
        ("y ~ I(0 < x + 1 < 2)", "chains comparisons"),
        ("y ~ I(x & z)", "parentheses"),
        ("y ~ I(a < 'q')", "orders text"),
        ("y ~ I(x == 'q')", "neither a column of text"),
        ("y ~ log(a)", "'a' must hold numbers, but it holds text"),
        ("a ~ x", "'a' must hold numbers"),
        ("y ~ C(a, Sum)", "coding that there is not"),
        ("y ~ C(a, Treatment('s'))", "baseline 's'.*'p', 'q', 'r'"),
        ("y ~ C(i, Treatment(0))", "baseline 0"),
        ("y ~ C(a, levels=['p', 'q'])", "value 'r'"),
        ("y ~ C(a, levels=['p', 'p'])", "twice"),
        ("y ~ C(a, levels=[x])", "a plain number, or text in quotes"),
        (r"y ~ I(a == '\x')", "no valid escape"),
        ("y ~ log(C(a))", "must come outermost"),
        ("y ~ C(a, x(1)(2))", "a coding that there is not"),
        ("y ~ x:(-a)", "with no term before it"),
        ("y ~ log(x)", r"'log\(x\)' is undefined where x is -0"),
        ("y ~ I(1 / (i - 1))", "is infinity where i is 1"),
    ],
)
def test_a_bad_formula_gets_its_cause(formula, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lsq.ols(formula, DATA)


@pytest.mark.parametrize(
    "term",
    [
        "open('{}', 'w')",
        "I(x + open('{}', 'w').write('a'))",
        "{{__import__('pathlib').Path('{}').touch()}}",
        "np.save('{}', x)",
        "x.to_csv('{}')",
        "C(a, levels=[open('{}', 'w')])",
        "I((lambda: open('{}', 'w'))())",
    ],
)
def test_a_formula_runs_no_code(term, tmp_path):
    with pytest.raises(ValueError, match="formula"):
        lsq.ols("y ~ " + term.format(tmp_path / "touched"), DATA)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("x + " * 200_000 + "x", "characters"),
        ("(" * 500 + "x" + ")" * 500, "parentheses within"),
        ("I(" + "(" * 150 + "-" * 50_000 + "x" + ")" * 151, "operations deep"),
        ("I(" + "x + " * 20_000 + "x)", "operations deep"),
        ("log(" * 150 + "x" + ")" * 150, "operations deep"),
        ("(.)**99999999", "too many terms"),
        ("*".join(f"v{j}" for j in range(30)), "more than 8 factors"),
        ("C(v0):C(v1):C(v2)", "the most is 100,000"),
        ("I(x * 1" + "0" * 5000 + ")", "too large"),
        ("I(x * 9**9**9**9)", "infinity"),
    ],
    ids=range(10),
)
def test_limits(right, message):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 1200))).add_prefix("v")
    with pytest.raises(ValueError, match=message):
        lsq.ols(f"y ~ {right}", wide.assign(x=1.0, y=1.0))


@pytest.mark.parametrize(
    ("right", "message"),
    [
        (".:.", "too many terms"),
        ("a0:a1:a2:a3:a4:a5:.:(a6 + a7 + a8)", "too many interactions of categories"),
    ],
)
def test_expansions_are_bounded(right, message):
    table = pa.table({"y": [1.0, 2.0], **{f"a{j}": [True, False] for j in range(330)}})
    with pytest.raises(ValueError, match=message):
        lsq.ols(f"y ~ {right}", table)


def _expression(rng, depth):
    if not depth or rng.random() < 0.3:
        return rng.choice(
            ["x", "z", "i", "a", "b", "t", "n", "0", "2", "1e300", "9" * 30, "'p'", "'2020-01-01'"]
        )
    a, b, c = (_expression(rng, depth - 1) for _ in range(3))
    binary = f"({a} {rng.choice(['+', '-', '*', '/', '//', '%', '**', '<', '==', '&'])} {b})"
    return rng.choice([binary] * 5 + [f"log({a})", f"-{a}", f"~{a}", f"where({a}, {b}, {c})", f"round({a})"])


def test_fuzz_gives_a_model_or_a_plain_error():
    rng = random.Random(1)
    data = sample(30, gaps=True).assign(
        t=pd.date_range("2019-12-20", periods=30), n=np.arange(30) + 1_700_000_000_000_000_000
    )
    words = [*"xzabi+++-*:/().,~[]=01{}`'\"\\ \0é", "**", "C(", "I(", "Q(", "levels=", "Treatment(", "'p'"]
    fitted = 0
    for _ in range(1500):
        terms = [
            rng.choice(["I({})", "C({})", "a:I({})", "{}"]).format(_expression(rng, 2)) for _ in range(2)
        ]
        text = list("y ~ " + rng.choice([" + ", "*"]).join(terms[: rng.randint(1, 2)]))
        for _ in range(rng.choice([0, 0, 1, 4])):
            at = rng.randrange(len(text))
            text[at : at + rng.randint(0, 1)] = [rng.choice(words)]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", lsq.RankWarning)
                warnings.simplefilter("ignore", lsq.AccuracyWarning)
                fit = lsq.ols("".join(text), data, refine=False)
        except (ValueError, TypeError) as error:
            assert type(error) in (ValueError, TypeError) and str(error).endswith((".", "?")), "".join(text)
            continue
        assert np.isfinite(fit.predict(data.dropna())).all(), "".join(text)
        fitted += 1
    assert fitted > 100
