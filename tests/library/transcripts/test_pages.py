"""Pages as transcripts, and the headings and paragraphs that people make."""

import io
import re
from dataclasses import replace

import docx
import pytest
from support.running import ROOT
from support.speaking import said, written
from support.transcripts import events_of, exported, of_type, save_json, segment, word_times

from streamers import StreamersError
from streamers.events import ChunkEnd, Gap, Heading
from streamers.transcripts import read_transcript

SAMPLES = ROOT / "tests/data/pages"
MARKUP = "<img src=x> </main></script> &amp; *a* #"
OUTLINE = """\
# The keeper

**Anna** [00:01] It is old. Who built it?

## Before the gap

*[speech not transcribed, 00:05 to 00:08]*

### After the gap

**Bob** [00:10] My father did.

[00:20] He was young.

## Part 2

###### Then

**Bob** [00:30] It still works.

## The end
"""


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save


@pytest.fixture
def first(tmp_path):
    segments = [
        segment(1.5, "It is old. Who built it?", "Anna"),
        segment(10.5, "My father did.", "Bob"),
        segment(20.5, "He was young.", "Bob"),
        segment(30.5, "It still works.", "Bob"),
    ]
    return save_json(tmp_path / "talk.json", segments, gaps=[{"start": 5.5, "end": 7.5}])


@pytest.fixture
def page(saved, first):
    return saved("talk.html", exported(first, "html"))


def words_of(path):
    return [word for chunk in read_transcript(path).chunks for word in chunk.words]


def test_a_page_gives_what_its_transcript_does(page, first):
    assert words_of(page) == words_of(first)
    for format in ("md", "srt", "vtt", "text", "html"):
        assert exported(page, format).split() == exported(first, format).split()


@pytest.mark.parametrize(("name", "doubt", "sure"), [("release", 0.5, 1), ("version-1", 0.2, 0.9)])
def test_the_pages_of_each_version_are_read(name, doubt, sure):
    saved = read_transcript(SAMPLES / f"{name}.html")
    assert saved.format("md") == (
        "**Anna** [00:01] It is old.\n\n[00:09] Salt & wind.\n\n"
        "*[speech not transcribed, 00:12 to 00:15]*\n\n**Bob** [00:16] Is it?\n"
    )
    assert [(word.start, word.end, word.probability) for word in saved.chunks[0].words] == [
        (1, 1.3, sure),
        (1.4, 1.7, sure),
        (1.8, 2.1, doubt),
    ]
    assert (saved.gaps, saved.doubts) == ([Gap(12.25, 14.5)], [])
    start = saved.start
    assert (start.title, start.language, start.file) == ("keeper", "en", "keeper.ogg")


@pytest.mark.parametrize(
    "chunks",
    [
        [said(MARKUP, 1, MARKUP)],
        [said("Anna speaks.", 1, "Anna"), said("Nobody does.", 2), said("Again.", 3, "Anna")],
        [said("I talk on and on.", 1, "Left"), said("So do I.", 1.5, "Right"), said("A.", 1.2)],
        [ChunkEnd(0, 9, "天気が悪くなると漁船は港へ戻ります。灯台は古い。")],
        [ChunkEnd(0, 9, " «\xa0Oui\xa0», dit-il. C'est 10\xa0000 € !")],
        [ChunkEnd(0, 9, " שלום עולם. " + "x" * 200)],
        [],
    ],
)
def test_a_page_that_is_read_and_written_is_the_same(saved, chunks):
    html = written("html", *chunks, name="my talk.wav")
    again = read_transcript(saved("renamed.html", html))
    assert again.format("html") == html
    assert again.format("md") == written("md", *chunks)


def test_a_word_just_under_the_limit_stays_doubtful(saved):
    chunk = said("Perhaps")
    chunk = replace(chunk, words=(replace(chunk.words[0], probability=0.599),))
    assert words_of(saved("a.html", written("html", chunk)))[0].probability == 0.59


@pytest.mark.parametrize("language", [None, "", " "])
def test_an_unknown_language_is_said_to_be_so(saved, language):
    html = written("html", said("Hello."), language=language)
    assert '<html lang="und">' in html
    assert read_transcript(saved("a.html", html)).start.language is None


@pytest.mark.parametrize(
    "change",
    [
        lambda html: html.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda html: html.encode("utf-16"),
        lambda html: html.replace("</span> <span data", "</span>\n    <span data"),
        lambda html: html.replace("<html", "<!-- saved from url=(0014)about:internet -->\n<html"),
        lambda html: html.replace(">old.<", ' aria-current="true"><i>old</i>.<'),
    ],
)
def test_a_page_as_browsers_and_editors_save_it(saved, page, change):
    assert words_of(saved("no extension", change(page.read_text()))) == words_of(page)


