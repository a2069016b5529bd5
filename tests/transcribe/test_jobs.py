"""Parts of recordings, folders of them, and transcripts that are cut again."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import srt
from support.running import GARDEN, HARBOUR, STREAMGEN, THANKS, events, run
from support.sound import GARDEN_WORDS, HARBOUR_WORDS, RATE, heard, samples_of, silence, write

from streamers import TranscriptionRequest
from streamers.backends.speech.audio.opening import blocks_of, open_audio
from streamers.formats import EXTENSIONS
from streamers.subtitles import CueRules

pytestmark = pytest.mark.usefixtures("whisper_folder")
GO = ("transcribe", "-m", "tiny")
NO_MODEL = ("transcribe", "-m", "acme/none", "--offline")


def test_a_part_keeps_the_recordings_clock(here, refused, tmp_path):
    long, short = samples_of(HARBOUR), samples_of(GARDEN)
    audio = np.r_[long, silence(70 - len(long) / RATE), short, silence(3), long]
    path = write(tmp_path / "a.mp3", audio, "mp3")
    part = ("-f", "jsonl", "--start", "1:08", "--end", 76.5)
    for done in (here(*GO, *part, path), run(*GO, *part, "-", stdin=path.read_bytes())):
        (chunk,) = events(done.out, "chunk_end")
        assert heard(chunk["text"], HARBOUR_WORDS + GARDEN_WORDS) == GARDEN_WORDS
        assert chunk["start"] == pytest.approx(70, abs=0.3)
    assert "before the start" in refused(*GO, "--start", "1:00:00", path)
    assert "after the start" in refused(*GO, "--start", 9, "--end", 5, path, status=2)


CODECS = {"wav": "pcm_s16le", "flac": "flac", "m4a": "aac", "mp3": "mp3"}


@pytest.mark.parametrize("kind", [*CODECS, "ogg", "mkv"])
def test_seeking_lands_where_decoding_would(tmp_path, kind):
    path = write(
        tmp_path / f"a.{kind}", np.tile(samples_of(HARBOUR), 3), CODECS.get(kind, "libopus")
    )
    source = open_audio(TranscriptionRequest(path))
    assert 35 < source.seek(41) <= 41
    source.close()
    part = np.concatenate(list(blocks_of(open_audio(TranscriptionRequest(path)), 41, 43, print)))
    around = samples_of(path)[40 * RATE : 44 * RATE]
    assert len(part) == 2 * RATE
    assert np.correlate(around, part).argmax() / RATE == pytest.approx(1, abs=0.02)  # a tick


def test_a_folder_is_its_recordings_and_ends_with_a_tally(here, tmp_path):
    for name in ("b.OGG", "a.ogg", ".hidden.ogg", "notes.txt"):
        shutil.copy(THANKS, tmp_path / name)
    (tmp_path / "c.wav").write_text("no audio")
    (tmp_path / "a.en.srt").write_text("mine")
    saving = ("-f", "srt", "--beside", "--suffix", ".en", "--skip-existing", "--stats")
    lines = here(*GO, *saving, ".", status=1).err.splitlines()
    told = [line for line in lines if line.startswith(("done", "skipped", "failed"))]
    assert told == ["skipped: a.ogg", "done: b.OGG", "failed: c.wav"]
    assert lines[-1] == "1 done, 1 skipped, 1 failed"
    assert sorted(path.name for path in tmp_path.glob("*.srt")) == ["a.en.srt", "b.en.srt"]


def test_one_named_file_of_any_length_keeps_its_mode(here, refused, tmp_path):
    (path := tmp_path / ("é" * 123 + ".vtt")).touch(0o600)
    here(*GO, "--output-file", path, "--overwrite", THANKS)
    assert path.read_text().startswith("WEBVTT") and path.stat().st_mode & 0o777 == 0o600
    assert list(tmp_path.iterdir()) == [path]
    (saved := tmp_path / "saved.json").write_text('{"segments": []}')
    assert "--output-file" in here("transcribe", "-o", tmp_path / "out.srt", saved).err
    assert "--start" in refused(*GO, "-ot", 10000, THANKS, status=2)


def test_with_stderr_closed_no_message_lands_in_a_file(here, tmp_path):
    path = write(tmp_path / "cut.wav", np.r_[samples_of(GARDEN), silence(9)])
    path.write_bytes(path.read_bytes()[:-200_000])
    assert "cut off" in (whole := here(*GO, "-f", "srt", path)).err
    command = f"{STREAMGEN} {' '.join(GO)} -f srt --beside cut.wav 2>&- <&-"
    subprocess.run(["bash", "-c", command], cwd=tmp_path, check=True)
    assert (tmp_path / "cut.srt").read_text() == whole.out


@pytest.fixture(scope="module")
def made(tmp_path_factory, whisper_folder):
    folder = tmp_path_factory.mktemp("made")
    run(*GO, "-f", "all,jsonl", "--word-timestamps", "-o", folder, HARBOUR)
    return folder / "harbour"


def without_timings(jsonl):
    """Its events, less what differs from run to run: the clock, and how the model was named."""
    varying = ("seconds", "first_text_seconds", "model")
    return [{k: v for k, v in event.items() if k not in varying} for event in events(jsonl)]


@pytest.mark.parametrize("words", [False, True])
def test_the_library_writes_what_the_command_does(made, transcriber, words):
    result = transcriber.transcribe(HARBOUR, word_timestamps=words)
    assert bool(result.words) == ('"words"' in result.format("json")) == words
    for name in ("text", "srt", "vtt", "tsv"):
        assert result.format(name) == made.with_suffix(EXTENSIONS[name]).read_text()
    if words:
        assert result.format("json") == made.with_suffix(".json").read_text()
        saved = made.with_suffix(".jsonl").read_text()
        assert without_timings(result.format("jsonl")) == without_timings(saved)
    assert result.format("text", timestamps=True).startswith("[00:00.")
    assert max(map(len, result.format("srt", rules=CueRules(width=30)).splitlines())) <= 30
    with pytest.raises(
        ValueError, match="text, jsonl, srt, vtt, tsv, json, md, docx, html, not 'odt'"
    ):
        result.format("odt")


@pytest.mark.parametrize("kind", [".json", ".jsonl"])
def test_a_transcript_is_cut_again_without_a_model(here, made, kind, tmp_path):
    here(*NO_MODEL, "-f", "srt,vtt,tsv,text", "-o", tmp_path, made.with_suffix(kind))
    for path in tmp_path.iterdir():
        assert path.read_text() == made.with_suffix(path.suffix).read_text()
    saved = made.with_suffix(kind).read_text().replace("\n", "\r\n").encode("utf-16")
    narrow = run(*NO_MODEL, "-f", "srt", "--max-line-width", 20, "-", stdin=saved).out
    lines = [line for cue in srt.parse(narrow) for line in cue.content.split("\n")]
    assert max(map(len, lines)) <= 20
    assert " ".join(lines).split() == made.with_suffix(".txt").read_text().split()


@pytest.mark.parametrize("kind", [".json", ".jsonl"])
@pytest.mark.parametrize(("old", "new"), [("the island", "the Isle of Mull"), ("island", "cape")])
def test_a_replacement_throughout_is_taken(here, made, tmp_path, kind, old, new):
    (path := tmp_path / f"a{kind}").write_text(made.with_suffix(kind).read_text().replace(old, new))
    cue = next(srt.parse(here(*NO_MODEL, "-f", "srt", path).out))
    assert " ".join(cue.content.split()).endswith(f"{new}.")


def test_a_segments_text_and_times_count_and_its_words_do_not(here, refused, made, tmp_path):
    whole = json.loads(made.with_suffix(".json").read_text())
    first, second = whole["segments"][:2]
    first |= {"text": " The old lighthouse.", "start": 1, "end": 2.5}
    second["words"][0]["word"] = " Some"
    (tmp_path / "a.json").write_text(json.dumps(whole))
    done = here(*NO_MODEL, "-f", "vtt", tmp_path / "a.json")
    assert "00:01.000 --> 00:02.500\nThe old lighthouse.\n" in done.out and "Some" not in done.out
    assert f"at {second['start']} s the text differs from its words" in done.err
    assert "give the recording" in refused(*NO_MODEL, "--speakers", tmp_path / "a.json")


def test_a_broken_transcript_names_its_fault(refused, made, tmp_path):
    text = made.with_suffix(".json").read_text()
    for given, words in ((text[:-20], "line 1"), ('{"segments": [{"text": ""}]}', "lacks 'start'")):
        (tmp_path / "a.json").write_text(given)
        assert words in refused(*NO_MODEL, tmp_path / "a.json")


@pytest.mark.parametrize("kind", [".json", ".jsonl"])
def test_decoding_a_transcripts_ids_gives_its_times(here, made, kind):
    timed = run("decode-tokens", "-m", "tiny", "--timestamps", "-i", made.with_suffix(kind)).out
    keyed = ("-m", "tiny", "--timestamps", "--key", "tokens", "-i", made.with_suffix(kind))
    assert timed == run("decode-tokens", *keyed).out
    assert timed == here(*NO_MODEL, "--timestamps", made.with_suffix(kind)).out
