"""Every public call beside scikit-learn's or SciPy's, on random shapes: new ones with each seed."""

import argparse
import re
import time
import warnings

import numpy as np
import pandas as pd
from calls import CALLS, Case

_SECONDS_PER_CALL = 0.25


def draw_case(rng: np.random.Generator, call, band: int, n_bands: int) -> Case:
    """Rows, columns and K are log-uniform within what the peer can do in a few seconds. Each band of rows gets one."""

    def between(low, high):
        return round(float(np.exp(rng.uniform(np.log(low), np.log(max(high, low))))))

    edges = np.geomspace(call.fewest_rows, call.most_rows, n_bands)
    n = call.fewest_rows if band == 0 else between(edges[band - 1], edges[band])
    while True:
        d, k = between(2, min(10_000, 4e7 / n)), between(2, min(call.most_clusters, 4096 if call.applies else n // 4))
        if call.work(n, d, k) <= 1 and k * d <= 4e6:
            break
        n = max(round(n * 0.97), call.fewest_rows)
    dtype, is_frame, has_structure = rng.choice(["float32", "float64"]), rng.random() < 0.25, rng.random() < 0.7
    return make_case(rng, call, n, d, k, dtype, is_frame, has_structure)


def make_case(rng, call, n: int, d: int, k: int, dtype: str, is_frame: bool, has_structure: bool) -> Case:
    count = max(n, 2 * k, 300) if call.applies else n
    X, labels = rng.random((count, d), dtype), rng.permutation(count) % k
    if has_structure:  # overlapping groups in a few directions, over noise
        places = rng.normal(0, 1.5, (k, 8))[labels] + rng.standard_normal((count, 8))
        X += places.astype(dtype) @ rng.standard_normal((8, d), dtype)
    rows = pd.DataFrame(X).add_prefix("x") if is_frame else X
    title = f"{n:,} × {d:,}, K={k}, {dtype}{' frame' * is_frame}, {'groups' if has_structure else 'noise'}"
    return Case(rows[:n], rows[: max(2 * k, 300)], labels[:n], k, title)


def seconds_of(call, is_compiled: bool) -> float:
    """The best of the calls that fit in a quarter of a second, after one to warm up unless that is slow."""
    time.sleep(0.2)  # the last library's threads keep spinning
    times = []
    while len(times) < 2 or sum(times[1:]) < _SECONDS_PER_CALL:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        if len(times) == 1 and times[0] > 2 and is_compiled:
            break
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shapes", type=int, default=6, help="for each call")
    parser.add_argument("--only", default="", metavar="REGEX", help="of the calls' names")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--verbose", action="store_true", help="print every shape")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Call | Peer's time ÷ ours | Least | At |\n|---|--:|--:|---|")
    everything = []
    for number, call in enumerate(CALLS):
        if not re.search(options.only, call.name):
            continue
        results = []
        for band in range(options.shapes):
            case = draw_case(np.random.default_rng([options.seed, number, band]), call, band, options.shapes)
            ours, peer = call.prepare(case, options.backend)
            own, other = seconds_of(ours, False), seconds_of(peer, True)
            results.append((other / own, case.title))
            if options.verbose:
                print(f"  {other / own:6.2f}× {own * 1e3:9.3f} ms  {call.name}  {case.title}", flush=True)
        everything += (ratios := [ratio for ratio, _ in results])
        print(
            f"| {call.name} | {np.exp(np.mean(np.log(ratios))):.1f}× | {min(ratios):.2f}× | {min(results)[1]} |",
            flush=True,
        )
    mean, slower = np.exp(np.mean(np.log(everything))), np.count_nonzero(np.less(everything, 1))
    print(f"\nGeometric mean {mean:.1f}× over {len(everything)} cases; {slower} slower than the peer.")


if __name__ == "__main__":
    main()
