"""Grouping by voice, on made-up cepstra."""

import numpy as np
import pytest

from streamers.backends.speech.speakers.cepstra import CepstralDescriber
from streamers.backends.speech.speakers.pieces import CEPSTRA, Piece
from streamers.backends.speech.speakers.voices import SpeakerCount, group_by_voice


def moments(centre, seconds):
    mean = np.r_[1, centre, np.zeros(CEPSTRA - 1)]
    return seconds * (np.outer(mean, mean) + np.diag([0] + [1] * CEPSTRA))


@pytest.mark.parametrize(("seconds", "apart"), [(40, True), (3, False)])
def test_like_voices_stay_apart_once_both_are_long_known(seconds, apart):
    piece = Piece(0, 100, moments(8, 3), np.zeros((1, 3)))
    found = group_by_voice(
        [moments(0, 40), moments(1, seconds)], [piece], SpeakerCount(1, 32), CepstralDescriber()
    )
    assert (found.of_known[0] != found.of_known[1]) == apart
    assert found.of_pieces[0] not in found.of_known


def test_a_stated_count_joins_the_likest_and_not_the_newest():
    piece = Piece(0, 100, moments(8, 3), np.zeros((1, 3)))
    found = group_by_voice(
        [moments(0, 40), moments(1, 40)], [piece], SpeakerCount(2, 2), CepstralDescriber()
    )
    assert found.of_known[0] == found.of_known[1] != found.of_pieces[0]
