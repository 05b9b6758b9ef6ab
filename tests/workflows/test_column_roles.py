"""Clocks, dates, unit numbers and flags are left out, and readings are not."""

import numpy as np
import pandas as pd
import pytest
from oracle import same_partition

import xpcluster as xc
from xpcluster.tables.frames import as_table
from xpcluster.tables.roles import guess_roles

N = 240
STATE = np.arange(N) // 15 % 2
RNG = np.random.default_rng(0)
READINGS = pd.DataFrame({"temp": RNG.normal(20 + 10 * STATE, 0.5), "flow": RNG.normal(3 - 1.5 * STATE, 0.1)}).round(2)
MILLIS = np.concatenate([np.cumsum(RNG.integers(95, 125, n)) for n in (100, 90, 50)])
TIMES = pd.date_range("2026-12-31 12:00", periods=N, freq="10min")
DAYS = pd.date_range("2026-11-01", periods=N, freq="D")


def left_out(columns):
    """The positions of the columns that are left out, when these stand before the readings and have no names."""
    table = as_table(np.column_stack([*columns, READINGS]))
    return [table.names.index(name) for name in guess_roles(table, table.names, ())]


def role_of(name, values):
    table = as_table(READINGS.assign(**{name: values}))
    return guess_roles(table, table.names, ()).get(name)


@pytest.mark.parametrize(
    "columns",
    [
        [MILLIS],
        [MILLIS / 1000],
        [MILLIS[::-1]],
        [100 * np.arange(N) + RNG.integers(-70, 70, N)],
        [5000 + np.arange(N) // 2],
        [np.concatenate([np.cumsum(RNG.geometric(0.01, N // 2)) for _ in range(2)])],
        [1.8e9 - np.cumsum(RNG.integers(0, 900, N))],
        [np.repeat([1, 2, 3, 5], [70, 50, 80, 40]), np.concatenate([np.arange(n) + 1 for n in (70, 50, 80, 40)])],
        [np.arange(N) % 120, 101 + np.arange(N) // 120],
        [np.arange(N) % 3 + 1],
        [TIMES.year, TIMES.month, TIMES.day, TIMES.hour, TIMES.minute, TIMES.hour + TIMES.minute / 60],
        [part[::-1] for part in (TIMES.year, TIMES.month, TIMES.day, TIMES.hour, TIMES.minute)],
        [TIMES.year % 100, TIMES.month, TIMES.day, TIMES.hour],
        [TIMES.year, TIMES.day_of_year, 100 * TIMES.hour + TIMES.minute],
        [DAYS.day, DAYS.month, DAYS.year],
    ],
    ids=[
        *(
            "reboots",
            "seconds",
            "backwards",
            "steps back",
            "stalls",
            "events",
            "newest first",
            "unit and cycle",
            "cycle and unit",
            "turns",
        ),
        *("date", "date backwards", "short year", "day of year", "day first"),
    ],
)
def test_unnamed_keys_are_left_out(columns):
    assert left_out(columns) == list(range(len(columns)))


@pytest.mark.parametrize(
    "columns",
    [
        [np.linspace(20, 24, N) + RNG.normal(0, 0.02, N)],
        [80 - 60 * np.exp(-np.arange(N) / 70)],
        [np.linspace(20, 31, N).round()],
        [np.repeat([5, 10, 15], N // 3), np.zeros(N), np.zeros(N)],
        [RNG.integers(1990, 2010, N), RNG.integers(1, 12, N), RNG.integers(1, 30, N)],
        [(500 + 300 * np.sin(np.arange(N) / 20)).round()],
    ],
    ids=["slow rise", "warm-up", "whole degrees", "set point", "counts", "wave"],
)
def test_unnamed_readings_stay(columns):
    assert left_out(columns) == []


def test_readings_beside_keys_stay():
    assert left_out([DAYS.year, DAYS.month, DAYS.day, RNG.integers(24, size=N)]) == [0, 1, 2]
    assert left_out([np.arange(N) % 60, np.repeat([1000, 1500, 2000, 2500], 60)]) == [0]


def test_named_date_parts_in_any_order_of_rows():
    parts = pd.DataFrame({"#YY": TIMES.year, "MM": TIMES.month, "DD": TIMES.day, "hh": TIMES.hour, "mm": TIMES.minute})
    table = as_table(parts.map("{:02}".format).join(READINGS).sample(frac=1, random_state=0))
    assert guess_roles(table, table.names, ()) == dict.fromkeys(parts, "part of a date")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("gas", RNG.integers(200, 220, N) + 500 * STATE),
        ("sensor", RNG.normal(500, 20, N).round()),
        ("Id", (300 * np.sin(np.arange(N) / 20) + RNG.normal(0, 3, N)).round()),
        ("cycle_time", RNG.normal(30 + 15 * STATE, 0.2)),
        ("cycle_time", np.repeat([30.0, 45.0], N // 2)),
        ("Ts", 80 - 60 * np.exp(-np.arange(N) / 70)),
    ],
)
def test_a_name_alone_removes_no_reading(name, values):
    assert role_of(name, values) is None


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("gas", RNG.integers(1, 7, N)),
        ("machine", RNG.integers(1, 40, N)),
        ("subject", np.repeat(RNG.permutation(30), 8)),
        ("user_id", RNG.integers(10**6, size=N)),
        ("label", STATE),
    ],
)
def test_named_keys_are_left_out(name, values):
    assert role_of(name, values) == "an id or label"


@pytest.mark.parametrize("kind", [float, bool, "boolean", "file"])
def test_a_flag_is_left_out_until_it_is_used(kind, tmp_path):
    is_open = np.random.default_rng(1).random(N) < 0.4
    data = READINGS.assign(valve_open=pd.Series(is_open).astype(bool if kind == "file" else kind))
    if kind == "file":
        data.to_csv(data := tmp_path / "log.csv", index=False)
    model = xc.AutoCluster(2).fit(data)
    assert list(model.left_out_) == ["valve_open"]
    assert "--use valve_open" in model.summary_["notes"][0]
    used = xc.AutoCluster(4, use="valve_open").fit(data)
    assert same_partition(used.predict(data), 2 * STATE + is_open)
    assert sorted(used.centers_["valve_open"]) == [0, 0, 1, 1]


def test_flags_that_are_half_of_the_readings_stay():
    table = as_table(READINGS.assign(pump=STATE, valve=RNG.random(N) < 0.5))
    assert not guess_roles(table, table.names, ())


def test_files_with_a_rebooting_clock_and_with_engine_numbers(tmp_path):
    pd.DataFrame({"millis": MILLIS}).join(READINGS).to_csv(tmp_path / "board.csv", index=False)
    np.savetxt(tmp_path / "engines.txt", np.column_stack([np.arange(N) // 60 + 1, np.arange(N) % 60, READINGS]), "%g")
    for name, columns in (("board.csv", ["temp", "flow"]), ("engines.txt", ["x2", "x3"])):
        model = xc.AutoCluster().fit(tmp_path / name)
        assert model.columns_ == columns
        assert same_partition(model.labels_, STATE)
