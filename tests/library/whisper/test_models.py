"""Whisper models as people have them."""

import errno
import json
import shutil

import pytest
from support.checkpoints import MIXED
from support.running import GARDEN, run
from support.sound import noise

from streamers import Scores, StreamersError
from streamers.backends.models import catalog, locate
from streamers.backends.models.tokenizer_files import load_tokenizer
from streamers.backends.whisper import Transcriber, devices, model
from streamers.backends.whisper.engine import Guess, Shape, read_shape

LARGE, TURBO = Shape(32, 32, 1280, 0), Shape(32, 4, 1280, 0)


@pytest.fixture
def folder(whisper_folder, tmp_path):
    return shutil.copytree(whisper_folder, tmp_path / "turbo-fast")


@pytest.mark.parametrize(
    ("heads", "compute_type"),
    [([[25, 0]], None), ([[25, 0]], "int8"), ([[1, 99]], "int8"), ([], "int8")],
)
def test_alignment_heads_that_the_model_lacks(folder, heads, compute_type):
    config = json.dumps(
        json.loads((folder / "config.json").read_text()) | {"alignment_heads": heads}
    )
    (folder / "config.json").write_text(config)
    assert "garden" in Transcriber(folder, compute_type=compute_type).transcribe(GARDEN).text
    assert (folder / "config.json").read_text() == config


@pytest.mark.parametrize("as_text", [False, True])
def test_a_folder_without_tokenizer_json(folder, whisper_tokenizer, as_text):
    (folder / "tokenizer.json").unlink()
    if as_text:
        tokens = json.loads((folder / "vocabulary.json").read_text())
        (folder / "vocabulary.txt").write_text("\n".join(tokens) + "\n")
        (folder / "vocabulary.json").unlink()
    options = ("--compute-type", "int8", "-l", "en", "--initial-prompt", "Zoë")  # builds no graphs
    made = run("transcribe", "-m", folder, "-f", "jsonl", *options, GARDEN).out
    assert "garden" in run("decode-tokens", "--timestamps", stdin=made).out
    rebuilt = load_tokenizer(next(folder.glob("vocabulary.*")))
    assert (
        rebuilt.encode(MIXED).ids == whisper_tokenizer.encode(MIXED, add_special_tokens=False).ids
    )


def test_translation_goes_by_the_shape_and_not_the_name(folder, monkeypatch):
    assert read_shape(folder / "model.bin").width == 384

    def translate():
        return Transcriber(folder, compute_type="int8").transcribe(GARDEN, task="translate").text

    assert "garden" in translate()
    monkeypatch.setattr(model, "read_shape", lambda path: Shape(32, 4, 384, 0))
    with pytest.raises(StreamersError, match="can't translate"):
        translate()


def test_batches_follow_the_model_and_the_memory():
    sizes = [
        shape.windows_at_once(device, workers, free * 10**9)
        for shape, device, workers, free in [
            (Shape(6, 6, 512, 0), "cpu", 2, 16),
            (LARGE, "cpu", 4, 64),
            (TURBO, "cpu", 2, 1),
            (LARGE, "cuda", 2, 4),
            (TURBO, "cuda", 2, 80),
        ]
    ]
    assert sizes == [8, 1, 1, 2, 24]


def test_auto_leaves_metal_alone(monkeypatch):
    monkeypatch.setattr(devices, "gpus", lambda: ["metal"])
    assert (devices.candidates("auto"), devices.candidates("metal")) == (["cpu"], ["metal"])


def test_a_model_that_never_reports_silence_gives_noise_no_text(whisper_folder, monkeypatch):
    monkeypatch.setattr(model, "read_shape", lambda path: Shape(32, 4, 384, 0))
    transcriber, decode = Transcriber(whisper_folder), model.WhisperModel.decode
    assert "garden" in transcriber.transcribe(GARDEN).text

    def invents(self, *arguments, **options):
        return [Guess([370], Scores(avg_logprob=-0.5)) for _ in decode(self, *arguments)]

    monkeypatch.setattr(model.WhisperModel, "decode", invents)
    assert transcriber.transcribe(noise(20), vad=False).text == ""


@pytest.fixture
def stored(whisper_folder, cache):
    """The model alone, in a store of its own."""
    return shutil.copytree(whisper_folder, cache / "models" / whisper_folder.name)


def kinds():
    return sorted(each.kind for each in catalog.stored())


def test_the_int8_copy_gives_the_same_result_and_goes_with_its_model(stored, folder):
    def words(place, compute_type="int8"):
        transcriber = Transcriber(place, compute_type=compute_type)
        return transcriber.transcribe(GARDEN, word_timestamps=True).words

    own = words(folder)
    words(stored, compute_type="float32")
    assert kinds() == ["whisper"]
    assert words(stored) == own and words(stored) == own and kinds() == ["int8", "whisper"]
    assert locate.tokenizer_file("tiny") == stored / "tokenizer.json"
    catalog.remove("tiny")
    assert kinds() == []


def test_without_room_for_the_int8_copy(stored, monkeypatch):
    def full(source, target):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("streamers.backends.models.int8_copy.write_int8", full)
    transcriber = Transcriber(stored, compute_type="int8")
    assert "garden" in transcriber.transcribe(GARDEN).text and kinds() == ["whisper"]
