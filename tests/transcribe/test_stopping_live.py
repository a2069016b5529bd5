"""Ctrl-C in live mode, with the recognizing thread held back so that there is a backlog."""

import signal
import threading

import numpy as np
import pytest
from support.running import GARDEN, read_until, start
from support.sound import RATE, pcm, samples_of, silence
from support.transcripts import of_type

from streamers import Interrupt, StreamersError, TranscriptionRequest
from streamers.backends.speech.audio.samples import Audio
from streamers.backends.speech.live.steps import LiveStepper, Update
from streamers.backends.speech.live.transcription import Inbox
from streamers.events import Progress
from streamgen.hosting.resident.control import residents


class OpenPipe(Audio):
    """Gives some seconds of audio, and then neither more nor an end."""

    def __init__(self, seconds):
        self.seconds = seconds
        self.closed = threading.Event()

    def blocks(self, warn):
        yield from (silence(1) for _ in range(self.seconds))
        self.closed.wait()


@pytest.fixture
def interrupted(transcriber, monkeypatch):
    """The events of a pipe of `seconds`, of which none is heard until after the interrupt."""
    finished, finish, take = threading.Event(), Inbox.finish, Inbox.take
    monkeypatch.setattr(Inbox, "finish", lambda inbox: (finish(inbox), finished.set()))
    monkeypatch.setattr(Inbox, "take", lambda inbox: finished.wait() and take(inbox))

    def events_of(seconds):
        pipe, interrupt, found = OpenPipe(seconds), Interrupt(), []
        request = TranscriptionRequest(pipe, live=True, language="en")
        try:
            for event in transcriber.events(request, interrupt):
                found.append(event)
                if isinstance(event, Progress) and event.received == seconds:
                    interrupt.request()
        finally:
            finished.set()
            pipe.closed.set()
        return found

    return events_of


def test_the_whole_backlog_is_heard(interrupted):
    found = interrupted(45)
    assert (of_type(found, "progress")[-1].done, found[-1].finish_reason) == (45, "interrupted")


def test_a_failure_within_the_backlog_is_no_clean_end(interrupted, monkeypatch):
    def fail(*arguments):
        yield Update(1)
        raise StreamersError("out of memory")

    monkeypatch.setattr(LiveStepper, "step", fail)
    assert interrupted(45)[-1].finish_reason == "error"


@pytest.mark.parametrize("can_wait", [False, True], ids=["microphone", "pipe"])
def test_what_is_on_its_way_to_a_full_inbox_is_taken_in(monkeypatch, can_wait):
    monkeypatch.setattr("streamers.backends.speech.live.transcription._MAX_WAITING_SECONDS", 2)
    monkeypatch.setattr("streamers.backends.speech.live.transcription._LAST_CALL_SECONDS", 60)
    inbox = Inbox((silence(1) for _ in range(8)), lambda *_: None, can_wait)
    if can_wait:
        inbox.finish()
    inbox.reading.result(60)
    arrival = inbox.take()
    assert (len(arrival.samples), arrival.is_last) == (8 * RATE, True)


def test_a_second_signal_does_not_wait_for_the_resident_process(whisper_folder, resident):
    job = ("transcribe", "-m", "tiny", "-l", "en", "--live", "--pcm", RATE, "-f", "jsonl", "-")
    with start(*job) as process:
        process.stdin.write(pcm(np.r_[samples_of(GARDEN), silence(1)]))
        read_until(process.stdout, "kitchen")
        (host,) = residents()
        host.process.suspend()
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == -signal.SIGINT
        assert b"are not transcribed" in process.stderr.read()
        assert b'"error"' in process.stdout.read().splitlines()[-1]
