import errno
import io
import subprocess
import sys
import threading
from dataclasses import replace
from itertools import pairwise

import ctranslate2
import numpy as np
import pytest
from support.running import GARDEN, HARBOUR, MARKET, THANKS
from support.sound import (
    GARDEN_WORDS,
    HARBOUR_WORDS,
    MARKET_WORDS,
    RATE,
    heard,
    noise,
    pcm,
    samples_of,
    silence,
)
from support.toys import Recorder

from streamers import (
    Scores,
    StreamersError,
    TextIteratorStreamer,
    TranscriptionRequest,
    WhisperTextStreamer,
)
from streamers.backends.speech.audio.samples import Audio
from streamers.backends.speech.audio.voice import VoiceDetector
from streamers.backends.speech.audio.windows import WindowCutter
from streamers.backends.whisper import Transcriber, devices, search
from streamers.backends.whisper.engine import Guess
from streamers.backends.whisper.model import WhisperModel

pytestmark = pytest.mark.usefixtures("remembered")
SPEECH, LONG = samples_of(GARDEN), samples_of(HARBOUR)


def listen(transcriber, *parts, **options):
    recorder = Recorder()
    result = transcriber.transcribe(np.concatenate(parts), listener=recorder, **options)
    return result, recorder


def test_a_long_recording_has_every_word_once_and_in_order(transcriber):
    result, recorder = listen(transcriber, *[LONG, SPEECH] * 3, word_timestamps=True)
    assert heard(result.text, HARBOUR_WORDS + GARDEN_WORDS) == (HARBOUR_WORDS + GARDEN_WORDS) * 3
    chunks = recorder.of("chunk")
    assert (
        result.text
        == "".join(c.text for c in chunks)
        == "".join(w.word for c in chunks for w in c.words)
    )
    times = [time for chunk in chunks for time in (chunk.start, chunk.end)]
    assert times == sorted(times) and times[-1] == pytest.approx(result.duration, abs=1.5)
    assert (recorder.of("language"), recorder.of("warning")) == (["en"], [])
    assert recorder.of("progress")[-1] == pytest.approx(result.duration, abs=0.1)
    assert sum(recorder.of("generated_tokens")) == len(result.tokens)


@pytest.mark.parametrize("audio", [silence(30), noise(30), silence(0), silence(0.01)])
@pytest.mark.parametrize("live", [False, True])
def test_silence_and_noise_give_no_text(transcriber, audio, live):
    result = transcriber.transcribe(audio, live=live)
    assert (result.text, result.language) == ("", None)


def test_a_spoken_thank_you_survives(transcriber):
    result, _ = listen(transcriber, silence(9), samples_of(THANKS), silence(9), language="English")
    assert heard(result.text, ["thank", "you"]) == ["thank", "you"]


@pytest.mark.parametrize("between", [silence(30), noise(60), silence(3)])
def test_speech_after_a_gap_is_there_and_on_time(transcriber, between):
    result, recorder = listen(transcriber, SPEECH, between, SPEECH, word_timestamps=True)
    assert heard(result.text, GARDEN_WORDS) == GARDEN_WORDS * 2
    first, second = recorder.of("chunk")
    assert first.end <= len(SPEECH) / RATE + 0.5
    assert second.start == pytest.approx((len(SPEECH) + len(between)) / RATE, abs=0.5)


def test_without_voice_detection_and_with_a_beam(transcriber):
    result, _ = listen(transcriber, SPEECH, silence(40), vad=False, beam_size=3)
    assert heard(result.text, [*GARDEN_WORDS, "you"]) == GARDEN_WORDS


def test_the_initial_prompt_holds_for_every_window(transcriber, monkeypatch):
    prompts, decode = [], WhisperModel.decode
    monkeypatch.setattr(
        WhisperModel,
        "decode",
        lambda self, *a, **k: prompts.append(a[1:3]) or decode(self, *a, **k),
    )
    listen(transcriber, SPEECH, silence(9), SPEECH, language="en", initial_prompt="Zebedee")
    assert [beam for _, beam in prompts].count(2) == 2  # any others are second tries
    assert all("Zebedee" in transcriber.tokenizer.decode(prompt) for prompt, _ in prompts)


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("tokens", [200, 201])
def test_an_initial_prompt_that_is_cut_is_warned_of(transcriber, tokens, live):
    result, recorder = listen(
        transcriber, silence(1), language="en", initial_prompt="and " * tokens, live=live
    )
    warning = (
        "the initial prompt has 201 tokens, and only its last 200 are used. "
        "Shorten it, or put what matters last"
    )
    assert recorder.of("warning") == ([warning] if tokens == 201 else [])
    assert result.input_tokens == 200 + 5


