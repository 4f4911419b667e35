"""Conjugate gradients by their short recurrence, in a kernel, for sparse data of middling size.

There a pass takes less time than the Python around it. The kernel has no memory of directions, and no test
for null ones. So it serves only while the problem looks well conditioned, and the epochs do the rest.
"""

from __future__ import annotations

from operator import add

import numpy as np
import scipy

from ..._backends import has_kernels
from .conjugate import ConjugateBasis, Probe, Search
from .operator import Operator

METHOD = "conjugate-gradient"

_MAX_STORED = 2**21  # values, past which threads gain more than the kernel does
STEPS = 32  # between two looks at a search
_PROBE_STEPS = 6  # the same for a probe, whose end the kernel cannot tell from the gradient
MAX_TRACE = 1e7  # of H⁻¹ on those steps' directions, past which one of them may be null


class Recurrence:
    def __init__(self, directions: ConjugateBasis) -> None:
        from ..._backends.compiled.conjugate import ConjugateGradients, Problem
        from ..._backends.sparse_descent import shifted_matrix

        self._directions = directions
        self._operator = operator = directions.operator
        p = operator.p
        blocks = operator.data.reduce(lambda block: [block], add, "Reading")
        parts = [shifted_matrix(block.X, block.local(operator.shift[:p])) for block in blocks]
        code = np.zeros(p, dtype=np.int32)
        pull = np.zeros(p)
        push = np.zeros(p)
        sets = operator.one_hot
        if sets is not None:
            units = operator.inverse[sets.columns]
            code[sets.columns] = sets.codes
            pull[sets.columns] = units * sets.squared_scales / sets.totals[sets.codes]
            push[sets.columns] = 1 / units
        problem = Problem(
            X=parts[0] if len(parts) == 1 else scipy.sparse.vstack(parts, format="csr"),
            w=None if blocks[0].w is None else np.concatenate([block.w for block in blocks]),
            scale=operator.inverse / np.sqrt(operator.weight),
            rest=operator.rest[:p],
            penalty=operator.penalty,
            code=code,
            pull=pull,
            push=push,
            share=np.zeros(0) if sets is None else sets.shares,
        )
        self._kernel = ConjugateGradients(problem)
        self._trusted = True

    @staticmethod
    def suits(operator: Operator) -> bool:
        source = operator.data.source
        if not (operator.exact and source.in_memory and operator.data.device != "cuda"):
            return False
        stored = (source.n_rows or 0) * source.stored_width
        return bool(operator.data.large) and stored <= _MAX_STORED and has_kernels()

    def run(self, searches: list[Search], most: int) -> int:
        """Take each search towards the end of its round, in at most so many steps. Return the most taken."""
        trace = self._directions.inverse_trace
        # Probes come first, since what they show of H⁻¹ sets the goals of the targets.
        counts = [self._take(search, trace, most) for search in reversed(searches)]
        self._operator.data.log.passes += sum(counts)
        return max(counts, default=0)

    def _take(self, search: Search, trace: float, most: int) -> int:
        self._kernel.restart()
        count = 0
        steps = _PROBE_STEPS if isinstance(search, Probe) else STEPS
        while self._trusted and count < most and not search.round_over:
            found = self._kernel.advance(search.gradient, search.gradient_goal, min(steps, most - count))
            count += found.count
            self._trusted = bool(found.trace < MAX_TRACE and np.isfinite(found.gradient).all())
            if not (self._trusted and found.count):
                break
            # Each search has directions of its own, so the traces of two do not add up.
            trace += found.trace
            self._directions.inverse_trace = max(self._directions.inverse_trace, trace)
            search.move_to(found.step, self._operator.within(found.gradient), found.fall)
        return count
