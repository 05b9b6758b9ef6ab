"""Benchmark rows, made on the device that will use them."""

import os
from pathlib import Path

import numpy as np


class MissingDataError(Exception):
    """The job needs the HAR data, and no folder was given."""


def add_data_option(parser, required: bool = False):
    default = os.environ.get("XPCLUSTER_DATA")
    parser.add_argument(
        "--data", type=Path, default=default, required=required and not default, help="folder with the real data"
    )
    return parser


def real_sets(folder: Path) -> dict:
    """HAR, the gas data, then the suite: rows and labels by name."""
    paths = [folder / "har_train.npz", folder / "gas_drift.npz", *sorted(folder.glob("suite/*.npz"))]
    return {path.stem: (data["X"], data["y"]) for path in paths for data in [np.load(path)]}


def make_rows(kind: str, n: int, d: int, dtype: str, xp, folder: Path | None):
    rng = xp.random.default_rng(0)
    if kind == "noise":
        return rng.random((n, d), dtype=dtype)
    if kind == "chain":  # growing gaps give one merge a round
        return xp.arange(n, dtype=dtype)[:, None] ** 2
    if kind == "spectra":  # variances that fall steadily, as in real spectra
        strengths = xp.asarray(0.9 ** np.arange(60), dtype=dtype)
        X = (rng.standard_normal((n, 60), dtype=dtype) * strengths) @ rng.standard_normal((60, d), dtype=dtype)
        return X + 0.05 * rng.standard_normal((n, d), dtype=dtype)
    if folder is None:
        raise MissingDataError("needs har_train.npz: pass --data=FOLDER or set XPCLUSTER_DATA")
    if kind == "HAR-shaped PCA":
        return principal_components(make_rows("HAR-shaped", n, 561, dtype, xp, folder), d, xp)
    with np.load(folder / "har_train.npz") as har:
        X, activities = har["X"][:, :d].astype(dtype), har["y"]
    if kind.startswith("HAR-shaped"):
        X = har_shaped(X, activities, n, xp)
    return xp.asarray(X[:n]) + (1000 if kind.endswith("+1000") else 0)


def principal_components(X, d, xp):
    """The rows, standardised and projected on their first d components."""
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    axes = xp.linalg.eigh((X.T @ X).astype("float64"))[1][:, ::-1][:, :d]
    return X @ axes.astype(X.dtype)


def har_shaped(real, activities, n, xp):
    """A real row plus three residuals of its own activity, each times N(0, 0.3²).

    Well-separated blobs would flatter every shortcut; these overlap as the real rows do.
    """
    rng, order = np.random.default_rng(0), np.argsort(activities, kind="stable")
    real, activities = real[order], activities[order]
    _, firsts, kinds, counts = np.unique(activities, return_index=True, return_inverse=True, return_counts=True)
    means = np.add.reduceat(real, firsts) / counts[:, None].astype(real.dtype)
    residuals, picks = xp.asarray(real - means[kinds]), rng.integers(len(real), size=n)
    X = xp.asarray(real)[xp.asarray(picks)]
    for _ in range(3):
        siblings = xp.asarray(firsts[kinds[picks]] + rng.integers(counts[kinds[picks]]))
        X += residuals[siblings] * xp.asarray(rng.normal(0, 0.3, (n, 1)).astype(real.dtype))
    return X
