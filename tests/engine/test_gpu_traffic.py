"""How often jobs wait for the GPU and upload to it, and what they copy to the host. The imitation counts these."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from oracle import blobs, host, same_partition

import xpcluster as xc
from xpcluster.hierarchy import splitting
from xpcluster.kmeans.plus_plus import plus_plus
from xpcluster.rows import open_rows
from xpcluster.runtime.progress import Progress

pytestmark = pytest.mark.parametrize("device", ["cupy"], indirect=True)
X = blobs(150, 8, 1, np.float32) + 9


@pytest.fixture
def each_step(imitation, monkeypatch):
    """Runs a job, and gives the counts between each two reports of progress in a stage, after the first step."""

    def counts(stage, job):
        marks = []
        monkeypatch.setattr(
            Progress, "show", lambda _, name, *__: name == stage and marks.append(imitation.counts.copy())
        )
        job()
        assert len(marks) >= 4
        return [after - before for before, after in pairwise(marks[1:])]

    return counts


def most(steps, name):
    return max(step[name] for step in steps)


def test_an_iteration_of_lloyds_loop_waits_once_and_does_nothing_else(device, each_step):
    steps = each_step("iterations", lambda: device.kmeans(3, init=X[:3], tol=0, max_iter=5).fit(device.put(X)))
    assert [most(steps, name) for name in ("waits", "uploads", "calls", "addresses")] == [1, 0, 0, 0]


@pytest.mark.parametrize("portable", [False, True])
def test_seeding_leaves_few_rows_on_their_gpu(device, imitation, portable):
    with open_rows(device.put(X), None, "cupy+portable" if portable else "cupy") as rows:
        before = imitation.counts.copy()
        plus_plus(rows, rows.tracker(), 4, np.random.default_rng(0), Progress())
    counts = imitation.counts - before
    assert counts["bytes down"] < X.nbytes / 8
    assert portable or counts["waits"] == 1


def test_a_mini_batch_step_waits_once_and_builds_nothing(device, each_step):
    model = xc.MiniBatchKMeans(3, init=X[:3], batch_size=30, max_iter=1, compute_labels=False)
    steps = each_step("mini-batches", lambda: model.fit(device.put(X)))
    assert [most(steps, name) for name in ("waits", "uploads", "addresses")] == [1, 1, 0]


@pytest.mark.parametrize(
    ("distance", "optimizer"),
    [*((name, "auto") for name in ("manhattan", "euclidean", "kl", "sqeuclidean", "cosine")), ("manhattan", "gd")],
)
def test_a_gradient_iteration_waits_twice(device, each_step, distance, optimizer):
    model = device.gradient(3, distance, optimizer=optimizer, init=X[:3], tol=0, max_iter=4)
    steps = each_step("iterations", lambda: model.fit(device.put(X)))
    assert [most(steps, name) for name in ("waits", "uploads")] == [2, 0]


@pytest.mark.parametrize("method", ["ward", "average"])
def test_a_round_of_merges_uploads_twice(device, each_step, method):
    tight = np.concatenate([X[:12] * 1e-6 + 1, X[12:24] * 1e-6 - 1], dtype=float)  # The screen leaves these open.
    steps = each_step("merges", lambda: device.linkage(tight, method))
    assert most(steps, "uploads") == 2
    assert most(steps, "waits") == (2 if method == "ward" else 1)


@pytest.mark.parametrize(
    "options",
    [{"linkage": "centroid"}, {"linkage": "median"}, {"linkage": "bhattacharyya"}, {"max_error": 3.0}],
    ids=str,
)
def test_merges_one_at_a_time_move_to_the_cpu_and_say_so(device, imitation, options):
    rows = device.put(X[:60])
    with pytest.warns(UserWarning, match="runs on the CPU") as caught:
        model = device.agglomerative(**options).fit(rows)
    assert [warning.filename for warning in caught] == [__file__]
    assert imitation.counts["waits"] <= (30 if "max_error" in options else 1)
    assert type(model.labels_) is type(rows)
    assert same_partition(model.labels_, xc.AgglomerativeClustering(**options).fit_predict(X[:60]))


def test_a_split_waits_twice_besides_lloyds_passes(device, each_step, imitation, monkeypatch):
    lloyd = splitting.lloyd

    def counted(*arguments):
        clusters, costs = lloyd(*arguments)
        imitation.count("passes", len(costs))
        return clusters, costs

    monkeypatch.setattr(splitting, "lloyd", counted)
    steps = each_step("splits", lambda: device.divisive(6).fit(device.put(blobs(150, 8, 6, np.float32, apart=9))))
    assert {(step["waits"], step["passes"]) for step in steps} == {(4, 2)}


@pytest.mark.parametrize("estimator", [xc.KMeans(), xc.GradientKMeans(distance="manhattan", max_iter=2)], ids=str)
def test_select_k_keeps_the_rows_on_their_gpu(device, imitation, estimator, monkeypatch):
    rows, largest, get = device.put(blobs(4000, 300, 2, np.float32)), Counter(), type(device.put(X)).get
    monkeypatch.setattr(type(rows), "get", lambda array: largest.update([array.size]) or get(array))
    selection = xc.select_k(rows, [2], estimator=estimator, cv=2, random_state=0, backend="auto+portable")
    assert type(selection.model.labels_) is type(rows)
    assert max(largest) < rows.size / 8


@pytest.mark.parametrize("channels", [3, 4])
def test_quantize_keeps_the_image_on_its_gpu(device, imitation, channels):
    image = np.random.default_rng(0).choice(np.uint8([0, 90, 99, 255]), (200, 300, channels))
    result = xc.quantize(device.put(image), 8, 0, backend="auto+portable")
    assert imitation.counts["bytes down"] < image.nbytes / 2
    assert {type(array) for array in vars(result).values()} == {type(device.put(X))}
    np.testing.assert_array_equal(host(result.image), xc.quantize(image, 8, 0, backend="numpy+portable").image)
