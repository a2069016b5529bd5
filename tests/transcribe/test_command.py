"""`transcribe` as a process. What the model's process takes part in is tested both ways."""

import json
import os
import re
import shutil
import signal
from contextlib import suppress

import numpy as np
import pytest
import srt
from support.running import GARDEN, HARBOUR, THANKS, events, refusal, run, start, wait_for
from support.sound import GARDEN_WORDS, HARBOUR_WORDS, heard, samples_of, silence, write

from streamers.backends.whisper import devices

pytestmark = pytest.mark.usefixtures("whisper_folder")
GO = ("transcribe", "-m", "tiny")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_line_a_sentence_and_nothing_else(here):
    done = run(*GO, HARBOUR)
    assert (heard(done.out, HARBOUR_WORDS), done.err) == (HARBOUR_WORDS, "")
    assert re.fullmatch(r"(\S.*\n){4,6}", done.out)
    assert re.fullmatch(
        r"\[00:00\.\d{3} --> 00:0[34]\.\d{3}\] My sister .*\n",
        here(*GO, "--timestamps", GARDEN).out,
    )


@pytest.mark.usefixtures("both_ways")
def test_events():
    found = events(run(*GO, "-f", "jsonl", "--word-timestamps", "-l", "English", GARDEN).out)
    assert re.fullmatch(
        "start chunk_start (text )+chunk_end end", " ".join(e["type"] for e in found)
    )
    assert (found[0]["language"], found[0]["file"], round(found[0]["duration"])) == (
        "en",
        str(GARDEN),
        round(len(samples_of(GARDEN)) / 16000),
    )
    chunk, texts = found[-2], [e["text"] for e in found[2:-2]]
    assert "".join(texts) == chunk["text"] == "".join(word["word"] for word in chunk["words"])
    assert sum(len(e.get("tokens", [])) for e in found) == found[-1]["generated_tokens"]


@pytest.mark.usefixtures("both_ways")
def test_silence_is_an_empty_success(here, tmp_path):
    path = write(tmp_path / "silence.wav", silence(30))
    assert here(*GO, path).out == ""
    assert [event["type"] for event in events(run(*GO, "-f", "jsonl", path).out)] == [
        "start",
        "end",
    ]


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.wav", "pcm_s16le")])
@pytest.mark.usefixtures("both_ways")
def test_stdin_gives_the_files_transcript(here, tmp_path, name, codec):
    path = write(tmp_path / name, samples_of(GARDEN), codec, 44_100)
    assert path.stat().st_size > 32_768  # more than FFmpeg reads at once
    piped = run(*GO, "-", stdin=path.read_bytes())
    assert (piped.out, piped.err) == (here(*GO, path).out, "")
    assert "sister" in piped.out


@pytest.mark.usefixtures("both_ways")
def test_many_files_and_formats_with_one_that_fails(tmp_path):
    (tmp_path / "bad.mp3").write_text("no audio")
    inputs, out = (THANKS, tmp_path / "bad.mp3", HARBOUR), tmp_path / "out"
    done = run(*GO, "-f", "srt,txt,json", "-o", out, *inputs, status=1)
    assert (done.out, done.err.count("error"), "bad.mp3" in done.err) == ("", 1, True)
    assert names(out) == [
        f"{stem}.{kind}" for stem in ("harbour", "thanks") for kind in ("json", "srt", "txt")
    ]
    cues = " ".join(cue.content for cue in srt.parse((out / "harbour.srt").read_text()))
    whole = json.loads((out / "harbour.json").read_text())["text"]
    assert cues.split() == whole.split() == (out / "harbour.txt").read_text().split()
    short = (THANKS, tmp_path / "bad.mp3", THANKS)
    ends = events(run(*GO, "-f", "jsonl", *short, status=1).out, "end")
    assert [(end["index"], end["finish_reason"]) for end in ends] == [
        (0, "stop"),
        (1, "error"),
        (2, "stop"),
    ]


