"""Measures how often `search` finds an answer, and how long it takes on many pages.

    python benchmarks/search.py FOLDER [--pages 1000 2000]

FOLDER has articles-LANGUAGE.txt, and questions-LANGUAGE.csv with the columns question and answer.
"""

import argparse
import csv
import itertools
import json
import re
import statistics
import tempfile
import textwrap
from pathlib import Path

import docx
import pikepdf
from measure import STREAMGEN, alternate

from streamers.documents.search import SearchIndex
from streamers.transcripts import read_transcript

LINES_A_PAGE = 36  # of up to 90 characters, which makes about 450 words
PAGES_AN_HOUR = 20


def report_answers(folder):
    for questions in sorted(folder.glob("questions-*.csv")):
        language = questions.stem.removeprefix("questions-")
        index = SearchIndex([folder / f"articles-{language}.txt"])
        with questions.open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        ranks = [rank_of(row["answer"], index.search(row["question"], 5)) for row in rows]
        shares = [sum(rank <= most for rank in ranks) / len(ranks) for most in (1, 3, 5)]
        length = statistics.mean(len(passage.text) for passage in index.passages)
        print(
            f"{language}: {len(rows)} questions, {len(index.passages)} passages of {length:.0f} "
            "characters. In the first 1, 3 and 5: " + ", ".join(f"{each:.1%}" for each in shares)
        )


def rank_of(answer, passages):
    holders = (rank for rank, each in enumerate(passages, 1) if answer.lower() in each.text.lower())
    return next(holders, float("inf"))


def pages_of(paragraphs, count):
    """Each page as its paragraphs' lines. They are numbered, so that no two are alike."""
    wrapped = (
        textwrap.wrap(f"{number}. {paragraph}", 90)
        for number, paragraph in enumerate(itertools.cycle(paragraphs), 1)
    )
    lines = (line for paragraph in wrapped for line in [*paragraph, ""])
    return [list(itertools.islice(lines, LINES_A_PAGE)) for _ in range(count)]


def write_text(path, pages):
    path.write_text("\n".join(line for page in pages for line in page), encoding="utf-8")


def write_word(path, pages):
    document = docx.Document()
    for paragraph in "\n".join(line for page in pages for line in page).split("\n\n"):
        document.add_paragraph(paragraph.replace("\n", " "))
    document.save(path)


def write_pdf(path, pages):
    document = pikepdf.new()
    font = document.make_indirect(
        pikepdf.Object.parse(
            b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>"
        )
    )
    for lines in pages:
        strings = [pikepdf.String(line.encode("cp1252", "replace")).unparse() for line in lines]
        commands = b"BT /F 11 Tf 18 TL 60 750 Td " + b" ' ".join(strings) + b" ' ET"
        page = document.add_blank_page()
        page.Resources = pikepdf.Dictionary(Font=pikepdf.Dictionary(F=font))
        page.Contents = document.make_stream(commands)
    document.save(path)


def write_transcripts(folder, pages):
    """A transcript for every hour's worth of words, in the format that the folder is named as."""
    folder.mkdir()
    for first in range(0, len(pages), PAGES_AN_HOUR):
        text = " ".join(line for page in pages[first : first + PAGES_AN_HOUR] for line in page)
        segments = [
            {
                "start": 8 * at,
                "end": 8 * at + 7,
                "text": sentence,
                "speaker": f"Speaker {at // 4 % 2 + 1}",
            }
            for at, sentence in enumerate(re.split(r"(?<=\.)(?= )", text))
        ]
        path = folder / f"{first}{folder.suffix}"
        path.write_text(json.dumps({"segments": segments}), encoding="utf-8")
        path.write_text(read_transcript(path).format(folder.suffix[1:]), encoding="utf-8")


WRITERS = {
    "txt": write_text,
    "docx": write_word,
    "pdf": write_pdf,
    "json": write_transcripts,
    "srt": write_transcripts,
}


def report_speed(folder, count):
    text = (folder / "articles-en.txt").read_text(encoding="utf-8")
    pages = pages_of([line for line in text.splitlines() if line], count)
    words = sum(len(line.split()) for page in pages for line in page)
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, f"pages.{suffix}") for suffix in WRITERS]
        for path, write in zip(paths, WRITERS.values(), strict=True):
            write(path, pages)
        query = "Who was the oldest player to win the game?"
        timings = alternate(3, *([STREAMGEN, "search", query, path] for path in paths))
    for suffix, timing in zip(WRITERS, timings, strict=True):
        print(f"{count:,} pages, {words:,} words, {suffix:<4} {timing.seconds:5.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pages", type=int, nargs="*", default=[1000, 2000])
    arguments = parser.parse_args()
    report_answers(arguments.folder)
    for count in arguments.pages:
        report_speed(arguments.folder, count)
