import hashlib
import os

import pytest
from support.voice_models import write_voice_model

from streamers import StreamersError
from streamers.backends import models
from streamers.backends.models import builder
from streamers.backends.models.names import SPEAKER_FILES, VOICE_REPO, VOICE_REVISION
from streamers.backends.models.voice_fallback import voice_model_if_any


def publish(hub):
    hub.commit = hub.listed = VOICE_REVISION
    (hub.root / VOICE_REPO).mkdir(parents=True)
    return write_voice_model(hub.root / VOICE_REPO / SPEAKER_FILES[VOICE_REPO])


def pin(file, monkeypatch):
    monkeypatch.setattr(builder, "VOICE_SHA256", hashlib.sha256(file.read_bytes()).hexdigest())


def test_it_is_fetched_once_from_the_pinned_revision(hub, monkeypatch):
    pin(file := publish(hub), monkeypatch)
    path = voice_model_if_any()
    assert path.read_bytes() == file.read_bytes()
    assert all(VOICE_REVISION in asked for _, asked in hub.requests)
    hub.requests.clear()
    assert (voice_model_if_any(), hub.requests) == (path, [])
    assert [each.name for each in models.stored()] == ["voice-model"]
    models.remove("voice-model")
    assert (voice_model_if_any(offline=True), hub.requests) == (None, [])


def test_a_file_with_another_hash_is_not_kept(hub):
    publish(hub)
    with pytest.raises(StreamersError, match="without the hash that it should have"):
        models.pull("voice-model")
    assert models.stored() == []


@pytest.mark.parametrize("retry", ["a day later", "pull"])
def test_after_a_failure_the_hub_is_left_alone(hub, cache, monkeypatch, retry):
    assert voice_model_if_any() is None and hub.requests
    hub.requests.clear()
    pin(publish(hub), monkeypatch)
    assert (voice_model_if_any(retries=True), hub.requests) == (None, [])
    if retry == "pull":
        models.pull("voice-model")
    else:
        os.utime(cache / "notes/voice-model-not-fetched-1", (0, 0))
        assert (voice_model_if_any(), hub.requests) == (None, [])  # as a server's request asks
        assert (voice_model_if_any(offline=True, retries=True), hub.requests) == (None, [])
    assert voice_model_if_any(retries=True).is_file()
