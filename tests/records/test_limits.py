"""Only a limit that the user gave may cut an answer that counts as done, and none is changed."""

from pathlib import Path

import pytest

from streamers.formats import as_text_cell

CUE = "1\n00:00:01,000 --> 00:00:02,000\n{}\n"
EVERY_KIND = pytest.mark.parametrize(
    ("flags", "given", "whole"),
    [
        (["--each-line"], "a\n", "A\n"),
        (["--each-line", "-f", "jsonl"], "a\n", '"finish_reason": "stop"'),
        (["--records", "csv", "{t}"], "t\na\n", "t,answer\na,A\n"),
        (["--records", "jsonl", "{t}"], '{"t": "a"}\n', '{"t": "a", "answer": "A"}\n'),
        (["--records", "srt", "{text}"], CUE.format("a"), CUE.format("A")),
    ],
)


@EVERY_KIND
@pytest.mark.parametrize(
    ("ends", "words"), [("length", "had not ended after 256"), ("context", "filled the context")]
)
def test_a_cut_answer_fails_and_is_retried(generate, flags, given, whole, ends, words):
    job = (*flags, "--output-file", "out")
    done = generate(*job, given=given, ends=ends, status=1)
    assert done.err.count(words) == 1 and whole not in Path("out").read_text()
    assert generate(*job, "--retry-failed").asked == ["a"] and whole in Path("out").read_text()


def test_the_users_own_limit_may_cut(generate):
    done = generate("--each-line", "-n", 256, given="a\n", ends="length")
    assert (done.out, done.err) == ("A\n", "")


@pytest.mark.parametrize(("flags", "limits"), [([], [256, None]), (["-n", 9], [9, 9])])
def test_a_retry_lifts_only_the_default_limit(generate, monkeypatch, flags, limits):
    asked = []
    monkeypatch.setattr(
        "streamers.tables.job.explained",
        lambda events, request, info: asked.append(request.max_tokens) or events,
    )
    job = ("--each-line", "--output-file", "out", *flags)
    generate(*job, given="a\n", fails=["a"], status=1)
    generate(*job, "--retry-failed")
    assert asked == limits


@pytest.mark.parametrize(
    "text",
    [
        *("-5 °C", "-5°C (23 °F)", "-5 to -3 °C", "+2 m/s²", "-12%", "-3,5", "-1,200.50 €"),
        *("-$5", "-.5", "-1e-3", "+44 20 7946 0958", "-", "5 + 5"),
    ],
)
def test_what_is_no_formula_is_left_alone(text):
    assert as_text_cell(text) == text


@pytest.mark.parametrize(
    "text",
    [
        *("=1", " =1", "\t1", "@SUM(1)", "+SUM(1)", "-A1", "- an item", "--5", "-22+3", "-5 - 3"),
        *("-5/A1", "-5%*A1", "-1e5+A1", "-1:1", "-5 +SUM(A1)", "-2cmd|x!A0", "-5 °C\n=1"),
        *("-2+3+cmd|' /C calc'!A0", '-5 m&HYPERLINK("a")', "-5 m-SUM(A1)"),
    ],
)
def test_a_formula_is_guarded(text):
    assert as_text_cell(text) == "'" + text
