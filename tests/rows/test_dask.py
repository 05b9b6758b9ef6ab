"""Dask's arrays and frames give what rows in memory give, with and without a cluster."""

import os
import signal

import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
from jobs import JOBS, LABELS, N_ROWS, WEIGHTS, assert_same
from oracle import blobs

import xpcluster as xc
from xpcluster.backend.arrays import Place
from xpcluster.cli import main
from xpcluster.rows.dask import rows, tasks, tracker, visiting
from xpcluster.runtime.progress import Progress

pytestmark = pytest.mark.xdist_group("dask")

X = blobs(N_ROWS, 6, 4) + 3
CHUNKS = (0, 1, 250, 0, 99, 250, 0), (4, 2)
NAMES = list("uvwxyz")


def start_cluster():
    return distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


@pytest.fixture(scope="module")
def cluster():
    with start_cluster() as started:
        yield started


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as connected:
        yield connected


@pytest.fixture(params=["local", "cluster"])
def scheduler(request):
    return request.getfixturevalue("client") if request.param == "cluster" else None


@pytest.mark.parametrize("job", JOBS)
def test_every_job_on_uneven_and_empty_chunks(scheduler, job):
    assert_same(JOBS[job](da.from_array(X, CHUNKS)), JOBS[job](X))


@pytest.mark.heavy
@pytest.mark.parametrize("job", ["k-means", "manhattan", "cosine", "scaler", "PCA", "scores", "prototypes"])
def test_chunks_may_be_worked_on_by_another_device(device, monkeypatch, job):
    if device.place.is_host:
        pytest.skip("needs another device")
    expected = JOBS[job](X)
    monkeypatch.setattr(tasks, "place_for", lambda _, chunk: device.place if chunk.shape[0] else Place.of(chunk))
    assert_same(JOBS[job](da.from_array(X, CHUNKS), backend=device.backend), expected)


def test_with_no_room_each_pass_computes_the_chunks_again(monkeypatch):
    monkeypatch.setattr(rows.scratch, "suits_memory", lambda n_bytes: False)
    assert_same(JOBS["cosine"](da.from_array(X, CHUNKS)), JOBS["cosine"](X))


def test_many_chunks_are_combined_in_a_tree(scheduler, monkeypatch):
    monkeypatch.setattr(rows, "_COMBINED_AT_ONCE", 2)
    assert_same(JOBS["partition"](da.from_array(X, (130, 6))), JOBS["partition"](X))


def test_frames_with_weights_and_labels_of_their_own(scheduler):
    whole = pd.DataFrame(X, columns=NAMES).astype({"u": "int32"}).assign(weight=WEIGHTS, kind=LABELS)
    frame = dd.from_pandas(whole, 4)
    frame, whole = frame[frame["v"] > 3], whole[whole["v"] > 3]  # of unknown length
    found, expected = (xc.KMeans(4, random_state=0).fit(t[NAMES], sample_weight=t["weight"]) for t in (frame, whole))
    assert_same([found.labels_, found.predict(frame[NAMES[::-1]])], [expected.labels_] * 2)
    assert list(found.feature_names_in_) == NAMES
    assert xc.metrics.davies_bouldin_score(frame[NAMES], frame["kind"]) == pytest.approx(
        xc.metrics.davies_bouldin_score(whole[NAMES], whole["kind"]), rel=1e-9
    )
    with pytest.raises(ValueError, match="column 'kind' holds"):
        xc.PCA().fit(frame)


def test_faults_in_a_late_chunk_are_reported_with_their_row(scheduler):
    spoilt = X.copy()
    spoilt[571, 4], spoilt[400] = np.nan, 0
    for model in (xc.StandardScaler(), xc.PCA(2), xc.KMeans(3)):
        with pytest.raises(ValueError, match="NaN at row 571, column 4"):
            model.fit(da.from_array(spoilt, CHUNKS))
        with pytest.raises(ValueError, match="NaN at row 571, column 4"):
            model.fit(X).transform(da.from_array(spoilt, CHUNKS)).compute()
    with pytest.raises(ValueError, match="row 400"):
        xc.GradientKMeans(3, "cosine").fit(da.from_array(spoilt[:500], (150, 6)))
    with pytest.raises(ValueError, match=r"is -1\.0 at row 420"):
        xc.KMeans(3).fit(da.from_array(X, CHUNKS), sample_weight=da.where(da.arange(N_ROWS) == 420, -1, 1))


