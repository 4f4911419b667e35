"""The terms of ``y ~ x | d ~ z``. They are coded as one model, whose columns are then told apart."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from .._errors import listing
from .._model.instruments import Roles
from .._model.schema import Schema
from .coding import name_of
from .design import Design
from .grammar import Formula, parse_formula, refusal
from .nodes import columns_of
from .terms import Term, Terms, expand, factors_of


def instrumented_terms(formula: Formula) -> tuple[tuple[Term, ...], tuple[Term, ...]]:
    """Return the endogenous terms and the instruments."""
    part = formula.instrumented
    if part is None:
        raise refusal(formula.text, 'has no instruments. Write "y ~ x | d ~ z", where z instruments d.')
    endogenous, instruments = (
        expand(replace(formula, right=side), others=["."]).terms
        for side in (part.endogenous, part.instruments)
    )
    if not endogenous or not instruments or "." in _columns([*endogenous, *instruments]):
        raise refusal(formula.text, 'must name terms on both sides of its last "~", without a ".".')
    return endogenous, instruments


def with_instruments(formula: Formula, others: Sequence[str]) -> Terms:
    """Return the exogenous terms, the endogenous ones and the instruments. "." is for the first alone."""
    endogenous, instruments = instrumented_terms(formula)
    taken = _columns([*endogenous, *instruments])
    right = expand(formula, [name for name in others if name not in taken])
    exogenous = set(map(_key, right.terms))
    twice = [name_of(term) for term in endogenous if _key(term) in exogenous | set(map(_key, instruments))]
    if twice:
        raise refusal(
            formula.text,
            f"has {listing(twice)} as endogenous, and also as exogenous or as an instrument. Name it once.",
        )
    # An exogenous term is its own instrument, whether or not it is listed as one.
    excluded = (term for term in instruments if _key(term) not in exogenous)
    return replace(right, terms=(*right.terms, *endogenous, *excluded))


def split_columns(text: str, schema: Schema) -> tuple[Roles, Schema]:
    """Return the part of each column in the schema of all terms, and the schema of the regressors alone."""
    formula = parse_formula(text)
    design = Design.restore(schema).with_responses(formula.responses)
    endogenous, instruments = (set(map(_key, terms)) for terms in instrumented_terms(formula))
    instruments -= set(map(_key, expand(formula, others=()).terms))
    regressors = _without(design, instruments)
    first_stage = _without(design, endogenous)
    exogenous = set(_without(regressors, endogenous).names)
    own = [set(each.names) for each in (regressors, first_stage)]
    if own[0] | own[1] != set(schema.names) or own[0] & own[1] != exogenous:
        raise refusal(
            text,
            "has categories whose baselines in one part would depend on the terms of another. Keep the "
            "intercept, put the main effects of interactions among the regressors, or write the indicators "
            'as numbers, as in I(g == "a").',
        )
    places = {name: j for j, name in enumerate(schema.names)}
    roles = Roles(
        regressors=np.array([places[name] for name in regressors.names], dtype=np.int64),
        endogenous=np.array(
            [places[name] for name in regressors.names if name not in exogenous], dtype=np.int64
        ),
        instruments=np.array(
            [places[name] for name in first_stage.names if name not in exogenous], dtype=np.int64
        ),
    )
    return roles, regressors.schema()


def _key(term: Term) -> frozenset[str]:
    return frozenset(factor.text for factor in term)


def _columns(terms: Iterable[Term]) -> set[str]:
    return {name for factor in factors_of(list(terms)) for name in columns_of(factor.node)}


def _without(design: Design, left_out: set[frozenset[str]]) -> Design:
    terms = tuple(term for term in design.terms if _key(term) not in left_out)
    columns = _columns(terms)
    texts = {factor.text for factor in factors_of(terms)}
    return replace(
        design,
        terms=terms,
        uses={name: use for name, use in design.uses.items() if name in columns},
        levels={text: levels for text, levels in design.levels.items() if text in texts},
    )
