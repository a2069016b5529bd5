"""A converted toy Parakeet gives what transformers does, and is stored as other models are."""

import json
import shutil

import numpy as np
import pytest
from support.parakeets import BANDS, BLANK, VARIANTS, warble, write_parakeet
from support.running import ROOT

from streamers import StreamersError
from streamers.backends import models
from streamers.backends.models.checkpoint import Checkpoint
from streamers.backends.models.convert.graph import Graph
from streamers.backends.models.convert.parakeet import convert_parakeet
from streamers.backends.models.names import PARAKEET_REPO
from streamers.backends.parakeet.model import FRAME_SECONDS, ParakeetModel, log_mel
from streamers.backends.parakeet.search import GreedySearch

EXPECTED = json.loads((ROOT / "tests/data/parakeet.json").read_text())
"""scripts/reference_parakeet.py makes it."""
FIRST_FORMAT = ROOT / "tests/data/parakeet-1"
"""The toy with no conformer layers, as format 1 stores it."""


def converted(folder, **config):
    convert_parakeet(Checkpoint(write_parakeet(folder / "checkpoint", **config)), folder)
    return ParakeetModel(folder, threads=1)


def logits_after_each(model, frame, prefix):
    contexts = [model.empty_context]
    for token_id in prefix:
        contexts.append(model.extended(contexts[-1], token_id))
    return np.array([np.concatenate(model.logits(frame, context)) for context in contexts])


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def test_the_spectrogram_is_transformers():
    features = log_mel(warble(), BANDS)
    assert features.shape == (200, BANDS)
    assert np.allclose(features[::33, ::16], EXPECTED["features"], atol=2e-3)


@pytest.mark.parametrize("variant", VARIANTS)
def test_without_rounding_the_outputs_and_tokens_are_transformers(tmp_path, monkeypatch, variant):
    monkeypatch.setattr(Graph, "linear", Graph.float_linear)
    model, expected = converted(tmp_path, **VARIANTS[variant]), EXPECTED[variant]
    frames = model.encode(warble())
    assert np.allclose(frames[::6], expected["frames"], atol=2e-3)
    logits = logits_after_each(model, frames[0], expected["prefix"])
    assert np.allclose(logits, expected["logits"], atol=5e-3)

    search = GreedySearch(model, [])
    search._ruled_out_at_start = search._ruled_out  # transformers lets a text start mid-word
    tokens = [[token.id, round(token.start / FRAME_SECONDS)] for token in search.tokens(frames)]
    assert tokens == expected["tokens"] != []


@pytest.mark.parametrize("variant", VARIANTS)
def test_in_int8_the_outputs_are_close(tmp_path, variant):
    model, expected = converted(tmp_path, **VARIANTS[variant]), EXPECTED[variant]
    frames = model.encode(warble())
    assert relative_error(frames[::6], expected["frames"]) < 0.03
    logits = logits_after_each(model, frames[0], expected["prefix"])
    assert relative_error(logits[:, 2:], np.array(expected["logits"])[:, 2:]) < 0.05


def test_the_encoder_takes_the_shortest_and_the_longest_window(tmp_path):
    model = converted(tmp_path)
    assert [len(model.encode(warble(seconds))) for seconds in (0.032, 32)] == [1, 400]


def test_the_first_format_still_loads(tmp_path):
    stored, fresh = ParakeetModel(FIRST_FORMAT, 1), converted(tmp_path, num_hidden_layers=0)
    frames = stored.encode(warble())
    assert relative_error(frames, fresh.encode(warble())) < 0.03
    found, expected = (logits_after_each(each, frames[0], [5, 9]) for each in (stored, fresh))
    assert relative_error(found, expected) < 0.03


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("parakeet.json", '{"format": 2}', "made by a later streamgen"),
        ("parakeet.json", "{}", "parakeet.json is damaged"),
        ("encoder.weights", "cut", "can't load .*encoder.onnx"),
    ],
)
def test_a_folder_that_cannot_be_loaded_is_explained(tmp_path, file, content, message):
    folder = shutil.copytree(FIRST_FORMAT, tmp_path / "model")
    (folder / file).write_text(content)
    with pytest.raises(StreamersError, match=message):
        ParakeetModel(folder, 1)


def test_pull_list_and_remove_go_by_the_short_name(hub):
    write_parakeet(hub.root / PARAKEET_REPO)
    folder = models.pull("parakeet")
    assert "CC BY 4.0" in (folder / "NOTICE.txt").read_text()
    assert [(each.name, each.kind) for each in models.stored()] == [("parakeet", "parakeet")]

    hub.requests.clear()
    assert models.speech_model(PARAKEET_REPO) == models.pull("parakeet") == folder
    assert models.tokenizer("parakeet").token_to_id("<|notimestamps|>") == BLANK + 1
    assert hub.requests == []
    models.remove("parakeet")
    assert models.stored() == []
    assert not folder.exists()


def test_the_tokenizer_alone_fetches_no_weights_and_has_timestamps(hub):
    write_parakeet(hub.root / PARAKEET_REPO)
    assert models.tokenizer("parakeet").id_to_token(BLANK + 2 + 1500) == "<|30.00|>"
    assert hub.downloads() == ["tokenizer.json"]


def test_another_kind_of_parakeet_is_refused_before_its_weights_are_fetched(hub):
    write_parakeet(hub.root / "own/parakeet-coarse", subsampling_factor=4)
    with pytest.raises(StreamersError, match="subsampling_factor is 4, not 8"):
        models.pull("own/parakeet-coarse")
    config = write_parakeet(hub.root / "own/parakeet-ctc") / "config.json"
    config.write_text(config.read_text().replace("parakeet_tdt", "parakeet_ctc"))
    with pytest.raises(StreamersError, match="Only Parakeet's TDT models"):
        models.pull("own/parakeet-ctc")
    assert "model.safetensors" not in hub.downloads()
