"""The formats for reading: md, docx and html. tests/large has the page in a browser."""

import html
import io
import json
import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import docx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support.running import HARBOUR, STREAMGEN, run
from support.speaking import file_of, said, written

from streamers.errors import UsageError
from streamers.events import ChunkEnd, ChunkStart, End, Gap, Start
from streamers.formats import Layout
from streamgen.transcribe.files import Files, Naming, format_named_by, plan_targets

INTERVIEW = (
    said("When did you start?", 301.9, "Anna"),
    said("In May.", 304, "Bob"),
    said("It rained.", 310, "Bob"),
    Gap(312.4, 320.2),
    said("And that was all.", 3723, "Bob"),
)
MARKUP = (
    "<script>alert(1)</script> </span> *a* _b_ `c` [d](e) ![f](g) ~~h~~ &amp; \\* # $x$ ${title}"
)


def paragraphs(*events, **options):
    return written("md", *events, **options).strip().split("\n\n")


def word_file(*events, **options):
    return docx.Document(io.BytesIO(file_of("docx", *events, **options)))


def test_markdown_is_as_a_person_would_type_it():
    assert written("md", *INTERVIEW) == (
        "**Anna** [05:01] When did you start?\n\n"
        "**Bob** [05:04] In May.\n\n"
        "[05:10] It rained.\n\n"
        "*[speech not transcribed, 05:12 to 05:21]*\n\n"
        "**Bob** [1:02:03] And that was all.\n"
    )
    assert written("md", said("Hello."), said("It costs $5.", 1)) == "[00:00] Hello. It costs $5.\n"
    assert written("md") == ""


@pytest.mark.parametrize("format", ["md", "html"])
def test_a_chunk_is_written_as_soon_as_it_ends(format):
    parts = []
    output = Layout().output(format, parts.append)
    output(Start("tiny", file="a.wav"))
    output(said("Unmistakable words"))
    assert "Unmistakable" in parts[-1] and "words" in parts[-1]


def test_a_long_turn_has_paragraphs_of_a_few_whole_sentences():
    text = " ".join(["The keeper met Mr. Crow at 9 a.m. and they cleaned the glass together."] * 30)
    for chunk in (said(text), ChunkEnd(0, 120, text)):
        found = [each.split(" ", 1)[1] for each in paragraphs(chunk)]
        assert " ".join(found) == text
        assert all(each.endswith("together.") and 200 < len(each) < 520 for each in found)


def test_a_short_pause_ends_only_a_paragraph_that_has_grown():
    sentence = "The fishing boats follow the light, and they come home before the storm."
    chunks = [said(sentence, at * 4.9) for at in range(6)]  # a second apart
    assert [each.count("storm.") for each in paragraphs(*chunks)] == [3, 3]


@pytest.mark.parametrize("text", ["and so on " * 400, "天気が悪くなると漁船は港へ戻ります。" * 80])
def test_paragraphs_are_bounded_without_full_stops_or_spaces(text):
    found = [each.split(" ", 1)[1] for each in paragraphs(ChunkEnd(0, 300, text))]
    assert max(map(len, found)) < 820
    assert "".join(found).replace(" ", "") == text.replace(" ", "")


def test_no_paragraph_starts_with_a_closing_quote():
    chunks = said("« Bonsoir."), said("» Il part.", 3), said("Fin.", 9)
    assert paragraphs(*chunks, language="fr")[0].startswith("[00:00] « Bonsoir. »")


def test_paragraphs_that_a_person_made_are_kept():
    events = []
    for chunk, opens in ((said("A."), True), (said("B.", 50), False), (said("C.", 50.3), True)):
        events += [ChunkStart(chunk.start, opens_paragraph=opens), chunk]
    assert paragraphs(*events) == ["[00:00] A. B.", "[00:50] C."]


PIECES = st.lists(st.sampled_from([*MARKUP.split(), *"*_`[]<>&\\!#-+=|:(). a1\n"]), max_size=12)


@given(PIECES.map("".join), PIECES.map("".join))
def test_speech_and_names_stay_text_in_markdown(speech, name):
    speech, name = " ".join(speech.split()) or "a", " ".join(name.split()) or "a"
    page = MarkdownIt().enable("strikethrough").render(written("md", said(speech, 0, name)))
    found = re.fullmatch(r"<p><strong>([^<]*)</strong> \[00:00] ([^<]*)</p>\n", page)
    assert [html.unescape(each) for each in found.groups()] == [name, speech]


def test_speech_and_names_stay_text_in_the_page():
    page = written("html", said(MARKUP, 0, MARKUP), name='<i>"$x.wav', language='"><i>')
    body = page.rpartition("<main")[2].partition(">")[2]
    assert set(re.findall(r"</?(\w+)", body)) == {
        "p",
        "b",
        "button",
        "span",
        "main",
        "body",
        "html",
    }
    assert html.unescape(re.sub("<[^>]*>", "", body)).strip() == f"{MARKUP} 00:00 {MARKUP}"
    assert "<i>" not in page


