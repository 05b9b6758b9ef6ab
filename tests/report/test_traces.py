"""`plot.traces`, judged mostly by the pixels that it draws."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import xpcluster as xc

NOISE = np.random.default_rng(0).normal(size=200)
MINUTES = pd.date_range("2027-01-02 08:00", periods=200, freq="min")


@pytest.fixture
def ax():
    return FigureCanvasAgg(Figure((6, 3), 100)).figure.subplots()


def pixels(ax):
    """The RGB values inside the axes, with the top row first."""
    ax.figure.canvas.draw()
    image = np.asarray(ax.figure.canvas.buffer_rgba())[::-1, :, :3].astype(int)
    left, bottom, right, top = ax.bbox.extents.astype(int)
    return image[bottom + 2 : top, left:right][::-1]


def lines(ax, role):
    return [line for line in ax.lines if line.get_gid() == role]


def texts(labels):
    return [label.get_text().strip() for label in labels]


@pytest.mark.parametrize("spike", [12, 1e12])
def test_five_rows_among_millions_stand_out_and_leave_the_rest_its_shape(spike, ax):
    readings = np.random.default_rng(0).standard_normal(2_000_000, np.float32)
    readings[1_500_000:1_500_005] = spike
    xc.plot.traces(readings, ax=ax)
    is_inked = pixels(ax).max(axis=2)[:, 200:-5] < 200  # The title is on the left.
    tops = is_inked.argmax(axis=0)
    assert (200 + tops.argmin()) / ax.bbox.width == pytest.approx(0.75, abs=0.01)
    assert np.median(tops) - tops.min() > 40
    assert np.median(is_inked.sum(axis=0)) > 30
    assert ("reaches 1e+12" in ax.texts[0].get_text()) == (spike == 1e12)
    assert max(len(line.get_xdata()) for line in ax.lines) <= ax.bbox.width + 2


def test_the_ticks_give_the_readings_values(ax):
    xc.plot.traces([1000.0, 1010, 1040, 1020], ax=ax)
    values = [float(text) for text in texts(ax.get_yticklabels())]
    slope, offset = np.polyfit(ax.get_yticks(), values, 1)
    np.testing.assert_allclose(slope * lines(ax, "mean")[0].get_ydata()[1:] + offset, [1000, 1010, 1040, 1020])


def test_the_shading_follows_the_states_and_the_strip_shows_their_shares(ax):
    labels = np.r_[np.zeros(30_000, int), np.tile([1, 1, 1, 0], 2500)]
    xc.plot.traces(np.zeros(40_000), labels, ax=ax)
    image = pixels(ax)
    is_blue = image[..., 2] > image[..., 0]
    assert is_blue[-3].mean() == pytest.approx(0.75, abs=0.01)
    assert is_blue[-3, 5:300].all()
    strip = np.ptp(image[:, -20], axis=1) > 100
    assert is_blue[strip, -20].mean() == pytest.approx(0.25, abs=0.05)


def test_an_alarm_of_one_row_is_red_at_its_place_and_numbered(ax):
    alarms = pd.DataFrame({"first_row": [80_000, 20_000], "n_rows": [1, 10_000]})
    xc.plot.traces(np.tile(NOISE, 500), alarms=alarms, ax=ax)
    image = pixels(ax)[100:]
    red = np.flatnonzero((image[..., 0] - image[..., 1] > 150).any(axis=0)) / ax.bbox.width
    assert set(np.round(red, 1)) == {0.2, 0.3, 0.8}
    assert [(text.get_text(), text.get_position()[0]) for text in ax.texts[:2]] == [("1", 80_000), ("2", 20_000)]


def test_a_gap_in_time_is_left_blank(ax):
    xc.plot.traces(NOISE, np.zeros(200, int), np.r_[0:100, 200:300], ax=ax)
    is_blank = (pixels(ax) == 255).all(axis=(0, 2))
    assert is_blank.mean() == pytest.approx(1 / 3, abs=0.02)
    assert is_blank[int(ax.bbox.width / 2)]


def test_a_lone_reading_among_missing_ones_is_seen(ax):
    readings = np.full(100, np.nan)
    readings[[70, 90]] = 3, np.inf
    xc.plot.traces(readings, ax=ax)
    inked = 100 + np.flatnonzero((pixels(ax)[:, 100:].max(axis=2) < 200).any(axis=0))
    assert set(np.round(inked / ax.bbox.width, 1)) == {0.7}


@pytest.mark.parametrize(
    ("times", "lengths", "title", "tick"),
    [
        (None, None, "Row", "100"),
        (np.arange(200) / 2, None, "Time (s)", "50"),
        (MINUTES, None, "Time, from 2027-01-02", "10:00"),
        (MINUTES.tz_localize("Asia/Tokyo"), None, "Time (Asia/Tokyo), from 2027-01-02", "10:00"),
        (pd.timedelta_range("08:00:00", periods=200, freq="min"), None, "Time", "10:00"),
        (np.r_[0:100, 10**6 : 10**6 + 100], None, "Time, with the rows evenly spaced", "0 s"),
        (MINUTES.floor("h"), None, "Time, with the rows evenly spaced", "2027-01-02 08:00"),
        (np.r_[0:100, 0:100], [100, 100], "Recordings, one after the other", "1"),
    ],
    ids=["rows", "seconds", "dates", "zone", "times of day", "long gap", "coarse clock", "overlapping recordings"],
)
def test_the_axis_says_when(times, lengths, title, tick, ax):
    xc.plot.traces(NOISE, None, times, lengths, ax=ax)
    assert ax.get_xlabel() == title
    assert tick in texts(ax.get_xticklabels())


def test_the_users_text_stays_text(ax):
    odd = r"_a $\frac$"
    xc.plot.traces(
        pd.DataFrame({odd: NOISE}), [0] * 200, lengths=[100, 100], names={0: odd}, recordings=[odd, "b"], ax=ax
    )
    ax.figure.canvas.draw()  # A formula like this one would fail here.
    shown = [ax.texts[0], ax.get_legend().get_texts()[0], ax.get_xticklabels()[0]]
    assert texts(shown) == [r"_a \$\frac\$"] * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"readings": []}, "at least one row"),
        ({"readings": np.zeros((2, 2, 2))}, "two dimensions"),
        ({"readings": pd.DataFrame({"tag": ["a"]})}, "column 'tag'"),
        ({"labels": [0, 1]}, "labels"),
        ({"times": np.arange(200)[::-1]}, "time order"),
        ({"recordings": ["a", "b"]}, "a name for each"),
        ({"alarms": [3]}, "first_row and n_rows"),
        ({"alarms": pd.DataFrame({"first_row": [198], "n_rows": [5]})}, "rows 198 to 202"),
    ],
)
def test_bad_input_is_named(arguments, message, ax):
    with pytest.raises(ValueError, match=message):
        xc.plot.traces(**{"readings": NOISE} | arguments, ax=ax)
