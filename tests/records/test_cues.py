"""`--records srt` and `--records vtt`."""

import json
import os
from pathlib import Path

import pytest
import srt

from streamers.tables import open_records

TIMES = "00:00:01,000 --> 00:00:02,500"
SRT = ("--records", "srt", "{text}")
VTT = ("--records", "vtt", "{text}")


def cues(*texts):
    return "".join(f"{number}\n{TIMES}\n{text}\n\n" for number, text in enumerate(texts, 7))


@pytest.mark.parametrize(
    ("given", "asked", "written"),
    [
        ("good\nmorning", ["good morning"], "GOOD MORNING"),
        ("Speaker 2: yes", ["yes"], "Speaker 2: YES"),
        ("Anna de Wit:\nyes", ["yes"], "Anna de Wit: YES"),
        ("She said: go", ["She said: go"], "SHE SAID: GO"),
        ("At 10:30 sharp", ["At 10:30 sharp"], "AT 10:30 SHARP"),
        ("- yes\n-no", ["yes", "no"], "- YES\n-NO"),
        ("Ann: yes\nBob: no", ["yes", "no"], "Ann: YES\nBob: NO"),
        ("-5 degrees", ["-5 degrees"], "-5 DEGREES"),
        ("{\\an8}<i>far</i>\n<i>away</i>", ["far away"], "{\\an8}<i>FAR AWAY</i>"),
        ("<b>one</b> word", ["one word"], "ONE WORD"),
        ("a < b", ["a < b"], "A < B"),
        ("42", ["42"], "42"),
        ("Warning: it is hot.", ["Warning: it is hot."], "WARNING: IT IS HOT."),
        ("Step 1: Stir.", ["Step 1: Stir."], "STEP 1: STIR."),
        ("[SPEAKER_00]: yes", ["yes"], "[SPEAKER_00]: YES"),
        ("(speaker 0) yes", ["yes"], "(speaker 0) YES"),
    ],
)
def test_the_model_gets_only_the_words(generate, given, asked, written):
    done = generate(*SRT, given=cues(given))
    assert (done.asked, done.out) == (asked, cues(written))


def test_all_else_in_webvtt_is_kept(generate):
    page = (
        "WEBVTT - a title\n\nSTYLE\n::cue {{ color: red }}\n\nNOTE by Ann\n\n"
        "intro\n00:01.000 --> 00:02.000 line:0\n<v.loud Ann &amp; Bo>{}</v>\n\n"
        "00:02.000 --> 00:03.000\n\n"
        "00:03.000 --> 00:04.000\n<v Ann>{}\n<v Bob>{}\n\nNOTE the end\n"
    )
    done = generate(*VTT, given=page.format("tea &amp; <00:01.500>cake", "yes", "no"))
    assert done.asked == ["tea & cake", "yes", "no"]
    assert done.out == page.format("TEA &amp; CAKE", "YES", "NO")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n\n", "\n"),
        lambda text: "\n" + text.replace("\n\n", "\n \n\n"),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.rstrip(),
    ],
)
def test_as_editors_save_them(generate, saved):
    assert generate(*SRT, given=saved(cues("a", "b"))).out == saved(cues("A", "B"))


@pytest.mark.parametrize(
    ("texts", "asked"),
    [
        (["Hello?", "Ann Lee: Ready?", "Bo: Yes."], ["Hello?", "Ready?", "Yes."]),
        (["Paris: A guide.", "It is old.", "Go."], ["Paris: A guide.", "It is old.", "Go."]),
    ],
)
def test_labels_are_judged_by_the_other_cues_also_in_a_pipe(generate, texts, asked):
    assert generate(*SRT, given=cues(*texts)).asked == asked
    reading, writing = os.pipe()
    os.write(writing, cues(*texts).encode())
    os.close(writing)
    piped = open_records(f"/dev/fd/{reading}", "{text}", "srt")
    assert [cue.prompts[0] for cue in piped] == asked
    os.close(reading)


def test_no_text_is_passed_over_and_no_broken_times_are_asked_about(generate):
    page = "WEBVTT\n\n00:01.000 --> 00:02.000\n \na <inaudible>\n\nb\n"
    assert generate(*VTT, given=page).asked == ["a <inaudible>", "b"]
    broken = cues("a") + cues("b").replace("02,500", "O2,500")
    assert "line 6 has no two times" in generate(*SRT, given=broken, status=1).err


def test_before_is_the_last_three_cues(generate):
    done = generate("--records", "srt", "{before}|{text}", given=cues("Ann: a", "Bo: b", *"cde"))
    assert done.asked == ["|a", "a|b", "a\nb|c", "a\nb\nc|d", "b\nc\nd|e"]


def test_an_answer_is_wrapped_and_stays_text(generate):
    answer = f"one two three four\n\n9\n{TIMES}\n<i>five"
    done = generate(*SRT, "--max-line-width", 20, given=cues("Ann: a"), answers={"a": answer})
    (cue,) = srt.parse(done.out)
    shown = cue.content.replace("\u2060", "")
    assert shown.split() == ["Ann:", *answer.split()] and max(map(len, shown.split("\n"))) <= 20
    assert "<i>" not in cue.content and "-->" not in cue.content


def test_a_failed_cue_keeps_its_text(generate):
    given = cues("<i>a</i>\nb", "- c\n- d", "e", "f")
    done = generate(*SRT, given=given, fails=["a b", "d"], answers={"e": " "}, status=1)
    assert done.out == given.replace("f", "F")
    assert done.err.splitlines() == [
        "streamgen: error: cue 1: it is too long",
        "streamgen: error: cue 2: it is too long",
        "streamgen: error: cue 3: the answer is empty",
    ]
    endless = generate(*SRT, ends="length", status=1)
    assert endless.out == given and "cue 4: the answer had not ended" in endless.err


def test_each_cue_has_one_end(generate):
    lines = generate(*SRT, "-f", "jsonl", given=cues("- a\n- b", "c")).out.splitlines()
    ends = [event for event in map(json.loads, lines) if event["type"] == "end"]
    assert [(e["index"], e["answer"], e["generated_tokens"]) for e in ends] == [
        (0, "A\nB", 4),
        (1, "C", 2),
    ]


def test_subtitles_are_resumed_and_retried(generate):
    command = ("--records", "srt", "{before}|{text}", "--output-file", "out")
    answers = {"|a": "A", "a|b": "B", "a\nb|c": "C", "a\nb\nc|d": "D"}
    given = cues("a", "b", "- c\n- d")
    generate(*command, given=given, answers=answers, fails=["|a"], stops_at="a\nb\nc|d", status=1)
    assert generate(*command, answers=answers, status=1).asked == ["a\nb|c", "a\nb\nc|d"]
    assert generate(*command, "--retry-failed", answers=answers).asked == ["|a"]
    assert Path("out").read_text() == given.upper()


def test_mistakes(generate):
    assert "is not SRT" in generate(*SRT, given="id,text\n1,a\n", status=1).err
    assert "{text}, {before}" in generate("--records", "srt", "{txt}", status=2).err
    assert "must name {text}" in generate("--records", "srt", "{before}", status=2).err
    assert "--into" in generate(*SRT, "--into", "x", status=2).err
    assert "--encoding" in generate(*SRT, given=cues("café").encode("cp1252"), status=1).err
    assert generate(*SRT, "--encoding", "cp1252").out == cues("CAFÉ")
