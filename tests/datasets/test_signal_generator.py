"""The generated vibration."""

import numpy as np
import pytest

from xpcluster.datasets.signal import make_signal


def test_states_differ_in_pitch_and_not_in_level():
    X, states = make_signal(20_000, 2, 4, random_state=0)
    assert (X.shape, X.dtype) == ((20_000, 2), np.float32)
    assert np.array_equal(X, make_signal(20_000, 2, 4, random_state=0)[0])
    parts = [(X[states == state, 0] - X[:, 0].mean()) / X[:, 0].std() for state in range(4)]
    assert max(abs(part.mean()) for part in parts) < 0.05
    periods = sorted(len(part) / abs(np.fft.rfft(part)).argmax() for part in parts)
    assert periods == pytest.approx(np.geomspace(8, 40, 4), rel=0.05)


def test_every_state_appears_in_a_short_signal():
    assert sorted(make_signal(5, 1, 5, random_state=0)[1]) == [0, 1, 2, 3, 4]
