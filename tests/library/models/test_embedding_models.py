"""Fetching, listing and removing embedding models."""

import shutil

import pytest
from support.embedding import write_bert
from support.ggufs import write_gguf
from support.hub import REVISION

from streamers import StreamersError
from streamers.backends import models
from streamers.backends.models import DEFAULT_EMBEDDING_MODEL as DEFAULT
from streamers.backends.models.names import NotStoredError
from streamers.backends.models.on_disk import models_on_disk


def listed():
    return [(each.name, each.kind) for each in models.stored()]


def test_the_default_is_pulled_listed_and_removed(hub):
    write_bert(hub.root / DEFAULT)
    with pytest.raises(NotStoredError, match=f"models pull {DEFAULT}"):
        models.embedding_model(DEFAULT, offline=True)
    assert not hub.requests
    path = models.pull(DEFAULT)
    hub.requests.clear()
    assert models.embedding_model("minilm") == models.pull(DEFAULT) == path and not hub.requests
    assert listed() == [(DEFAULT, "embedding")] and not models_on_disk("chat")
    models.remove(DEFAULT)
    assert not path.exists() and not listed()


def test_a_repo_of_ggufs_is_stored_as_what_it_is(hub, tmp_path):
    for repo in ("me/vectors", "me/talker"):
        (hub.root / repo).mkdir(parents=True)
    shutil.copy(models.embedding_model(write_bert(tmp_path / "bert")), hub.root / "me/vectors")
    write_gguf(hub.root / "me/talker/model.gguf")
    with pytest.raises(StreamersError, match="me/talker is not an embedding model"):
        models.embedding_model("me/talker")
    assert models.pull("me/vectors") == models.embedding_model("me/vectors", offline=True)
    models.pull("me/talker")
    assert {("me/vectors", "embedding"), ("me/talker", "chat")} < set(listed())


def test_a_copy_that_transformers_cached_lacks_the_pooling(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "theirs"))
    cached = tmp_path / "theirs/models--me--bert"
    snapshot = shutil.copytree(write_bert(hub.root / "me/bert"), cached / "snapshots" / REVISION)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(REVISION)
    (snapshot / "tokenizer_config.json").write_text("{}")
    (snapshot / "modules.json").unlink()
    with pytest.raises(NotStoredError):
        models.embedding_model("me/bert", offline=True)
    assert not hub.requests
    assert models.pull("me/bert").is_file() and hub.downloads() == ["modules.json"]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"pooling": "max_tokens"}, "its pooling is max_tokens"),
        ({"modules": ["Transformer", "Pooling", "Dense"]}, "it has a Dense module"),
    ],
)
def test_what_would_give_other_vectors_is_refused_before_its_weights(hub, options, reason):
    write_bert(hub.root / "me/bert", **options)
    with pytest.raises(StreamersError, match=reason):
        models.pull("me/bert")
    assert "model.safetensors" not in hub.downloads()


def test_it_is_no_chat_model(cache, tmp_path):
    with pytest.raises(StreamersError, match="It writes no text"):
        models.chat_model(write_bert(tmp_path / "bert"))
