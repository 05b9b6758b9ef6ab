import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracle import host, same_partition
from scipy.spatial.distance import cdist

import xpcluster as xc
from xpcluster.backend.arrays import Place

TRUTH = np.repeat([0, 1, 2], [150, 100, 50])
READINGS = ["temp", "flow", "hum", "noise"]


def table(seed=0):
    values = np.random.default_rng(seed).normal(size=(300, 4)) + 14 * np.eye(4)[TRUTH]
    frame = pd.DataFrame(values * [1e-3, 1, 1e4, 1] + [300, 0, 0, 0], columns=READINGS)
    return frame.assign(
        when=pd.date_range("2027-01-02", periods=300, freq="h"), unit=[f"u{row % 2}" for row in range(300)]
    )


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, pa.table])
def test_one_call_does_the_job(container):
    frame = table()
    model = xc.AutoCluster().fit(container(frame), TRUTH)
    assert (model.n_clusters_, model.columns_, list(model.left_out_)) == (3, READINGS, ["when", "unit"])
    np.testing.assert_array_equal(model.labels_, TRUTH)
    np.testing.assert_array_equal(model.predict(container(table(1).iloc[:, ::-1])), TRUTH)
    pd.testing.assert_frame_equal(model.assess(container(frame)).rows, model.rows_)
    assert model.rows_["unit"].tolist() == frame["unit"].tolist()
    assert json.loads(json.dumps(model.summary_, allow_nan=False))["known"]["adjusted_rand"] == 1


@pytest.mark.heavy
def test_on_every_device(device):
    X = device.put(table()[READINGS].to_numpy())
    model = xc.AutoCluster(3, backend=device.backend).fit(X)
    for result in (model.labels_, model.predict(X)):
        np.testing.assert_array_equal(host(result), TRUTH)
    for result in (model.labels_, model.predict(X), model.pca_.components_, model.model_.cluster_centers_):
        assert Place.of(result) == device.place
    assert (model.device_, model.engine_) == (device.place.name, device.engine)


def test_what_is_said_of_clusters_and_rows():
    frame = table()
    model, values = xc.AutoCluster(3, "kmeans", pca=None).fit(frame), frame[READINGS]
    np.testing.assert_allclose(model.centers_, values.groupby(TRUTH).mean(), rtol=1e-12)
    np.testing.assert_allclose(model.spreads_, values.groupby(TRUTH).std(ddof=0), rtol=1e-9)
    scaled = (values - values.mean()) / values.std(ddof=0)
    distances = np.sort(cdist(scaled, scaled.groupby(TRUTH).mean()), axis=1)
    np.testing.assert_allclose(
        model.rows_[["distance", "margin"]].T, [distances[:, 0], distances[:, 1] - distances[:, 0]], rtol=1e-7
    )
    for cluster, name in zip(model.summary_["clusters"], READINGS, strict=False):
        own = cluster["cluster"] == TRUTH
        assert (cluster["size"], cluster["set_apart_by"][0]["column"]) == (own.sum(), name)
        assert cluster["set_apart_by"][0]["contrast"] == pytest.approx(
            scaled[name][own].mean() - scaled[name][~own].mean()
        )
        assert cluster["typical_rows"][0] == np.where(own, distances[:, 0], np.inf).argmin()


def test_dropouts():
    frame = table()
    frame.loc[[3, 160], "noise"], frame.loc[7, READINGS], frame.loc[9, "noise"] = np.nan, np.nan, -999
    model = xc.AutoCluster(3, missing=-999).fit(frame)
    np.testing.assert_array_equal(model.labels_, np.where(np.arange(300) == 7, -1, TRUTH))
    assert np.flatnonzero(model.rows_["filled"]).tolist() == [3, 9, 160]
    assert (model.summary_["missing"]["columns"], model.summary_["rows_without_cluster"]) == ({"noise": 3}, 1)
    # A new table's own values have no say in the fill.
    assert model.assess(frame[3:4]).rows["distance"][3] == pytest.approx(model.rows_["distance"][3])
    assert model.predict(frame[7:8]).tolist() == [-1]
    with pytest.raises(ValueError, match="row 3, column 'noise'"):
        xc.AutoCluster(3, fill=False).fit(frame)


