"""Row labels, column names and units come through as the user gave them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from oracle import same_partition

import xpcluster as xc
from xpcluster.report.text import fit_lines, predict_lines
from xpcluster.tables.frames import as_table

STATE = np.arange(600) // 50 % 2
X = np.random.default_rng(0).normal(size=(600, 8)) + np.outer(STATE, np.arange(8) * 4 - 12)
TIMES = pd.date_range("2027-01-04", periods=600, freq="min", name="time")
NAMES = {
    "numbers": list(range(400, 408)),
    "places": list(range(8)),
    "MultiIndex": pd.MultiIndex.from_product([["motor", "pump"], range(4)]),
    "times": pd.date_range("2027-01-04", periods=8),
    "mixed": ["a", 1, 2.5, "b", 3, 4, 5, 6],
}
CLUSTERERS = [
    xc.AutoCluster,
    xc.KMeans,
    xc.MiniBatchKMeans,
    xc.GradientKMeans,
    xc.AgglomerativeClustering,
    xc.DivisiveClustering,
]


@pytest.mark.parametrize(
    "index", [pd.RangeIndex(1000, 1600), TIMES, pd.Index([7, 3] * 300), pd.MultiIndex.from_arrays([STATE, TIMES])]
)
def test_the_index_survives(index):
    frame = pd.DataFrame(X, index)
    model, new = xc.AutoCluster(2).fit(frame), frame[100:].copy()
    pd.testing.assert_index_equal(model.rows_.index, index)
    new["cluster"] = model.assess(new)[0]["cluster"]
    assert same_partition(new["cluster"].to_numpy(), STATE[100:])


@pytest.mark.parametrize("name", ["machine", "cluster"])
@pytest.mark.parametrize("drop", [True, False])
def test_rows_can_be_grouped_by_a_named_index(name, drop):
    frame = pd.DataFrame(X).assign(**{name: np.where(STATE, "a", "b")}).set_index(name, drop=drop)
    model = xc.AutoCluster(2).fit(frame)
    for rows in (model.rows_, model.assess(frame).rows):
        assert rows.groupby(name)["row"].count().tolist() == [300, 300]
        assert rows.index.equals(frame.index)


@pytest.mark.parametrize("kind", [xc.AutoCluster, xc.KMeans])
@pytest.mark.parametrize("names", NAMES)
def test_names_of_any_type_are_matched(kind, names, tmp_path):
    frame = pd.DataFrame(X, columns=NAMES[names])
    xc.save(kind(2).fit(frame), tmp_path / "model.npz")
    model = xc.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(model.predict(frame.iloc[:, ::-1]), model.labels_)
    with pytest.raises(ValueError, match=r"missing|columns that were fitted"):
        model.predict(frame.set_axis([*frame.columns[1:], 999], axis=1))


def test_an_option_names_a_column_of_a_multiindex():
    model = xc.AutoCluster(2, ignore=("pump", 3)).fit(pd.DataFrame(X, columns=NAMES["MultiIndex"]))
    assert model.left_out_ == {"('pump', 3)": "ignored"}


@pytest.mark.parametrize("kind", [xc.AutoCluster, xc.KMeans])
def test_names_in_another_case_are_matched_where_that_is_unambiguous(kind):
    frame = pd.DataFrame(X[:, :3], columns=["temp", "pa", "PA"])
    model = kind(2).fit(frame)
    np.testing.assert_array_equal(model.predict(frame.rename(columns={"temp": "TEMP "}).iloc[:, ::-1]), model.labels_)
    with pytest.raises(ValueError, match="missing"):
        model.predict(frame.set_axis(["temp", "Pa", "pA"], axis=1))


@pytest.mark.parametrize("kind", CLUSTERERS)
def test_xarray_from_every_clusterer(kind):
    labelled = xr.DataArray(X, {"time": TIMES, "channel": list("abcdefgh")}, ("time", "channel"))
    assert same_partition(kind(2).fit_predict(xr.DataArray(X)), STATE)
    assert same_partition(kind(2).fit(labelled).predict(labelled[:, ::-1]), STATE)


def test_xarray_from_transformers_and_with_its_times():
    array = xr.DataArray(X, {"time": TIMES}, ("time", "channel"))
    for kind in (xc.StandardScaler, xc.PCA):
        np.testing.assert_array_equal(kind().fit_transform(array), kind().fit_transform(X))
    dataset = xr.Dataset({"a": array[:, 0], "b": array[:, 1]})
    for data in (array, dataset):
        pd.testing.assert_index_equal(xc.AutoCluster(2).fit(data).rows_.index, TIMES)


def test_units_and_skipped_input_are_shown_as_text(tmp_path):
    units, skipped = {"x0": "<b>°C"}, ["Line 7 has <i>NUL bytes."]
    table = replace(as_table(X), units=units, skipped=skipped)
    model = xc.AutoCluster(2).fit(table)
    for summary, lines in ((model.summary_, fit_lines), (model.assess(table).summary, predict_lines)):
        assert (summary["units"], summary["skipped"]) == (units, skipped)
        assert {("Units", "x0 (<b>°C)"), ("Skipped", skipped[0])} <= set(lines(summary))
    xc.write_report(model, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<th>x0 (&lt;b&gt;°C)</th>" in page
    assert "&lt;i&gt;NUL" in page
    assert "<b>" not in page


def test_a_list_of_paths_is_one_table(tmp_path):
    frame, paths = pd.DataFrame(X).add_prefix("s"), [tmp_path / "january.csv", str(tmp_path / "february.csv")]
    frame[:250].to_csv(paths[0], index=False)
    frame.iloc[250:, ::-1].to_csv(paths[1], index=False)
    model = xc.AutoCluster(2).fit(paths)
    assert same_partition(model.labels_, STATE)
    np.testing.assert_array_equal(model.predict(paths[::-1]), np.roll(model.labels_, -250))


def test_a_long_frame_is_pivoted():
    wide = pd.DataFrame(X[:, :3], TIMES, ["temp", "flow", "load"])
    long = wide.reset_index().melt("time", var_name="tag")
    model = xc.AutoCluster(2).fit(long)
    assert same_partition(model.labels_, STATE)
    for table in (long.set_index("time"), wide):
        np.testing.assert_array_equal(model.predict(table), model.labels_)
    unclear = long.set_axis(["time", "kind", "level"], axis=1)
    with pytest.raises(ValueError, match="long=None"):
        xc.AutoCluster(2).fit(unclear)
    assert xc.AutoCluster(2, long=None).fit(unclear).columns_ == ["level"]
    assert xc.AutoCluster(2, long=["time", "kind", "level"]).fit(unclear).columns_ == list(wide)
