"""The kernels under NVIDIA's own compiler, and their plans on the cards' real limits. No GPU is needed."""

import re

import numpy as np
import pytest

from lsq_scale._backends.cuda import plans

CARDS = {
    "T4": plans.Card(75, 40, 64 * 1024, 64 * 1024),
    "A100": plans.Card(80, 108, 163 * 1024, 164 * 1024),
    "H100": plans.Card(90, 132, 227 * 1024, 228 * 1024),
    "RTX 4090": plans.Card(89, 128, 99 * 1024, 100 * 1024),
}
ROWS = 10**9


def layout(p, X="f8", w=None, by_column=False, k=1, y=None):
    return plans.Layout(p, k, np.dtype(X), np.dtype(y or X), w and np.dtype(w), by_column, not by_column)


@pytest.fixture(scope="module")
def build():
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    try:
        nvrtc.nvrtcVersion()
    except RuntimeError:
        pytest.skip("NVRTC is not installed")

    def build(launch, card):
        """Return the PTX, and the bytes of a thread's variables that did not fit in registers."""
        _, program = nvrtc.nvrtcCreateProgram(launch.kernel.source().encode(), b"kernel.cu", 0, [], [])
        # CuPy adds -ftz=true to the options of every kernel.
        options = [*plans.OPTIONS, "-ftz=true", f"-arch=sm_{card.capability}", "--ptxas-options=-v"]
        options += ["--no-cache"] if nvrtc.nvrtcVersion()[1] >= 13 else []  # a cached build has no report
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])

        def fetch(what):
            text = b" " * getattr(nvrtc, f"nvrtcGet{what}Size")(program)[1]
            getattr(nvrtc, f"nvrtcGet{what}")(program, text)
            return text.decode()

        log = fetch("ProgramLog")
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log
        ptx = fetch("PTX")
        nvrtc.nvrtcDestroyProgram(program)
        assert int(re.search(r"Used (\d+) registers", log)[1]) * launch.threads <= 2**16
        assert not re.search(r"\b(atom|red)\.|cvt\.ftz", ptx)
        return ptx, max(map(int, re.findall(r"(\d+) bytes stack frame", log)))

    return build


@pytest.fixture(params=["T4", "A100", "H100"])
def card(request):
    return CARDS[request.param]


def test_the_main_variants_stay_in_registers(build, card):
    plain, single = layout(64), np.dtype("f4")
    launches = [
        plans.gram(card, layout(8, "f4"), ROWS),
        plans.gram(card, layout(10, w="f8", by_column=True), ROWS),
        plans.gram(card, layout(16, "f4", w="f4"), ROWS),
        plans.gram(card, layout(22, "f4"), ROWS),
        plans.gram(card, plain, ROWS),
        plans.gram(card, layout(64, "f4", by_column=True), ROWS),
        plans.gram(card, layout(100), ROWS),
        plans.add_parts(55),
        plans.householder(card, layout(64, "f4", w="f8"), ROWS, plain=False)[0],
        plans.householder(card, plain, ROWS, plain=True)[0],
        plans.residuals(card, plain, ROWS),
        plans.residuals(card, layout(plans.RESIDUALS, w="f8"), ROWS),
        plans.design(layout(300, "f2", w="?", y="u8"), 1000),
        plans.predict(card, plain, ROWS, 1)[0],
        plans.widen(card, np.dtype("i1"), ROWS),
        plans.ranges(card, single, ROWS, 8, by_column=False)[0],
        plans.weigh(card, single, ROWS),
    ]
    assert [launch.kernel for launch in launches if build(launch, card)[1]] == []


@pytest.mark.parametrize("p", [128, 256])
def test_wide_gram_kernels(build, card, p):
    ptx, spilled = build(plans.gram(card, layout(p), ROWS), card)
    assert spilled == 0
    wanted = {75: set(), 80: {"m8n8k4"}, 90: {"m16n8k4"}}[card.capability]
    assert set(re.findall(r"mma\.sync\.aligned\.(\w+)", ptx)) == wanted


@pytest.mark.parametrize("card", CARDS.values(), ids=CARDS)
def test_every_plan_fits_the_card(card):
    for p in range(plans.HOUSEHOLDER - 1):
        for X, by_column in (("f8", False), ("f8", True), ("i1", False), ("i1", True)):
            shape = layout(p, X, by_column=by_column)
            m = shape.m
            launch = plans.householder(card, shape, plans.householder_rows(card, m), plain=False)[0]
            assert launch.shared <= card.shared_per_block
            assert m <= launch.threads <= dict(launch.kernel.macros)["MOST_THREADS"]
            assert 8 * launch.parts * m * m < 128e6
            if m <= plans.FUSED:
                launch = plans.gram(card, shape, ROWS)
                assert launch.shared <= card.shared_per_block
                assert 4 * launch.parts * m * (m + 1) < 32e6
