"""Grouping pieces of speech by their voice.

A voice is a Gaussian over cepstra. Two groups are one voice if a single Gaussian explains both
better than two do, by their marginal likelihoods. The segmenter's hearing is a second vote.
"""

from dataclasses import dataclass

import numpy as np

from .pieces import CEPSTRA, Piece

_SAMPLES_A_SECOND = 7  # that are independent, as neighbouring frames are not
_ENOUGH_SECONDS = 6  # a Gaussian is only nearly right, so that more would tell any two apart
_NEW_SECONDS = 2.2  # of a voice's loudest frames, before it can be someone new
_MEAN_PRIOR, _SPREAD_PRIOR = 11, 55  # in samples
_PRIOR = np.diag([_MEAN_PRIOR] + [_SPREAD_PRIOR] * CEPSTRA)
_HEARD_ALIKE, _HEARD_APART, _HEARD_SECONDS = 1.5, 5, 8  # its "another voice" is the reliable one
_SWITCH, _SWITCH_AT_A_PAUSE = 3, 1
_REPEAT = 0.9  # one voice's pieces are about three times as far apart
_EXPECTED = 6  # against a merge that would leave fewer voices than there are said to be


@dataclass(frozen=True)
class _Sounds:
    """Pieces, or groups of them, as rows."""

    moments: np.ndarray
    voices: np.ndarray

    def __getitem__(self, rows: np.ndarray | int) -> "_Sounds":
        return _Sounds(self.moments[rows], self.voices[rows])

    def summed(self, members: np.ndarray) -> "_Sounds":
        return _Sounds(*(np.tensordot(members, each, 1) for each in (self.moments, self.voices)))

    @property
    def seconds(self) -> np.ndarray:
        return self.moments[..., 0, 0]

    def likeness(self, other: "_Sounds") -> np.ndarray:
        """The log of the odds that they are one voice."""
        one, two = (
            each.moments
            * np.minimum(1, _ENOUGH_SECONDS / (each.moments[..., :1, :1] + 1e-9))
            * _SAMPLES_A_SECOND
            for each in (self, other)
        )
        ours, theirs = self.voices.sum(axis=-1), other.voices.sum(axis=-1)
        alike = (self.voices * other.voices).sum(axis=-1) / (ours * theirs + 1e-9)
        shared = np.minimum(ours, theirs)
        heard = (shared * (alike * _HEARD_ALIKE - (1 - alike) * _HEARD_APART)).sum(axis=-1)
        heard /= 1 + shared.sum(axis=-1) / _HEARD_SECONDS
        return np.asarray(_evidence(one + two) - _evidence(one) - _evidence(two) + heard)


def group(
    known: list[np.ndarray], pieces: list[Piece], count: tuple[int, int]
) -> tuple[list[int], list[float]]:
    """A group's number for each of the `known` moments and each piece; and how each piece fits."""
    moments = _whitened(np.array(known + [piece.moments for piece in pieces]))
    # A passage that is played again is no new evidence, and would become a voice of its own.
    means = moments[:, 0, 1:] / moments[:, :1, 0]
    moments /= (np.linalg.norm(means - means[:, None], axis=2) < _REPEAT).sum(axis=1)[:, None, None]
    voices = [0 * pieces[0].voices] * len(known) + [piece.voices for piece in pieces]
    sounds, rows = _Sounds(moments, np.array(voices)), len(known) + np.arange(len(pieces))
    settled = [row for row, each in enumerate(known) if each[0, 0] >= _ENOUGH_SECONDS]
    groups = _merged(sounds, np.arange(len(moments)), count, settled)
    for _ in range(2):
        members = groups == np.unique(groups)[:, None]
        # Each piece is compared with the rest of a group, without itself.
        rests = [sounds.summed(each * (1 - np.eye(len(groups))[rows])) for each in members]
        fits = np.array([sounds[rows].likeness(rest) for rest in rests]).T
        path = _best_path(fits, pieces)
        groups[rows] = np.unique(groups)[path]
        groups = _merged(sounds, groups, count, settled)
    return groups.tolist(), fits[np.arange(len(path)), path].tolist()


