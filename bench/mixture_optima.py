"""Compare the likelihood of the default GaussianMixture with scikit-learn's best of five starts, on real data.

Each figure is our mean log-likelihood less scikit-learn's, averaged over seeds, so above 0 is better. On columns with
coarse steps, scikit-learn gains likelihood by putting components on single steps, which our default floor forbids.
So the comparison is also made with scikit-learn's own regulariser.
"""

import argparse
import warnings

import numpy as np
from inputs import add_data_option, principal_components, real_sets
from sklearn import mixture

import xpcluster as xc

TYPES = "full", "tied", "diag", "spherical"
_MOST_COLUMNS = 64  # Wider sets are projected on 20 principal components.


def gains(X, k: int, covariance_type: str, seed: int) -> list[float]:
    """With our default regulariser, and with scikit-learn's."""
    peer = mixture.GaussianMixture(k, covariance_type=covariance_type, n_init=5, random_state=seed).fit(X).score(X)
    model = xc.GaussianMixture(k, covariance_type, random_state=seed, progress=False)
    return [model.set_params(reg_covar=reg_covar).fit(X).score(X) - peer for reg_covar in ("auto", 1e-6)]


def main() -> None:
    parser = add_data_option(argparse.ArgumentParser(description=__doc__), required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--most-rows", type=int, default=10_000, help="larger sets are left out")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"| Set | K | {' | '.join(f'{name} | with 1e-6' for name in TYPES)} |\n|---|--:|{'--:|' * 2 * len(TYPES)}")
    table = []
    for name, (X, labels) in real_sets(options.data).items():
        if len(X) > options.most_rows:
            continue
        X, k = X.astype(np.float64), len(np.unique(labels))
        if X.shape[1] > _MOST_COLUMNS:
            X = principal_components(X, 20, np)
        found = [[gains(X, k, kind, seed) for kind in TYPES] for seed in range(options.seeds)]
        table.append(np.mean(found, axis=0).ravel())
        print(f"| {name} | {k} | {' | '.join(f'{gain:.3f}' for gain in table[-1])} |", flush=True)
    for name, summary in (("Mean", np.mean), ("Median", np.median)):
        print(f"| **{name}** | | {' | '.join(f'{gain:.3f}' for gain in summary(table, axis=0))} |")


if __name__ == "__main__":
    main()
