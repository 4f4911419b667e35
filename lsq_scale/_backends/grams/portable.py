"""The arithmetic of small Gram matrices in array code: the reference for the kernels.

Each row is made a matrix of its own, so that sums and running sums are trees of merges. Those run on the
backend's device. Arrays of positions are on the host, where -1 stands for the matrix of no rows.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._numerics.expansion import Expansion
from ..._types import Array, Bools, Floats, Ints
from ..primitives import Primitives
from .records import MIN_PIVOT, Earlier, Eliminated, Grams, Layout, Pivoting, Rows

_GATHERED = 2**17  # values in the matrices of the rows that are transformed at once


class GramArithmetic:
    def __init__(self, backend: Primitives) -> None:
        self.backend = backend
        self.xp = backend.xp

    def piece_rows(self, layout: Layout, count: int) -> int:
        """Return how many rows to give `totals` at once, for so many codes."""
        return max(self.backend.piece_values // layout.width, 16)

    def totals(self, rows: Rows, codes: Array, count: int, layout: Layout) -> Grams:
        """Return, on the host, the matrix of the rows with each code."""
        codes = np.asarray(self.backend.to_host(codes))
        places = np.argsort(codes, kind="stable")
        codes = codes[places]
        grams = self._of_each(rows, layout)
        while True:
            odd = (np.arange(len(codes)) - np.searchsorted(codes, codes)) % 2 == 1
            if not odd.any():
                break
            even = np.flatnonzero(~odd)
            partners = np.where(np.append(odd, False)[even + 1], np.append(places, -1)[even + 1], -1)
            grams = self.merged(grams, places[even], grams, partners)
            codes = codes[even]
            places = np.arange(len(codes))
        totals = Grams.empty(count, layout)
        totals.table[codes] = self.backend.to_host(grams.table)[places]
        return totals

    def running(self, rows: Rows, starts: Bools, seeds: Grams, seed_of: Ints, decay: float) -> Grams:
        """Return the matrix up to each row: the one before times ``decay``, and that row.

        At a row that ``starts`` a run, as the first must, the one before is its entry of ``seeds``.
        """
        if seeds.layout.parts == 1:
            return self.running(rows, starts, seeds.resized(2), seed_of, decay).resized(1)
        each = self._of_each(rows, seeds.layout)
        factors = np.full(rows.n, decay)
        seeded = self.merged(seeds, np.where(starts, seed_of, -1), each, np.arange(rows.n), factors)
        return self._scanned(seeded, starts, factors)

    def _scanned(self, grams: Grams, starts: Bools, factors: Floats) -> Grams:
        """Merge neighbours, scan the pairs, and fill in the rest (Ladner and Fischer)."""
        if starts[1:].all():
            return grams
        i = np.arange(len(grams))
        odd = i[1::2]
        pairs = self.merged(grams, np.where(starts[odd], -1, odd - 1), grams, odd, factors[odd])
        pairs = self._scanned(pairs, starts[odd - 1] | starts[odd], factors[odd - 1] * factors[odd])
        even = i % 2 == 0
        before = np.where(even & starts, -1, (i - 1) // 2)
        return self.merged(pairs, before, grams, np.where(even, i, -1), np.where(even, factors, 1.0))

    def merged(self, a: Grams, at_a: Ints, b: Grams, at_b: Ints, factors: Floats | None = None) -> Grams:
        """Return factors·a[at_a] + b[at_b], about the origin of b if that has rows."""
        xp = self.xp
        layout = a.layout
        a = self._taken(a, at_a)
        b = self._taken(b, at_b)
        stays = (b.count == 0)[:, None]
        choices = zip(a.origin.parts, b.origin.parts, strict=True)
        origin = Expansion(tuple(xp.where(stays, ours, theirs) for ours, theirs in choices))
        step = (a.origin.resized(layout.parts) - origin).resized(layout.parts)
        step = step.each(lambda part: xp.where((a.count == 0)[:, None], xp.zeros_like(part), part))
        sums = self._moved(a.sums, step, layout)
        diagonal = self._columns(a.sums, layout.entry.diagonal()).rounded
        peak = xp.maximum(a.peak, diagonal)
        if factors is not None:
            factor = self.backend.from_host(factors[:, None], peak)
            sums = sums * Expansion.of(factor)
            peak = peak * factor
        reach = xp.maximum(xp.maximum(a.reach, b.reach), xp.abs(step.rounded))
        return self._packed(a.count + b.count, origin, reach, xp.maximum(peak, b.peak), sums + b.sums, layout)

    def _moved(self, sums: Expansion, step: Expansion, layout: Layout) -> Expansion:
        """Add d to every row: Σw·(zᵢ + dᵢ)(zⱼ + dⱼ) = Gᵢⱼ + dᵢ·(sⱼ + W·dⱼ) + sᵢ·dⱼ, for s = G₀."""
        left, right = layout.pairs
        first = self._columns(sums, layout.entry[0])
        moved = first + first[:, :1] * step
        sums = sums + self._columns(step, left) * self._columns(moved, right)
        return sums + self._columns(first, left) * self._columns(step, right)

    def _of_each(self, rows: Rows, layout: Layout) -> Grams:
        xp = self.xp
        observed = rows.w > 0
        z = rows.exactly().each(lambda part: xp.where(observed[:, None], part, xp.zeros_like(part)))
        mask = self.backend.from_host(layout.origin_mask[: layout.m], rows.w)
        origin = z.resized(2).each(lambda part: part * mask)
        z = z.resized(layout.parts).each(lambda part: part * (1.0 - mask))
        left, right = layout.pairs
        sums = self._columns(z * Expansion.of(rows.w[:, None]), left) * self._columns(z, right)
        count = xp.astype(observed, xp.float64)
        return self._packed(count, origin, xp.abs(z.rounded), xp.zeros_like(z.rounded), sums, layout)

    def _columns(self, values: Expansion, columns: Ints) -> Expansion:
        listed = self.backend.from_host(np.array(columns), values.rounded)
        return values.each(lambda part: self.xp.take(part, listed, axis=1))

    def _taken(self, grams: Grams, places: Ints) -> Grams:
        xp = self.xp
        table = grams.table
        if not len(grams):
            table = xp.zeros((1, grams.layout.width), dtype=xp.float64, device=table.device)
        taken = self.backend.take(table, self.backend.from_host(np.maximum(places, 0), table))
        present = self.backend.from_host(places[:, None] >= 0, table)
        return replace(grams, table=xp.where(present, taken, xp.zeros_like(taken)))

    def _packed(
        self, count: Array, origin: Expansion, reach: Array, peak: Array, sums: Expansion, layout: Layout
    ) -> Grams:
        table = self.xp.zeros((count.shape[0], layout.width), dtype=self.xp.float64, device=count.device)
        table[:, 0] = count
        for number, field in enumerate((*origin.parts, reach, peak)):
            table[:, layout.field(number)] = field
        for number, part in enumerate(sums.parts):
            table[:, layout.part(number)] = part
        return Grams(table, layout)

    def transformed(self, rows: Rows, codes: Ints, origins: Floats, matrices: Floats) -> Floats:
        """Return (row - origin)·matrix in float64, with the origin and the matrix of each host row's code.

        ``origins`` has shape (·, 2, m), for the high parts and the low ones.
        """
        out = np.empty((rows.n, matrices.shape[2]))
        size = max(_GATHERED // matrices[0].size, 1)
        for start in range(0, rows.n, size):
            span = slice(start, start + size)
            origin = origins.take(codes[span], axis=0)
            low = 0.0 if rows.low is None else rows.low[span]
            z = (rows.values[span] - origin[:, 0]) + (low - origin[:, 1])
            out[span] = np.einsum("ni,nij->nj", z, matrices.take(codes[span], axis=0))
        return out

    def added(self, grams: Grams, earlier: Earlier | None) -> Grams:
        if earlier is None:
            return grams
        return self.merged(earlier.grams, earlier.places, grams, np.arange(len(grams)), earlier.factors)

    def eliminated(self, grams: Grams, pivoting: Pivoting, earlier: Earlier | None = None) -> Eliminated:
        """Eliminate the pivots of host matrices. One that is not above its floor is passed over."""
        grams = self.added(grams, earlier)
        layout = grams.layout
        m = layout.m
        order = pivoting.order
        sums = grams.sums.each(np.transpose)
        origin = grams.origin.each(np.transpose)[order]
        diagonal = sums[layout.entry[order, order]]
        totals = sums[layout.entry[0, order]]
        offset = totals * sums[0].reciprocal()
        centred = np.maximum((diagonal - totals * offset).rounded, 0.0)
        raw = centred + sums.rounded[0] * (origin.rounded + offset.rounded) ** 2
        size = centred if layout.centred else raw
        noise = (pivoting.raw_noise[:, None] * np.sqrt(raw) + pivoting.size_noise * np.sqrt(size)) ** 2

        work = np.zeros((layout.parts, m + 1, m, len(grams)))
        work[:, :m] = sums[layout.entry[np.ix_(order, order)]].parts
        work[:, m] = (-origin).resized(layout.parts).parts
        work[0, m, 0] = 1.0
        matrix = Expansion(tuple(work))
        inverse = np.zeros((m, len(grams)))
        floor = np.empty_like(inverse)
        for j in range(m):
            above = min(j, pivoting.pivots)
            floor[j] = noise[j] + (noise[:above] * work[0, :above, j] ** 2).sum(axis=0)
            if j >= pivoting.pivots:
                continue
            usable = work[0, j, j] > floor[j] + MIN_PIVOT
            reciprocal = np.where(usable, matrix[j, j].reciprocal().parts, 0.0)
            inverse[j] = reciprocal[0]
            multipliers = -matrix[j + 1 : m, j] * Expansion(tuple(reciprocal))
            work[:, :, j + 1 :] = (matrix[:, j + 1 :] + matrix[:, j, None] * multipliers).parts
            work[:, j, j + 1 :] = multipliers.parts
        q = pivoting.pivots
        V = np.triu(np.moveaxis(work[0, :m], -1, 0), 1).T[:, :q]  # by column, and then by row
        V[np.arange(q), np.arange(q)] = 1.0
        variances = (np.concatenate([V[:q], work[0, m, :q, None]], axis=1) ** 2 * inverse[:q, None]).sum(
            axis=0
        )
        peak = np.maximum(diagonal.rounded, grams.peak.T[order])
        extent = np.maximum(np.abs(origin.rounded), grams.reach.T[order])
        return Eliminated(
            matrix=Expansion(matrix.parts[: pivoting.kept_parts]),
            inverse=inverse,
            floor=floor,
            variances=variances,
            solution=work[0, [*range(q), m], q:],
            remainder=work[0, np.arange(q, m), np.arange(q, m)],
            centred=centred[q:],
            diagonal=peak[q:],
            load=peak[q:] + (V[q:] ** 2 * peak[:q]).sum(axis=1),
            count=grams.count,
            weight=sums.rounded[0],
            amplification=(peak[:q] * variances[:q]).sum(axis=0),
            largest=extent.max(axis=0),
            least=extent.min(axis=0, where=extent > 0, initial=np.inf),
            coarseness=(peak[:q] / noise[:q]).max(
                axis=0, where=(noise[:q] > 0) & (order[:q, None] > 0), initial=0.0
            ),
        )