def test_text_that_was_typed_between_the_words_is_kept(saved, page):
    path = saved("a.html", page.read_text().replace(">did.</span>", ">did.</span><br>Alone."))
    assert "**Bob** [00:10] My father did. Alone.\n" in exported(path, "md")
    assert ("father", 10.9, 11.2) in word_times(events_of(path))


def test_a_page_that_is_cut_off_gets_a_warning(saved, page):
    cut = read_transcript(saved("a.html", page.read_text().rpartition("<p>")[0]))
    assert cut.chunks[-1].text == " He was young."
    assert cut.doubts == ["the page is cut off, so its end may be missing"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('data-version="1"', 'data-version="2"', "a later streamgen made it, in version 2"),
        ('data-start="1.50"', 'data-start="nan"', r"data-start on line \d+ can't be 'nan'"),
        ('data-end="1.80"', 'data-end="1"', "the word at 1.5 s ends before it starts"),
        ("</main>", "<p>A note.</p></main>", "the paragraph 'A note.' has no word with a time"),
    ],
)
def test_a_page_that_cant_be_read_says_why(saved, page, old, new, message):
    with pytest.raises(StreamersError, match=message):
        read_transcript(saved("a.html", page.read_text().replace(old, new)))


@pytest.mark.parametrize("html", ["", "<html><main data-version='7'><p>News</p></main></html>"])
def test_another_web_page_is_refused(saved, html):
    with pytest.raises(StreamersError, match="streamgen did not make this web page"):
        read_transcript(saved("a.html", html))


def test_a_page_gives_its_times_to_corrected_markdown(saved, page, first):
    path = saved("fixed.md", exported(page, "md").replace("father", "mother"))
    assert ("mother", 10.9, 11.2) in word_times(events_of(path, times_from=page))
    assert exported(path, "srt", times_from=page) == exported(path, "srt", times_from=first)


def test_headings_are_kept_in_markdown_and_through_a_page(saved, first):
    path = saved("a.md", OUTLINE)
    assert exported(path, "md") == exported(path, "md", times_from=first) == OUTLINE
    assert not of_type(events_of(path), "warning")
    html = exported(path, "html", times_from=first)
    assert '<h3 dir="auto">After the gap</h3>' in html
    assert exported(saved("a.html", html), "md") == OUTLINE


def test_headings_have_words_own_styles(saved):
    file = io.BytesIO()
    read_transcript(saved("a.md", OUTLINE)).write("docx", file)
    found = [(each.style.name, each.text) for each in docx.Document(file).paragraphs]
    assert found[:3] == [
        ("Heading 1", "The keeper"),
        ("Transcript", "Anna [00:01] It is old. Who built it?"),
        ("Heading 2", "Before the gap"),
    ]


@pytest.mark.parametrize("format", ["srt", "vtt", "text", "tsv", "json"])
def test_headings_are_not_speech(saved, format):
    without = saved("b.md", re.sub("(?m)^#.*", "", OUTLINE))
    assert exported(saved("a.md", OUTLINE), format) == exported(without, format)


def test_headings_keep_their_place_when_words_are_deleted(saved):
    text = "[00:01] Um.\n\n## Um, one\n\n[00:03] Um. It is\n\n## Two\n\n[00:05] old.\n"
    corrected = read_transcript(saved("a.md", text)).corrected({"um": "", "is old": "was"})
    assert corrected.format("md") == "## Um, one\n\n[00:03] It is\n\n## Two\n\n[00:05] old.\n"


def test_a_part_has_only_its_own_headings(saved):
    headings = of_type(events_of(saved("a.md", OUTLINE), start=9, end=25), "heading")
    assert headings == [Heading(10, "After the gap", 3)]


@pytest.mark.parametrize(
    ("typed", "heading"),
    [
        ("## **Part** 2 ##", "## Part 2\n\n"),
        ("Part 2\n======", "# Part 2\n\n"),
        ("Part 2\n---", "## Part 2\n\n"),
        ("## <b> & C#", "## \\<b> & C\\#\n\n"),
        ("##", ""),
    ],
)
def test_headings_as_people_type_them(saved, typed, heading):
    expected = f"[00:01] One.\n\n{heading}[00:09] Two.\n"
    assert exported(saved("a.md", f"[00:01] One.\n\n{typed}\n[00:09] Two.\n"), "md") == expected
    assert exported(saved("b.md", expected), "md") == expected


def test_speech_above_a_rule_is_no_heading(saved):
    path = saved("a.md", "[00:01] One\n---\n\nAnd two.\n---\n")
    assert exported(path, "md") == "[00:01] One\n\n[00:01] And two.\n"


def test_paragraphs_stay_split_and_joined_through_a_page(saved, first):
    anna = "**Anna** [00:01] It is\n\nold. Who built it?\n\n"
    path = saved("a.md", anna + "**Bob** [00:10] My father did. He was young. It still works.\n")
    page = saved("a.html", exported(path, "html", times_from=first))
    assert exported(page, "md") == path.read_text().replace("old.", "[00:02] old.")
