"""Grouping by voice, on made-up cepstra."""

import numpy as np
import pytest

from streamers.backends.whisper.speakers.pieces import CEPSTRA, Piece
from streamers.backends.whisper.speakers.voices import group


def moments(centre, seconds):
    mean = np.r_[1, centre, np.zeros(CEPSTRA - 1)]
    return seconds * (np.outer(mean, mean) + np.diag([0] + [1] * CEPSTRA))


@pytest.mark.parametrize(("seconds", "apart"), [(40, True), (3, False)])
def test_like_voices_stay_apart_once_both_are_long_known(seconds, apart):
    piece = Piece(0, 100, moments(8, 3), np.zeros((1, 3)))
    groups, _ = group([moments(0, 40), moments(1, seconds)], [piece], (1, 32))
    assert (groups[0] != groups[1]) == apart and groups[2] not in groups[:2]


def test_a_stated_count_joins_the_likest_and_not_the_newest():
    piece = Piece(0, 100, moments(8, 3), np.zeros((1, 3)))
    groups, _ = group([moments(0, 40), moments(1, 40)], [piece], (2, 2))
    assert groups[0] == groups[1] != groups[2]