def spoil_first_guess(monkeypatch, spoil):
    decode, calls = WhisperModel.decode, []

    def scripted(self, *arguments, **options):
        guesses = decode(self, *arguments, **options)
        calls.append(1)
        return [spoil(guesses[0]), *guesses[1:]] if len(calls) == 1 else guesses

    monkeypatch.setattr(WhisperModel, "decode", scripted)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda guess: replace(guess, ids=guess.ids[: len(guess.ids) // 2]),
        lambda guess: replace(guess, ids=guess.ids[:11] + guess.ids[25:]),
        lambda guess: replace(guess, ids=guess.ids[25:]),
        lambda guess: replace(guess, ids=[]),
        lambda guess: Guess(guess.ids[:4] * 30, Scores(compression_ratio=9)),
        lambda guess: Guess(guess.ids[::-1], Scores(avg_logprob=-2)),
    ],
    ids=["stops early", "skips", "starts late", "says nothing", "loops", "is unsure"],
)
def test_a_bad_guess_is_decoded_again(transcriber, monkeypatch, spoil):
    spoil_first_guess(monkeypatch, spoil)
    assert heard(transcriber.transcribe(LONG).text, HARBOUR_WORDS) == HARBOUR_WORDS


def test_a_script_too_dense_for_the_token_limit_loses_nothing(transcriber, monkeypatch):
    monkeypatch.setattr(search, "MAX_TOKENS", 30)
    assert heard(transcriber.transcribe(LONG).text, HARBOUR_WORDS) == HARBOUR_WORDS


def test_what_cannot_be_recovered_is_announced(transcriber, monkeypatch):
    monkeypatch.setattr(
        WhisperModel, "decode", lambda self, encoded, *a, **k: [Guess([], Scores())] * len(encoded)
    )
    _, recorder = listen(transcriber, SPEECH)
    assert "not in the transcript" in recorder.of("warning")[0]


def test_windows_fit_and_cover_all_the_speech():
    audio = np.concatenate([LONG] * 6)
    cutter, blocks = WindowCutter(VoiceDetector()), np.array_split(audio, 77)
    windows = [each for block in blocks for each in cutter.feed(block, block is blocks[-1])]
    assert max(window.seconds for window in windows) <= 30 and windows[0].seconds <= 12
    for before, after in pairwise(windows):
        between = audio[(before.first + len(before)) * 512 : after.first * 512]
        assert after.first >= before.first + len(before)
        assert np.abs(between).max(initial=0) < 0.05


def test_an_endless_recording_is_read_only_a_little_ahead(transcriber):
    class Endless(Audio):
        count, closed = 0, threading.Event()

        def blocks(self, warn):
            while True:
                self.count += 1
                yield LONG

        def close(self):
            self.closed.set()

    audio, texts = Endless(), []
    streamer = WhisperTextStreamer(
        transcriber.tokenizer, True, stop="island", callback_function=texts.append
    )
    assert transcriber.transcribe(audio, streamer).text == "".join(texts)
    assert audio.closed.wait(60) and audio.count < 200
    assert "lighthouse" in "".join(texts).lower()


