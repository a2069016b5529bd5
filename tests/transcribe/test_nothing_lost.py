"""What `transcribe` keeps, and what it says is missing. The backend follows a script."""

import json
import os
import threading
import zipfile
from contextlib import nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer
from support.speaking import said

from streamers import Interrupted
from streamers.errors import UsageError
from streamers.events import ChunkStart, End, Event, Gap, Partial, Progress, Start, Text
from streamgen import signals
from streamgen.app import build_app
from streamgen.output_files import refuse_writing_inputs
from streamgen.transcribe import command

APP = typer.main.get_command(build_app(["transcribe"]))
START = Start("tiny", language="en")


class Killed(BaseException):
    pass


@pytest.fixture
def transcribe(tmp_path, monkeypatch):
    """Runs the command here. A step of the script is an event, or a function to call."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signals.interrupt, "requested", False)
    monkeypatch.setattr(command, "find_speech_model", lambda *_: None)
    Path("talk.wav").write_bytes(b"RIFF")

    def run(arguments, *script):
        requests = []

        def events(request, interrupt):
            requests.append(request)
            for step in script:
                if isinstance(step, Event):
                    yield step
                else:
                    step()

        backend = nullcontext(SimpleNamespace(events=events))
        monkeypatch.setattr(command, "open_backend", lambda *_: backend)
        with suppress(Killed, Interrupted):
            APP.main(["transcribe", *arguments.split()], "streamgen", standalone_mode=False)
        return requests[0]

    return run


def kill():
    raise Killed


def chunk(text, start=0.0):
    return ChunkStart(start), Text(f" {text}"), said(text, start)


def outputs():
    return {path.name: path.read_text().strip() for path in Path().glob("notes*")}


@pytest.mark.parametrize("again", ["--mic", "--mic --overwrite", "talk.wav"])
def test_no_later_run_touches_the_words_of_a_live_one_that_was_killed(transcribe, capfd, again):
    transcribe("--mic --output-file notes.txt", START, *chunk("First."), kill)
    transcribe("--mic --output-file notes.txt", START, *chunk("Second."), kill)
    capfd.readouterr()
    transcribe(f"{again} --output-file notes.txt", START, *chunk("Third."), End.empty())
    assert outputs() == {
        "notes.txt.partial": "First.",
        "notes.txt.partial.keep": "",
        "notes.txt.2.partial": "Second.",
        "notes.txt.2.partial.keep": "",
        "notes.txt": "Third.",
    }
    assert "notes.txt.partial has an earlier run's words" in capfd.readouterr().err


def test_a_live_run_spares_a_partial_file_that_has_no_mark(transcribe):
    Path("notes.txt.partial").write_text("From an older version.")
    transcribe("--mic --output-file notes.txt", START, *chunk("New."), End.empty())
    assert outputs() == {"notes.txt.partial": "From an older version.", "notes.txt": "New."}


def test_a_recording_replaces_its_own_partial_file_and_a_mark_that_was_left(transcribe):
    Path("notes.txt.partial.keep").touch()
    transcribe("talk.wav --output-file notes.txt", START, *chunk("First."), kill)
    transcribe("talk.wav --output-file notes.txt", START, *chunk("All."), End.empty())
    assert outputs() == {"notes.txt": "All."}


def test_a_link_under_the_partial_name_is_not_followed(transcribe):
    Path("diary").write_text("Mine.")
    Path("notes.txt.partial").symlink_to("diary")
    transcribe("talk.wav --output-file notes.txt", START, *chunk("New."), End.empty())
    assert outputs() == {"notes.txt.partial": "Mine.", "notes.txt": "New."}


def test_a_live_word_file_has_its_words_on_disk_before_the_end(transcribe):
    transcribe("--mic --output-file notes.docx", START, *chunk("First."), kill)
    assert outputs()["notes.docx.partial"] == "[00:00] First."
    transcribe("--mic --output-file notes.docx", START, *chunk("Second."), End.empty())
    assert Path("notes.docx").read_bytes().startswith(b"PK")
    with zipfile.ZipFile("notes.docx") as document:
        assert b"Second." in document.read("word/document.xml")


def test_a_second_ctrl_c_writes_what_is_held_and_says_what_is_missing(transcribe, capfd):
    released = threading.Event()
    try:
        transcribe(
            "--mic -f text,srt,json -o .",
            START,
            *chunk("One two."),
            Progress(1.5, None),  # heard, which is not yet written
            ChunkStart(1.0),
            Text(" Three"),
            Partial(" four"),
            signals.interrupt.request,
            Progress(2, None, level=0.5, received=90),
            lambda: signals._second_interrupts[-1].request(),
            released.wait,
        )
    finally:
        released.set()
    files = [path for path in Path().glob("microphone*") if path.suffix != ".keep"]
    written = {path.name: path.read_text() for path in files}
    assert sorted(written) == [f"microphone.{kind}.partial" for kind in ("json", "srt", "txt")]
    assert all("Three" in text for text in written.values())
    assert json.loads(written["microphone.json.partial"])["text"].strip() == "One two. Three"
    assert capfd.readouterr().err.splitlines() == [
        "streamgen: warning: finishing 88 s of audio. Ctrl-C again stops at once",
        "streamgen: error: stopped early. The last 90 s of audio, from 00:00, are not transcribed.",
    ]


@pytest.mark.parametrize(("heard", "name"), [(600, "talk.txt"), (200, "talk.txt.partial")])
def test_a_file_that_is_read_live_is_whole_only_at_its_end(transcribe, capfd, heard, name):
    script = START, *chunk("One."), Progress(heard, 600), signals.interrupt.request
    transcribe("--live --beside talk.wav", *script, End.empty("interrupted"))
    assert [path.name for path in Path().glob("talk.txt*")] == [name]
    assert ("The last 400 s of audio, from 03:20" in capfd.readouterr().err) == (heard == 200)


@pytest.mark.parametrize("format", ["text", "srt", "vtt", "tsv", "md", "json", "jsonl", "html"])
def test_a_gap_is_told_where_the_format_has_no_mark_for_it(transcribe, capfd, format):
    transcribe(f"talk.wav -f {format}", START, *chunk("So."), Gap(8, 26.5), End.empty())
    told = "streamgen: warning: talk.wav: speech not transcribed, 00:08.000 to 00:26.500\n"
    assert capfd.readouterr().err == (told if format in ("text", "srt", "vtt", "tsv") else "")


def test_no_history_means_no_saved_progress(transcribe, monkeypatch):
    assert transcribe("talk.wav", START, End.empty()).resume is True
    monkeypatch.setenv("STREAMGEN_NO_HISTORY", "1")
    for arguments in ("talk.wav", "talk.wav --no-resume"):
        assert transcribe(arguments, START, End.empty()).resume is None


@pytest.mark.parametrize("option", ["", "--times-from", "--replace", "-m"])
@pytest.mark.parametrize("link", [os.rename, os.link, os.symlink])
@pytest.mark.parametrize("name", ["out.json", "out.json.partial"])
def test_no_output_is_an_input_by_any_name(transcribe, option, link, name):
    Path("mine").write_text("a => b")
    link("mine", name)
    mine = name if link is os.rename else "mine"
    inputs = f"talk.wav {option} {mine}" if option else mine
    with pytest.raises(UsageError, match=f"{mine} is an input"):
        transcribe(f"{inputs} --overwrite --output-file out.json")
    assert Path(mine).read_text() == Path(name).read_text() == "a => b"


def test_nor_is_it_a_file_behind_stdin_or_stdout_or_a_side_file(tmp_path, monkeypatch):
    (path := tmp_path / "out.progress").write_text("mine")
    with path.open("a") as file:
        monkeypatch.setattr("streamgen.output_files._STDIN", file.fileno())
        monkeypatch.setattr("streamgen.output_files.STDOUT", file.fileno())
        with pytest.raises(UsageError, match="the file on stdin is an input"):
            refuse_writing_inputs([tmp_path / "out"], ["-"], [".progress"])
        with pytest.raises(UsageError, match="both an input and stdout"):
            refuse_writing_inputs([], [path])
        assert refuse_writing_inputs([tmp_path / "out"], ["-", None, tmp_path]) is None


def test_a_flag_overrules_a_switch_in_the_settings(transcribe, capfd, monkeypatch):
    settings = "[transcribe]\nbeside = true\noverwrite = true\nno-vad = true\nspeaker-count = 2"
    Path("config.toml").write_text(settings)
    monkeypatch.setenv("STREAMGEN_CONFIG", "config.toml")
    script = START, *chunk("One."), End.empty()
    request = transcribe("talk.wav --no-beside --vad --no-speakers", *script)
    assert (request.vad, request.labels_speakers) == (True, False)
    assert capfd.readouterr().out == "One.\n" and not Path("talk.txt").exists()
