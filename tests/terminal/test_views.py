"""What the panels say."""

import pytest

from streamers import TranscriptionRequest
from streamers.events import ChunkEnd, Progress, Text
from streamgen.terminal.answers import AnswerPanel
from streamgen.terminal.panel import View
from streamgen.transcribe.panel import TranscriptionPanel


@pytest.fixture
def after(monkeypatch):
    """Gives an event to a panel at a set time, and returns the words after its bar."""

    def give(panel, seconds, event):
        monkeypatch.setattr(View, "seconds", seconds)
        panel(event)
        return panel.status().bar.after

    return give


def test_the_time_left_to_read_a_prompt_leaves_out_what_was_cached(after):
    panel = AnswerPanel()
    assert after(panel, 5, Progress(1000, 2000)) == "1,000 of 2,000"
    assert after(panel, 13, Progress(1125, 2000)) == "1,125 of 2,000 · 00:56 left"
    assert after(panel, 19, Progress(1125, 2000)).endswith("00:50 left")
    assert after(panel, 20, Progress(0, 2000, index=1)) == "0 of 2,000"  # the next piece


def test_the_time_left_allows_for_later_tokens_costing_more(after):
    panel = AnswerPanel()
    for batch in range(5):
        shown = after(panel, batch + batch**2, Progress(256 * batch, 2560))
    assert shown.endswith("01:30 left")  # of 110 s. The average pace would give 30 s.


@pytest.mark.parametrize(
    ("end", "duration", "shown"),
    [
        (None, 600, "of 10:00 · 01:30 left"),
        (120, 600, "of 02:00 · 00:10 left"),
        (120, None, "of 02:00 · 00:10 left"),
        (900, 600, "of 10:00 · 01:30 left"),
    ],
)
def test_the_time_left_to_transcribe_runs_to_the_end_that_was_asked_for(
    after, end, duration, shown
):
    panel = TranscriptionPanel(TranscriptionRequest("talk.mp3", end=end), 1)
    assert after(panel, 10, Progress(60, duration)) == shown


def test_a_transcription_counts_words_speech_and_speakers():
    panel = TranscriptionPanel(TranscriptionRequest("talk.mp3"), 1)
    for event in (
        *(Text(text) for text in (" It", "'s a", ' "well', '-known" - ', "tale.")),
        ChunkEnd(0, 40, "", speaker="A"),
        Text("Yes 東京。"),
        ChunkEnd(100, 125, "", speaker="B"),
    ):
        panel(event)
    assert panel.status().summary() == "00:00 heard · 7 words · 01:05 of speech · 2 speakers"
