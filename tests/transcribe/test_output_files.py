"""Output files, their partial names and their locks. None of this needs a model."""

import errno
import fcntl
import os
from contextlib import closing

import pytest

from streamers.formats import Layout
from streamgen.output_files import OutputFile, Taken
from streamgen.transcribe.files import Files


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_one_job_at_a_time_writes_a_file_and_no_lock_file_is_left(tmp_path):
    path = tmp_path / "talk.srt"
    with closing(OutputFile(path, overwrite=False)) as file:
        file.write("mine")
        with pytest.raises(Taken, match="another job"):
            OutputFile(path, overwrite=True)
        with Files({"srt": path}, Layout(), "skip", live=False) as skipping:
            assert not skipping.claimed
        assert names(tmp_path) == ["talk.srt.partial"]
        file.publish()
    assert (names(tmp_path), path.read_text()) == (["talk.srt"], "mine")


def test_an_earlier_partial_file_is_kept_until_something_is_written(tmp_path):
    (partial := tmp_path / "talk.srt.partial").write_text("earlier cues")
    OutputFile(tmp_path / "talk.srt", overwrite=False).close()
    assert partial.read_text() == "earlier cues"
    with closing(OutputFile(tmp_path / "talk.srt", overwrite=False)) as file:
        file.write("new")
    assert partial.read_text() == "new"


def test_files_that_were_claimed_are_given_up_if_another_is_taken(tmp_path):
    (tmp_path / "talk.vtt").write_text("mine")
    paths = {format: tmp_path / f"talk.{format}" for format in ("srt", "vtt")}
    with pytest.raises(Taken, match="exists"):
        Files(paths, Layout(), "refuse", live=False)
    assert names(tmp_path) == ["talk.vtt"]


def test_a_file_that_its_job_published_just_before_the_lock_is_not_written(tmp_path, monkeypatch):
    (partial := tmp_path / "talk.srt.partial").write_text("theirs")
    monkeypatch.setattr(fcntl, "flock", lambda *_: partial.rename(tmp_path / "talk.srt"))
    with pytest.raises(Taken):
        OutputFile(tmp_path / "talk.srt", overwrite=True)
    assert (names(tmp_path), (tmp_path / "talk.srt").read_text()) == (["talk.srt"], "theirs")


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP])
def test_a_file_system_without_locks_serves_one_job(tmp_path, monkeypatch, code):
    def refuse(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with closing(OutputFile(tmp_path / "talk.srt", overwrite=False)) as file:
        file.publish()
    assert names(tmp_path) == ["talk.srt"]
