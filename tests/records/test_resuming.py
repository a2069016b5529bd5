"""A job with `--output-file` is stopped, and goes on."""

import json
import re
import resource
import shutil
import tracemalloc
from pathlib import Path

import pytest
from support.running import ROOT, run, start, wait_for
from support.terminal import Terminal

from streamers.backends import models
from streamers.events import End, Error
from streamers.events.jobs import Planned
from streamgen.output_files import OutputFile
from streamgen.records import panel as batch
from streamgen.terminal import panel as views

TABLE = "id,text\n1,a\n2,b\n3,c\n4,d\n"
WHOLE = "id,text,answer\n1,a,A\n2,b,B\n3,c,C\n4,d,D\n"
JOB = ("--records", "csv", "--output-file", "out", "{text}")
RETRY = (*JOB, "--retry-failed")
OUT, PARTIAL, PROGRESS = Path("out"), Path("out.partial"), Path("out.progress")

FORMER_DEFAULT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture
def stopped(generate):
    Path("model").write_text("weights")
    done = generate(*JOB, given=TABLE, stops_at="c", status=1)
    assert "stopped after 2 records" in done.err
    assert not OUT.exists() and PARTIAL.read_text() == "id,text,answer\n1,a,A\n2,b,B\n"


@pytest.fixture
def finished(generate):
    done = generate(*JOB, given=TABLE, fails=["a", "c"], status=1)
    assert "2 of 4 records failed" in done.err and "--retry-failed" in done.err


@pytest.mark.parametrize(
    ("script", "flags", "left"),
    [
        ({"stops_at": "c"}, [], ["c", "d"]),
        ({"stops_at": "c"}, ["--overwrite"], ["c", "d"]),
        ({"fails": ["b"]}, ["--retry-failed"], ["b"]),
    ],
)
def test_a_job_of_the_former_default_says_how_to_go_on(generate, monkeypatch, script, flags, left):
    generate(*JOB, given=TABLE, model=FORMER_DEFAULT, status=1, **script)
    before = files()
    with monkeypatch.context() as patch:
        patch.setattr(models, "chat_model", lambda *_, **__: pytest.fail("it was looked for"))
        refused = generate(*JOB, *flags, model=None, status=1)
    assert f"To go on, add: -m {FORMER_DEFAULT}" in refused.err and files() == before
    assert generate(*JOB, *flags, model=FORMER_DEFAULT).asked == left
    assert OUT.read_text() == WHOLE


def test_naming_the_new_default_starts_such_a_job_again(generate):
    generate(*JOB, given=TABLE, model=FORMER_DEFAULT, status=1, stops_at="c")
    assert generate(*JOB, "--overwrite", model=models.DEFAULT_CHAT_MODEL).asked == list("abcd")


def test_it_goes_on_where_it_stopped(generate, stopped):
    done = generate(*JOB, "--parallel", 3, "-c", 99, "-m", "./model", "--stats")
    assert sorted(done.asked) == ["c", "d"] and OUT.read_text() == WHOLE and done.out == ""
    assert "resuming out after 2 records" in done.err and "4 of 4 answered · 0 failed" in done.err
    assert sorted(files()) == ["in", "model", "out"]
    assert "out exists. Use --overwrite" in generate(*JOB, status=1).err


@pytest.mark.parametrize(
    ("flags", "given"),
    [
        (["--each-line"], "a\n\nc\nd\n"),
        (["--each-line", "-f", "jsonl"], "a\n\nc\nd\n"),
        (["--records", "json", "{t}"], '[{"t": "a"},\n {"t": "c"}, {"t": "d"}]\n'),
        (["--records", "tsv", "{t}"], "\ufefft\r\na\r\nc\r\nd\r\n".encode("utf-16-le")),
    ],
)
def test_every_form_ends_as_an_unbroken_run_would(generate, flags, given):
    generate(*flags, "--output-file", "whole", given=given)
    generate(*flags, "--output-file", "out", stops_at="c", status=1)
    assert generate(*flags, "--output-file", "out").asked == ["c", "d"]
    assert OUT.read_bytes() == Path("whole").read_bytes() != b""


@pytest.mark.parametrize("path", [PARTIAL, PROGRESS])
def test_either_file_may_be_cut_anywhere(generate, stopped, path):
    left = files()
    first_line = left[path.name].index(b"\n") + 1
    for size in range(first_line - 1, len(left[path.name]), 2 if path == PARTIAL else 9):
        for name, data in left.items():
            Path(name).write_bytes(data[:size] if name == path.name else data)
        generate(*JOB)
        assert OUT.read_text() == WHOLE
        OUT.unlink()


