"""The real voice model, as scripts/export-voice-model.sh makes it."""

from itertools import groupby

import numpy as np
import pytest
from support.running import GARDEN, HARBOUR, MARKET, ROOT, events, run
from support.sound import GARDEN_WORDS, HARBOUR_WORDS, MARKET_WORDS, heard, noise, samples_of, write

from streamers.backends.speech.speakers.voice_embedder import load_voice_embedder

MODEL = ROOT / ".cache/large/campplus.onnx"
HER, HIM, HER_AGAIN = map(samples_of, (HARBOUR, MARKET, GARDEN))
TALK = np.concatenate([HIM, HER, HIM, HER_AGAIN])
TURNS = [
    ("Speaker 1", MARKET_WORDS),
    ("Speaker 2", HARBOUR_WORDS),
    ("Speaker 1", MARKET_WORDS),
    ("Speaker 2", GARDEN_WORDS),
]


def turns(pairs):
    words = [*HARBOUR_WORDS, *MARKET_WORDS, *GARDEN_WORDS]
    return [
        (speaker, heard("".join(text for _, text in turn), words))
        for speaker, turn in groupby(pairs, lambda pair: pair[0])
    ]


def test_one_voice_is_alike_at_any_level_and_unlike_another_or_noise():
    embedder = load_voice_embedder(MODEL)
    her = embedder.embed(HER)
    assert her @ embedder.embed(HER_AGAIN / 100) > 0.6
    assert her @ embedder.embed(HIM) < 0.35
    rumble = np.convolve(noise(2), np.ones(4) / 4).astype(np.float32)
    assert her @ embedder.of_noise < 0.35 < 0.6 < embedder.embed(rumble) @ embedder.of_noise


def test_live_words_get_their_speakers(transcriber):
    result = transcriber.transcribe(TALK, speakers=True, voice_model=MODEL, live=True)
    assert turns((chunk.speaker, chunk.text) for chunk in result.chunks) == TURNS


@pytest.mark.parametrize("place", [("--keep", "1m"), ("--cluster", "local:1")])
def test_another_process_labels_a_file(whisper_folder, resident, tmp_path, place):
    audio = write(tmp_path / "talk.wav", TALK)
    options = ("-m", "tiny", "-l", "en", "-f", "jsonl", "--speakers", "--voice-model", MODEL)
    done = run("transcribe", *options, *place, audio)
    chunks = events(done.out, "chunk_end")
    assert (turns((each["speaker"], each["text"]) for each in chunks), done.err) == (TURNS, "")
