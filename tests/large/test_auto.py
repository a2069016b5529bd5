"""The default speech model with the real Parakeet, which .cache/large keeps."""

import pytest
from support.running import GARDEN, GERMAN, ROOT, events, run
from support.sound import GARDEN_WORDS, heard


@pytest.fixture(autouse=True)
def large_cache(monkeypatch):
    monkeypatch.setenv("STREAMGEN_CACHE_DIR", str(ROOT / ".cache/large"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("STREAMGEN_TRANSCRIBE_MODEL", raising=False)


@pytest.mark.parametrize(("audio", "language"), [(GARDEN, "en"), (GERMAN, "de")])
def test_it_gives_parakeets_words_and_names_their_language(audio, language):
    lines = run("transcribe", "-f", "jsonl", audio).out
    (start,) = events(lines, "start")
    assert (start["model"], start["language"]) == ("parakeet", language)
    alone = run("transcribe", "-m", "parakeet", audio).out
    assert [chunk["text"].strip() for chunk in events(lines, "chunk_end")] == alone.splitlines()


def test_the_resident_processs_events_name_the_model_and_decode_as_whispers(resident):
    lines = run("transcribe", "-f", "jsonl", GARDEN).out
    assert events(lines, "start")[0]["model"] == "parakeet"
    assert "auto\tloaded" in run("models", "list").out
    decoded = run("decode-tokens", "-m", "auto", "--no-special", stdin=lines).out
    assert heard(decoded, GARDEN_WORDS) == GARDEN_WORDS
