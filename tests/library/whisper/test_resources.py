"""What the machine has changes no transcript, and no request leaves anything behind."""

import gc
import io
import os
import threading
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from support.running import GARDEN, HARBOUR, MARKET, THANKS, wait_for
from support.sound import samples_of, silence, write

from streamers import Interrupt, StreamersError, TranscriptionRequest
from streamers.backends.whisper import Transcriber
from streamers.backends.whisper.engine import Shape
from streamers.backends.whisper.model import WhisperModel
from streamgen.hosting.local import LocalSpeech, ModelSpec


@pytest.mark.parametrize("compute_type", [None, "int8"], ids=["default engine", "CTranslate2"])
@pytest.mark.slow
def test_memory_and_workers_change_no_search_and_no_word(whisper_folder, monkeypatch, compute_type):
    her, him, clip, thanks = map(samples_of, (HARBOUR, MARKET, GARDEN, THANKS))
    gap = silence(5)
    audio = np.r_[thanks, gap, clip, gap, her, gap, thanks, gap, him]
    searches, decode = [], WhisperModel.decode

    def noted(self, encoded, prompt, *settings, **options):
        searches.extend((len(states), *settings) for states in encoded)
        return decode(self, encoded, prompt, *settings, **options)

    def transcribe(batch_size, workers):
        monkeypatch.setattr(Shape, "windows_at_once", lambda *_: batch_size)
        searches.clear()
        transcriber = Transcriber(
            whisper_folder, threads=workers, workers=workers, compute_type=compute_type
        )
        result = transcriber.transcribe(audio, word_timestamps=True)
        return sorted(searches), [(word.word, word.start, word.end) for word in result.words]

    monkeypatch.setattr(WhisperModel, "decode", noted)
    assert transcribe(batch_size=1, workers=2) == transcribe(batch_size=8, workers=1)


@pytest.mark.parametrize(
    ("threads", "device", "free_mb", "loaded_workers"),
    [
        (2, "cpu", "4000", [1, None]),
        (1, "cpu", "4000", [1]),
        (2, "cuda", "4000", [1, None]),
        (2, "cpu", "200", [1, None, 1, None]),
    ],
    ids=["a copy for each", "one thread", "a GPU", "no room for two"],
)
def test_clips_and_long_recordings_in_turn_do_not_reload_the_model(
    whisper_folder, tmp_path, monkeypatch, threads, device, free_mb, loaded_workers
):
    loads = []

    def load(path, workers, **settings):
        loads.append(workers)
        return SimpleNamespace(device=device, events=lambda *_: [workers])

    monkeypatch.setattr("streamers.backends.whisper.Transcriber", load)
    monkeypatch.setattr("streamgen.hosting.local.keep_freed_memory", lambda: None)
    monkeypatch.setenv("STREAMGEN_MEMORY_MB", free_mb)
    speech = LocalSpeech(ModelSpec("whisper", "tiny", str(whisper_folder), {"threads": threads}))
    used = []
    for audio in [THANKS, write(tmp_path / "long.wav", silence(31))] * 2:
        used += speech.events(TranscriptionRequest(audio), Interrupt())
    assert loads == loaded_workers
    if (threads, device) == (2, "cpu"):
        assert used == [1, None, 1, None]


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def fail(transcriber, audio, **options):
    with pytest.raises(StreamersError) as caught:
        transcriber.transcribe(audio, **options)
    return caught.value  # whose traceback holds on to whatever was not closed


def drop(transcriber, audio, after, **options):
    events = transcriber.events(TranscriptionRequest(audio, language="en", **options))
    next(event for event in events if event.type == after)
    events.close()
    return events


@pytest.fixture
def usage():
    """Counts threads and descriptors. The garbage collector may not help to free them."""
    process = psutil.Process()
    gc.collect()
    gc.disable()
    yield lambda: (process.num_threads(), process.num_fds())
    gc.enable()


def is_idle():
    return not any(thread.name == "streamers" for thread in threading.enumerate())


def test_good_bad_and_dropped_requests_leave_no_thread_or_descriptor(transcriber, tmp_path, usage):
    thanks = samples_of(THANKS)
    mp4 = write(tmp_path / "a.m4a", thanks, "aac", format="ipod").read_bytes()
    flac = write(tmp_path / "a.flac", thanks, "flac", 44_100)
    (tmp_path / "junk.mp3").write_text("<html>Not found</html>" * 99)

    def one_of_each():
        return [
            transcriber.transcribe(flac, language="en"),
            transcriber.transcribe(Pipe(mp4), language="en"),
            fail(transcriber, tmp_path / "junk.mp3"),
            fail(transcriber, Pipe(mp4[:100])),
            fail(transcriber, flac, track=3),
            fail(transcriber, flac, start=99),
            fail(transcriber, flac, channels=True),
            fail(transcriber, flac, channels=True, live=True),
            drop(transcriber, flac, after="start"),
            drop(transcriber, Pipe(mp4), after="start"),
            drop(transcriber, flac, after="start", live=True),
            drop(transcriber, flac, after="text"),
            drop(transcriber, flac, after="text", live=True),
        ]

    kept = one_of_each()
    wait_for(is_idle)
    threads, descriptors = usage()
    kept += one_of_each()
    wait_for(lambda: is_idle() and usage()[0] <= threads)
    assert usage()[1] <= descriptors


def test_audio_that_opens_after_its_request_was_interrupted_is_closed(transcriber, tmp_path, usage):
    data = write(tmp_path / "a.wav", samples_of(THANKS)).read_bytes()
    os.mkfifo(fifo := tmp_path / "fifo")
    interrupt = Interrupt()

    def write_late():
        with fifo.open("wb") as pipe:  # which waits until the request has opened it
            interrupt.request()
            pipe.write(data)

    _, descriptors = usage()
    writer = threading.Thread(target=write_late)
    writer.start()
    *_, end = transcriber.events(TranscriptionRequest(fifo), interrupt)
    writer.join()
    wait_for(is_idle)
    assert end.finish_reason == "interrupted" and usage()[1] <= descriptors
