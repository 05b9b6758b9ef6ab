"""Every public call beside its fastest peer, on random shapes: new ones with each seed."""

import argparse
import re
import time
import warnings
from collections import defaultdict
from statistics import geometric_mean

import numpy as np
import pandas as pd
from calls import CALLS
from pairing import Call, Case

_SECONDS_PER_CALL = 0.1
_WHOLE_JOBS = "AutoCluster", "xpcluster ", "save,", "load,"  # Their peers do only a part of the work.


def draw_case(rng: np.random.Generator, call, band: int, n_bands: int) -> Case:
    """Rows, columns and K are log-uniform within what the peer can do in a few seconds. Each band of rows gets one."""

    def between(low, high):
        return round(float(np.exp(rng.uniform(np.log(low), np.log(max(high, low))))))

    edges = np.geomspace(call.fewest_rows, call.most_rows, n_bands)
    n = call.fewest_rows if band == 0 else between(edges[band - 1], edges[band])
    while True:
        d, k = (
            between(2, min(call.most_columns, 4e7 / n)),
            between(2, min(call.most_clusters, 4096 if call.applies else n // 4)),
        )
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
    """The best of the calls that fit in a tenth of a second, after one to warm up unless that is slow."""
    time.sleep(0.2)  # the last library's threads keep spinning
    times = []
    while len(times) < 2 or sum(times[1:]) < _SECONDS_PER_CALL:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        if len(times) == 1 and times[0] > 2 and is_compiled:
            break
    return min(times)


def bands(n_shapes: int) -> list[int]:
    """The fewest rows come first and then the most, so that a sweep which runs out of time has both."""
    return [0, *range(n_shapes - 1, 0, -1)]


def compare(call: Call, case: Case, backend: str) -> tuple[float, float]:
    """Our seconds, and the fastest peer's."""
    ours, *peers = call.prepare(case, backend)
    return seconds_of(ours, False), min(seconds_of(peer, True) for peer in peers)


def print_table(results: dict[str, list[tuple[float, str]]]) -> None:
    print("| Call | Peer's time ÷ ours | Least | At |\n|---|--:|--:|---|")
    for name, found in results.items():
        least, title = min(found)
        print(f"| {name} | {geometric_mean(ratio for ratio, _ in found):.1f}× | {least:.2f}× | {title} |")
    print()
    jobs = {name for name in results if name.startswith(_WHOLE_JOBS)}
    for title, names in (("All", set(results)), ("Algorithms", set(results) - jobs), ("Whole jobs and files", jobs)):
        if ratios := [ratio for name in names for ratio, _ in results[name]]:
            slower = sum(ratio < 1 for ratio in ratios)
            print(
                f"{title}: geometric mean {geometric_mean(ratios):.1f}× over {len(ratios)} cases; {slower} are slower."
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shapes", type=int, default=3, help="for each call")
    parser.add_argument("--only", default="", metavar="REGEX", help="of the calls' names")
    parser.add_argument("--minutes", type=float, default=8, help="after which no further case starts")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--verbose", action="store_true", help="print every shape")
    parser.add_argument("--list", action="store_true", help="print the calls' names, and stop")
    options = parser.parse_args()
    chosen = [(number, call) for number, call in enumerate(CALLS) if re.search(options.only, call.name)]
    if not chosen:
        parser.error(f"No call's name matches {options.only!r}.")
    if options.list:
        print(*(call.name for _, call in chosen), sep="\n")
        return
    warnings.simplefilter("ignore")
    jobs = [
        (number, call, band)
        for band in bands(options.shapes)
        for number, call in chosen
        if band in bands(options.shapes)[: call.most_shapes]
    ]
    results, start = defaultdict(list), time.monotonic()
    for done, (number, call, band) in enumerate(jobs):
        if done and time.monotonic() - start > 60 * options.minutes:
            print(f"Time ran out: {len(jobs) - done} of {len(jobs)} cases were left out. Raise --minutes for them.\n")
            break
        case = draw_case(np.random.default_rng([options.seed, number, band]), call, band, options.shapes)
        own, other = compare(call, case, options.backend)
        results[call.name].append((other / own, case.title))
        if options.verbose:
            print(f"  {other / own:6.2f}× {own * 1e3:9.3f} ms  {call.name}  {case.title}", flush=True)
    print_table(results)
    print(f"The sweep took {(time.monotonic() - start) / 60:.1f} minutes.")


if __name__ == "__main__":
    main()