def _merged(
    sounds: _Sounds, groups: np.ndarray, count: tuple[int, int], settled: list[int]
) -> np.ndarray:
    """The likest two are joined, for as long as two are one voice or one is too short to tell.

    The rows that are `settled` are voices long known, which stay apart unless `count` forbids.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    alive = np.arange(groups.max() + 1)
    sums, odds = sounds.summed(groups == alive[:, None]), np.full((len(alive),) * 2, -np.inf)

    def compare(one: int, others: np.ndarray) -> None:
        found = sums[one].likeness(sums[others])
        short = np.minimum(sums.seconds[one], sums.seconds[others]) < _NEW_SECONDS
        found = np.where(short & (found <= 0), 1e-3 / (1 + np.abs(found)), found)
        # Two voices as one would be broad enough to draw in a third, and in time all.
        apart = np.isin(others, groups[settled]) & (one in groups[settled])
        odds[one, others] = odds[others, one] = np.where(apart, np.minimum(found, 0), found)

    for one in range(1, len(alive)):
        compare(one, alive[:one])
    while len(alive) > 1:
        kept, gone = divmod(int(odds.argmax()), len(odds))
        expected = len(alive) == count[0] and sums.seconds[[kept, gone]].min() >= _NEW_SECONDS
        if len(alive) <= count[1] and odds[kept, gone] <= _EXPECTED * expected:
            break
        sums.moments[kept] += sums.moments[gone]
        sums.voices[kept] += sums.voices[gone]
        groups[groups == gone], alive = kept, alive[alive != gone]
        odds[gone] = odds[:, gone] = -np.inf
        compare(kept, alive[alive != kept])
    return groups


def _best_path(fits: np.ndarray, pieces: list[Piece]) -> list[int]:
    scores, came_from = np.zeros(fits.shape[1]), []
    for last, piece, fit in zip([pieces[0], *pieces], pieces, fits, strict=False):
        switched = scores.max() - (_SWITCH_AT_A_PAUSE if piece.first > last.end else _SWITCH)
        came_from.append(np.where(scores >= switched, np.arange(len(fit)), scores.argmax()))
        scores = np.maximum(scores, switched) + fit
    path = [int(scores.argmax())]
    for step in came_from[:0:-1]:
        path.append(int(step[path[-1]]))
    return path[::-1]


def _whitened(moments: np.ndarray) -> np.ndarray:
    """Centred on the recording's mean, and scaled by the spread within a piece."""
    seconds, sums = moments[:, 0, 0], moments[:, 0, 1:]
    scatter = moments[:, 1:, 1:] - sums[:, :, None] * sums[:, None, :] / seconds[:, None, None]
    weights = np.minimum(1, _ENOUGH_SECONDS / seconds)
    weights /= weights @ seconds
    spread = np.tensordot(weights, scatter, 1) + np.eye(CEPSTRA) / 100
    change = np.eye(CEPSTRA + 1)
    change[1:, 1:] = np.linalg.inv(np.linalg.cholesky(spread))
    change[1:, 0] = -change[1:, 1:] @ (weights @ sums)
    return np.asarray(change @ moments @ change.T)


def _evidence(moments: np.ndarray) -> np.ndarray:
    """Nearly the log marginal likelihood under a normal-inverse-Wishart prior."""
    mean, spread = moments[..., 0, 0] + _MEAN_PRIOR, moments[..., 0, 0] + _SPREAD_PRIOR
    volume = np.linalg.slogdet(moments + _PRIOR)[1] - np.log(mean) - CEPSTRA * np.log(spread)
    freedom = np.log(mean / _MEAN_PRIOR) + (CEPSTRA + 1) / 2 * np.log(spread / _SPREAD_PRIOR)
    return np.asarray(-((spread + CEPSTRA / 2) * volume + CEPSTRA * freedom) / 2)
