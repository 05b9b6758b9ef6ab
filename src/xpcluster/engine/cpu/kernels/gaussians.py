"""What the Bhattacharyya distance needs of pairs of normal distributions."""

import numpy as np

from xpcluster.backend.arrays import HostArray, spans
from xpcluster.engine.cpu.kernels.jit import helper, kernel
from xpcluster.engine.cpu.kernels.maths import log
from xpcluster.engine.cpu.kernels.vectors import (
    EXPONENT_BASE,
    add_lanes,
    exponent,
    if_less,
    lane_numbers,
    lanes,
    load,
    mantissa,
    sqrt,
    store,
    value_at,
    zeros,
)
from xpcluster.runtime.threads import run_all

_STEPS_PER_TASK = 1 << 18


def separations(means: HostArray, covariances: HostArray, one: int, others: HostArray) -> tuple[HostArray, HostArray]:
    d = means.shape[1]
    squares, log_determinants = np.empty((2, len(others) + 8))  # The kernels write whole vectors.
    full = covariances.ndim == 3
    per_task = max(_STEPS_PER_TASK // (d * d * (d + 16) // 16 if full else d) // 8, 1) * 8

    def measure(span: slice) -> None:
        arguments = means, covariances, one, others[span], squares[span.start :], log_determinants[span.start :]
        if full:
            _full(*arguments, np.empty(((d + 1) * d, 8)))
        else:
            _diagonal(*arguments)

    run_all(measure, list(spans(len(others), per_task)))
    return squares[: len(others)], log_determinants[: len(others)]


@helper
def _multiply(product: tuple[float, float], factor: float) -> tuple[float, float]:
    """A running product is held as a mantissa and an exponent, so it cannot overflow and needs only one logarithm."""
    fraction = product[0] * factor
    return mantissa(fraction), product[1] + (exponent(fraction) - EXPONENT_BASE)


@helper
def _logarithm(product: tuple[float, float]) -> float:
    return log(product[0]) + product[1] * np.log(2.0)


@kernel
def _diagonal(
    means: HostArray, variances: HostArray, one: int, others: HostArray, squares: HostArray, log_determinants: HostArray
) -> None:
    d, step, zero = means.shape[1], lanes(means), zeros(means)
    for item, other in enumerate(others):
        total, product = zero, (zero + 1, zero)
        for j in range(0, d, step):
            gap = load(zero, means, one * d + j, d - j) - load(zero, means, other * d + j, d - j)
            pooled = (load(zero, variances, one * d + j, d - j) + load(zero, variances, other * d + j, d - j)) * 0.5
            pooled = if_less(lane_numbers(zero), d - j, pooled, 1.0)
            total, product = total + gap * gap / pooled, _multiply(product, pooled)
        squares[item], log_determinants[item] = add_lanes(total), add_lanes(_logarithm(product))


@kernel
def _full(
    means: HostArray,
    covariances: HostArray,
    one: int,
    others: HostArray,
    squares: HostArray,
    log_determinants: HostArray,
    factors: HostArray,
) -> None:
    """Factorise the pooled covariances by Cholesky's method, with one pair of distributions in each vector lane.

    The difference of the means is appended as a last row, which the same steps turn into L⁻¹ Δ.
    """
    d, step, zero = means.shape[1], lanes(means), zeros(means)
    for first in range(0, others.size, step):
        for lane in range(step):
            other = others[min(first + lane, others.size - 1)]
            for i in range(d):
                store(means[one, i] - means[other, i], factors, (d * d + i) * step + lane)
                for cell in range(i * d, i * d + i + 1):
                    pooled = value_at(covariances, one * d * d + cell) + value_at(covariances, other * d * d + cell)
                    store(pooled * 0.5, factors, cell * step + lane)
        total, product, inverse = zero, (zero + 1, zero), zero
        for j in range(d):
            for i in range(j, d + 1):
                value = load(zero, factors, (i * d + j) * step, step)
                for k in range(j):
                    value = value - load(zero, factors, (i * d + k) * step, step) * load(
                        zero, factors, (j * d + k) * step, step
                    )
                if i == j:
                    product, inverse = _multiply(product, value), 1 / sqrt(value)
                store(value * inverse, factors, (i * d + j) * step)
            whitened = load(zero, factors, (d * d + j) * step, step)
            total = total + whitened * whitened
        store(total, squares, first)
        store(_logarithm(product), log_determinants, first)