def test_results_for_each_row_are_lazy_and_outlive_a_refit():
    model, spread = xc.KMeans(4, random_state=0).fit(X), da.from_array(X, CHUNKS)
    labels, expected = model.predict(spread), model.labels_
    model.set_params(n_clusters=2).fit(X)
    assert labels.chunks == spread.chunks[:1]
    np.testing.assert_array_equal(labels.compute(), expected)


def test_labels_stay_on_the_workers_and_rows_do_not_travel(client):
    def bytes_received(dask_worker):
        return sum(t["total"] for t in dask_worker.transfer_incoming_log)

    spread = da.random.default_rng(0).random((80_000, 20), chunks=(10_000, 20)).persist()
    distributed.wait(spread)
    before = sum(client.run(bytes_received).values())
    model = xc.KMeans(5, init="k-means||", max_iter=5, random_state=0).fit(spread)
    assert len(distributed.futures_of(model.labels_)) == 8
    assert sum(client.run(bytes_received).values()) - before < spread.nbytes / 2
    assert set(client.run(lambda: len(tracker._cache)).values()) == {0}


def test_killing_a_worker_in_mid_fit_changes_no_bit(monkeypatch):
    def fit():
        model = xc.KMeans(9, random_state=0, tol=0, max_iter=12, refine=False).fit(spread)
        return model.cluster_centers_.tobytes(), model.cost_history_.tobytes(), model.labels_.compute().tobytes()

    def kill_at_the_fifth_iteration(_, stage, done, total):
        if (stage, done) == ("iterations", 5):
            os.kill(next(iter(processes.values())), signal.SIGKILL)

    spread = da.random.default_rng(0).random((30_000, 8), chunks=(5000, 8))
    without_cluster = fit()
    with start_cluster() as own, distributed.Client(own) as client:
        processes = client.run(os.getpid)
        monkeypatch.setattr(Progress, "show", kill_at_the_fifth_iteration)
        assert fit() == without_cluster
        assert client.run(os.getpid, on_error="ignore") != processes


@pytest.mark.parametrize("options", [["-k1-6"], ["-k4", "--pca=none", "--method=ward", "--prototypes=30"]])
def test_the_command_joins_a_cluster(cluster, tmp_path, monkeypatch, options):
    def labels(*more):
        assert main(["fit", str(tmp_path / "log.csv"), *options, *more, f"--out={tmp_path}"]) == 0
        return pd.read_csv(tmp_path / "labels.csv")

    pd.DataFrame(X, columns=NAMES).to_csv(tmp_path / "log.csv", index=False)
    monkeypatch.setattr(visiting, "_LEAST_CHUNK_BYTES", 8000)
    before = cluster.scheduler.n_tasks
    pd.testing.assert_frame_equal(labels(f"--scheduler={cluster.scheduler_address}"), labels(), rtol=1e-7)
    assert cluster.scheduler.n_tasks > before + 20


def test_rows_that_die_with_their_worker_are_sent_again(monkeypatch):
    def kill_once(_, stage, done, total):
        if stage == "iterations" and processes:
            os.kill(processes.pop(), signal.SIGKILL)

    monkeypatch.setattr(visiting, "_LEAST_CHUNK_BYTES", 8000)
    expected = xc.AutoCluster(4).fit_predict(X)
    with start_cluster() as own, distributed.Client(own) as client:
        processes = list(client.run(os.getpid).values())[:1]
        monkeypatch.setattr(Progress, "show", kill_once)
        np.testing.assert_array_equal(xc.AutoCluster(4).fit_predict(X, client=client), expected)
    assert not processes


def test_some_columns_of_many_small_files(tmp_path):
    dd.from_pandas(pd.DataFrame(X, columns=NAMES), 13).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    found = xc.StandardScaler().fit(frame[["u", "v"]], sample_weight=frame["w"].abs())
    np.testing.assert_allclose(found.mean_, np.average(X[:, :2], axis=0, weights=abs(X[:, 2])))


def test_saving_after_the_cluster_is_gone(cluster, tmp_path):
    with distributed.Client(cluster):
        model = xc.KMeans(4, refine=False).fit(da.from_array(X, CHUNKS))
        xc.save(model, tmp_path / "model.npz")
    with pytest.raises(ValueError, match=r"del model\.labels_"):
        xc.save(model, tmp_path / "model.npz")
    np.testing.assert_array_equal(xc.load(tmp_path / "model.npz").labels_, model.predict(X))
