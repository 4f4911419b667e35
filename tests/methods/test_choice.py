"""XᵀX first, and QR where that is not good enough."""

import pytest

from lsq_scale._methods.choice import TooFewDigits, gram_else_qr


@pytest.mark.parametrize(
    ("method", "good", "expected"),
    [
        ("auto", True, ["gram"]),
        ("auto", False, ["gram", "tsqr"]),
        ("gram", False, ["gram"]),
        ("tsqr", False, ["tsqr"]),
    ],
)
def test_only_the_automatic_method_is_judged(method, good, expected):
    reads = []
    result = gram_else_qr(method, lambda reduction: reads.append(reduction) or reduction, lambda _: good)
    assert (result, reads) == (expected[-1], expected)


def test_a_read_can_reject_its_own_result():
    def read(reduction):
        if reduction == "gram":
            raise TooFewDigits
        return reduction

    assert gram_else_qr("auto", read) == "tsqr"
