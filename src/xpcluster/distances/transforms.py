"""Maps that turn a distance into a plain formula between the images of rows. Arrays are float64."""

import math
from dataclasses import dataclass

from xpcluster.backend.arrays import Array, HostArray, Place, namespace


class Transform:
    """The identity."""

    def apply(self, rows: Array) -> Array:
        return rows

    def restore(self, images: Array) -> Array:
        """The rows whose images are nearest to these."""
        return images

    def pull_back(self, rows: Array, gradients: Array) -> Array:
        """Gradients with respect to `rows`, from those with respect to their images."""
        return gradients


class UnitLength(Transform):
    """1 − cos is half the squared distance between directions, and that form loses no digits."""

    def apply(self, rows: Array) -> Array:
        rows = self._level(rows)
        return rows / _lengths(rows)

    def restore(self, images: Array) -> Array:
        return self.apply(images)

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

    def apply(self, rows: Array) -> Array:
        xp, angles = namespace(rows), rows * (math.tau / self.period)
        return xp.concat([xp.cos(angles), xp.sin(angles)], axis=-1)

    def restore(self, images: Array) -> Array:
        d = images.shape[-1] // 2
        return namespace(images).atan2(images[..., d:], images[..., :d]) * (self.period / math.tau)

    def pull_back(self, rows: Array, gradients: Array) -> Array:
        images, d = self.apply(rows), rows.shape[-1]
        turning = gradients[..., d:] * images[..., :d] - gradients[..., :d] * images[..., d:]
        return turning * (math.tau / self.period)


@dataclass(frozen=True, eq=False)
class Whitening(Transform):
    mean: HostArray
    forward: HostArray  # (d, rank)
    backward: HostArray  # (rank, d)

    def apply(self, rows: Array) -> Array:
        put = Place.of(rows).put
        return (rows - put(self.mean)) @ put(self.forward)

    def restore(self, images: Array) -> Array:
        put = Place.of(images).put
        return images @ put(self.backward) + put(self.mean)

    def pull_back(self, rows: Array, gradients: Array) -> Array:
        return gradients @ Place.of(rows).put(self.forward).T


def _lengths(rows: Array) -> Array:
    xp = namespace(rows)
    return xp.sqrt(xp.sum(rows * rows, axis=-1, keepdims=True))