@pytest.mark.parametrize("scale", ["standard", "robust", "none"])
@pytest.mark.parametrize("value", [1e3, -1e30])
def test_a_wild_reading_flattens_nothing_and_takes_no_cluster(scale, value):
    frame = table()[["temp", "flow"]] / [1e-3, 1]
    frame.loc[160, "flow"] = value
    model = xc.AutoCluster(scale=scale).fit(frame)
    np.testing.assert_array_equal(np.delete(model.labels_, 160), np.delete(TRUTH, 160))
    assert (model.summary_["wild"]["columns"], model.rows_["novel"][160], model.rows_["wild"].sum()) == (
        {"flow": 1},
        True,
        1,
    )
    assert model.centers_.loc[1, "flow"] == pytest.approx(14, abs=0.3)


def test_a_small_far_group_is_a_cluster():
    X = np.random.default_rng(0).normal(size=(1000, 3))
    X[500:510] += 500
    assert np.flatnonzero(xc.AutoCluster(2).fit_predict(X)).tolist() == list(range(500, 510))


def test_robust_scaling_is_by_median_and_quartiles():
    values = table()[READINGS]
    model = xc.AutoCluster(3, scale="robust", pca=None).fit(values)
    scaled = (values - values.median()) / (values.quantile(0.75) - values.quantile(0.25)) * 1.349
    np.testing.assert_allclose(model.model_.cluster_centers_, scaled.groupby(model.labels_).mean(), atol=1e-9)


@pytest.mark.parametrize("scale", ["standard", "robust"])
def test_scaling_within_groups(scale):
    def machine(name, gain, seed):
        return (table(seed)[["temp", "flow"]] * gain + gain * np.array([1, 1e3])).assign(machine=name)

    frame = pd.concat([machine(1, 1, 0), machine(2, 3, 1)], ignore_index=True)
    model = xc.AutoCluster(3, within="machine", scale=scale).fit(frame)
    assert same_partition(model.labels_, np.tile(TRUTH, 2))
    assert not same_partition(xc.AutoCluster(3).fit_predict(frame), np.tile(TRUTH, 2))
    np.testing.assert_array_equal(model.predict(frame[300:302].astype({"machine": str})), model.labels_[300:302])
    for gain in (2, 50):
        rows, summary = model.assess(machine(3, gain, 2))
        np.testing.assert_array_equal(rows["cluster"], model.labels_[:300])
    assert "new groups: 3" in summary["notes"][0]
    with pytest.raises(ValueError, match="Group '3' is new"):
        model.predict(machine(3, 2, 2)[:4])


def test_options_override_the_guess():
    frame = table().assign(ramp=np.arange(300), state=TRUTH)
    model = xc.AutoCluster(3, use="ramp", ignore=["noise"], known="state").fit(frame)
    assert model.columns_ == ["temp", "flow", "hum", "ramp"]
    assert (model.left_out_["noise"], model.left_out_["state"]) == ("ignored", "the known labels")
    frame["flow"] = frame["flow"].astype(object).mask(frame.index == 5, "ERR")
    with pytest.raises(ValueError, match="row 5, column 'flow': 'ERR' is not a number"):
        xc.AutoCluster(3).fit(frame)
    assert xc.AutoCluster(3, missing="err").fit(frame).rows_["filled"][5] == 1


def test_a_refit_keeps_the_numbers():
    old, later = xc.AutoCluster(3).fit(table()), table(1)[120:].reset_index(drop=True)
    assert not np.array_equal(xc.AutoCluster(3).fit_predict(later), TRUTH[120:])
    new = xc.AutoCluster(3).fit(later, like=old)
    np.testing.assert_array_equal([new.labels_, new.predict(later)], [TRUTH[120:]] * 2)
    later.loc[:29, READINGS] += np.array([-0.014, 0, 0, 0]) + np.array([0, 14, 0, 30])
    assert xc.AutoCluster(3, pca=None).fit(later, like=old).centers_.index.tolist() == [1, 2, 3]


