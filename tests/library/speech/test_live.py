import io
import os
import signal
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import srt
from support.running import (
    GARDEN,
    HARBOUR,
    THANKS,
    events,
    program,
    read_until,
    refusal,
    run,
    start,
    wait_for,
)
from support.sound import GARDEN_WORDS, HARBOUR_WORDS, RATE, heard, pcm, samples_of, silence, write
from support.toys import Recorder

from streamers import Scores, StreamersError, TranscriptionRequest
from streamers.backends.speech.audio.microphone import Microphone
from streamers.backends.speech.audio.samples import Audio
from streamers.backends.speech.live import transcription as live
from streamers.backends.speech.live.transcription import Inbox
from streamers.backends.whisper.model import WhisperModel

pytestmark = pytest.mark.usefixtures("whisper_folder", "remembered")
GO = ("transcribe", "-m", "tiny", "-l", "en", "-t", 1)
SPEECH, LONG = samples_of(GARDEN), samples_of(HARBOUR)


@pytest.fixture
def far_behind(monkeypatch):
    """Recognition starts only when all the audio has come. Otherwise timing decides the steps."""
    take = Inbox.take

    def take_after_reading(inbox):
        inbox.reading.result()
        return take(inbox)

    monkeypatch.setattr(Inbox, "take", take_after_reading)


class OddPipe(io.BytesIO):
    """Each read ends within a sample."""

    def seekable(self):
        return False

    def read1(self, size):
        return self.read(min(size, 3201))


@pytest.mark.usefixtures("far_behind")
def test_samples_in_odd_writes_and_small_steps_give_each_word_once(transcriber, monkeypatch):
    monkeypatch.setattr(live, "_MAX_STEP_SECONDS", 1)
    result = transcriber.transcribe(
        OddPipe(pcm(LONG)), live=True, pcm_rate=RATE, language="en", word_timestamps=True
    )
    found = events(result.format("jsonl"))
    text = "".join(event["text"] for event in found if event["type"] == "text")
    assert heard(text, HARBOUR_WORDS) == HARBOUR_WORDS
    chunks = [event for event in found if event["type"] == "chunk_end"]
    assert "".join(word["word"] for chunk in chunks for word in chunk["words"]) == text
    times = [time for chunk in chunks for time in (chunk["start"], chunk["end"])]
    assert times == sorted(times)
    assert any(event["type"] == "partial" and event["text"] for event in found)
    assert (found[0]["duration"], found[-1]["finish_reason"]) == (None, "stop")


def streamed(kind, tmp_path):
    samples = np.concatenate([SPEECH, silence(3)])
    if kind in ("ogg", "mp3"):
        return write(
            tmp_path / f"a.{kind}", samples, {"ogg": "libopus"}.get(kind, kind)
        ).read_bytes()
    size = {"wav": 0xFFFFFFFF, "wav of length 0": 0}[kind]
    fields = (b"RIFF", size, b"WAVEfmt ", 16, 1, 1, RATE, 2 * RATE, 2, 16, b"data", size)
    return struct.pack("<4sI8sIHHIIHH4sI", *fields) + pcm(samples)


@pytest.mark.parametrize("kind", ["wav", "wav of length 0", "ogg", "mp3"])
def test_a_container_gives_a_whole_line_before_its_end(tmp_path, kind):
    os.mkfifo(fifo := tmp_path / "fifo")
    with start(*GO, "--live", fifo) as process:
        with fifo.open("wb", buffering=0) as writer:
            writer.write(streamed(kind, tmp_path))
            assert heard(read_until(process.stdout, "\n"), GARDEN_WORDS) == GARDEN_WORDS
        assert process.wait(60) == 0


