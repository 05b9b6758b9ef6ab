"""Passes over time with no Python step for each row.

All three passes are associative. So the rows are cut into C chunks of L rows, which advance side by side:

1. L steps give each chunk's transfer: the K × K scores of crossing it from each state to each state.
2. The host joins the transfers, which gives the scores of the states at the edge of each chunk.
3. L more steps fill in the rows of all chunks from their edges.

Everything is a logarithm. The states are on an array's first axis, and the chunks on its last.
"""

import math
from collections.abc import Iterator

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, cdiv, fill_where, namespace, spans, to_host
from xpcluster.backend.transfer import fetch
from xpcluster.engine.protocols.sequences import Chain, Posteriors

_VALUES_AT_ONCE = 1 << 22


class PortableSequences:
    def sequence_log_likelihood(self, scores: Array, is_first: HostArray, chain: Chain) -> float:
        chunks = _Chunks(scores, is_first, chain, best_only=False)
        return chunks.offset + _join(chunks.transfers(), best_only=False)[1]

    def forward_backward(self, scores: Array, is_first: HostArray, chain: Chain) -> Posteriors:
        chunks = _Chunks(scores, is_first, chain, best_only=False)
        place, xp, k = chunks.place, chunks.place.xp, scores.shape[1]
        transfers = chunks.transfers()
        entries, log_likelihood = _join(transfers, best_only=False)
        exits = _join(transfers.transpose(1, 0, 2)[:, :, ::-1], best_only=False)[0][:, ::-1]
        forward = chunks.filled(entries)
        backward = place.put(np.ascontiguousarray(exits))
        starts, transitions = place.zeros(k, xp.float64), place.zeros((k, k), xp.float64)
        for step in reversed(range(chunks.length)):
            shares = _shares(forward[step + 1, ...] + backward, axis=0)
            onward = chunks.scores[step, ...] + backward
            pairs = _shares(forward[step, :, None, :] + chunks.log_transitions[:, :, None] + onward, axis=(0, 1))
            transitions += xp.sum(fill_where(pairs, chunks.is_first[step, :], 0.0), axis=2)
            starts += shares @ as_float64(chunks.is_first[step, :] & chunks.is_real[step, :])
            backward = chunks.step_back(onward, step)
            forward[step + 1, ...] = shares
        return Posteriors(chunks.offset + log_likelihood, chunks.by_row(forward[1:, ...]), *fetch(starts, transitions))

    def viterbi(self, scores: Array, is_first: HostArray, chain: Chain) -> Array:
        chunks = _Chunks(scores, is_first, chain, best_only=True)
        xp, k = chunks.place.xp, scores.shape[1]
        forward = chunks.filled(_join(chunks.transfers(), best_only=True)[0])
        # Each chunk is first walked back from every state that it might end in. That tells where the one before ends.
        all_ends = xp.broadcast_to(chunks.place.arange(k)[:, None], (k, chunks.count))
        *_, origins = chunks.walk_back(forward, all_ends)
        origins, last = fetch(origins, forward[-1, :, -1])
        ends = np.full(chunks.count, last.argmax())
        for chunk in range(chunks.count - 1, 0, -1):
            ends[chunk - 1] = origins[ends[chunk], chunk]
        states = list(chunks.walk_back(forward, chunks.place.put(ends[None, :])))
        return xp.astype(chunks.by_row(xp.stack(states[-2::-1]))[:, 0], xp.int32)


