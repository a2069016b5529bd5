"""Measures how often `search` finds an answer, and how long it takes on many pages.

    python benchmarks/search.py FOLDER [--pages 1000 2000] [--meaning [--paraphrases FILE]]

FOLDER has articles-LANGUAGE.txt, and questions-LANGUAGE.csv with the columns question and answer.
With --meaning, each figure is also given with the embedding model. The English questions are then
asked again without the words that their answers' passages have, as are those of FILE.
"""

import argparse
import csv
import itertools
import json
import re
import statistics
import tempfile
import textwrap
import time
from pathlib import Path

import docx
import pikepdf
from measure import STREAMGEN, alternate

from streamers import Embedder
from streamers.documents.search import SearchIndex, matches
from streamers.transcripts import read_transcript

LINES_A_PAGE = 36  # of up to 90 characters, which makes about 450 words
PAGES_AN_HOUR = 20
LEAST_WORDS = 2  # that a question must have left, beside such as "the"


def report_answers(folder, embedder, paraphrases):
    for questions in sorted(folder.glob("questions-*.csv")):
        language = questions.stem.removeprefix("questions-")
        articles = folder / f"articles-{language}.txt"
        indexes = {"words": SearchIndex([articles])}
        passages = indexes["words"].passages
        length = statistics.mean(len(passage.text) for passage in passages)
        print(f"{language}: {len(passages)} passages of {length:.0f} characters")
        asked = {"as asked": rows_of(questions)}
        if embedder:
            indexes["meaning"] = index_with_meaning(articles, embedder)
        if embedder and language == "en":
            asked["no shared word"] = without_shared_words(asked["as asked"], passages)
            if paraphrases:
                asked["paraphrased"] = rows_of(paraphrases)
                asked["paraphrased, no shared word"] = [
                    row for row in asked["paraphrased"] if not shared_words(row, passages)
                ]
        for (kind, rows), (method, index) in itertools.product(asked.items(), indexes.items()):
            ranks = [rank_of(row["answer"], index.search(row["question"], 5)) for row in rows]
            shares = [sum(rank <= most for rank in ranks) / len(ranks) for most in (1, 3, 5)]
            print(
                f"  {len(rows)} questions, {kind}, by {method}. In the first 1, 3 and 5: "
                + ", ".join(f"{each:.1%}" for each in shares)
            )


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def index_with_meaning(articles, embedder):
    index = SearchIndex([articles])
    start = time.process_time()
    index.use_meaning(embedder, warn=lambda message: None)
    words = len(articles.read_text(encoding="utf-8").split())
    print(f"  embedding {words:,} words took {time.process_time() - start:.1f} s of one core")
    return index


def shared_words(row, passages):
    """The question's words that match a passage with its answer, in any of their forms."""
    holders = " ".join(each.text for each in passages if row["answer"].lower() in each.text.lower())
    index = SearchIndex()
    index.add_text(holders)
    return {word for word in telling_words(row["question"]) if index.search(word, 1)}


def telling_words(question):
    return [question[start:end] for start, end in matches(question, question)]


def without_shared_words(rows, passages):
    """What is left is often no question at all, so this is a hard test."""
    kept = []
    for row in rows:
        shared = shared_words(row, passages)
        if len(set(telling_words(row["question"])) - shared) >= LEAST_WORDS:
            words = [word for word in re.findall(r"\w+", row["question"]) if word not in shared]
            kept.append(row | {"question": " ".join(words)})
    return kept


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
    parser.add_argument("--meaning", action="store_true")
    parser.add_argument("--paraphrases", type=Path)
    arguments = parser.parse_args()
    embedder = Embedder(threads=1) if arguments.meaning else None
    report_answers(arguments.folder, embedder, arguments.paraphrases)
    for count in arguments.pages:
        report_speed(arguments.folder, count)
