from itertools import groupby

import numpy as np
import pytest
import srt
from support.running import GARDEN, HARBOUR, MARKET, events, refusal, run
from support.sound import (
    GARDEN_WORDS,
    HARBOUR_WORDS,
    MARKET_WORDS,
    RATE,
    heard,
    samples_of,
    silence,
    write,
)

from streamers import TranscriptionRequest, Word
from streamers.backends.models import speaker_model
from streamers.backends.models.voice_fallback import MISSING_VOICE_MODEL
from streamers.backends.speech.recognizer import Recognition
from streamers.backends.speech.speakers.models import SpeakerModels
from streamers.backends.speech.speakers.timeline import Stretch, Timeline
from streamers.backends.speech.speakers.tracker import VoiceTracker
from streamers.backends.whisper import Transcriber
from streamers.backends.whisper.engine import Shape
from streamers.backends.whisper.recognizer import WhisperRecognizer

pytestmark = pytest.mark.usefixtures("remembered")
HER, HIM, HER_AGAIN = map(samples_of, (HARBOUR, MARKET, GARDEN))
TALK = np.concatenate([HIM, HER, HIM, HER_AGAIN])
WORDS = [*HARBOUR_WORDS, *MARKET_WORDS, *GARDEN_WORDS]
TURNS = [MARKET_WORDS, HARBOUR_WORDS, MARKET_WORDS, GARDEN_WORDS]
GO = ("transcribe", "-m", "tiny", "-l", "en")


def turns(result):
    return [
        (speaker, heard("".join(chunk.text for chunk in chunks), WORDS))
        for speaker, chunks in groupby(result.chunks, lambda chunk: chunk.speaker)
    ]


@pytest.mark.parametrize("options", [{}, {"live": True}, {"speaker_count": 2}])
def test_two_voices_are_numbered_as_they_come(transcriber, options):
    result = transcriber.transcribe(TALK, speakers=True, word_timestamps=True, **options)
    assert turns(result) == list(zip(["Speaker 1", "Speaker 2"] * 2, TURNS, strict=True))
    assert all(word.speaker == chunk.speaker for chunk in result.chunks for word in chunk.words)


def test_one_voice_or_a_count_of_one_gives_one_speaker(transcriber):
    alone = transcriber.transcribe(np.concatenate([HER, HER_AGAIN, HER]), speakers=True)
    told = transcriber.transcribe(TALK, speaker_count=1)
    assert {chunk.speaker for chunk in alone.chunks + told.chunks} == {"Speaker 1"}


@pytest.mark.parametrize(("count", "warns"), [(1, False), ((1, 3), False), (9, True)])
def test_a_count_that_is_not_reached_is_said(transcriber, count, warns):
    request = TranscriptionRequest(HER_AGAIN, speaker_count=count, language="en")
    said = [event.message for event in transcriber.events(request) if event.type == "warning"]
    too_few = ["only 1 of the 9 speakers asked for could be told apart"] if warns else []
    assert said == [MISSING_VOICE_MODEL, *too_few]


def test_free_memory_and_workers_change_no_speakers_batches(whisper_folder, monkeypatch):
    settled, settle = [], VoiceTracker.settle
    monkeypatch.setattr(VoiceTracker, "settle", lambda *a: settled.append(a[1]) or settle(*a))
    monkeypatch.setattr(WhisperRecognizer, "recognize", lambda *_: Recognition([]))

    def decisions(batch_size, workers):
        monkeypatch.setattr(Shape, "windows_at_once", lambda *_: batch_size)
        settled.clear()
        audio = np.tile(np.r_[HER_AGAIN, silence(5)], 5)
        Transcriber(whisper_folder, workers=workers).transcribe(audio, speakers=True)
        return list(settled)

    assert decisions(batch_size=1, workers=1) == decisions(batch_size=8, workers=3) != []


def test_a_voice_is_known_again_much_later_and_memory_is_level():
    tracker, audio = (
        SpeakerModels(speaker_model(), None).tracker(),
        [HIM, *[HER] * 5, silence(900), HIM],
    )
    for part in audio:
        for at in range(0, len(part), 8 * RATE):
            tracker.feed(part[at : at + 8 * RATE])
            assert len(tracker._features) < 15_000 and len(tracker._spans) < 60
    tracker.settle(end := sum(map(len, audio)) / RATE)
    words = [Word("a.", at, at + 2, 1) for at in (2, 40, end - 6)]
    assert tracker.timeline.speakers_of(words) == [0, 1, 0]


def test_a_speaker_changes_between_sentences_unless_clearly_heard():
    texts = ["Come", "in.", "Thank", "you."]
    words = [Word(text, at / 3, (at + 1) / 3, 1) for at, text in enumerate(texts)]
    early = Timeline([Stretch(0, 0, np.ones(27)), Stretch(1, 27, np.ones(53))])  # within "in."
    assert early.speakers_of(words) == [0, 0, 1, 1]


def test_the_command_writes_a_paragraph_a_turn_and_leads_cues(tmp_path, whisper_folder):
    audio = write(tmp_path / "talk.wav", TALK)
    run(*GO, "--speaker-names", "Host", "-f", "text,srt,jsonl", "--beside", audio)
    text, labels = (tmp_path / "talk.txt").read_text(), ["Host", "Speaker 2"] * 2
    assert [(each.partition(": ")[0], heard(each, WORDS)) for each in text.split("\n\n")] == list(
        zip(labels, TURNS, strict=True)
    )
    cues = [cue.content.partition(":")[0] for cue in srt.parse((tmp_path / "talk.srt").read_text())]
    chunks = events((tmp_path / "talk.jsonl").read_text(), "chunk_end")
    for found in (cues, [chunk["speaker"] for chunk in chunks]):
        assert [label for label, _ in groupby(found)] == labels
    assert "speaker" not in run(*GO, "-f", "jsonl", "--word-timestamps", GARDEN).out


def stereo(left, right, bleed):
    """Each microphone also hears the other voice, softer and 3 ms later."""
    size = max(len(left), len(right))
    left, right = (np.pad(each, (0, size - len(each))) for each in (left, right))
    return np.stack([left + bleed * np.roll(right, 48), right + bleed * np.roll(left, 48)], axis=1)


@pytest.mark.parametrize(("bleed", "live"), [(0, False), (0.3, False), (0.3, True)])
def test_channels_are_merged_in_order_and_bleed_is_not_written_twice(transcriber, bleed, live):
    audio = stereo(np.r_[HER, 0 * HIM, HER_AGAIN], np.r_[0 * HER, HIM], bleed)
    assert turns(transcriber.transcribe(audio, channels=True, language="en", live=live)) == [
        ("Speaker 1", HARBOUR_WORDS),
        ("Speaker 2", MARKET_WORDS),
        ("Speaker 1", GARDEN_WORDS),
    ]


def test_two_who_talk_at_once_are_both_written(tmp_path, whisper_folder):
    audio = write(tmp_path / "call.wav", stereo(HER, HIM / 2, 0.03).T, layout="stereo")
    chunks = events(run(*GO, "--channels", "-f", "jsonl", audio).out, "chunk_end")
    for speaker, words in (("Speaker 1", HARBOUR_WORDS), ("Speaker 2", MARKET_WORDS)):
        assert heard("".join(c["text"] for c in chunks if c["speaker"] == speaker), WORDS) == words
    assert [c["start"] for c in chunks] == sorted(c["start"] for c in chunks)
    assert "--speakers" in refusal(*GO, "--channels", GARDEN)
