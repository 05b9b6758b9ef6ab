"""Transforms of rows, after which a distance is a plain formula. Arrays are float64."""

import math
from dataclasses import dataclass

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, namespace
from xpcluster.distances.maths import maximum
from xpcluster.runtime.saved_state import FLOAT64, Saveable, StateCheck, saveable


class Transform:
    width = 1  # The most columns that it makes of each one.

    def apply(self, rows: Array) -> Array:
        raise NotImplementedError

    def restore(self, transformed: Array) -> Array:
        """The inverse: the rows that transform to these, or as near to them as possible."""
        return self.apply(transformed)

    def pull_back(self, rows: Array, gradients: Array) -> Array:
        """Gradients with respect to `rows`, from those with respect to the transformed rows."""
        return gradients

    def greatest_stretch(self, rows: Array) -> float:
        """The greatest factor by which the transform lengthens a small step from any of these rows."""
        return 1.0


class AboveZero(Transform):
    """A row with a zero can then be a centre, at a great but finite distance from the others."""

    def apply(self, rows: Array) -> Array:
        return maximum(rows, 1e-100)


class UnitLength(Transform):
    """1 − cos is half the squared distance between directions, and that form loses no digits."""

    def apply(self, rows: Array) -> Array:
        rows = self._level(rows)
        return rows * (1 / _lengths(rows))

    def greatest_stretch(self, rows: Array) -> float:
        return 1 / float(namespace(rows).min(_lengths(self._level(rows))))

    def pull_back(self, rows: Array, gradients: Array) -> Array:
        directions = self.apply(rows)
        along = namespace(rows).sum(gradients * directions, axis=-1, keepdims=True)
        return self._level(gradients - along * directions) / _lengths(self._level(rows))

    def _level(self, rows: Array) -> Array:
        return rows


class CenteredUnitLength(UnitLength):
    def _level(self, rows: Array) -> Array:
        rows = rows - rows[..., :1]  # so that a constant row gives exact zeros
        return rows - namespace(rows).mean(rows, axis=-1, keepdims=True)


@dataclass(frozen=True)
class Circle(Transform):
    """Each angle becomes its cosine and its sine."""

    period: float
    width = 2

    def apply(self, rows: Array) -> Array:
        xp, angles = namespace(rows), rows * (math.tau / self.period)
        return xp.concat([xp.cos(angles), xp.sin(angles)], axis=-1)

    def restore(self, transformed: Array) -> Array:
        d = transformed.shape[-1] // 2
        return namespace(transformed).atan2(transformed[..., d:], transformed[..., :d]) * (self.period / math.tau)

    def pull_back(self, rows: Array, gradients: Array) -> Array:
        transformed, d = self.apply(rows), rows.shape[-1]
        turning = gradients[..., d:] * transformed[..., :d] - gradients[..., :d] * transformed[..., d:]
        return turning * (math.tau / self.period)

    def greatest_stretch(self, rows: Array) -> float:
        return math.tau / self.period


@saveable
@dataclass(frozen=True, eq=False)
class Whitening(Transform, Saveable):
    mean: HostArray
    forward: HostArray  # (d, rank)
    backward: HostArray  # (rank, d)

    def apply(self, rows: Array) -> Array:
        put = Place.of(rows).put
        return (rows - put(self.mean)) @ put(self.forward)

    def restore(self, transformed: Array) -> Array:
        put = Place.of(transformed).put
        return transformed @ put(self.backward) + put(self.mean)

    def pull_back(self, rows: Array, gradients: Array) -> Array:
        return gradients @ Place.of(rows).put(self.forward).T

    def greatest_stretch(self, rows: Array) -> float:
        return float(np.linalg.norm(self.forward, 2))

    def validate_state(self, check: StateCheck) -> None:
        d = len(check.array("mean", FLOAT64, None))
        rank = check.array("forward", FLOAT64, d, None).shape[1]
        check.array("backward", FLOAT64, rank, d)


def _lengths(rows: Array) -> Array:
    xp = namespace(rows)
    return xp.sqrt(xp.vecdot(rows, rows))[..., None]
