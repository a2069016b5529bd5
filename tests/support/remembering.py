"""Spares tests that play the same few recordings from running Whisper on them again."""

import hashlib
import pickle

import pytest

from streamers.backends.whisper.model import WhisperModel

_MOST_KEPT = 100  # an encoded window takes 2 MB
_results = {}


def _remembering(method):
    def call(model, *arguments, **options):
        asked = pickle.dumps((method.__name__, model.identity, arguments, options))
        key = hashlib.sha1(asked).digest()
        found = _results.pop(key, None) or method(model, *arguments, **options)
        _results[key] = found  # as the most recently used
        for old in list(_results)[:-_MOST_KEPT]:
            _results.pop(old, None)
        return list(found)

    return call


@pytest.fixture
def remembered(monkeypatch):
    """A call to Whisper with the very same input as an earlier one gets that one's result."""
    for name in ("encode", "decode"):
        monkeypatch.setattr(WhisperModel, name, _remembering(getattr(WhisperModel, name)))
