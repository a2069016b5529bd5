"""Scores a transcript against its recording's reference, which is NAME.tsv or NAME.txt."""

import re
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
    """Percentages of the reference: all errors, and each kind."""

    total: float
    deleted: float
    inserted: float
    changed: float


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
    kinds = (found.deletions, found.insertions, found.substitutions)
    return Errors(100 * found.wer, *(100 * count / len(found.references[0]) for count in kinds))


def term_errors(reference, text, terms):
    """How many of the reference's words are in `terms`, and how many of those are wrong."""
    listed = {word for term in terms for word in _words(term).split()}
    found = jiwer.process_words(_words(reference), _words(text))
    is_listed = [word in listed for word in found.references[0]]
    mistakes = [each for each in found.alignments[0] if each.type != "equal"]
    wrong = sum(sum(is_listed[each.ref_start_idx : each.ref_end_idx]) for each in mistakes)
    return sum(is_listed), wrong


def rare_words(reference, tokenizer):
    """Words of four letters or more that Whisper has no single token for, as names seldom have."""
    words = sorted({word for word in _words(reference).split() if word.isalpha() and len(word) > 3})
    said = set(re.findall(r"[a-z]+", reference.lower()))  # the normaliser changes some spellings

    def is_common(word):
        forms = (word, word.removesuffix("s"), word.removesuffix("ed"), word.removesuffix("ing"))
        return any(tokenizer.token_to_id(f"Ġ{form}") is not None for form in forms)

    return [word.title() for word in words if word in said and not is_common(word)]


def _words(text):
    return EnglishTextNormalizer()(text)


def _characters(text):
    letters = "".join(BasicTextNormalizer()(text).split())
    return " ".join(letters)
