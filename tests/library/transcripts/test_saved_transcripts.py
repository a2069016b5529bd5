"""A saved transcript as the input. None of this needs a model."""

import cProfile
import json
import pstats
from dataclasses import fields

import pytest
import typer
from support.running import refusal, run

from streamers import TranscriptionRequest, transcripts
from streamers.errors import UsageError
from streamers.events import ChunkEnd, Error, Notice
from streamers.subtitles import subtitles
from streamers.transcripts import read_transcript
from streamgen.transcribe.command import register
from streamgen.transcribe.files import refuse_foreign_format
from streamgen.transcribe.jobs import replay
from streamgen.transcribe.transcript import CorrectionOptions, TranscriptOptions

SENTENCE = (
    " When the weather turns bad, the fishing boats follow the light, and they come home safely"
    " before the storm reaches the village where the children wait with bread and apples."
)
# What works on a transcript, or is an error when it can't. Every other option must warn.
# The groups for formats and corrections work on one, so a new option of theirs needs no entry.
OBEYED = {
    *(field.name for group in (TranscriptOptions, CorrectionOptions) for field in fields(group)),
    *("audio", "live", "mic", "mic_device", "pcm", "until_silence", "start", "end", "task"),
    *("speakers", "speaker_count", "speaker_names"),
    *("quiet", "verbose", "panel", "stats", "offline", "preset"),
} - {"chunk", "special"}


def save(path, speakers):
    segments = [
        {"start": 10 * at, "end": 10 * at + 9, "text": SENTENCE, "speaker": speaker}
        for at, speaker in enumerate(speakers)
    ]
    path.write_text(json.dumps({"segments": segments}))
    return path


@pytest.fixture
def talk(tmp_path):
    return save(tmp_path / "talk.json", ["Speaker 1", "Speaker 2", "Speaker 3", "Speaker 1"])


def replayed(path, kind, typed=(), **options):
    request = TranscriptionRequest(path, **options)
    assert transcripts.is_transcript(path, expects_audio=bool(request.live or request.pcm_rate))
    events = replay(read_transcript(path), request, typed)
    return [event for event in events if isinstance(event, kind)]


def test_a_speaker_count_that_a_transcript_exceeds_is_an_error(talk):
    message = refusal("transcribe", "--speaker-count", 2, talk)
    assert "3 speakers" in message and "--speaker-count" in message


@pytest.mark.parametrize(("count", "warnings"), [(3, 0), ((2, 4), 0), (4, 1), ((5, 9), 1)])
def test_a_speaker_count_is_met_or_warned_of(talk, count, warnings):
    assert len(replayed(talk, ChunkEnd, speaker_count=count)) == 4
    notices = replayed(talk, Notice, speaker_count=count)
    assert ["--speaker-count" in notice.message for notice in notices] == [True] * warnings


def test_each_option_is_obeyed_or_warned_of(talk):
    register(app := typer.Typer(add_completion=False))
    parameters = typer.main.get_command(app).params
    assert len(parameters) > len(OBEYED)
    for parameter in parameters:
        notices = replayed(talk, Notice, [parameter.name])
        if parameter.name in OBEYED:
            assert notices == []
        else:
            assert notices, f"add {parameter.name} to OBEYED, or to jobs.py's _AUDIO_OPTIONS"
            assert notices[0].message.split()[-1] in parameter.opts


def test_options_for_audio_warn_when_typed_and_change_nothing(talk):
    usual = run("transcribe", talk, env={"STREAMGEN_TRANSCRIBE_MODEL": "base"})
    typed = run("transcribe", "-l", "de", "--beam-size", 5, talk)
    assert (typed.out, usual.err) == (usual.out, "")
    assert "no effect on one: --language, --beam-size\n" in typed.err


@pytest.mark.parametrize("options", [{"live": True}, {"pcm_rate": 16_000}])
def test_a_transcript_is_not_heard_as_raw_audio(talk, options):
    (error,) = replayed(talk, Error, **options)
    assert "--live and --pcm are for audio" in error.message


def test_a_file_named_for_another_format_is_refused_unless_one_is_chosen(talk):
    named = talk.with_suffix(".odt")
    message = refusal("transcribe", "--output-file", named, talk, status=2)
    assert ".txt, .jsonl, .srt, .vtt, .tsv, .json" in message and not named.exists()
    run("transcribe", "-f", "text", "--output-file", named, talk)
    run("transcribe", "--output-file", talk.with_suffix(".log"), talk)
    assert named.read_text() == talk.with_suffix(".log").read_text() != ""


def test_which_names_promise_another_format(tmp_path):
    for name in ("a.DOC", "a.pdf", "a.xhtml", "a.ass", "a.xlsx", "a.csv", "a.mp3", "a.srt.gz"):
        with pytest.raises(UsageError, match="that we don't write"):
            refuse_foreign_format(tmp_path / name)
    for name in ("notes.log", "notes", "notes.md", "talk.2024", "talk.en", ".odt"):
        refuse_foreign_format(tmp_path / name)


@pytest.mark.parametrize("sentences", [10, 100])
def test_cutting_cues_takes_few_calls_a_word(tmp_path, sentences):
    chunks = replayed(save(tmp_path / "a.json", [None] * sentences), ChunkEnd)
    with cProfile.Profile() as profile:
        subtitles(chunks)
    words = sentences * len(SENTENCE.split())
    assert pstats.Stats(profile).total_calls / words < 200  # wrapping each stretch takes thousands


def test_reading_copies_each_block_once(talk, monkeypatch):
    copied = []

    class Block(str):
        def __radd__(self, before):
            copied.append(len(before))
            return "".join([before, self])

    text = talk.read_text()
    monkeypatch.setattr(transcripts.files, "text_blocks", lambda file: map(Block, text))
    assert len(read_transcript(talk).chunks) == 4
    assert sum(copied) <= len(text)