def test_a_program_that_stops_early_exits_cleanly(whisper_folder):
    code = f"""
import numpy, streamers
from streamers.backends.whisper import Transcriber
from streamers.backends.speech.audio import recording
speech = numpy.concatenate(list(recording.Recording({str(HARBOUR)!r}).blocks(print)))
transcriber = Transcriber("tiny")
streamer = streamers.WhisperTextStreamer(transcriber.tokenizer, True, stop="island")
transcriber.transcribe(numpy.tile(speech, 3), streamer)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr, "lighthouse" in done.stdout) == (0, "", True)


def test_a_gpu_without_its_libraries(whisper_folder, monkeypatch, caplog):
    load = WhisperModel._load_on

    def failing(self, folder, device, *rest):
        if device == "cuda":
            raise RuntimeError("Library libcublas.so.12 is not found or cannot be loaded")
        load(self, folder, device, *rest)

    monkeypatch.setattr(ctranslate2, "get_cuda_device_count", lambda: 1)
    monkeypatch.setattr(devices, "gpus", lambda: ["cuda"])
    monkeypatch.setattr(WhisperModel, "_load_on", failing)
    assert Transcriber(whisper_folder).device == "cpu"
    assert "not using cuda" in caplog.text
    with pytest.raises(StreamersError, match="pip install nvidia-cublas-cu12"):
        Transcriber(whisper_folder, device="cuda")


@pytest.mark.parametrize("live", [False, True])
def test_a_read_error_comes_after_the_audio_before_it(transcriber, live):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if data := super().read(size):
                return data
            raise OSError(errno.EIO, "Input/output error")

    audio = Failing(pcm(np.concatenate([LONG, SPEECH])))
    found = list(transcriber.events(TranscriptionRequest(audio, pcm_rate=RATE, live=live)))
    text = "".join(event.text for event in found if event.type == "text")
    assert heard(text, HARBOUR_WORDS + GARDEN_WORDS) == HARBOUR_WORDS + GARDEN_WORDS
    assert "Input/output error" in found[-2].message and found[-1].finish_reason == "error"


def test_a_plain_streamer_gets_no_timestamps(transcriber):
    streamer = TextIteratorStreamer(transcriber.tokenizer, skip_special_tokens=True)
    assert transcriber.transcribe(SPEECH, streamer).text == "".join(streamer)


def test_rumble_is_not_the_end_of_speech(transcriber):
    spectrum = np.fft.rfft(noise(len(LONG) / RATE + 1)[: len(LONG)])
    rumble = np.fft.irfft(spectrum / (1 + (np.fft.rfftfreq(len(LONG), 1 / RATE) / 50) ** 4))
    result, _ = listen(transcriber, LONG[: len(rumble)] / 10 + rumble * 0.8 / rumble.max())
    assert heard(result.text, HARBOUR_WORDS) == HARBOUR_WORDS


def test_a_quiet_speaker_between_loud_ones_is_written_and_on_time(transcriber):
    result, _ = listen(transcriber, SPEECH, (quiet := samples_of(MARKET) / 100), SPEECH)
    assert heard(result.text, GARDEN_WORDS + MARKET_WORDS) == [
        *GARDEN_WORDS,
        *MARKET_WORDS,
        *GARDEN_WORDS,
    ]
    assert result.chunks[-1].start == pytest.approx((len(SPEECH) + len(quiet)) / RATE, abs=0.5)


def test_a_sentence_that_is_really_repeated_is_kept(transcriber):
    assert heard(listen(transcriber, *[SPEECH] * 4)[0].text, GARDEN_WORDS) == GARDEN_WORDS * 4


def test_a_clip_gets_a_short_context_and_the_full_one_if_that_loops(whisper_folder, monkeypatch):
    transcriber = Transcriber(whisper_folder, compute_type="int8")  # on CTranslate2
    seconds, encode = [], WhisperModel.encode

    def noted(self, sounds, length=30):
        seconds.append(length)
        return encode(self, sounds, length)

    monkeypatch.setattr(WhisperModel, "encode", noted)
    clean = transcriber.transcribe(SPEECH).text
    spoil_first_guess(monkeypatch, lambda g: Guess(g.ids[:4] * 30, Scores(compression_ratio=9)))
    assert heard(transcriber.transcribe(SPEECH).text + clean, GARDEN_WORDS) == GARDEN_WORDS * 2
    assert seconds == [15, 15, 30]


@pytest.mark.parametrize("live", [False, True])
def test_a_sentence_that_only_whisper_repeats_is_written_once(transcriber, monkeypatch, live):
    align, decode = WhisperModel.align, WhisperModel.decode

    def twice(self, *arguments, **options):
        return [replace(each, ids=each.ids * 2) for each in decode(self, *arguments, **options)]

    def crowded(self, encoded, prompt, guess, seconds):
        once = replace(guess, ids=guess.ids[: len(guess.ids) // 2])
        times, probabilities = align(self, encoded, prompt, once, seconds)
        return times + times[-1:] * len(probabilities), probabilities * 2

    monkeypatch.setattr(WhisperModel, "decode", twice)
    monkeypatch.setattr(WhisperModel, "align", crowded)
    assert heard(transcriber.transcribe(SPEECH, live=live).text, GARDEN_WORDS) == GARDEN_WORDS