def test_zeros_from_a_power_cut_are_answered_again(generate, stopped):
    PARTIAL.write_bytes(PARTIAL.read_bytes()[:-2] + b"\0\0")
    assert generate(*JOB).asked == ["b", "c", "d"] and OUT.read_text() == WHOLE


@pytest.mark.parametrize(
    ("flags", "changes", "words"),
    [
        (["--system", "Be brief."], {}, "another prompt"),
        (["-m", "other"], {"other": "other weights"}, "the model model"),
        ([], {"model": "weighty"}, "another version of the model"),
        (["--choice", "x,y"], {}, "the form of the answers"),
        (["-n", 9], {}, "another -n"),
        ([], {"in": TABLE.replace("2,b", "9,b")}, "another input, which differs at record 2"),
        ([], {"in": TABLE.replace("id", "no")}, "differs at the header"),
        ([], {"in": "id,text\n1,a\n"}, "differs at record 2"),
        ([], {"out.partial": WHOLE.replace("A", "Z")}, "has been edited, at record 1"),
        ([], {"out.progress": ""}, "missing or damaged"),
    ],
)
def test_another_job_is_never_mixed_in(generate, stopped, flags, changes, words):
    for name, text in changes.items():
        Path(name).write_text(text)
    before = files()
    done = generate(*JOB, *flags, status=1)
    assert words in done.err and not done.asked and files() == before
    generate(*JOB, *flags, "--overwrite")
    assert OUT.read_text() == generate(*JOB, *flags, "--output-file", "-").out


def test_a_command_with_overwrite_goes_on_too(generate, stopped):
    assert generate(*JOB, "--overwrite").asked == ["c", "d"]


def test_rows_that_are_not_yet_answered_may_change(generate, stopped):
    done = generate(*JOB, given=TABLE.replace("d\n", "e\n"))
    assert "the input has changed" in done.err and OUT.read_text().endswith("3,c,C\n4,e,E\n")


def test_a_job_that_finished_nothing_leaves_nothing(generate):
    generate(*JOB, given=TABLE, stops_at="a", status=1)
    assert list(files()) == ["in"]


def test_a_row_that_a_broken_model_failed_gets_another_turn(generate):
    assert "the model is gone" in generate(*JOB, given=TABLE, breaks_at="d", status=1).err
    assert generate(*JOB).asked == ["d"] and OUT.read_text() == WHOLE


def test_files_that_are_not_ours_are_left_alone(generate):
    PROGRESS.write_text("my notes")
    assert "not streamgen's" in generate(*JOB, "--overwrite", given=TABLE, status=1).err
    assert PROGRESS.read_text() == "my notes"
    PROGRESS.unlink()
    assert "in is an input" in generate(*JOB, "--output-file", "in", "--overwrite", status=2).err
    other_job = OutputFile(OUT, overwrite=False)
    assert "another job is writing out" in generate(*JOB, status=1).err
    other_job.close()


def test_only_failed_rows_are_retried(generate, finished):
    assert generate(*RETRY, "-n", 999, fails=["c"], status=1).asked == ["a", "c"]
    assert generate(*RETRY).asked == ["c"] and OUT.read_text() == WHOLE
    assert sorted(files()) == ["in", "out"]
    done = generate(*RETRY)
    assert "nothing to retry" in done.err and not done.asked


def test_a_retry_is_resumed_and_the_output_stays_until_then(generate, finished):
    before = OUT.read_text()
    generate(*RETRY, stops_at="c", status=1)
    assert OUT.read_text() == before
    assert generate(*RETRY).asked == ["c"] and OUT.read_text() == WHOLE


def test_a_failed_row_may_be_corrected(generate):
    generate(*JOB, given=TABLE.replace("2,b", "2,b,x"), status=1)
    assert generate(*RETRY, given=TABLE).asked == ["b"] and OUT.read_text() == WHOLE


def test_a_retry_may_name_the_encoding(generate):
    generate(*JOB, given=b"text\na\n\xe9\n", answers={"a": "ü"}, status=1)
    assert generate(*RETRY, "--encoding", "cp1252").asked == ["é"]
    assert OUT.read_text("cp1252") == "text,answer\na,ü\né,É\n"


