"""Blocks on the card in every layout, and exact answers to hold the kernels to."""

from dataclasses import replace

import numpy as np

from lsq_scale._backends import Block, SelectedRows, backend_of
from lsq_scale._types import EPS
from tests.products import products

LAYOUTS = {
    "C": lambda xp, a: xp.asarray(a),
    "F": lambda xp, a: xp.asarray(np.ascontiguousarray(a.T)).T,
    "strided": lambda xp, a: xp.asarray(np.repeat(np.repeat(a[::-1], 2, axis=0), 3, axis=1))[::-2, ::3],
    # Views whose rows or columns start at a multiple of 16 bytes, and one value after it.
    "C padded": lambda xp, a: _window(xp, a, 0),
    "C offset": lambda xp, a: _window(xp, a, 1),
    "F padded": lambda xp, a: _window(xp, a.T, 0).T,
    "F offset": lambda xp, a: _window(xp, a.T, 1).T,
}


def _window(xp, a, left):
    width = a.shape[1]
    wider = np.full((len(a), 16 * (width // 16 + 1)), 111, a.dtype)
    wider[:, left : left + width] = a
    return xp.asarray(wider)[:, left : left + width]


def problem(n, p, k=1, types=("f8", "f8", None), seed=0):
    rng = np.random.default_rng(seed)

    def values(shape, dtype):
        return (rng.random(shape) < 0.5 if dtype == "?" else 20 + 60 * rng.random(shape)).astype(dtype)

    w = None if types[2] is None else values(n, types[2])
    return Block(values((n, p), types[0]), values((n, k), types[1]), w), 50 + rng.random(p + k)


def upload(cupy, host, layout="C"):
    """Return the backend and the block on the card. In a layout like "C selected", X is a selection."""
    if layout.endswith(" selected"):
        return _upload_selected(cupy, host, layout.removesuffix(" selected"))
    X, y = (LAYOUTS[layout](cupy, array) for array in (host.X, host.y))
    w = None if host.w is None else LAYOUTS[layout](cupy, host.w[:, None])[:, 0]
    return backend_of(X), Block(X, y, w)


def _upload_selected(cupy, host, layout):
    rows = np.random.default_rng(2).permutation(2 * host.n + 3)[: host.n]
    whole = np.full((2 * host.n + 3, host.p), np.nan if host.X.dtype.kind == "f" else 111, host.X.dtype)
    whole[rows] = host.X
    backend, block = upload(cupy, replace(host, X=whole), layout)
    return backend, replace(block, X=SelectedRows(block.X, cupy.asarray(rows.astype(np.int32))))


def design(host, shift):
    Z = np.c_[np.ones(host.n), np.c_[host.X.astype(float), host.y.astype(float)] - shift]
    return Z if host.w is None else Z * np.sqrt(host.w.astype(float))[:, None]


def error_in_eps(found, Z):
    wanted = products(Z)
    size = np.sqrt(wanted.diagonal())
    size[size == 0] = 1
    return np.abs((found - wanted) / size / size[:, None]).max() / EPS
