"""The stores of earlier releases open. Each release wrote its own sample, less the weights."""

import json
import shutil

import pytest
from support.checkpoints import metaspace_style
from support.running import ROOT

from streamers import StreamersError
from streamers.backends import models


@pytest.fixture(params=["release-1", "release-2", "release-3"])
def entry(request, cache):
    shutil.copytree(ROOT / "tests/data/model-stores" / request.param, cache)
    (folder,) = cache.glob("models/*")
    return folder


def state_of(cache):
    """Root can write to a read-only folder, so the tests look for any change instead."""
    return {path: path.stat().st_ctime_ns for path in [cache, *cache.rglob("*")]}


def test_it_opens_and_nothing_is_written(entry, cache):
    before = state_of(cache)
    assert models.chat_model("acme/tiny", offline=True) == entry / "model.gguf"
    assert [(each.name, each.kind) for each in models.stored()] == [("acme/tiny", "chat")]
    text = "The<s>The</s> café"  # llama.cpp's own rule would add a space after each marker
    expected = metaspace_style("first").encode(text, add_special_tokens=False).ids
    assert models.Encoder(entry / "model.gguf").encode(text) == expected
    assert state_of(cache) == before


def test_removing_it_leaves_what_a_user_put_there(entry):
    for name in ("mine.gguf", "notes.txt"):
        (entry / name).write_text("mine")
    models.remove("acme/tiny")
    assert sorted(file.name for file in entry.iterdir()) == ["mine.gguf", "notes.txt"]


def first_release_entry(cache, name, files):
    folder = cache / "models/chat-m-model.safetensors-0123456789ab"
    folder.mkdir(parents=True)
    for file in files:
        (folder / file).write_text("weights")
    fields = {"format": 1, "name": name, "kind": "chat", "file": files[0], "quant": ""}
    (folder / "streamgen.json").write_text(json.dumps(fields))
    return folder


def test_every_part_of_a_model_that_the_first_release_fetched_is_removed(cache):
    folder = first_release_entry(cache, "acme/big", [f"m-0000{n}-of-00002.gguf" for n in (1, 2)])
    models.remove("acme/big")
    assert not folder.exists()


@pytest.mark.parametrize("is_damaged", [False, True])
def test_what_the_first_release_moved_is_not_deleted(cache, is_damaged):
    folder = first_release_entry(cache, "/m/model.safetensors", ["model.gguf"])
    if is_damaged:
        (folder / "streamgen.json").write_text("{")
    with pytest.raises(StreamersError, match="only copy"):
        models.remove(*(each.name for each in models.stored()))
    assert (folder / "model.gguf").exists()
