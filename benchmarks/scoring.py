"""Scores a transcript against its recording's reference, which is NAME.tsv or NAME.txt."""

from typing import NamedTuple

import jiwer
from whisper_normalizer.basic import BasicTextNormalizer
from whisper_normalizer.english import EnglishTextNormalizer


class Utterance(NamedTuple):
    """A row of a .tsv reference. Its name starts with its speaker's number and a hyphen."""

    name: str
    start: float
    end: float
    text: str


class Errors(NamedTuple):
    """Percentages of the reference: all errors, and the deletions among them."""

    total: float
    deleted: float


def utterances(audio):
    lines = audio.with_suffix(".tsv").read_text().splitlines()[1:]
    rows = [line.split("\t") for line in lines]
    return [Utterance(name, float(start), float(end), text) for name, start, end, text in rows]


def reference_text(audio):
    """None for a recording that has no transcript."""
    if audio.with_suffix(".tsv").exists():
        lines = audio.with_suffix(".tsv").read_text().splitlines()
        if lines[0].count("\t") == 1:  # a conversation: each turn's speaker and text
            return " ".join(line.partition("\t")[2] for line in lines)
        return " ".join(each.text for each in utterances(audio))
    if audio.with_suffix(".txt").exists():
        return audio.with_suffix(".txt").read_text()
    return None


def errors(reference, text, english=True):
    """Errors of words in English, and otherwise of characters."""
    to_units = _words if english else _characters
    found = jiwer.process_words(to_units(reference), to_units(text))
    return Errors(100 * found.wer, 100 * found.deletions / len(found.references[0]))


def _words(text):
    return EnglishTextNormalizer()(text)


def _characters(text):
    letters = "".join(BasicTextNormalizer()(text).split())
    return " ".join(letters)
