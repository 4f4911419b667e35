"""The mini-batch steps of one epoch on a GPU, in two launches each. `_backends.descent` has the algebra."""

import cupy
import numpy as np

from ..._types import Floats
from ..block import Block
from ..descent import TINY, SvrgEpoch
from . import plans, row_plans
from .device import all_up, alone, launcher, layout_of, parameters


def svrg_epoch(card: plans.Card, block: Block, plan: SvrgEpoch, weight: float) -> Floats:
    """A batch's Hessian times d is Xᵀ·W·(X·d), which the kernel for the residuals' products gives."""
    p, k = plan.gradient.shape
    rate = float(plan.steps.rate)
    order = plan.steps.order(block.n).tolist()
    batches = len(order)
    zeros = np.zeros((k, p))
    centre, inverse, keep, push, v, d, sum_of_d, coef = all_up(
        *(plan.centre, plan.inverse, 1 - rate * plan.penalty, rate * plan.gradient.T),
        *(zeros, zeros, zeros, np.zeros((k, 1 + p))),
    )

    # The arguments are put together once, since the host has to keep ahead of the card.
    block = alone(block.X, block.w)
    launch = row_plans.residual_products(card, layout_of(block), plans.ceil(block.n, batches), k, False)
    parts = cupy.empty((launch.parts, k * (p + 2)))
    multiply = launcher(launch)
    factors = (*parameters(block, centre), coef, np.int32(k), float(batches / weight), parts)
    stepping, width = row_plans.svrg_step(p, k)
    step = launcher(stepping)
    state = (
        *(parts, np.int32(launch.parts), np.int32(p), np.int32(width), inverse, keep, push),
        *(rate, np.int32(plan.steps.guarded), TINY, v, d, sum_of_d, coef),
    )
    for turn, batch in enumerate(order):
        multiply((*factors, batch, batches))
        step((*state, np.int32(turn >= batches // 2)))
    return np.asarray(sum_of_d.get().reshape(k, p).T / (batches - batches // 2))
