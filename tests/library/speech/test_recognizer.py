"""A recognizer that only turns windows into timed words gets every other feature for nothing."""

from itertools import groupby

import numpy as np
import pytest
from support.running import GARDEN, HARBOUR, MARKET
from support.sound import RATE, samples_of, write
from tokenizers import Tokenizer

from streamers import Scores, TranscriptionRequest
from streamers.backends.speech.recognizer import Recognition, Recognizer, SpeechModel
from streamers.backends.speech.words import segments_of, timed_words
from streamers.backends.transcriber import Transcriber

HER, HIM, HER_AGAIN = map(samples_of, (HARBOUR, MARKET, GARDEN))


class Clock(Recognizer):
    """Says the number of each whole second in a window. It has no language and no timestamps."""

    def __init__(self, tokenizer):
        self.tokenizer = tokenizer
        self.offsets = []

    def recognize(self, windows, is_first, language):
        segments = []
        for window in windows:
            self.offsets.append(window.offset)
            ids, times = [], []
            for second in range(int(np.ceil(window.offset)), int(np.ceil(window.end))):
                own = self.tokenizer.encode(f" s{second}").ids
                ids += own
                times += [second - window.offset] * len(own)
            words = timed_words(
                self.tokenizer, ids, [*times, window.seconds], [1.0] * len(ids), window
            )
            segments += segments_of(window, words, Scores(), None)
        return Recognition(segments)


@pytest.fixture(scope="module")
def tokenizer(smol):
    copy = Tokenizer.from_str(smol.to_str())
    copy.add_special_tokens(["<|notimestamps|>"])
    return copy


@pytest.fixture
def clock(tokenizer):
    return Clock(tokenizer)


@pytest.fixture
def plain(clock, monkeypatch):
    model = SpeechModel(lambda request, name: clock, clock.tokenizer, "cpu", 2, 8, "a clock")
    monkeypatch.setattr("streamers.backends.whisper.recognizer.load_whisper", lambda *a, **k: model)
    return Transcriber("clock")


@pytest.mark.parametrize("live", [False, True])
def test_its_words_are_written_once_with_their_times(plain, live):
    result = plain.transcribe(HER, word_timestamps=True, live=live)
    seconds = [int(word.word.removeprefix(" s")) for word in result.words]
    assert seconds == sorted(set(seconds)) and len(seconds) > 0.8 * len(HER) / RATE
    assert [word.start for word in result.words] == pytest.approx(seconds, abs=1)
    assert result.text == "".join(chunk.text for chunk in result.chunks)
    assert (result.language, result.input_tokens) == (None, 0)


def turns(result):
    return [speaker for speaker, _ in groupby(chunk.speaker for chunk in result.chunks)]


def test_it_gets_speakers_and_channels(plain):
    expected = ["Speaker 1", "Speaker 2", "Speaker 1"]
    assert turns(plain.transcribe(np.r_[HER, HIM, HER_AGAIN], speakers=True)) == expected
    stereo = np.stack([np.r_[HER, 0 * HIM, HER_AGAIN], np.r_[0 * HER, HIM, 0 * HER_AGAIN]], axis=1)
    assert turns(plain.transcribe(stereo, channels=True)) == expected


def test_it_can_be_resumed(plain, clock, cache, tmp_path):
    talk = write(tmp_path / "talk.wav", np.r_[HER, HIM, HER])
    events = plain.events(TranscriptionRequest(talk, resume=True))
    next(event for event in events if event.type == "chunk_end")
    events.close()
    first = clock.offsets[0]
    resumed = plain.transcribe(talk, resume=True)
    assert clock.offsets.count(first) == 1
    assert resumed.chunks == plain.transcribe(talk).chunks