@pytest.mark.parametrize(("n", "d"), [(3000, 10), (300, 100)])
def test_novelty_is_calibrated(n, d):
    X = xc.datasets.make_sensor_data(n + 5000, d, 3, random_state=0)[0][np.random.default_rng(0).permutation(n + 5000)]
    assert 0.005 < xc.AutoCluster(3, novelty_rate=0.05).fit(X[:n]).assess(X[n:]).summary["novel_share"] < 0.12


@pytest.mark.parametrize("k", [5, "auto"])
def test_har_without_laying(har, data_file, k):
    with np.load(data_file("har_train.npz")) as train, np.load(data_file("har_test.npz")) as test:
        model, is_laying = xc.AutoCluster(k).fit(har[train["y"] != 6]), test["y"] == 6
        novel = model.assess(test["X"]).rows["novel"]
    assert novel[~is_laying].mean() < 0.03 < 0.7 < novel[is_laying].mean()


def test_distances_keep_their_meaning():
    angles = pd.DataFrame({"wind": np.random.default_rng(0).normal(np.repeat([0, 170], [40, 30]), 5) % 360})
    model = xc.AutoCluster(2, distance="periodic:360").fit(angles)
    np.testing.assert_allclose([model.centers_["wind"], model.spreads_["wind"]], [[0, 170], [5, 5]], atol=2)
    assert xc.AutoCluster(2, distance="cosine").fit_predict([[1, 9], [0, 0], [20, 170], [5, 1]]).tolist() == [
        0,
        -1,
        0,
        1,
    ]
    with pytest.raises(ValueError, match=r"row 1, column 'x0'.* must not be negative"):
        xc.AutoCluster(1, distance="kullback_leibler").fit([[1, 2], [-1, 2]])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"ignore": "tmep"}, "no column 'tmep'.*'temp'"),
        ({"ignore": READINGS}, "No column is left"),
        ({"use": "unit"}, "row 0, column 'unit'"),
        ({"method": "optics"}, "method must be"),
        ({"method": "dbscan"}, "n_clusters must be 'auto'"),
        ({"criterion": "elbow"}, "criterion must be"),
        ({"fill": "mean"}, "fill must be"),
        ({"scale": "minmax"}, "scale must be"),
        ({"n_clusters": 301}, "more than the 300 rows"),
        ({"novelty_rate": 1}, "novelty_rate"),
    ],
)
def test_refusals(parameters, message):
    with pytest.raises(ValueError, match=message):
        xc.AutoCluster(**{"n_clusters": 2, **parameters}).fit(table())


def test_plain_estimators_take_arrow_and_polars_but_no_times():
    frame = table()
    for container in (pl.from_pandas, pa.table):
        model = xc.StandardScaler().fit(container(frame[READINGS]))
        np.testing.assert_array_equal(
            model.transform(container(frame[READINGS[::-1]])), model.transform(container(frame[READINGS]))
        )
        with pytest.raises(ValueError, match="'when' holds times"):
            xc.KMeans(2).fit(container(frame.drop(columns="unit")))


def test_what_may_be_a_category_is_pointed_out():
    frame = table().assign(pump=np.random.default_rng(0).integers(3, size=300))
    (note,) = xc.AutoCluster(3).fit(frame).summary_["notes"]
    assert "few whole numbers in pump;" in note
    assert not xc.AutoCluster(3, ignore="pump").fit(frame).summary_["notes"]


def test_the_criterion_chooses_k():
    X = np.random.default_rng(0).normal(size=(300, 2))
    by_gap, by_silhouette = (xc.AutoCluster(range(1, 5), criterion=name).fit(X) for name in ("gap", "silhouette"))
    assert by_gap.n_clusters_ == 1
    assert by_silhouette.selection_.criterion == "silhouette"
    assert (
        by_silhouette.n_clusters_
        == xc.select_k(by_gap.pca_.transform((X - X.mean(0)) / X.std(0)), range(1, 5), "silhouette", 0).best_k
    )
