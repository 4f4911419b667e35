"""The parts of a formula: terms, fixed effects and instruments."""

import pytest

from lsq_scale._formula.grammar import parse_formula
from lsq_scale._formula.terms import expand


def effects_of(text):
    return [[factor.text for factor in effect] for effect in parse_formula(text).effects]


def test_effects_are_listed_once_each():
    assert effects_of("y ~ x | a + b:c + c^b + a + `d|e`") == [["a"], ["b", "c"], ["`d|e`"]]
    assert effects_of("y ~ x | 0 | d ~ z") == []
    assert parse_formula("y ~ x | a | d ~ z + w").columns == ("y", "x", "a", "d", "z", "w")


@pytest.mark.parametrize("text", ["y ~ I((a > 0) | ~(b > 0))", "y ~ `a|b`", "y ~ I(c == 'a|b') + {a | b}"])
def test_a_bar_within_a_factor_starts_no_part(text):
    formula = parse_formula(text)
    assert not formula.effects and formula.instrumented is None
    assert expand(formula, []) == expand(parse_formula(text + " | f | d ~ z"), [])


def test_instruments_need_no_effects():
    alone = parse_formula("y ~ x | d + e ~ z*w")
    assert not alone.effects
    assert alone.instrumented == parse_formula("y ~ 1 | f | d + e ~ z*w").instrumented
    assert alone.instrumented.endogenous != alone.instrumented.instruments


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("y ~ x |", "nothing after it"),
        ("y ~ x || a", "nothing after it"),
        ("y ~ | a", "not a formula"),
        ("y | a ~ x", "not a formula"),
        ("y ~ x | a | b", "too many parts"),
        ("y ~ x | d ~ z | a", "out of order"),
        ("y ~ x | a * b", "must list its fixed effects"),
        ("y ~ x | a +", "must list its fixed effects"),
        ("y ~ x | a[z]", "must list its fixed effects"),
        ("y ~ x | d ~", "both sides"),
        ("y ~ x | d ~ z ~ w", "both sides"),
    ],
)
def test_parts_that_are_refused(text, words):
    with pytest.raises(ValueError, match=words):
        parse_formula(text)
