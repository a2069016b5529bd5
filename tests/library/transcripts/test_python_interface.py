"""Correcting a transcript from Python, as docs/library.md shows it."""

import io
import zipfile

import pytest
from support.transcripts import save_json, segment

from streamers import StreamersError
from streamers.transcripts import read_glossary, read_transcript

MARKDOWN = "**Speaker 1** [00:01] We use Cooper Netties.\n\n[00:05] Um.\n\n[00:07] It works.\n"


@pytest.fixture
def talk(tmp_path):
    (tmp_path / "talk.md").write_text(MARKDOWN)
    return read_transcript(str(tmp_path / "talk.md"))


def test_words_and_names_are_corrected_in_a_copy(talk):
    fixed = talk.corrected({"COOPER netties": "Kubernetes", "um": ""}, names={"speaker 1": "Ann"})
    assert fixed.format("md") == "**Ann** [00:01] We use Kubernetes.\n\n[00:07] It works.\n"
    assert fixed.format("tsv").startswith("start\tend\tspeaker\ttext\n1000\t")
    assert (fixed.speakers, fixed.doubts, talk.format("md")) == (["Ann"], [], MARKDOWN)
    assert "no 'Bo'" in talk.corrected(names={"Bo": "Bob"}).doubts[0]


def test_a_glossary_file_and_a_word_file(talk, tmp_path):
    (tmp_path / "glossary.txt").write_text("cooper netties => Kubernetes\n")
    talk.corrected(read_glossary(str(tmp_path / "glossary.txt"))).write(
        "docx", file := io.BytesIO()
    )
    assert b"We use Kubernetes." in zipfile.ZipFile(file).read("word/document.xml")


def test_text_without_times_takes_them_from_another(tmp_path):
    (tmp_path / "typed.md").write_text("It works.\n")
    typed = read_transcript(tmp_path / "typed.md")
    with pytest.raises(StreamersError, match="has no times"):
        typed.format("vtt")
    first = read_transcript(save_json(tmp_path / "a.json", [segment(61, "Well, it works.")]))
    assert "01:01.400 --> " in typed.with_times_from(first).format("vtt")
