"""Naming a stored model by a part of its name."""

import pytest
from support.running import CHAT

from streamers import StreamersError
from streamers.backends import models
from streamers.backends.models import store


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMGEN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)

    def build(workspace):
        (workspace.out / "model.gguf").write_text("weights")
        return store.Built("model.gguf", "Q8_0")

    kinds = dict.fromkeys(["acme/Fox-1B", "acme/Fox-1B-Instruct", "acme/tiny-base-3B"], "chat")
    kinds |= {"acme/whisper-3B": "whisper", "acme/parakeet-9": "parakeet"}
    return {name: store.obtain(name, kind, build).path for name, kind in kinds.items()}


@pytest.mark.parametrize(
    ("locate", "part", "whole"),
    [
        (models.chat_model, "1b-inst", "acme/Fox-1B-Instruct"),
        (models.chat_model, "Fox-1B", "acme/Fox-1B"),
        (models.chat_model, "Instruct:q8_0", "acme/Fox-1B-Instruct"),
        (models.chat_model, "3B", "acme/tiny-base-3B"),
        (models.speech_model, "3B", "acme/whisper-3B"),
        (models.speech_model, "keet", "acme/parakeet-9"),
    ],
)
def test_a_part_that_one_model_of_the_kind_has(paths, locate, part, whole):
    assert locate(part, offline=True) == paths[whole]


def test_a_part_of_several_or_of_none_is_refused(paths):
    with pytest.raises(StreamersError, match=r"one:\nacme/Fox-1B, acme/Fox-1B-Instruct$"):
        models.chat_model("fox")
    for part in ("wolf", ""):
        with pytest.raises(StreamersError, match="no such file"):
            models.chat_model(part)


def test_a_name_that_means_something_already_keeps_that_meaning(paths, tmp_path):
    (tmp_path / "Instruct").touch()
    assert models.chat_model("Instruct") == tmp_path / "Instruct"
    for name in ("acme/tiny-base", "base"):
        with pytest.raises(StreamersError, match="not stored here"):
            models.chat_model(name, offline=True)


def test_a_part_deletes_nothing(paths):
    with pytest.raises(StreamersError, match="whole name: acme/Fox-1B-Instruct"):
        models.remove("Instruct")
    assert all(path.exists() for path in paths.values())


def test_a_real_model(gguf):
    assert models.chat_model(CHAT.partition("/")[2], offline=True) == gguf
    assert models.chat_model("135M-Instr", offline=True) == gguf
