"""The default model, with a script for Parakeet, and `tiny` in the place of `small`."""

import gc
import weakref
from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest
from support.running import GARDEN, GERMAN, HARBOUR, MARKET, ROOT, THANKS
from support.sound import RATE, samples_of, silence, write

from streamers import Scores, StreamersError, Transcriber, TranscriptionRequest, Word
from streamers.backends.models import speech_default
from streamers.backends.models.speech_default import choose_speech_model, models_of_auto
from streamers.backends.speech.recognizer import Recognition, Recognizer, SpeechModel
from streamers.backends.speech.words import TimedWord, segments_of
from streamers.backends.speech_loader import SpeechLoader
from streamgen.transcribe.panel import TranscriptionPanel

ENGLISH, ITS_END, FOREIGN = map(samples_of, (MARKET, GARDEN, GERMAN))


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("STREAMGEN_MEMORY_MB", "8000")


def chosen(device="auto", compute_type=None, **options):
    return choose_speech_model(device, compute_type, TranscriptionRequest("a.wav", **options))


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ({}, "auto"),
        ({"language": "German,en", "speakers": True, "device": "cpu"}, "auto"),
        ({"task": "translate"}, "small"),
        ({"initial_prompt": "Ann"}, "small"),
        ({"beam_size": 5}, "small"),
        ({"compute_type": "int8"}, "small"),
        ({"language": "de,ja"}, "small"),
        ({"device": "cuda"}, "small"),
        ({"device": "metal", "live": True}, "small"),
        ({"live": True}, "auto"),
        ({"live": True, "language": "ja"}, "base"),
    ],
)
def test_what_parakeet_cannot_do_goes_to_whisper(options, model):
    assert chosen(**options) == model


def test_so_does_all_work_with_little_memory_or_a_gpu(monkeypatch):
    assert models_of_auto() == ["tiny", "base", "small", "parakeet"]
    monkeypatch.setenv("STREAMGEN_MEMORY_MB", "1000")
    assert (chosen(), models_of_auto()) == ("small", ["base", "small"])
    monkeypatch.setenv("STREAMGEN_MEMORY_MB", "8000")
    monkeypatch.setattr(speech_default, "may_have_nvidia_gpu", lambda: True)
    assert (chosen(), chosen("cpu"), models_of_auto()) == ("small", "auto", ["small"])


class Script(Recognizer):
    """Says a word twice a second, in ids that mean nothing to Whisper."""

    probability = 1.0

    def recognize(self, windows, is_first, language):
        (window,) = windows
        starts = np.arange(window.offset, window.end - 0.5, 0.5).round(2).tolist()
        words = [TimedWord([7], Word(" żółw", at, at + 0.4, self.probability)) for at in starts]
        return Recognition(segments_of(window, words, Scores(), None))


@pytest.fixture
def auto(transcriber, monkeypatch):
    """Its Parakeet knows only English. `loads` has the names of the models that it asked for."""
    script, loads = Script(), []
    whisper = transcriber._loader.model(transcriber._model)
    parakeet = SpeechModel(lambda request, name: script, None, "cpu", 1, 1, "a script")

    def load(loader, name):
        loads.append(name)
        if name == "base":
            raise StreamersError("base is not stored here.\nFetch it.")
        return parakeet if name == "parakeet" else whisper

    monkeypatch.setattr(SpeechLoader, "_load", load)
    monkeypatch.setattr(SpeechLoader, "_listener", whisper.new_recognizer.args[0])
    monkeypatch.setattr(speech_default, "PARAKEET_LANGUAGES", "en")
    return SimpleNamespace(transcriber=Transcriber(offline=True), script=script, loads=loads)


def events_of(auto, audio, **options):
    return list(auto.transcriber.events(TranscriptionRequest(audio, **options)))


def turns(events):
    chunks = [(event.model, event.language) for event in events if event.type == "chunk_end"]
    return [turn for turn, _ in groupby(chunks)]


def start_of(events):
    return next((event.model, event.language) for event in events if event.type == "start")


@pytest.mark.parametrize(
    ("audio", "options", "turn"),
    [
        (GARDEN, {}, ("parakeet", "en")),
        (GERMAN, {}, ("small", "de")),
        (GERMAN, {"language": "en"}, ("parakeet", "en")),
    ],
)
def test_one_language_needs_one_model(auto, audio, options, turn):
    events = events_of(auto, audio, **options)
    assert (start_of(events), turns(events), auto.loads) == (turn, [turn], [turn[0]])