def test_an_existing_output_is_kept(here, refused, tmp_path):
    audio, output = shutil.copy(GARDEN, tmp_path), tmp_path / "garden.txt"
    output.write_text("mine")
    assert "--overwrite" in refused(*GO, "--beside", audio)
    here(*GO, "--beside", "--skip-existing", "-f", "text,vtt", audio)
    assert (output.read_text(), names(tmp_path)) == (
        "mine",
        ["garden.ogg", "garden.txt", "garden.vtt"],
    )
    here(*GO, "--beside", "--overwrite", audio)
    assert heard(output.read_text(), GARDEN_WORDS) == GARDEN_WORDS


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.usefixtures("both_ways")
def test_a_stopped_run_keeps_its_cues_under_a_partial_name(refused, tmp_path, number):
    audio = write(tmp_path / "talk.wav", np.tile(samples_of(HARBOUR), 30))
    job, partial = (*GO, "-l", "en", "-f", "srt", "--beside", audio), tmp_path / "talk.srt.partial"
    with start(*job) as process:
        wait_for(lambda: partial.exists() and partial.stat().st_size)
        assert "another job" in refused(*job, "--overwrite")
        process.send_signal(number)
        assert process.wait(10) == -number
    assert "lighthouse" in next(srt.parse(partial.read_text())).content.lower()
    write(audio, samples_of(THANKS))
    run(*job, "--skip-existing")
    assert names(tmp_path) == ["talk.srt", "talk.wav"]
    assert "lighthouse" not in (tmp_path / "talk.srt").read_text().lower()


def test_two_jobs_share_a_folder(tmp_path):
    inputs = [shutil.copy(THANKS, tmp_path / f"{number}.ogg") for number in range(6)]
    jobs = [
        start(
            *GO, "-t", 1, "-l", "en", "--stats", "--skip-existing", "-o", tmp_path / "out", *inputs
        )
        for _ in range(2)
    ]
    done = [job.communicate(timeout=300)[1].count(b"done: ") for job in jobs]
    assert (sum(done), [job.returncode for job in jobs]) == (6, [0, 0])
    assert names(tmp_path / "out") == [f"{number}.txt" for number in range(6)]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--output_format", "srt"], "Use --format"),
        (["--output_dir=x"], "Use --output-dir"),
        (["--word_timestamps", "True"], "Use --word-timestamps"),
        (["--word-timestamps", "False"], "takes no False"),
        (["-osrt"], "--format srt"),
        (["--language", "Germna"], "Did you mean German"),
        (["-f", "srt,vtt"], "-o DIR"),
        (["-f", "pdf"], "no format 'pdf'"),
        (["-o", "out", "other/garden.wav"], "both need out/garden.txt"),
        (["--mic"], "takes no file"),
    ],
)
def test_wrong_usage_is_told_before_any_work(refused, arguments, words, tmp_path):
    assert words in refused(*GO, GARDEN, *arguments, status=2)
    assert names(tmp_path) == []


@pytest.mark.parametrize("model", ["turbo", "base.en"])
def test_a_model_that_cannot_translate_names_one_that_can(refused, model):
    assert "large-v3" in refused(
        "transcribe", "-m", model, "--offline", "--task", "translate", GARDEN
    )


@pytest.mark.usefixtures("both_ways")
def test_a_damaged_model_and_a_missing_device(whisper_folder, tmp_path):
    broken = shutil.copytree(whisper_folder, tmp_path / "model")
    (broken / "model.bin").write_bytes((broken / "model.bin").read_bytes()[:99_999])
    assert "damaged" in refusal("transcribe", "-m", broken, GARDEN)
    absent = "metal" if "cuda" in devices.gpus() else "cuda"
    assert "pip install" in refusal(*GO, "--device", absent, GARDEN)


def open_once_read(fifo):
    """The FIFO's writing end, once a reader has opened it. A plain open could wait for ever."""
    opened = []

    def try_open():
        with suppress(OSError):
            opened.append(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK))
        return opened

    wait_for(try_open)
    os.set_blocking(opened[0], True)
    return os.fdopen(opened[0], "wb")


@pytest.mark.usefixtures("both_ways")
def test_an_output_that_cannot_be_published_keeps_one_end(tmp_path):
    os.mkfifo(fifo := tmp_path / "talk.ogg")
    with start(*GO, "-f", "jsonl", "--beside", fifo) as process:
        with open_once_read(fifo) as pipe:  # by then the job has claimed its output
            (tmp_path / "talk.jsonl").write_text("mine")
            pipe.write(THANKS.read_bytes())
        assert (process.wait(60), b"exists" in process.stderr.read()) == (1, True)
    assert len(events((tmp_path / "talk.jsonl.partial").read_text(), "end")) == 1
    assert (tmp_path / "talk.jsonl").read_text() == "mine"
