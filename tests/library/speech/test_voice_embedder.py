import hashlib

import numpy as np
import pytest
from support.sound import RATE, noise
from support.voice_models import write_voice_model

from streamers import StreamersError
from streamers.backends.speech.speakers.voice_embedder import filter_banks, load_voice_embedder


def test_the_filter_banks_are_kaldis():
    sweep = np.sin(np.square(np.arange(RATE // 10)) / 1100).astype(np.float32) / 2
    banks = filter_banks(sweep)
    assert banks.shape == (8, 80)
    # As kaldi-native-fbank gives them.
    assert banks[[0, 0, 3, 7], [0, 30, 55, 79]] == pytest.approx(
        [-5.297, 4.064, 6.925, -7.927], abs=0.01
    )


@pytest.mark.parametrize("seconds", [0, 0.01, 2])
def test_any_sound_gives_a_unit_vector(tmp_path, seconds):
    path = write_voice_model(tmp_path / "toy.onnx")
    embedder = load_voice_embedder(path)
    vector = embedder.embed(noise(seconds))
    assert vector.shape == (embedder.size,) == (80,) and np.isfinite(vector).all()
    assert seconds == 0 or np.linalg.norm(vector) == pytest.approx(1)
    assert embedder.identity == hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_file_that_changes_is_loaded_again(tmp_path):
    first = load_voice_embedder(write_voice_model(tmp_path / "toy.onnx"))
    assert load_voice_embedder(tmp_path / "toy.onnx") is first
    second = load_voice_embedder(write_voice_model(tmp_path / "toy.onnx", sample_rate="16000"))
    assert second.identity != first.identity


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "not a file"),
        (lambda path: path.touch(), "not an ONNX file"),
        (lambda path: path.write_text("<html>"), "not an ONNX file"),
        (lambda path: write_voice_model(path, bands=40), r"shapes \[\['N', 'T', 40\]\]"),
        (lambda path: write_voice_model(path, pools=False), "one vector"),
        (lambda path: write_voice_model(path, sample_rate="8000"), "'8000' Hz"),
        (lambda path: write_voice_model(path, framework="nemo"), "NeMo"),
    ],
)
def test_a_file_that_is_no_voice_model_is_refused(tmp_path, make, reason):
    make(tmp_path / "bad.onnx")
    with pytest.raises(StreamersError, match=rf"bad\.onnx as a voice model: .*{reason}"):
        load_voice_embedder(tmp_path / "bad.onnx")
