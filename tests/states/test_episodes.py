"""Episodes and transitions of any labels."""

from itertools import groupby

import numpy as np
import pandas as pd
import pytest

from xpcluster.states.episodes import episodes, transitions


def test_episodes_are_the_runs_of_the_labels(device):
    labels = np.random.default_rng(0).integers(-1, 2, 200)
    found = episodes(device.put(labels))
    runs = [[state, len(list(run))] for state, run in groupby(labels)]
    assert found[["state", "duration"]].to_numpy().tolist() == runs
    assert found["start"].tolist() == [0, *found["end"][:-1]]


def test_recordings_and_gaps_end_episodes():
    labels = pd.Series(["run", "run", "idle", "idle", "idle", "idle", "run"], index=range(10, 17))
    start = pd.Timestamp("2024-01-01", tz="UTC")
    times = pd.Series(start + pd.to_timedelta([0, 1, 2, 100, 101, 0, 1], "s"))
    found = episodes(labels, times, [5, 2])
    assert found["state"].tolist() == ["run", "idle", "idle", "idle", "run"]
    assert (found["start"] - start).dt.total_seconds().tolist() == [0, 2, 100, 0, 1]
    assert found["duration"].dt.total_seconds().tolist() == [2, 1, 2, 1, 1]
    assert found["recording"].tolist() == [0, 0, 0, 1, 1]
    assert found["first_row"].tolist() == [0, 2, 3, 5, 6]


@pytest.mark.parametrize(("times", "durations"), [([0, 2, 4], [4, 2]), ([0, 0.5, 1], [1, 0.5]), ([7, 7, 7], [0, 0])])
def test_times_may_be_seconds(times, durations):
    assert episodes([5, 5, 6], times)["duration"].tolist() == durations


def test_transitions_stay_within_recordings():
    found = transitions(["b", "a", "a", "b", "c", "a", "b"], lengths=[4, 3])
    assert found.index.tolist() == found.columns.tolist() == ["a", "b", "c"]
    assert found.to_numpy().tolist() == [[0, 2, 0], [1, 0, 0], [1, 0, 0]]


@pytest.mark.parametrize("labels", [[], [[0, 1]], 3])
def test_labels_must_be_a_vector(labels):
    with pytest.raises(ValueError, match="one value for each row"):
        episodes(labels)
