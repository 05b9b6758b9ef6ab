"""Reading a table's times, and putting its recordings in order."""

import numpy as np
import pandas as pd
import pytest

from xpcluster.tables.frames import as_table
from xpcluster.workflows.over_time.order import order_of
from xpcluster.workflows.over_time.times import clock_columns, in_seconds

HOURS = pd.date_range("2024-02-01", periods=72, freq="h")


def order(times, name="time", **others):
    table = as_table(pd.DataFrame({name: times, "x": 0.5, **others}))
    return order_of(table, [name], "run" if "run" in others else None, keys=["machine"] * ("machine" in others))


@pytest.mark.parametrize(
    "layout", ["%Y-%m-%d %H:%M", "%d.%m.%Y %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M:%S %p", "%d %b %Y %H:%M"]
)
def test_written_times_are_read(layout):
    assert order(HOURS.strftime(layout)).times.tolist() == HOURS.tolist()


def test_dates_as_numbers_and_stopwatch_times():
    days = pd.date_range("2024-01-25", periods=20)
    assert order(days.strftime("%Y%m%d").astype(int)).times.tolist() == days.tolist()
    assert in_seconds(order(["00:59.5", "01:00.0", "01:00.5"]).times).tolist() == [0, 0.5, 1]


def test_a_date_and_a_time_in_two_columns_are_one_clock():
    table = as_table(pd.DataFrame({"date": HOURS.strftime("%Y-%m-%d"), "time": HOURS.strftime("%H:%M"), "x": 0.5}))
    assert order_of(table, clock_columns(table, ["date", "time"])).times.tolist() == HOURS.tolist()


def test_ambiguous_dates_are_not_guessed():
    with pytest.raises(ValueError, match="ambiguous"):
        order([f"01/{month:02}/2024" for month in range(1, 13)])
    one_day = order(HOURS[:24].strftime("%d/%m/%Y %H:%M"))
    assert one_day.times.tolist() == (HOURS[:24] - HOURS[0]).tolist()
    days = pd.date_range("2024-02-01", periods=20)
    assert order(days.strftime("%d/%m/%Y")).times.tolist() == days.tolist()


def test_an_unreadable_time_is_named_and_a_missing_one_keeps_its_place():
    text = HOURS.astype(str).tolist()
    with pytest.raises(ValueError, match="row 5, column 'time': 'noon' cannot be read"):
        order([*text[:5], "noon", *text[6:]])
    found = order([*text[:5], "", *text[6:]])
    assert found.is_as_given
    assert found.times[5] == HOURS[4]


@pytest.mark.parametrize(
    ("name", "start", "step"),
    [("time", 0, 1), ("time_ms", 0, 1e-3), ("Time [min]", 0, 60), ("millis", 0, 1e-3), ("time", 1.7e12, 1e-3)],
)
def test_the_unit_of_numbers(name, start, step):
    np.testing.assert_allclose(in_seconds(order(start + np.arange(50), name).times), step * np.arange(50))


@pytest.mark.parametrize(
    "rows", [np.arange(72)[::-1], np.random.default_rng(0).permutation(72), np.r_[:9, 10, 9, 11:72], np.r_[30:72, :30]]
)
def test_distinct_timestamps_are_put_in_order(rows):
    found = order(HOURS[rows])
    assert rows[found.rows].tolist() == list(range(72))
    assert found.lengths.tolist() == [72]


@pytest.mark.parametrize(
    "times",
    [
        HOURS[np.r_[:40, 30:62]],
        HOURS[:40].append(HOURS[20:52] + pd.Timedelta("1min")),
        np.r_[100.0:140, :32],
    ],
    ids=["repeated", "distinct", "reboot"],
)
def test_a_clock_that_jumps_back_starts_a_recording(times):
    found = order(times)
    assert found.is_as_given
    assert found.lengths.tolist() == [40, 32]


def test_daylight_saving_makes_no_jump_if_the_zone_is_written():
    times = pd.date_range("2024-10-27", periods=30, freq="10min", tz="Europe/Berlin")
    found = order([time.isoformat() for time in times])
    assert found.lengths.tolist() == [30]
    assert found.times.tolist() == times.tolist()


def test_repeated_times():
    assert order(HOURS.repeat(3)).is_as_given
    assert order(HOURS.repeat(3)[::-1]).rows.tolist() == list(range(216))[::-1]
    with pytest.raises(ValueError, match="cannot be put in order"):
        order(np.random.default_rng(0).permutation(HOURS.repeat(3)))
    with pytest.raises(ValueError, match="recording='machine'"):
        order(HOURS.repeat(2), machine=["a", "b"] * 72)
    found = order(HOURS.repeat(2), run=["b", "a"] * 72)
    assert found.names == ["b", "a"]
    assert found.rows.tolist() == [*range(0, 144, 2), *range(1, 144, 2)]


def test_recordings_at_different_rates():
    assert "different sampling rates" in order(np.r_[:40, :80:2], run=[1] * 40 + [2] * 40).notes[-1]
    with pytest.raises(ValueError, match="different sampling rates"):
        order(np.r_[:40, :400:10], run=[1] * 40 + [2] * 40)