@pytest.mark.parametrize(
    ("flags", "changes", "words"),
    [
        (["-m", "other"], {}, "was made with the model model"),
        (["--system", "Be brief."], {}, "another prompt"),
        ([], {"in": TABLE.replace("2,b", "2,x")}, "differs at record 2"),
        ([], {"in": TABLE + "5,e\n"}, "differs at record 5"),
        ([], {"out": WHOLE}, "has been edited"),
    ],
)
def test_a_retry_mixes_nothing_in(generate, finished, flags, changes, words):
    for name, text in changes.items():
        Path(name).write_text(text)
    before = OUT.read_text()
    assert words in generate(*RETRY, *flags, status=1).err and OUT.read_text() == before


def test_a_retry_needs_a_finished_output(generate, stopped):
    assert "out is not finished" in generate(*RETRY, status=1).err


def test_failures_before_a_stop_still_count(generate):
    generate(*JOB, given=TABLE, fails=["a"], stops_at="c", status=1)
    assert "1 of 4 records failed" in generate(*JOB, status=1).err


def test_progress_of_format_1_is_resumed_and_a_later_one_refused(generate):
    shutil.copytree(ROOT / "tests/data/records-progress-1", ".", dirs_exist_ok=True)
    stored = PROGRESS.read_text()
    PROGRESS.write_text(stored.replace('progress": 1', 'progress": 2'))
    assert "has format 2" in generate(*JOB, status=1).err
    PROGRESS.write_text(stored)
    assert generate(*JOB, status=1).asked == ["c", "d"]
    assert generate(*RETRY).asked == ["a"] and OUT.read_text() == WHOLE


def test_the_panel_and_its_lines_have_the_time_left(monkeypatch):
    now = [100.0]
    clock = type("Clock", (), {"monotonic": staticmethod(lambda: now[0])})
    monkeypatch.setattr(views, "time", clock)
    monkeypatch.setattr(batch, "time", clock)
    panel, said = batch.BatchPanel(2000, done=1000, failed=1), []
    lines = batch.ProgressLines(panel, said.append)
    for event in [Planned("record"), Error("no"), *[End.empty()] * 199]:
        panel(event)
        lines(event)
        now[0] += 1
    assert said[0] == "1,001 of 2,000 answered · 2 failed · 33:18 left" and len(said) == 7
    assert said[-1] == "1,181 of 2,000 answered · 2 failed · 13:43 left"


def test_no_row_is_held_once_it_is_written(generate):
    def peak(rows):
        Path("in").write_text("text\n" + ("x" * 20_000 + "\n") * rows)
        tracemalloc.start()
        generate("--records", "csv", "{text}", "--output-file", rows, "--choice", "a,b", "--stats")
        held = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return held - rows * 20_000  # the pretender keeps each prompt

    few = peak(50)
    assert peak(400) < few + 1_000_000


@pytest.mark.slow
def test_a_real_job_survives_a_kill_and_a_full_disk(toy, tmp_path):
    out, partial = tmp_path / "out.csv", tmp_path / "out.csv.partial"
    rows = [f"{number},word {number}\n" for number in range(200)]
    table = "id,text\n" + "".join(rows)
    job = ("generate", "-m", toy, "--records", "csv", "--choice", "a,b", "--output-file", out)
    with start(*job, "{text}") as process:
        process.stdin.write(table[: table.index("\n40,") + 1].encode())
        wait_for(lambda: partial.exists() and "\n39," in partial.read_text())

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    full = run(*job, "{text}", stdin=table, status=1, preexec_fn=fill_disk)
    assert re.search(r"resuming .* after (39|40) records", full.err) and "can't write" in full.err
    kept = partial.read_text()
    (tmp_path / "in.csv").write_text(table)
    command = " ".join(map(str, ["streamgen", *job, "--parallel 2 '{text}' < in.csv"]))
    terminal = Terminal(command, columns=120, cwd=tmp_path).finish()
    assert terminal.status == 0 and "200 of 200 answered · 0 failed" in terminal.text
    written = out.read_text()
    assert written.startswith(kept[: kept.rindex("\n", 0, -1)])
    assert re.sub(r",[ab],[\d.]+\n", "\n", written).partition("\n")[2] == "".join(rows)


def test_events_of_a_retry_keep_their_places(generate):
    job = ("--each-line", "-f", "jsonl", "--output-file", "out")
    generate(*job, given="a\nb\nc\n", fails=["b"], status=1)
    generate(*job, "--retry-failed")
    ends = [e for e in map(json.loads, OUT.read_text().splitlines()) if e["type"] == "end"]
    assert [(end["index"], end["answer"]) for end in ends] == [(0, "A"), (1, "B"), (2, "C")]