def test_each_request_of_the_library_is_judged_by_itself(auto):
    assert start_of(events_of(auto, THANKS, beam_size=1)) == ("small", "en")
    assert start_of(events_of(auto, THANKS)) == ("parakeet", "en")


def test_a_change_of_language_changes_the_model_but_not_the_vocabulary(auto):
    events = events_of(auto, np.r_[ITS_END, silence(1), FOREIGN, silence(1), ENGLISH])
    assert turns(events) == [("parakeet", "en"), ("small", "de"), ("parakeet", "en")]
    text = "".join(event.text for event in events if event.type == "text")
    ids = [each for event in events for each in getattr(event, "tokens", ())]
    tokenizer = auto.transcriber.tokenizer
    end_of_text = tokenizer.token_to_id("<|endoftext|>")
    assert tokenizer.decode([each for each in ids if each < end_of_text]) == text
    assert "żółw" in text and "Berlin" in text

    panel = TranscriptionPanel(TranscriptionRequest("talk.wav"), 1)
    titles = [panel(event) or panel.title for event in events]
    shown = [title.partition(" · ")[2] for title, _ in groupby(titles) if " · " in title]
    assert shown == ["parakeet on cpu", "small on cpu", "parakeet on cpu"]


def test_live_audio_changes_model_too_and_goes_on_without_one_that_is_missing(auto):
    events = events_of(auto, np.r_[FOREIGN, silence(1), ITS_END, silence(1)], live=True)
    assert start_of(events) == ("tiny", "de")
    assert turns(events) == [("tiny", "de"), ("parakeet", "en")]
    warnings = [event.message for event in events if event.type == "warning"]
    assert "using tiny, since base is not stored here." in warnings


def test_live_speech_that_parakeet_is_unsure_of_is_heard_again_for_its_language(auto):
    auto.script.probability = 0.3
    events = events_of(auto, np.r_[ITS_END, silence(1), FOREIGN[: 5 * RATE]], live=True)
    assert turns(events) == [("parakeet", "en"), ("tiny", "de")]


def test_unsure_words_go_to_whisper_only_if_they_may_be_foreign(auto, monkeypatch):
    auto.script.probability = 0.3
    assert turns(events_of(auto, GARDEN)) == [("parakeet", "en")]
    # The listener is unsure which language this is, so Parakeet is tried first.
    monkeypatch.setattr("streamers.backends.auto._FOREIGN_UNHEARD", 0)
    events = events_of(auto, ROOT / "tests/data/turkish.ogg", end=6)
    assert [model for model, _ in turns(events)] == ["small"]
    assert start_of(events) == turns(events)[0]


def test_closing_frees_the_models_at_once(auto):
    events_of(auto, THANKS)
    loader = weakref.ref(auto.transcriber._loader)
    gc.disable()
    try:
        auto.transcriber.close()
        assert loader() is None
    finally:
        gc.enable()


@pytest.mark.usefixtures("remembered")
def test_a_job_that_whisper_began_is_not_started_again(
    auto, transcriber, whisper_folder, tmp_path, monkeypatch
):
    def stop_early(model):
        events = model.events(TranscriptionRequest(talk, resume=True, language="en"))
        next(event for event in events if event.type == "chunk_end")
        events.close()

    monkeypatch.setenv("STREAMGEN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("streamers.backends.auto.stored_speech_model", lambda _: whisper_folder)
    talk = write(tmp_path / "talk.wav", np.r_[samples_of(HARBOUR), ENGLISH, ITS_END])
    stop_early(transcriber)
    for _ in range(2):
        with pytest.raises(StreamersError, match=r"stopped at 00:0.*\nGo on with -m small, or"):
            auto.transcriber.transcribe(talk, resume=True, language="en")
    assert auto.loads == []

    whole = auto.transcriber.transcribe(talk, resume=False, language="en")
    assert list(tmp_path.glob("progress/v1/*")) == []
    stop_early(auto.transcriber)
    resumed = events_of(auto, talk, resume=True, language="en")
    assert "going on from" in next(event.message for event in resumed if event.type == "warning")
    assert tuple(event.chunk for event in resumed if event.type == "chunk_end") == whole.chunks
    assert turns(resumed) == [("parakeet", "en")]


def test_offline_the_error_names_what_is_stored(whisper_folder, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(whisper_folder / "none"))
    with pytest.raises(StreamersError, match=r"parakeet is not stored.*\n.*-m tiny"):
        Transcriber(offline=True).transcribe(THANKS)
