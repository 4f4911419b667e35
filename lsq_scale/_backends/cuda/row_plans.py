"""The launch arithmetic of the kernels that work row by row: those that include by_row.cu."""

from __future__ import annotations

import functools

from ..primitives import INFINITE, MISSING
from .plans import Card, Kernel, Launch, Layout, ceil, clip, for_block, power_of_two, standalone

COLUMNS = 2048
"""The most columns of X that one block holds in registers."""
TARGETS = 4
"""The most targets that share a read of X."""
NORMS = 64
"""The most columns of X that one thread holds, for `squared_norms`."""
GROUP = 4
"""The columns of its matrix that `squared_norms` takes at once."""

_THREADS = 256
_SLOPES = 16  # the doubles of coefficients that a thread holds, and about as many sums
_CHAIN = 1024  # rows that a thread adds up in float64


def _targets_at_once(layout: Layout, targets: int, exactly: bool) -> int:
    """Double-double arithmetic takes about as long as the read, so targets gain little by sharing one."""
    return 1 if exactly else min(power_of_two(targets), TARGETS if layout.p <= COLUMNS // 2 else 2)


def _kernel(name: str, layout: Layout, lanes: int, targets: int, held: int, **macros: int) -> Kernel:
    """Describe a kernel in which each thread has up to so many bytes of rows on their way."""
    vector = 1 if layout.by_column else layout.vector(layout.p)
    each = vector * max(ceil(layout.p, lanes * vector), 1)
    row_bytes = layout.row_bytes(each, ceil(targets, lanes))
    return for_block(
        name,
        layout,
        THREADS=_THREADS,
        LANES=lanes,
        EACH=each,
        VECTOR=vector,
        TARGETS=targets,
        DEPTH=clip(held // row_bytes, 1, 6),
        BY_COLUMN=int(layout.by_column and lanes > 1),
        **macros,
    )


def _steps(kernel: Kernel, n: int) -> int:
    """Return how many steps of a block take so many rows."""
    return ceil(n, _THREADS // kernel.macro("LANES") * kernel.macro("DEPTH"))


@functools.cache
def _combining(name: str, layout: Layout, targets: int, exactly: bool) -> Kernel:
    at_once = _targets_at_once(layout, targets, exactly)
    lanes = power_of_two(ceil(layout.p, min(_SLOPES // at_once, 8)))
    # 168 bytes for each of 256 threads are 43 kB on a multiprocessor, which hides the latency of memory.
    return _kernel(name, layout, lanes, at_once, 88 if exactly else 168, EXACT=int(exactly))


def residuals(card: Card, layout: Layout, n: int, targets: int, exactly: bool) -> Launch:
    kernel = _combining("residuals", layout, targets, exactly)
    at_once = kernel.macro("TARGETS")
    groups = ceil(targets, at_once)
    blocks = clip(card.multiprocessors // groups, 1, _steps(kernel, n))
    return Launch(kernel, (blocks, groups), _THREADS, 8 * _THREADS * (1 + exactly) * at_once)


def residual_products(card: Card, layout: Layout, n: int, targets: int, exactly: bool) -> Launch:
    kernel = _combining("residual_products", layout, targets, exactly)
    groups = ceil(targets, kernel.macro("TARGETS"))
    steps = _steps(kernel, n)
    resident = max(card.multiprocessors // groups, 1)
    # Each block leaves its own sums, so more blocks keep the chains of float64 additions short.
    waves = 1 if exactly else ceil(steps * kernel.macro("DEPTH"), resident * _CHAIN)
    blocks = min(resident * waves, steps)
    words = 1 + exactly
    shared = 8 * _THREADS * words * max(kernel.macro("EACH") + 2, TARGETS)
    return Launch(kernel, (blocks, groups), _THREADS, shared, words * blocks)


def svrg_step(p: int, targets: int) -> tuple[Launch, int]:
    """Return the launch, and the threads that lie across the columns."""
    launch = Launch(standalone("svrg_step"), (targets,), _THREADS, 2 * 8 * _THREADS)
    return launch, min(power_of_two(p), _THREADS)


def row_faults(card: Card, layout: Layout, n: int) -> Launch:
    lanes = power_of_two(ceil(layout.p, 8))
    targets = 1 if layout.k <= 1 else TARGETS
    kernel = _kernel("row_faults", layout, lanes, targets, 168, MISSING=MISSING, INFINITE=INFINITE)
    return Launch(kernel, (min(card.multiprocessors, _steps(kernel, n)),), _THREADS, 8 * _THREADS)


def squared_norms(card: Card, layout: Layout, n: int, groups: int) -> Launch:
    kernel = _kernel("squared_norms", layout, 1, 1, 168, GROUP=GROUP)
    each = kernel.macro("EACH")
    shared = 8 * (groups * (1 + each) * GROUP + each)
    return Launch(kernel, (min(2 * card.multiprocessors, _steps(kernel, n)),), _THREADS, shared)
