"""Parakeet from end to end, on a toy that writes nonsense. tests/large/ has the real model."""

import json
import re

import pytest
from support.parakeets import write_parakeet
from support.running import GARDEN, HARBOUR, events, refusal, run
from support.sound import noise, samples_of, silence

from streamers import StreamersError, Transcriber, TranscriptionRequest
from streamers.backends.models.checkpoint import Checkpoint
from streamers.backends.models.convert.parakeet import convert_parakeet
from streamers.backends.transcriber import probe


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("converted")
    checkpoint = write_parakeet(tmp_path_factory.mktemp("checkpoint"), scale_input=True)
    convert_parakeet(Checkpoint(checkpoint), folder)
    return folder


@pytest.fixture(scope="module")
def toy_parakeet(folder):
    return Transcriber(folder)


@pytest.mark.parametrize("live", [False, True])
def test_words_spell_their_chunks_and_ids_spell_the_text(toy_parakeet, live):
    result = toy_parakeet.transcribe(HARBOUR, word_timestamps=True, live=live)
    assert len(result.chunks) > 1
    for chunk in result.chunks:
        assert "".join(word.word for word in chunk.words) == chunk.text
    times = [time for word in result.words for time in (word.start, word.end)]
    assert times == sorted(times)
    assert times[-1] <= result.duration + 0.05
    ids = [token_id for chunk in result.chunks for token_id in chunk.tokens]
    assert toy_parakeet.tokenizer.decode(ids) == result.text


def test_threads_and_workers_change_no_word(folder):
    audio = samples_of(HARBOUR).repeat(2)
    alone, shared = (
        Transcriber(folder, threads=threads, workers=workers).transcribe(audio, vad=False)
        for threads, workers in ((1, 1), (3, 2))
    )
    assert alone.chunks == shared.chunks != ()


def test_the_language_is_the_one_given_and_keeps_the_text_to_its_alphabet(toy_parakeet):
    free, either, german = (
        toy_parakeet.transcribe(HARBOUR, language=language) for language in (None, "de,ru", "de")
    )
    assert (free.language, either.language, german.language) == (None, None, "de")
    assert re.search("да|τα", free.text)
    assert "τα" not in either.text
    assert german.text.isascii()


def test_silence_and_noise_give_no_text(toy_parakeet):
    assert toy_parakeet.transcribe(silence(3)).text == toy_parakeet.transcribe(noise(3)).text == ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "translate"}, "can't translate. Use a Whisper: small"),
        ({"initial_prompt": "Ann"}, "no initial prompt. Use a Whisper, such as small"),
        ({"beam_size": 5}, "no beam size of 5. Use a Whisper, such as small"),
        ({"language": "de,ja"}, r"doesn't know Japanese \(ja\). Use a Whisper, such as small"),
    ],
)
def test_what_it_cannot_do_names_a_whisper(toy_parakeet, options, message):
    with pytest.raises(StreamersError, match=message):
        probe(TranscriptionRequest(GARDEN, **options), "parakeet")
    with pytest.raises(StreamersError, match=message):
        toy_parakeet.transcribe(GARDEN, **options)


@pytest.mark.parametrize("flags", ["-l ja", "--device cuda", "--compute-type float32"])
def test_the_command_refuses_before_any_download(hub, flags):
    assert "Whisper, such as" in refusal("transcribe", "-m", "parakeet", *flags.split(), GARDEN)
    assert hub.requests == []


def test_the_device_auto_is_the_cpu_even_beside_a_gpu(folder, monkeypatch):
    monkeypatch.setattr("ctranslate2.get_cuda_device_count", lambda: 1)
    assert Transcriber(folder, device="auto").device == "cpu"


def test_the_command_converts_a_checkpoint_and_its_events_decode_again(cache, tmp_path):
    checkpoint = write_parakeet(tmp_path / "own", scale_input=True)
    lines = run("transcribe", "-m", checkpoint, "-f", "jsonl", HARBOUR).out
    chunks = events(lines, "chunk_end")
    assert json.loads(lines.splitlines()[0]).get("language") is None
    text = run("decode-tokens", "--no-special", stdin=lines).out
    assert text == "".join(chunk["text"] for chunk in chunks)
    again = run("decode-tokens", "--timestamps", "-f", "jsonl", stdin=lines).out
    assert [(c["start"], c["text"]) for c in events(again, "chunk_end")] == [
        (c["start"], c["text"]) for c in chunks
    ]