def test_ctrl_c_flushes_the_last_words():
    last = np.flatnonzero(np.abs(SPEECH) > 0.02)[-1]
    with start(*GO, "--live", "--pcm", RATE, "-f", "jsonl", "-") as process:
        process.stdin.write(pcm(SPEECH[: last + RATE // 5]))
        early = read_until(process.stdout, "kitchen")
        process.send_signal(signal.SIGINT)
        found = events(early + process.stdout.read().decode())
        assert process.wait() == -signal.SIGINT
    assert (
        heard("".join(e["text"] for e in found if e["type"] == "text"), GARDEN_WORDS)
        == GARDEN_WORDS
    )
    assert [event["type"] for event in found if event["type"] != "partial"][-2:] == [
        "chunk_end",
        "end",
    ]


class Stalling(Audio):
    """Gives `before`, then nothing until it `goes_on`, and then `after`."""

    def __init__(self, before, after):
        self.parts = before, after
        self.has_stalled, self.goes_on = threading.Event(), threading.Event()

    def blocks(self, warn):
        yield self.parts[0]
        self.has_stalled.set()
        self.goes_on.wait()
        yield from np.array_split(self.parts[1], 20)


@pytest.fixture
def stalling(monkeypatch):
    """Makes such audio. The clock moves only when a step finds no audio, by half a second."""
    clock, made, take = SimpleNamespace(now=0.0), [], Inbox.take

    def take_or_tick(inbox):
        (audio,) = made
        assert audio.has_stalled.wait(60)
        if audio.goes_on.is_set():
            inbox.reading.result()
        arrival = take(inbox)
        if not len(arrival.samples):
            clock.now += 0.5
        return arrival

    def make(before, after):
        made.append(Stalling(before, after))
        return made[0]

    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(live, "_LOOK_SECONDS", 0.001)
    monkeypatch.setattr(Inbox, "take", take_or_tick)
    yield make
    made[0].goes_on.set()


def test_a_stalled_pipe_gets_its_last_words(transcriber, stalling):
    last = np.flatnonzero(np.abs(SPEECH) > 0.02)[-1]
    audio = stalling(SPEECH[: last + RATE // 10], after=LONG)
    found = transcriber.events(TranscriptionRequest(audio, live=True, language="en"))
    chunks = (event.text for event in found if event.type == "chunk_end")
    assert heard(next(chunks), GARDEN_WORDS) == GARDEN_WORDS
    audio.goes_on.set()
    assert heard("".join(chunks), HARBOUR_WORDS) == HARBOUR_WORDS


DICTATION = np.r_[silence(5), SPEECH, silence(0.5), SPEECH]


def test_quiet_after_speech_ends_a_dictation():
    with start(*GO, "--live", "--pcm", RATE, "--until-silence", 2, "-") as process:
        with suppress(BrokenPipeError):
            process.stdin.write(pcm(np.r_[DICTATION, silence(2), LONG]))
        assert process.wait(60) == 0
        text = process.stdout.read().decode()
    assert heard(text, GARDEN_WORDS + HARBOUR_WORDS) == GARDEN_WORDS * 2


def test_a_stall_after_speech_ends_a_dictation(transcriber, stalling):
    audio = stalling(np.r_[DICTATION, silence(0.1)], after=LONG)
    text = transcriber.transcribe(audio, live=True, language="en", until_silence=2).text
    assert heard(text, GARDEN_WORDS + HARBOUR_WORDS) == GARDEN_WORDS * 2


@pytest.mark.usefixtures("far_behind")
def test_falling_behind_is_said_once_and_drops_nothing(transcriber, monkeypatch):
    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: 0.0))
    recorder = Recorder()
    result = transcriber.transcribe(np.tile(LONG, 2), None, recorder, live=True, language="en")
    cues = srt.parse(result.format("srt"))
    assert heard(" ".join(cue.content for cue in cues), HARBOUR_WORDS) == HARBOUR_WORDS * 2
    assert ["larger steps" in each for each in recorder.of("warning")] == [True]


def test_silence_never_reaches_the_model_and_the_language_is_found(transcriber, monkeypatch):
    sounds, encode = [], WhisperModel.encode
    monkeypatch.setattr(
        WhisperModel, "encode", lambda self, *a: sounds.extend(a[0]) or encode(self, *a)
    )
    recorder = Recorder()
    transcriber.transcribe(
        np.concatenate([silence(600), SPEECH, silence(600)]), None, recorder, live=True
    )
    assert len(sounds) <= 4 and max(map(len, sounds)) < 14 * RATE
    assert recorder.of("language") == ["en"]
    assert recorder.of("chunk")[0].start == pytest.approx(600, abs=0.5)


@pytest.mark.usefixtures("far_behind")
def test_speech_that_a_forced_prefix_hides_is_not_lost(transcriber, monkeypatch):
    decode = WhisperModel.decode

    def stubborn(self, encoded, prompt, *rest, **options):
        (guess,) = decode(self, encoded, prompt, *rest, **options)
        prefix = prompt[prompt.index(self.tokenizer.token_to_id("<|notimestamps|>")) + 1 :]
        return [replace(guess, ids=prefix) if prefix else guess]

    monkeypatch.setattr(WhisperModel, "decode", stubborn)
    result = transcriber.transcribe(np.tile(LONG, 2), live=True)
    assert heard(result.text, HARBOUR_WORDS) == HARBOUR_WORDS * 2


@pytest.mark.usefixtures("far_behind")
def test_a_short_phrase_before_a_pause_is_not_lost_in_a_large_step(transcriber, monkeypatch):
    """Given several phrases at once, Whisper may leave out one that is too short to be missed."""
    thanks, encode = samples_of(THANKS), WhisperModel.encode

    def overlooking(self, sounds, *rest):
        (sound,) = sounds
        spans_the_pause = len(sound) > len(thanks) + 2 * RATE and np.sum(sound == 0) > RATE
        if spans_the_pause:
            sound = np.r_[0 * thanks, sound[len(thanks) :]]
        return encode(self, [sound], *rest)

    monkeypatch.setattr(WhisperModel, "encode", overlooking)
    result = transcriber.transcribe(np.r_[thanks, silence(1.5), SPEECH], live=True, language="en")
    assert heard(result.text, ["thank", *GARDEN_WORDS]) == ["thank", *GARDEN_WORDS]


def test_a_missing_sounddevice_gets_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    with pytest.raises(StreamersError, match="pip install sounddevice"):
        Microphone()


@pytest.fixture
def pulse(tmp_path_factory, monkeypatch):
    """A private PulseAudio server whose only source is what is played into it."""
    home = tmp_path_factory.mktemp("pa")
    modules = [
        "module-null-sink rate=44100",
        f"module-native-protocol-unix auth-anonymous=1 socket={home}/s",
    ]
    command = [
        program("pulseaudio"),
        "-n",
        "--exit-idle-time=-1",
        "--use-pid-file=no",
        *(f"--load={m}" for m in modules),
    ]
    env = os.environ | {"HOME": str(home), "XDG_RUNTIME_DIR": str(home)}
    with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as server:
        wait_for((home / "s").exists)
        monkeypatch.setenv("PULSE_SERVER", f"unix:{home}/s")
        yield
        server.terminate()


def is_recording():
    return b"Corked: no" in subprocess.check_output(["pactl", "list", "source-outputs"])


@pytest.mark.slow
def test_a_real_microphone(pulse, tmp_path):
    assert "pulse" in run("info").out
    assert "streamgen info" in refusal(*GO, "--mic-device", "no such thing")
    with start(*GO, "--mic-device", "pulse") as process:
        try:
            wait_for(is_recording)
            subprocess.run(
                ["paplay", write(tmp_path / "a.wav", np.r_[silence(3), SPEECH])], check=True
            )
            assert heard(read_until(process.stdout, "\n"), GARDEN_WORDS) == GARDEN_WORDS
        finally:
            process.send_signal(signal.SIGINT)


@pytest.fixture
def microphone(monkeypatch):
    """One whose `record` stands for PortAudio, which calls back with each 50 ms."""
    sounddevice = mock.Mock()
    device = {"index": 0, "default_samplerate": 44_100, "max_input_channels": 2}
    sounddevice.query_devices.return_value = device
    monkeypatch.setitem(sys.modules, "sounddevice", sounddevice)
    microphone = Microphone()
    callback = sounddevice.InputStream.call_args.kwargs["callback"]

    def record(count):
        for _ in range(count):
            block = np.zeros((2205, 2), np.float32)
            callback(block, len(block), None, SimpleNamespace(input_overflow=False))

    warnings = []
    blocks = microphone.blocks(warnings.append)
    return SimpleNamespace(record=record, blocks=blocks, warnings=warnings)


def test_a_silent_microphone_is_warned_of_once(microphone):
    microphone.record(300)
    list(islice(microphone.blocks, 90))
    assert microphone.warnings == []
    list(islice(microphone.blocks, 210))
    assert ["silent" in each for each in microphone.warnings] == [True]


def test_a_microphone_that_is_not_read_drops_audio_aloud_and_keeps_its_clock(
    microphone, monkeypatch
):
    monkeypatch.setattr("streamers.backends.speech.audio.microphone._MAX_WAITING_BLOCKS", 2)
    microphone.record(22)
    blocks = list(islice(microphone.blocks, 2))
    assert microphone.warnings == []
    microphone.record(1)
    blocks += islice(microphone.blocks, 2)  # silence for what was dropped, and the last block
    assert sum(map(len, blocks)) / RATE == pytest.approx(23 * 0.05, abs=0.005)
    assert "dropped" in microphone.warnings[0]


@pytest.mark.usefixtures("far_behind")
def test_unsure_words_of_a_large_step_are_searched_again(transcriber, monkeypatch):
    decode = WhisperModel.decode

    def mishearing(self, encoded, prompt, beam, *rest, **options):
        (guess,) = decode(self, encoded, prompt, beam, *rest, **options)
        if beam < 5:
            guess = replace(guess, ids=guess.ids[::-1], scores=Scores(avg_logprob=-0.5))
        return [guess]

    monkeypatch.setattr(WhisperModel, "decode", mishearing)
    result = transcriber.transcribe(SPEECH, live=True, language="en")
    assert heard(result.text, GARDEN_WORDS) == GARDEN_WORDS
