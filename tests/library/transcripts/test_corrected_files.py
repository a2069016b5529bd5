"""SRT, VTT and Markdown as inputs, as people and their editors save them."""

import io
import os

import pytest
from support.transcripts import events_of, exported, of_type, save_json, segment

from streamers import StreamersError
from streamers.formats import Layout
from streamers.subtitles import CueRules
from streamers.transcripts import is_transcript, read_transcript

AWKWARD = r"Use <b> & *stars*, [05:01] or {\an8} --> C:\New &amp; 00:00:01,000 00:00:02,000 _now_."
SRT = """1
00:00:01,000 --> 00:00:03,500
It was built
in 1851

2
00:00:04,000 --> 00:00:05,000
42
"""
CUES = [(1, 3.5, None, " It was built in 1851"), (4, 5, None, " 42")]
MARKDOWN = """**Anna** [00:01] It is old. Dr. Smith built it.

[00:20] It still works.

*[speech not transcribed, 00:25 to 00:33]*

**Bob** [1:00:40] Does it?
"""


@pytest.fixture
def saved(tmp_path):
    def save(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.fixture
def talk(tmp_path):
    segments = [
        segment(1.5, "The old lighthouse stands at the end of the island.", "Anna"),
        segment(6, "Every morning, the keeper climbs the stairs and cleans the glass.", "Anna"),
        segment(30, AWKWARD, "B*b <2>"),
        segment(40, "No, no.", "Anna"),
    ]
    return save_json(tmp_path / "talk.json", segments, gaps=[{"start": 14.2, "end": 25.5}])


def chunks(path, **options):
    found = of_type(events_of(path, **options), "chunk_end")
    return [(chunk.start, chunk.end, chunk.speaker, chunk.text) for chunk in found]


def warnings(path):
    return [notice.message for notice in of_type(events_of(path), "warning")]


@pytest.mark.parametrize("format", ["srt", "vtt", "md"])
def test_what_we_write_is_read_back_as_it_was(talk, saved, format):
    written = exported(talk, format)
    path = saved(f"talk.{format}", written)
    assert exported(path, format) == written
    assert exported(path, "text") == exported(talk, "text")
    assert warnings(path) == []


@pytest.mark.parametrize("format", ["json", "jsonl"])
def test_gaps_survive_json(talk, saved, format):
    path = saved(f"again.{format}", exported(talk, format))
    assert exported(path, "md") == exported(talk, "md")
    assert [(gap.start, gap.end) for gap in of_type(events_of(path), "gap")] == [(14.2, 25.5)]


@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_highlights_and_sparse_labels_read_as_plain_cues(tmp_path, saved, format):
    said = [(1, "Yes, yes.", "Anna"), (9, "Yes, yes.", "Anna"), (20, "He said: no.", "Bob")]
    talk = save_json(tmp_path / "talk.json", [segment(*each) for each in said])
    rules = CueRules(speaker_labels="changes", highlight_words=True)
    path = saved(f"talk.{format}", exported(talk, format, Layout(rules=rules)))
    assert [chunk[2:] for chunk in chunks(path)] == [(who, " " + text) for _, text, who in said]


@pytest.mark.parametrize(
    "text",
    [
        SRT,
        "\ufeff" + SRT.replace("\n", "\r\n"),
        SRT.replace("\n", "\r"),
        SRT.replace("\n", " \n\n"),
        SRT.replace("\n\n", "\n").rstrip(),
        SRT.replace("1\n0", "0", 1).replace("2\n0", "0"),
        SRT.replace(",", ".").replace("03.500", "03.5").replace("00:00:0", "0:00:0"),
        SRT.replace(",000", ""),
        SRT.replace(",", ":"),
        SRT + "\n3\n",
        SRT.replace("\n2\n", "\n\ufeff2\n"),
        SRT.replace("-->", "—>").replace("03,500", "03,500  X1:40 X2:600"),
        SRT.replace("It was", '{\\an8}<font color="red"><I>It</I></font> was'),
        "\n".join(reversed(SRT.split("\n\n"))),
        "WEBVTT - a title\nKind: captions\n\nSTYLE\n::cue { color: red }\n\n"
        "intro\n00:01.000 --> 00:03.500 align:start\n"
        "<c.red>It</c><00:01.500> was<00:02.000> built\n"
        "in&#32;1851\n\nNOTE check\nthis\n\nlast one\n00:04.000 --> 00:05.000\n42\n\nNOTE done\n",
    ],
)
def test_subtitles_as_they_are_saved(saved, text):
    assert chunks(saved("talk.srt", text)) == CUES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("text", [SRT, "WEBVTT\n\n" + SRT, MARKDOWN])
def test_a_transcript_is_known_by_its_start_also_in_a_pipe(saved, text, encoding):
    expected = read_transcript(saved("talk.txt", text)).chunks
    reading, writing = os.pipe()
    os.write(writing, text.encode(encoding))
    os.close(writing)
    for stdin in (io.FileIO(reading), io.FileIO(saved("talk", text, encoding))):
        file = io.BufferedReader(stdin)
        assert is_transcript(file)
        assert read_transcript(file).chunks == expected != []


@pytest.mark.parametrize(
    ("name", "text", "encoding", "message"),
    [
        ("a.srt", SRT.replace("00:00:05,000", "00:00:O5,000"), "utf-8", "line 7 has no two times"),
        ("a.srt", SRT.replace("00:00:05", "00:00:02"), "utf-8", "line 7 ends before it starts"),
        ("a.srt", SRT.replace("built", "bâti"), "cp1252", "not UTF-8, at line 3"),
        ("a.srt", SRT + "\0", "utf-8", "NUL characters"),
        ("a.srt", SRT.replace(",000 --> 00:00:05", " - 00:00:05"), "utf-8", "line 7 has no two"),
        ("a.srt", SRT.replace("03,500", "03:12"), "utf-8", "line 2 counts frames"),
        ("a.docx", "PK", "utf-8", "only writes .docx files"),
        ("a.vtt", "Just some words.", "utf-8", "it has no cues"),
    ],
)
def test_what_can_not_be_read_is_named(saved, name, text, encoding, message):
    with pytest.raises(StreamersError, match=message):
        events_of(saved(name, text, encoding))


def cues(*texts):
    return "".join(
        f"00:00:0{at},000 --> 00:00:0{at},900\n{each}\n\n" for at, each in enumerate(texts)
    )


@pytest.mark.parametrize(
    ("texts", "speakers"),
    [
        (["Note: it is old.", "It works.", "Yes."], [None] * 3),
        (["It is old.", "Remember: it works.", "Warning: no."], [None] * 3),
        (
            ["the host: Hi.", "the guest: Hi.", "the host: So."],
            ["the host", "the guest", "the host"],
        ),
        (["[music]", "Ann:\u00a0Hi.", "Ann: So."], [None, "Ann", "Ann"]),
        (["Speaker 1: It is old.", "She said: no."], ["Speaker 1"] * 2),
        (["Dr. van Dijk:\nHi.", "At 10:30 then.", "Bo: Hi."], ["Dr. van Dijk"] * 2 + ["Bo"]),
        (["<v.loud Anna>Hi.</v>\n<v Bob>Note: no."], ["Anna", "Bob"]),
    ],
)
def test_which_colons_follow_a_speaker(saved, texts, speakers):
    assert [chunk[2] for chunk in chunks(saved("a.srt", cues(*texts)))] == speakers


def test_lines_join_by_their_script_and_brackets_stay(saved):
    path = saved("a.srt", cues("今天天气\n很好。", "It was <inaudible>\n15\u00a0%."))
    assert [chunk[3] for chunk in chunks(path)] == [
        "今天天气很好。",
        " It was <inaudible> 15\u00a0%.",
    ]


ROLLING = """WEBVTT

00:00.000 --> 00:01.990 align:start
\x20
we<00:00.500><c> said</c>

00:01.990 --> 00:02.000
we said
\x20

00:02.000 --> 00:02.990
we said
no

00:02.990 --> 00:03.000
no
\x20

00:03.000 --> 00:04.000
no
no
"""


def touching(*texts):
    return "".join(f"00:00:0{at} --> 00:00:0{at + 1}\n{each}\n\n" for at, each in enumerate(texts))


def test_captions_that_roll_are_read_once(saved):
    found = chunks(saved("a.vtt", ROLLING))
    assert found == [(0, 2, None, " we said"), (2, 3, None, " no"), (3, 4, None, " no")]


@pytest.mark.parametrize(
    ("texts", "said"),
    [
        (["a", "a\nb", "a\nb\nc", "b\nc\nd"], "a b c d"),
        (["a", "a b", "a b c", "a b c\nd"], "a b c d"),
        (["No.", "No.", "No."], "No. No. No."),
        (["Go.", "Go.\nNow.", "Why?"], "Go. Go. Now. Why?"),
        (["We meet\n10:30 -> 11:00", "or\n10:00:00 - 11:00:00"], None),
    ],
)
def test_what_was_said_is_there_as_often_as_it_was_said(saved, texts, said):
    found = chunks(saved("a.srt", touching(*texts)))
    assert "".join(chunk[3] for chunk in found).split() == (said or " ".join(texts)).split()


def test_cues_stay_as_they_are_unless_a_limit_is_typed(saved):
    path = saved("a.srt", cues("It is", "very\nold."))
    assert exported(path, "vtt").endswith("00:01.000 --> 00:01.900\nvery\nold.\n\n")
    assert "It is very old." in exported(path, "vtt", typed=["max_line_width"])


@pytest.mark.parametrize(
    "text",
    [
        MARKDOWN.replace("\n", "\r\n"),
        MARKDOWN.replace("\n\n", "\n"),
        MARKDOWN.replace("] ", "]  \n").replace(" is ", "\n  is "),
        MARKDOWN.replace("] ", "]\n\n"),
        MARKDOWN.replace("**", "__").replace("*", "_").replace("[", "\\[").replace("]", "\\]"),
        MARKDOWN.replace("Anna**", "Anna:**").replace("Bob**", "Bob**:"),
        MARKDOWN.replace("**Anna** [00:01]", "[0:01] **Anna**").replace("**Bob**", "Bob:"),
        MARKDOWN.replace("old", "*old*").replace("works", "**works**<!-- check\nthis -->"),
        "---\ntitle: A talk\n---\n\n" + MARKDOWN + "\n---\n",
    ],
)
def test_markdown_as_it_is_saved(saved, text):
    path = saved("talk.md", text)
    assert (exported(path, "md"), warnings(path)) == (MARKDOWN, [])


def test_markdown_has_a_chunk_a_sentence_which_ends_before_what_follows(saved):
    found = chunks(saved("talk.md", MARKDOWN))
    assert [chunk[3] for chunk in found][:2] == [" It is old.", " Dr. Smith built it."]
    times = [time for chunk in found for time in chunk[:2]]
    assert times == sorted(times) and times[0] == 1 and times[3] < 5 and times[-2] == 3640


def test_paragraphs_stay_as_the_user_made_them(saved):
    text = (
        "**Anna** [00:01] One.\n\n**Bob** [00:01] Two.\n\nThree.\n\n**Cy** Four.\n\n[00:03] Five."
    )
    assert exported(saved("a.md", text), "md") == (
        "**Anna** [00:01] One.\n\n**Bob** [00:01] Two.\n\n[00:01] Three.\n\n**Cy** [00:02] Four."
        "\n\n[00:03] Five.\n"
    )


def test_what_is_left_out_or_out_of_order_gets_a_warning(saved):
    path = saved("a.md", "**Date:** 3 May\n\n[00:09] Later.\n\n## Part 2\n\n[00:02] Earlier.\n")
    assert exported(path, "md") == "[00:09] Later.\n\n## Part 2\n\n[00:02] Earlier.\n"
    preamble, order = warnings(path)
    assert "above line 3" in preamble and "line 7" in order


def test_a_sentence_above_the_first_time_is_speech(saved):
    path = saved("a.md", "Good morning.\n\n[00:09] Later.\n")
    assert exported(path, "md") == "[00:00] Good morning.\n\n[00:09] Later.\n"


def test_markdown_without_times_needs_those_of_another(saved, talk):
    path = saved("a.md", "**Anna** The old lighthouse stands.")
    (error,) = of_type(events_of(path), "error")
    assert "--times-from" in error.message
    assert chunks(path, times_from=talk) == [(1.5, 3, "Anna", " The old lighthouse stands.")]


@pytest.mark.parametrize("name", ["a.srt", "a.vtt", "a.md"])
def test_the_transcript_of_silence_is_empty(saved, name):
    events = events_of(saved(name, "WEBVTT\n\n" if name == "a.vtt" else ""))
    assert [event.type for event in events] == ["start", "progress", "end"]
