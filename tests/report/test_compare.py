"""Several fits side by side."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import lsq_scale as lsq
from tests.inference.problems import problem

NAMES = [
    r"a|b \| *c* _d_",
    "<b>x</b> &amp; $y$ `z`",
    "[link](x) ~~s~~",
    r"\input{x} 5% #1 ^ -- \\",
    "1e3",
    "007",
]


def table():
    case = problem()
    return pd.DataFrame(case.X, columns=["a", "b", "c"]).assign(y=case.y, g=case.groups, w=2.0)


def test_terms_match_by_name_and_facts_follow():
    frame = table()
    fits = [
        lsq.ols("y ~ 0 + b", frame, weights="w", cov="HAC"),
        lsq.iv("y ~ a | b ~ c", frame, cluster="g"),
        lsq.ridge("y + c ~ a", frame),
    ]
    found = lsq.compare(fits, digits=3)
    assert list(found.columns) == ["(1)", "(2)", "(3): y", "(3): c"]
    assert list(found.index[:3]) == ["Intercept", "b", "a"]
    assert found.loc["a"].tolist() == [
        "",
        f"{fits[1].coef[0]:#.3g} ({fits[1].stderr[0]:#.3g})",
        *(f"{each:#.3g}" for each in fits[2].coef[0]),
    ]
    assert found.loc["Standard errors"].tolist() == ["HAC, 3 lags", "by g", "", ""]
    assert found.loc["Weights"].tolist() == ["w", "", "", ""]
    assert found.loc["R-squared", "(3): c"] == f"{fits[2].r2[1]:.3f}"
    assert found.loc["First-stage F", "(2)"] == f"{fits[1].first_stage['b'].statistic:#.3g}"
    assert "First-stage F" not in lsq.compare(fits[:1]).index


def test_stars_and_columns_that_share_a_name():
    frame = table()
    X = frame[["a", "b", "c"]].set_axis(["Intercept", "x", "x"], axis=1)
    fit = lsq.ols(X, frame.y)
    cells = lsq.compare([fit], stars=True)["(1)"][:4]
    assert list(cells.index) == ["Intercept", "Intercept", "x", "x"]
    pvalues = np.r_[fit.intercept_pvalue, fit.pvalues][:, None]
    assert [cell.count("*") for cell in cells] == (pvalues < [0.05, 0.01, 0.001]).sum(axis=1).tolist()


@pytest.fixture
def odd():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(20, 7)), columns=[*NAMES, "two\nlines"])
    fit = lsq.ols(X, pd.Series(rng.normal(size=20), name=NAMES[1]), intercept=False)
    return lsq.compare({NAMES[0]: fit, NAMES[3]: fit}, stars=True)


def _cells(page):
    rows = re.findall(r"<tr.*?</tr>", page, re.S)
    cells = [re.findall(r"<t[hd](?: [^>]*)?>([^<]*)</t[hd]>", row) for row in rows]
    return [list(map(html.unescape, row)) for row in cells]


def test_names_stay_text_in_markdown_and_html(odd):
    assert list(odd.index[:7]) == [*NAMES, r"two\nlines"]
    for frame in (odd, odd.iloc[4:6], odd.T):
        expected = [
            ["", *frame.columns],
            *([name, *row] for name, row in zip(frame.index, frame.values, strict=True)),
        ]
        assert (
            _cells(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(frame.to_markdown()))
            == expected
        )
        assert _cells(frame.to_html()) == _cells(frame._repr_html_()) == expected


def test_names_stay_text_in_latex(odd):
    lines = odd.to_latex(columns=[NAMES[0]]).splitlines()
    assert lines[2] == r" & a\textbar{}b \textbackslash{}\textbar{} *c* \_d\_ \\"
    assert [line.split(" & ")[0] for line in lines[5:8]] == [
        r"\textless{}b\textgreater{}x\textless{}/b\textgreater{} \&amp; "
        r"\$y\$ \textasciigrave{}z\textasciigrave{}",
        r"{}[link](x) \textasciitilde{}\textasciitilde{}s\textasciitilde{}\textasciitilde{}",
        r"\textbackslash{}input\{x\} 5\% \#1 \textasciicircum{} -{}- \textbackslash{}\textbackslash{}",
    ]
    assert r"$\beta$ &" in odd.rename(index={"007": r"$\beta$"}).to_latex(escape=False)


def test_what_is_no_list_of_fits_is_refused():
    fit = lsq.ols([1, 2, 3], [1, 2, 4])
    for given, error, message in [
        (fit, TypeError, "a list of fits"),
        ([fit, 3], TypeError, r"'\(2\)' is a int"),
        ([], ValueError, "no fits"),
        ({1: fit, "1": fit}, ValueError, "spelt alike"),
    ]:
        with pytest.raises(error, match=message):
            lsq.compare(given)


def test_an_uncentred_r2_has_a_row_of_its_own():
    fits = [lsq.ols(formula, table()) for formula in ("y ~ a", "y ~ 0 + a", "y ~ 0 + a + w")]
    found = lsq.compare(fits)
    centred, uncentred, _ = (f"{fit.r2:.4f}" for fit in fits)
    assert found.loc["R-squared"].tolist() == [centred, "", centred]
    assert found.loc["Uncentred R-squared"].tolist() == ["", uncentred, ""]
