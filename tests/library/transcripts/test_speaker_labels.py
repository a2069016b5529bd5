"""What is a speaker's label or a paragraph's time, and what is only speech that looks like one."""

import pytest
from support.transcripts import events_of, exported, of_type, save_json, segment

from streamers.formats import Layout
from streamers.subtitles import CueRules


def said(path, text):
    path.write_text(text)
    chunks = of_type(events_of(path), "chunk_end")
    return [(chunk.speaker, chunk.text.strip()) for chunk in chunks]


def cues(texts):
    return "".join(f"00:{at:02},000 --> 00:{at:02},900\n{t}\n\n" for at, t in enumerate(texts))


@pytest.mark.parametrize(
    "texts",
    [
        ["Warning: the oven is on.", "Step 1: peel a pear.", "Step 2: cut it."],
        ["Warning: Hot oven.", "Step 1: Peel a pear.", "Step 2: Cut it."],
        ["Krok 1: Obierz gruszkę.", "Krok 2: Pokrój ją."],
        ["Salt: one spoon.", "Sugar: two spoons.", "Salt: a little more."],
        ["Tip: Stir.", "Tip: Taste."],
        ["She said: No.", "She said: Never."],
        ["Paris: A short guide.", "It is old.", "It is large."],
        ["We went far.", "Paris: Rain.", "It was cold.", "Rome: Sun.", "We came home."],
        ["10:30: The bell rings.", "10:45: It stops."],
    ],
)
def test_speech_with_a_colon_is_kept_whole(tmp_path, texts):
    assert said(tmp_path / "a.srt", cues(texts)) == [(None, text) for text in texts]


@pytest.mark.parametrize(
    ("label", "first", "second"),
    [
        ("{}: ", "Ann Lee", "Bo Marsh"),
        ("{}: ", "Ann Lee (she/her)", "Marsh, Bo"),
        ("{}: ", "王伟", "李娜"),
        ("- {}: ", "ANN", "BO"),
        ("[{}]: ", "SPEAKER_00", "SPEAKER_01"),
        ("[{}]: ", "Ann", "Bo"),
        ("[{}] ", "Speaker A", "Speaker B"),
        ("({})", "speaker 0", "speaker ?"),
    ],
)
def test_labels_are_read_though_a_cue_has_none(tmp_path, label, first, second):
    texts = ["Hello?", label.format(first) + "Ready?", label.format(second) + "Yes."]
    expected = [(None, "Hello?"), (first, "Ready?"), (second, "Yes.")]
    assert said(tmp_path / "a.vtt", "WEBVTT\n\n" + cues(texts)) == expected


def test_speech_with_a_colon_is_kept_among_labels(tmp_path):
    texts = ["Ann: Hi.", "Bo: Hi.", "Ann: So.", "Warning: It is hot.", "Salt: one spoon."]
    texts += ["Bo: I have one thing to say to\nAnn: Go."]
    assert said(tmp_path / "a.srt", cues(texts))[3:] == [
        ("Ann", "Warning: It is hot."),
        ("Ann", "Salt: one spoon."),
        ("Bo", "I have one thing to say to Ann: Go."),
    ]


def test_two_speakers_may_share_a_cue(tmp_path):
    found = said(tmp_path / "a.srt", cues(["Ann: Ready?\nBo: Yes.", "- Now?\n- Now."]))
    assert found == [("Ann", "Ready?"), ("Bo", "Yes."), ("Bo", "- Now? - Now.")]


@pytest.mark.parametrize(
    ("format", "labels"), [("md", "always"), ("vtt", "changes"), ("srt", "always")]
)
@pytest.mark.parametrize(
    "names",
    [("Ann", "Speaker 2"), ("ann", "the guest"), ("Question", "Answer"), ("Team 1", "Dr. J: Jr")],
)
def test_our_own_labels_are_read_back(tmp_path, format, labels, names):
    if format == "srt":
        names = [name.replace(":", ",") for name in names]
    texts = ["Warning: it is hot.", "Paris: A city.", "Step 1: stir", "and wait.", "Yes.", "No."]
    expected = [(names[who], text) for who, text in zip([0, 0, 0, 1, 1, 0], texts, strict=True)]
    segments = [segment(9 * at, text, who) for at, (who, text) in enumerate(expected)]
    layout = Layout(rules=CueRules(speaker_labels=labels))
    written = exported(save_json(tmp_path / "a.json", segments), format, layout)
    assert said(tmp_path / f"a.{format}", written) == expected


@pytest.mark.parametrize("name", ["", "**Ann** "])
@pytest.mark.parametrize(
    "speech",
    [
        "Look at [01:30] if you missed it.",
        "See [01:30] Bo explains it.",
        "Compare [01:30] with this.",
        "**Never** touch the wire.",
        "**Paris** is large.",
        "**Ann** said so.",
        "**Ann**'s turn is next.",
        "**Warning:** It is hot.",
        "**Yes** I did.",
        "**Wonderful**",
        "[00:05] **Never** touch the wire.",
        "[00:05] **Paris** is large.",
        "[00:05] The bell rings at\n[01:30] or so.",
        "(12:30) is when we eat.",
    ],
)
def test_markdown_speech_is_no_name_or_time(tmp_path, name, speech):
    found = said(tmp_path / "a.md", f"{name}[00:01] Hello.\n\n{speech}\n")
    words = speech.removeprefix("[00:05] ").replace("*", "").replace("\n", " ")
    assert found[1:] == [(name.strip("* ") or None, words)]


@pytest.mark.parametrize("format", ["srt", "vtt"])
@pytest.mark.parametrize("labels", ["always", "changes", "never"])
@pytest.mark.parametrize("highlight", [False, True])
def test_speech_in_our_own_subtitles_never_becomes_a_speaker(tmp_path, format, labels, highlight):
    two_lines = "We went there by the night train. Paris: A city that we all like."
    turns = [("Ann", "Hello."), ("Ann", "Paris: A city."), ("Bo", "Yes."), ("Bo", "Rome: Another.")]
    turns += [("Ann", "No."), ("Ann", "Paris: Again."), ("Bo", two_lines), ("Ann", two_lines)]
    source = tmp_path / "source.vtt"  # whose cues keep their lines
    texts = [f"<v {who}>{text}".replace("train. ", "train.\n") for who, text in turns]
    source.write_text("WEBVTT\n\n" + cues(texts))
    rules = CueRules(speaker_labels=labels, highlight_words=highlight)
    written = exported(source, format, Layout(rules=rules))
    expected = [(None if labels == "never" else who, text) for who, text in turns]
    assert said(tmp_path / f"a.{format}", written) == expected
