import hashlib
import json
import os
import resource
import signal
import struct
import zlib
from unittest import mock

import numpy as np
import pytest
from support.running import HARBOUR, MARKET, ROOT, read_until, run, start
from support.sound import samples_of, write
from support.voice_models import write_voice_model

from streamers import StreamersError, TranscriptionRequest
from streamers.backends.models import speaker_model
from streamers.backends.speech.batches import BatchPlan
from streamers.backends.speech.journal import Journal
from streamers.backends.whisper.model import WhisperModel

pytestmark = pytest.mark.usefixtures("remembered")
TALK = np.tile(np.r_[samples_of(HARBOUR), samples_of(MARKET)], 2)


@pytest.fixture
def talk(tmp_path, monkeypatch, whisper_folder):
    """A recording, and a cache whose progress is this test's alone."""
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/models").symlink_to(speaker_model().parent.parent)
    monkeypatch.setenv("STREAMGEN_CACHE_DIR", str(tmp_path / "cache"))
    return write(tmp_path / "talk.wav", TALK)


def kept(talk):
    return sorted(talk.parent.glob("cache/progress/v1/*"))


@pytest.mark.slow
def test_a_killed_run_goes_on_and_gives_what_one_run_does(talk):
    job = ("transcribe", "-m", "tiny", "-t", 1, "--speakers", "-f", "json", talk)
    job += ("--voice-model", write_voice_model(talk.with_name("voices.onnx")))
    job += ("--vocabulary", "KEEPER")
    whole = run(*job)
    assert "KEEPER" in whole.out and "keeper" not in whole.out
    assert (whole.err, kept(talk)) == ("", [])
    with start(*job, "-f", "text") as process:
        read_until(process.stdout, "lighthouse")
        process.send_signal(signal.SIGKILL)
    assert {file.stat().st_mode & 0o777 for file in kept(talk)} == {0o600}
    resumed = run(*job)
    assert "going on from 00:" in resumed.err
    assert (resumed.out, kept(talk)) == (whole.out, [])


def test_a_cache_that_fills_up_costs_no_words(talk):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    done = run("transcribe", "-m", "tiny", talk, preexec_fn=limit)
    assert (done.out.count("lighthouse"), done.err, kept(talk)) == (2, "", [])


def stop_early(transcriber, talk, **options):
    events = transcriber.events(TranscriptionRequest(talk, resume=True, **options))
    next(event for event in events if event.type == "chunk_end")
    events.close()


def resumes(transcriber, talk, **options):
    """Whether there is text when nothing can be decoded."""
    with mock.patch.object(WhisperModel, "decode", side_effect=StreamersError("no more")):
        found = list(transcriber.events(TranscriptionRequest(talk, **{"resume": True} | options)))
    assert found[-1].finish_reason == "error"
    return "lighthouse" in "".join(event.text for event in found if event.type == "text")


def test_other_audio_or_settings_start_afresh_and_old_progress_expires(transcriber, talk):
    stop_early(transcriber, talk)
    for options in (
        {"language": "en"},
        {"initial_prompt": "Hi"},
        {"start": 1},
        {"vocabulary": "A"},
    ):
        assert not resumes(transcriber, talk, **options)
    assert resumes(transcriber, talk)
    assert not resumes(transcriber, talk, resume=False)
    stop_early(transcriber, talk)
    old = kept(talk)
    for file in old:
        os.utime(file, (0, 0))
    write(talk, TALK / 2)
    assert not resumes(transcriber, talk)
    assert set(old).isdisjoint(kept(talk))


def test_a_job_that_began_without_a_voice_model_goes_on_without_one(transcriber, talk):
    model = write_voice_model(talk.with_name("voices.onnx"))
    (talk.parent / "cache/notes").mkdir()
    (talk.parent / "cache/notes/voice-model-not-fetched-1").touch()

    def chunks_and_warnings(**options):
        request = TranscriptionRequest(talk, speakers=True, **options)
        found = list(transcriber.events(request))
        warnings = " ".join(each.message for each in found if each.type == "warning")
        return [each.chunk for each in found if each.type == "chunk_end"], warnings

    whole, warnings = chunks_and_warnings()
    assert "the voice model could not be fetched" in warnings
    stop_early(transcriber, talk, speakers=True)
    resumed, warnings = chunks_and_warnings(resume=True, voice_model=model)
    assert "began without the voice model" in warnings and "going on from" in warnings
    assert (resumed, kept(talk)) == (whole, [])


def test_a_jobs_key_is_that_of_format_1(talk):
    settings = {"chunk": "word", "special": False, "index": None, "audio": "", "language": None}
    settings |= {"task": "transcribe", "initial_prompt": None, "beam_size": None, "vad": True}
    settings |= {"word_timestamps": False, "track": None, "pcm_rate": None, "live": False}
    settings |= {"until_silence": None, "start": 0, "end": None, "speakers": True}
    settings |= {"speaker_count": None, "speaker_names": [], "channels": False, "resume": True}
    settings |= {"microphone": None, "name": None}
    file = talk.stat()
    audio = file.st_dev, file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns
    key = hashlib.sha256(ascii((1, audio, "a model", json.dumps(settings), True)).encode())
    Journal(TranscriptionRequest(talk, speakers=True), "a model", afresh=False).close(False)
    assert {file.stem for file in kept(talk)} == {key.hexdigest()[:24]}


def test_damaged_progress_costs_time_only(transcriber, talk):
    whole = transcriber.transcribe(talk)
    for damage in (lambda data: data[:-9], lambda data: data[:99] + data[100:]):
        stop_early(transcriber, talk)
        for file in kept(talk):
            file.write_bytes(damage(file.read_bytes()))
        assert transcriber.transcribe(talk, resume=True).chunks == whole.chunks


def test_one_run_at_a_time_has_a_jobs_progress(talk):
    request = TranscriptionRequest(talk)
    first = Journal(request, "a model", afresh=False)
    first.plan(BatchPlan(3, 1))
    with pytest.raises(OSError, match="lock"):
        Journal(request, "a model", afresh=True)
    first.close(finished=False)
    second = Journal(request, "a model", afresh=False)
    assert second.plan(BatchPlan(8, 2)) == BatchPlan(3, 1)
    second.close(finished=True)
    assert kept(talk) == []


def test_format_1_opens(talk):
    Journal(request := TranscriptionRequest(talk), "a model", afresh=False).close(finished=False)
    for file in kept(talk):
        file.write_bytes((ROOT / "tests/data/progress-1/job").with_suffix(file.suffix).read_bytes())
    journal = Journal(request, "a model", afresh=False)
    assert journal.plan(BatchPlan(1, 1)) == BatchPlan(8, 2)
    (result,) = journal.results()
    assert [timed.word.word for timed in result.segments[0].words] == [" Thank", " you."]
    assert journal.recall(None).tolist() == [0.25, 0.5]
    journal.close(finished=True)


def test_a_stored_plan_of_two_numbers_keeps_its_small_first_batch(talk):
    Journal(request := TranscriptionRequest(talk), "a model", afresh=False).close(finished=False)
    (said,) = (file for file in kept(talk) if file.suffix == ".said")
    row = b"[1, 2]"
    said.write_bytes(struct.pack("<II", len(row), zlib.crc32(row)) + row)
    journal = Journal(request, "a model", afresh=False)
    assert journal.plan(BatchPlan(8, 2)) == BatchPlan(1, 2, most_first_windows=1)
    journal.close(finished=True)
