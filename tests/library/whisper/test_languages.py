from itertools import groupby

import numpy as np
import pytest
from support.running import GARDEN, GERMAN, HARBOUR, MARKET, events
from support.sound import GARDEN_WORDS, HARBOUR_WORDS, heard, samples_of, silence

from streamers.backends.speech.audio.voice import FRAME, VoiceDetector
from streamers.backends.speech.audio.windows import WindowCutter
from streamers.backends.whisper.model import WhisperModel

pytestmark = pytest.mark.usefixtures("remembered")
MIXED = np.concatenate(list(map(samples_of, (HARBOUR, GERMAN, GARDEN))))


def passages(result):
    return [
        (language, "".join(chunk.text for chunk in chunks))
        for language, chunks in groupby(result.chunks, lambda chunk: chunk.language)
    ]


@pytest.mark.parametrize("language", [None, "de,en"])
def test_each_passage_is_written_in_its_own_language(transcriber, language):
    (one, first), (two, second), (three, third) = passages(
        transcriber.transcribe(MIXED, language=language)
    )
    assert (one, two, three) == ("en", "de", "en")
    assert heard(first + third, HARBOUR_WORDS + GARDEN_WORDS) == HARBOUR_WORDS + GARDEN_WORDS
    assert {"haben", "nicht", "schule"} <= {*second.lower().split()}


def test_a_choice_limits_the_languages(transcriber):
    for language in ("en", "en,fr"):
        found = passages(transcriber.transcribe(MIXED, language=language))
        assert {code for code, _ in found} <= {*language.split(",")}


def test_one_language_never_flips_and_nothing_is_encoded_twice(transcriber, monkeypatch):
    audio = np.tile(np.r_[samples_of(HARBOUR), samples_of(MARKET)], 2)
    encode, counts = WhisperModel.encode, []
    monkeypatch.setattr(WhisperModel, "encode", lambda s, *a: counts.extend(a[0]) or encode(s, *a))
    transcriber.transcribe(audio, language="en")
    fixed = len(counts)
    assert [code for code, _ in passages(transcriber.transcribe(audio))] == ["en"]
    assert len(counts) == 2 * fixed


def test_a_mistaken_glance_costs_no_second_encoding(transcriber, monkeypatch):
    audio = np.tile(np.r_[samples_of(HARBOUR), samples_of(MARKET)], 2)
    encode, languages, encoded = WhisperModel.encode, WhisperModel.languages, []

    def counted(self, sounds, *rest):
        encoded.extend(sounds)
        return encode(self, sounds, *rest)

    def mistaken(self, excerpts):
        found = languages(self, excerpts)
        if len(excerpts) > 1:  # a glance at each passage of a window
            found[-1] = {"hu": 1.0}
        return found

    monkeypatch.setattr(WhisperModel, "encode", counted)
    monkeypatch.setattr(WhisperModel, "languages", mistaken)
    assert [code for code, _ in passages(transcriber.transcribe(audio))] == ["en"]
    assert len(encoded) == len(list(WindowCutter(VoiceDetector()).feed(audio, last=True)))
    assert sum(map(len, encoded)) <= len(audio) + FRAME


def test_events_say_the_language(transcriber):
    lines = transcriber.transcribe(MIXED).format("jsonl")
    found = [event["language"] for event in events(lines, "start", "chunk_end")]
    assert [code for code, _ in groupby(found)] == ["en", "de", "en"]


def test_a_passage_that_a_glance_does_not_tell_is_heard_alone_at_a_change(transcriber):
    audio = np.r_[samples_of(MARKET), silence(1.2), samples_of(GERMAN)]
    (_, english), (_, german) = passages(transcriber.transcribe(audio))
    assert english.endswith("evening.") and "Berlin" in german