class _Chunks:
    """The scores, of shape (L, K, C). With `best_only`, paths are combined by their maximum and not by their sum.

    The last chunk is filled up with sequences of one row, which say nothing about the real rows.
    """

    def __init__(self, scores: Array, is_first: HostArray, chain: Chain, best_only: bool) -> None:
        self.place = place = Place.of(scores)
        xp, (self.n_rows, k) = place.xp, scores.shape
        # A step takes some tens of array calls, and joining a chunk takes a few.
        self.length = cdiv(self.n_rows, max(min(math.isqrt(8 * self.n_rows), _VALUES_AT_ONCE // k**2, self.n_rows), 1))
        self.count = cdiv(self.n_rows, self.length)
        n_extra = self.length * self.count - self.n_rows
        self.best_only, self.is_dense = best_only, chain.is_dense
        self.log_start, self.log_transitions = place.put(chain.log_start), place.put(chain.log_transitions)

        # Without each row's greatest score, one wild row cannot drown the digits of all later ones.
        greatest = xp.max(scores, axis=1, keepdims=True)
        self.offset = float(xp.sum(greatest)) - n_extra * float(_combined(chain.log_start, best_only))
        padded = xp.concat([scores - greatest, place.zeros((n_extra, k), xp.float64)])
        self.scores = xp.permute_dims(xp.reshape(padded, (self.count, self.length, k)), (1, 2, 0))
        flags = np.concatenate([is_first, np.ones(n_extra, bool)]).reshape(self.count, self.length).T
        self.is_first = place.put(flags)
        self.is_real = place.put(np.arange(flags.size).reshape(self.count, self.length).T < self.n_rows)
        self._has_first = flags.any(axis=1)

    def transfers(self) -> HostArray:
        """[j, i, c] is the score of going from state i before chunk c to state j at its last row."""
        k = self.scores.shape[1]
        identity = self.place.put(np.where(np.eye(k, dtype=bool), 0.0, -np.inf)[:, :, None])
        values = self.place.xp.broadcast_to(identity, (k, k, self.count))
        for step in range(self.length):
            values = self._step(values, step)
        return to_host(values)

    def filled(self, entries: HostArray) -> Array:
        """The states' forward scores, of shape (L + 1, K, C): before each chunk, and then at each of its rows."""
        result = self.place.empty((self.length + 1, *entries.shape), self.place.xp.float64)
        result[0, ...] = self.place.put(entries)
        for step in range(self.length):
            result[step + 1, ...] = self._step(result[step, :, None, :], step)[:, 0, :]
        return result

    def step_back(self, onward: Array, step: int) -> Array:
        """The backward scores of the row before, from those of this row plus its own scores."""
        values = self._moved(onward[:, None, :], self.log_transitions.T)[:, 0, :]
        if not self._has_first[step]:
            return values
        anew = _combined(onward + self.log_start[:, None], best_only=False)
        return self.place.xp.where(self.is_first[step, :], anew, values)

    def walk_back(self, forward: Array, states: Array) -> Iterator[Array]:
        """The given states at each chunk's last row, and then their best predecessors, to the row before the chunk."""
        xp, k = self.place.xp, forward.shape[1]
        yield states
        for step in reversed(range(self.length)):
            before = forward[step, ...]
            into = xp.take(self.log_transitions, xp.reshape(states, (-1,)), axis=1)
            options = before[:, None, :] + xp.reshape(into, (k, *states.shape))
            staying = xp.take_along_axis(options, states[None, ...], axis=0)[0, ...]
            states = xp.where(staying >= xp.max(options, axis=0), states, xp.argmax(options, axis=0))
            if self._has_first[step]:
                states = xp.where(self.is_first[step, :], xp.argmax(before, axis=0), states)
            yield states

    def by_row(self, values: Array) -> Array:
        """From shape (L, ·, C) to (N, ·)."""
        xp = self.place.xp
        return xp.reshape(xp.permute_dims(values, (2, 0, 1)), (-1, values.shape[1]))[: self.n_rows, :]

    def _step(self, values: Array, step: int) -> Array:
        moved = self._moved(values, self.log_transitions)
        if self._has_first[step]:
            anew = _combined(values, self.best_only) + self.log_start[:, None, None]
            moved = self.place.xp.where(self.is_first[step, :], anew, moved)
        return moved + self.scores[step, :, None, :]

    def _moved(self, values: Array, log_transitions: Array) -> Array:
        """Scores of shape (K, ·, C) after one transition."""
        xp, k = self.place.xp, values.shape[0]
        if self.is_dense and not self.best_only:
            greatest = _greatest(values, 0)
            products = xp.exp(log_transitions).T @ xp.reshape(xp.exp(values - greatest), (k, -1))
            return xp.log(xp.reshape(products, values.shape)) + greatest
        targets = spans(k, _VALUES_AT_ONCE // math.prod(values.shape))
        options = (values[:, None, ...] + log_transitions[:, some, None, None] for some in targets)
        return xp.concat([_combined(option, self.best_only) for option in options])


def _join(transfers: HostArray, best_only: bool) -> tuple[HostArray, float]:
    """The states' scores before each chunk, less their total, and the total after the last chunk."""
    k, _, count = transfers.shape
    entries, total = np.empty((k, count)), 0.0
    combine = np.maximum.reduce if best_only else np.logaddexp.reduce
    values = np.full(k, -combine(np.zeros(k)))
    for chunk in range(count):
        entries[:, chunk] = values
        values = combine(transfers[:, :, chunk] + values, axis=1)
        gain = combine(values)
        values, total = values - gain, total + gain
    return entries, float(total)


def _greatest(values: Array, axis: int | tuple[int, ...]) -> Array:
    """The maximum, or 0 where all is forbidden, so that it can be subtracted."""
    greatest = namespace(values).max(values, axis=axis, keepdims=True)
    return fill_where(greatest, greatest == -math.inf, 0.0)


def _combined(values: Array, best_only: bool) -> Array:
    """The scores along the first axis as one."""
    xp = namespace(values)
    if best_only:
        return xp.max(values, axis=0)
    greatest = _greatest(values, 0)
    return xp.log(xp.sum(xp.exp(values - greatest), axis=0)) + greatest[0, ...]


def _shares(values: Array, axis: int | tuple[int, ...]) -> Array:
    xp = namespace(values)
    weights = xp.exp(values - _greatest(values, axis))
    return weights / xp.sum(weights, axis=axis, keepdims=True)