def test_the_page_times_each_word_shades_doubts_and_loads_nothing():
    chunk = said("Sure perhaps", 1)
    doubtful = replace(chunk.words[1], probability=0.2)
    page = written("html", replace(chunk, words=(chunk.words[0], doubtful)), name="dir/a #1.wav")
    assert '<span data-start="1.00" data-end="1.30" data-probability="0.90">Sure</span> ' in page
    assert 'data-end="1.60" data-probability="0.20" class="doubtful">perhaps</span>' in page
    assert re.findall(r'(?:src|href)="([^"]*)"', page) == ["data:,", "a%20%231.wav"]
    assert "://" not in page


def test_the_word_file_has_the_same_text_in_named_styles():
    document = word_file(*INTERVIEW, language="de")
    assert [each.text for each in document.paragraphs] == [
        each.replace("*", "") for each in paragraphs(*INTERVIEW)
    ]
    assert [each.style.name for each in document.paragraphs][2:4] == [
        "Transcript",
        "Transcript Gap",
    ]
    runs = document.paragraphs[0].runs
    assert (runs[0].style.name, runs[2].style.name) == ("Speaker", "Timestamp")
    assert runs[0].bold is None and document.styles["Speaker"].font.bold
    assert (document.core_properties.title, document.core_properties.author) == ("talk", "")
    assert document.styles["Transcript"].element.xpath(".//w:lang/@w:val") == ["de"]


def test_the_word_file_holds_any_text():
    chunks = said(f"{MARKUP} \0\x1b\ud800", 0, "<w:p>\x07\nA"), said("שלום עולם", 20)
    first, second = word_file(*chunks, name="\udcff" * 300).paragraphs
    assert first.text == f"<w:p>\ufffd A [00:00] {MARKUP} \ufffd\ufffd\ufffd"
    assert second.runs[-1].font.rtl and not first.runs[-1].font.rtl


@pytest.mark.parametrize(("live", "name"), [(True, "a.docx"), (False, "a.docx.partial")])
def test_an_interrupted_word_file_opens_with_the_words_so_far(tmp_path, live, name):
    with Files({"docx": tmp_path / "a.docx"}, Layout(), "refuse", live) as files:
        for event in (Start("tiny"), said("So far"), End.empty("interrupted")):
            files(event)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert docx.Document(tmp_path / name).paragraphs[0].text == "[00:00] So far"


def test_a_word_file_is_not_written_to_a_terminal(monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda descriptor: True)
    with pytest.raises(UsageError, match="terminal can't show a docx"):
        plan_targets(["a.wav"], ["docx"], Naming(None, False, None, ""))
    assert plan_targets(["a.wav"], ["docx"], Naming(None, True, None, ""))


def test_a_files_extension_names_these_formats():
    names = "a.md", "a.markdown", "a.DOCX", "a.html", "a.htm"
    assert [format_named_by(Path(name)) for name in names] == ["md", "md", "docx", "html", "html"]


def test_a_chunk_that_no_model_wrote_has_an_empty_list_of_tokens():
    assert json.loads(written("json", said("Hello.")))["segments"][0]["tokens"] == []


def test_gaps_are_kept_in_json_and_leave_the_other_formats_alone():
    assert json.loads(written("json", *INTERVIEW))["gaps"] == [{"start": 312.4, "end": 320.2}]
    assert "gaps" not in json.loads(written("json", INTERVIEW[0]))
    assert '{"type": "gap", "start": 312.4, "end": 320.2}\n' in written("jsonl", *INTERVIEW)
    chunks = [event for event in INTERVIEW if not isinstance(event, Gap)]
    for format in ("srt", "vtt", "tsv"):
        assert written(format, *INTERVIEW) == written(format, *chunks)


def test_a_recording_gives_all_three_and_a_word_file_can_be_piped(whisper_folder, tmp_path):
    formats = "md,docx,html,json"
    run("transcribe", "-m", whisper_folder, HARBOUR, "-f", formats, "-o", tmp_path)
    text = (tmp_path / "harbour.md").read_text()
    assert text.startswith("[00:00] The old lighthouse")
    document = docx.Document(tmp_path / "harbour.docx")
    assert [each.text for each in document.paragraphs] == text.strip().split("\n\n")
    page = (tmp_path / "harbour.html").read_text()
    assert (tmp_path / re.search(r'<source src="(.*?)"', page)[1]).samefile(HARBOUR)

    arguments = ["transcribe", tmp_path / "harbour.json", "-f", "docx"]
    piped = subprocess.run([STREAMGEN, *arguments], capture_output=True, check=True)
    assert "lighthouse" in docx.Document(io.BytesIO(piped.stdout)).paragraphs[0].text
    assert piped.stderr == b""
