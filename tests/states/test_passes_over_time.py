"""Each engine's passes over time agree with trying every path, and with hmmlearn."""

from itertools import product

import numpy as np
import pytest
from hmmlearn.base import BaseHMM
from oracle import host
from scipy.special import logsumexp

from xpcluster.engine import engine_for
from xpcluster.engine.protocols.sequences import Chain
from xpcluster.states.lengths import first_row_marks
from xpcluster.states.viterbi import cheapest_path


class GivenScores(BaseHMM):
    """hmmlearn's passes, on rows that are log-densities already."""

    def _compute_log_likelihood(self, X):
        return X


def engine_of(device):
    return engine_for(device.place, device.engine == "portable")


def random_chain(k, sparse, rng):
    """A sparse chain forbids about half of the starts and the transitions."""
    weights = rng.random((k + 1, k)) * (rng.random((k + 1, k)) < (0.5 if sparse else 1)) + np.eye(k + 1, k)
    weights[k, 0] += 1
    weights /= weights.sum(axis=1, keepdims=True)
    return weights[k], weights[:k]


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("lengths", [[1], [7], [3, 1, 3]])
def test_against_every_path(device, sparse, lengths):
    rng, n, k = np.random.default_rng(0), sum(lengths), 3
    scores, chain = rng.normal(0, 2, (n, k)), Chain.of(*random_chain(k, sparse, rng))
    is_first, paths = first_row_marks(lengths, n), np.array(list(product(range(k), repeat=n)))
    before = np.roll(paths, 1, axis=1)
    moves = np.where(is_first, chain.log_start[paths], chain.log_transitions[before, paths])
    totals = (moves + scores[np.arange(n), paths]).sum(axis=1)
    chances = np.exp(totals - logsumexp(totals))
    shares = np.einsum("p,pnk->nk", chances, np.eye(k)[paths])
    pairs = np.einsum("p,n,pni,pnj->ij", chances, ~is_first, np.eye(k)[before], np.eye(k)[paths])

    engine, problem = engine_of(device), (device.put(scores), is_first, chain)
    with np.errstate(all="ignore"):
        posteriors = engine.forward_backward(*problem)
        assert engine.sequence_log_likelihood(*problem) == pytest.approx(logsumexp(totals))
        np.testing.assert_array_equal(host(engine.viterbi(*problem)), paths[totals.argmax()])
    assert posteriors.log_likelihood == pytest.approx(logsumexp(totals))
    np.testing.assert_allclose(host(posteriors.shares), shares, atol=1e-12)
    np.testing.assert_allclose(posteriors.starts, shares[is_first].sum(axis=0), atol=1e-12)
    np.testing.assert_allclose(posteriors.transitions, pairs, atol=1e-12)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(("k", "spread"), [(1, 1), (8, 1), (11, 1000), (17, 3)])
def test_against_hmmlearn(device, sparse, k, spread):
    rng, lengths = np.random.default_rng(k), [150, 1, 40, 112]
    scores, expected = rng.normal(0, spread, (sum(lengths), k)), GivenScores(k)
    expected.startprob_, expected.transmat_ = probabilities = random_chain(k, sparse, rng)
    problem = device.put(scores), first_row_marks(lengths, len(scores)), Chain.of(*probabilities)
    with np.errstate(all="ignore"):
        posteriors, path = engine_of(device).forward_backward(*problem), engine_of(device).viterbi(*problem)
    assert posteriors.log_likelihood == pytest.approx(expected.score(scores, lengths), rel=1e-10)
    np.testing.assert_allclose(host(posteriors.shares), expected.predict_proba(scores, lengths), atol=1e-8)
    np.testing.assert_array_equal(host(path), expected.predict(scores, lengths))


@pytest.mark.parametrize(("portable", "stay"), [(False, 0.5), (False, 1), (True, 0.5)])
def test_a_long_sequence_does_not_underflow(cpu, portable, stay):
    """With these two chains, either the rows are independent, or the state never changes."""
    scores = np.random.default_rng(0).normal(-1000, 0.001 if stay == 1 else 1, (1_500_000, 2))
    chain = Chain.of(np.full(2, 0.5), np.array([[stay, 1 - stay], [1 - stay, stay]]))
    evidence = np.log(0.5) + ((scores + 1000).sum(axis=0, keepdims=True) if stay == 1 else scores + 1000)
    totals = logsumexp(evidence, axis=1, keepdims=True)
    engine, problem = engine_for(cpu.place, portable), (scores, first_row_marks(None, len(scores)), chain)
    with np.errstate(all="ignore"):
        posteriors, path = engine.forward_backward(*problem), engine.viterbi(*problem)
    assert posteriors.log_likelihood == pytest.approx(totals.sum() - 1000 * len(scores), rel=1e-12)
    assert np.abs(posteriors.shares - np.exp(evidence - totals)).max() < 1e-8
    assert (path == evidence.argmax(axis=1)).all()


@pytest.mark.parametrize(("switch_cost", "path"), [(0, [0, 1, 0]), (0.99, [0, 1, 0]), (1, [0, 0, 0]), (5, [0, 0, 0])])
def test_a_switch_must_repay_its_cost(device, switch_cost, path):
    costs = np.array([[0, 3], [2, 0], [0, 3]], np.float32)
    assert host(cheapest_path(device.put(costs), switch_cost, backend=device.backend)).tolist() == path
    swapped = cheapest_path(device.put(costs[:, ::-1].copy()), switch_cost, backend=device.backend)
    assert (1 - host(swapped)).tolist() == path


def test_a_new_sequence_switches_for_free():
    assert cheapest_path([[0, 3], [2, 0], [0, 3]], 5, lengths=[1, 1, 1]).tolist() == [0, 1, 0]


def test_ties_are_settled_alike_on_every_device(device):
    costs = np.random.default_rng(0).integers(0, 3, (200, 4)).astype(np.float64)
    path = cheapest_path(device.put(costs), 1, [120, 80], backend=device.backend)
    np.testing.assert_array_equal(host(path), cheapest_path(costs, 1, [120, 80], backend="numpy"))


def test_bad_costs_are_named():
    with pytest.raises(ValueError, match="costs contains NaN at row 1, column 0"):
        cheapest_path([[0, 3], [np.nan, 0]], 1)
    with pytest.raises(ValueError, match="switch_cost must be"):
        cheapest_path([[0, 3]], -1)
