import os

import pytest
from support.checkpoints import write_whisper

from streamers import StreamersError
from streamers.backends.models import whisper_model
from streamers.backends.whisper import Transcriber


@pytest.fixture
def original(whisper_folder, cache, tmp_path):
    return whisper_model(write_whisper(tmp_path / "toy", whisper_folder / "tokenizer.json"))


def load(folder):
    with Transcriber(folder, compute_type="int8"):
        pass


def overwrite(file, offset, keep_time):
    before = file.stat()
    with file.open("r+b") as opened:
        opened.seek(offset)
        opened.write(b"\xff" * 64)
    if keep_time:
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_damaged_copy_is_made_again(original, cache):
    load(original)
    (copy,) = cache.glob("models/int8-*")
    sound = {file: file.read_bytes() for file in copy.iterdir()}
    for damage in (
        lambda: overwrite(copy / "model.bin", 0, keep_time=True),
        lambda: overwrite(copy / "model.bin", 400_000, keep_time=False),
        lambda: overwrite(copy / "config.json", 0, keep_time=True),
        lambda: overwrite(copy / "vocabulary.json", 0, keep_time=True),
        lambda: os.truncate(copy / "model.bin", 1000),
        lambda: (copy / "streamgen.json").write_text("{"),
    ):
        damage()
        load(original)
        assert [file.name for file in sound if file.read_bytes() != sound[file]] == []


def test_a_damaged_original_is_named_and_leaves_no_copy(original, cache):
    overwrite(original / "vocabulary.json", 0, keep_time=True)
    with pytest.raises(StreamersError, match=original.name):
        load(original)
    assert list(cache.glob("models/int8-*")) == []
