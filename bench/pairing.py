"""What the sweep's lists of calls share: a case, a call with its peers, and estimates of a peer's work."""

import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Case(NamedTuple):
    X: Any
    training: Any  # a few rows, for calls that apply a model
    labels: np.ndarray
    k: int
    title: str


class Call(NamedTuple):
    name: str
    prepare: Callable  # From a case and a backend, it makes our call and then each peer's.
    work: Callable = lambda n, d, k: 0  # 1 takes the peer a few seconds
    most_rows: int = 3_000_000
    most_clusters: int = 4096
    applies: bool = False
    most_columns: int = 10_000
    most_shapes: int | None = None  # For calls that take seconds however small their input.
    least_rows: int = 300  # Of a fit.

    @property
    def fewest_rows(self) -> int:
        return 1 if self.applies else self.least_rows


def fitting(name, models, method="fit", **limits):
    def prepare(case, backend):
        return [partial(getattr(model, method), case.X) for model in models(case, backend)]

    return Call(name, prepare, **limits)


def applying(name, models, method, **limits):
    def prepare(case, backend):
        fitted = [
            getattr(model, "partial_fit" if method == "partial_fit" else "fit")(case.training)
            for model in models(case, backend)
        ]
        X = fitted[0].transform(case.X) if method == "inverse_transform" else case.X
        return [partial(getattr(model, method), X) for model in fitted]

    return Call(f"{name}.{method}", prepare, applies=True, **limits)


def passes(count):
    return lambda n, d, k: count * n * (d + 8) * (k + 8) / 5e10


def pairs(n, d, k):
    return n * n * (d + 30) / 8e9


def squares(n, d, k):
    return n * d * min(n, d) / 2e10


@cache
def _scratch() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory()


def new_folder() -> Path:
    """An empty folder that is removed when the sweep ends."""
    return Path(tempfile.mkdtemp(dir=_scratch().name))


def lasting_states(case: Case) -> np.ndarray:
    """An order of the case's rows in which each label stays for about 50 rows, as a machine's state does."""
    order = np.argsort(case.labels, kind="stable")
    stays = np.split(order, range(50, len(order), 50))
    return np.concatenate([stays[stay] for stay in np.random.default_rng(0).permutation(len(stays))])
