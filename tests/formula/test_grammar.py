"""Our parser against formulaic's and statsmodels', on random formulas and on random text."""

import random

import formulaic
import pytest
import statsmodels.formula.api as smf

from lsq_scale._formula.grammar import parse_formula
from lsq_scale._formula.nodes import Call, Constant, Variable
from lsq_scale._formula.syntax import MAX_DEPTH
from lsq_scale._formula.terms import expand
from tests.samples import matrix, sample


def random_terms(rng, factors, depth, operators):
    if not depth or rng.random() < 0.2:
        return rng.choice(factors)
    left = random_terms(rng, factors, depth - 1, operators)
    right = random_terms(rng, factors, depth - 1, operators)
    joined = f"{left} {rng.choice(operators)} {right}"
    first, second = rng.sample(factors, 2)
    power = f"({left} + {first} + {second})**{rng.randint(1, 3)}"
    return rng.choice([joined, joined, joined, f"({joined})", power])


def random_right_side(rng, factors, depth, operators):
    start = rng.choice(["", "", "0 + ", "-1 + ", "1 + "])
    end = rng.choice(["", "", " - 1", " + 0", " + 1"])
    return start + random_terms(rng, factors, depth, operators) + end


def test_random_formulas_have_the_terms_of_formulaic():
    rng = random.Random(0)
    compared = 0
    for _ in range(400):
        right = random_right_side(rng, [*"abcd", "log(e)", "C(f)"], 3, [*"++-*/:", "+ -", "- -"])
        try:
            theirs = formulaic.Formula(right)
        except TypeError:  # it cannot nest within no terms, as in (a - a)/b
            continue
        ours = expand(parse_formula(f"y ~ {right}"), [])
        terms = {frozenset(factor.text for factor in term) for term in ours.terms}
        if ours.intercept:
            terms.add(frozenset("1"))
        assert terms == {frozenset(factor.expr for factor in term.factors) for term in theirs}, right
        compared += 1
    assert compared > 350


def test_random_formulas_have_the_names_of_statsmodels():
    rng = random.Random(0)
    data = sample(60)
    for _ in range(60):
        right = random_right_side(rng, ["x", "I(z / 9)", "I(w**2)", "a", "b", "C(i)"], 2, "++*/:")
        expected = [name for name in smf.ols(f"y ~ {right}", data).exog_names if name != "Intercept"]
        assert list(matrix(f"y ~ {right}", data)) == expected, right


def test_any_text_gives_terms_or_a_sentence():
    rng = random.Random(0)
    words = [
        *"ab+-*:/^().,~|[]=<&01{}`'\"\\ \0\né²",
        "**",
        "C(",
        "I(",
        "Q(",
        "log(",
        "levels=",
        "1e999",
        "'p'",
    ]
    parsed = 0
    for _ in range(5000):
        right = random_right_side(rng, ["a", "b", ".", "I(a > -1)", "C(b, levels=[1, 'p'])"], 2, "+-*/:")
        text = list(f"y ~ {right}")
        for _ in range(rng.choice([1, 1, 2, 20])):
            at = rng.randrange(len(text))
            text[at : at + rng.randint(0, 1)] = [rng.choice(words)]
        try:
            expand(parse_formula("".join(text)), ["a", "c"])
        except ValueError as error:
            assert type(error) is ValueError and str(error).endswith("."), "".join(text)
        else:
            parsed += 1
    assert 200 < parsed < 4000


def test_an_expression_is_a_tree_of_named_operations():
    (response,) = parse_formula("log(-2 * `unit price`) ~ 1").responses
    product = Call(operation="multiply", arguments=(Constant(-2), Variable("unit price")))
    assert response.node == Call(operation="log", arguments=(product,))


def test_parentheses_nest_to_the_limit():
    right = "a"
    for _ in range(MAX_DEPTH):
        right = f"(a + b * c:{right})**1"
    assert len(expand(parse_formula(f"y ~ {right}"), []).terms) == 5
    with pytest.raises(ValueError, match="parentheses within each other"):
        parse_formula(f"y ~ ({right})")
