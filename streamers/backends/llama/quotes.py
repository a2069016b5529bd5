"""Writes the grammar of an object in which some fields may only quote a text."""

import json
import unicodedata
from collections.abc import Sequence
from typing import Any

MAX_QUOTABLE_CHARACTERS = 1_000_000
_KEYWORDS = {"type", "properties", "required", "additionalProperties"}
_WITHIN_FIGURES = ".,:"
_LONGEST_WORD = 200  # llguidance takes minutes over an endless one


def is_quote(schema: Any) -> bool:
    return isinstance(schema, dict) and schema.get("format") == "quote"


def has_quotes(schema: Any) -> bool:
    """Whether this is a list of fields with a quote. Elsewhere llguidance refuses that format."""
    if not (isinstance(schema, dict) and schema.keys() == _KEYWORDS):
        return False
    fields = schema["properties"]
    is_a_list = isinstance(fields, dict) and schema["required"] == list(fields)
    return is_a_list and any(map(is_quote, fields.values()))


def quoting_grammar(fields: dict[str, Any], texts: Sequence[str], layout: dict[str, Any]) -> str:
    """Lark for an object with all these fields. `layout` has the options for their JSON."""
    members, rules = [], []
    for number, (name, schema) in enumerate(fields.items()):
        members.append(f"{_literal(_literal(name) + ': ')} value{number}")
        if not is_quote(schema):
            rules.append(f"value{number}: %json {json.dumps({**schema, 'x-guidance': layout})}")
        elif "null" in schema.get("type", ()):
            rules.append(f'value{number}: QUOTE | "null"')
        else:
            rules.append(f"value{number}: QUOTE")
    start = 'start: "{" ' + ' ", " '.join(members) + ' "}"'
    return "\n".join([start, *rules, _quote_rule(texts)])


def _quote_rule(texts: Sequence[str]) -> str:
    """A run of words from one of the texts, as a JSON string.

    A model may write a space for a line break, and would end the quote there if it could not.
    """
    if sum(map(len, texts)) > MAX_QUOTABLE_CHARACTERS:
        raise ValueError(
            f"the text to quote from is over the limit of {MAX_QUOTABLE_CHARACTERS:,} characters"
        )
    forms = [form for text in texts for form in (text.strip(), " ".join(text.split())) if form]
    runs = []
    for form in dict.fromkeys(forms):
        escaped = [_literal(piece)[1:-1] for piece in _pieces(form)]
        runs.append("%regex " + json.dumps({"substring_chunks": escaped}))
    if not runs:
        return r'QUOTE: "\"\""'
    return rf'QUOTE: "\"" (({" | ".join(runs)}) & /[^ ].*/) "\""'


def _pieces(text: str) -> list[str]:
    """Cut a text wherever a quote may start or end, which is never within a word or a figure.

    Scripts without capitals are cut at every letter. Many have no spaces, as Chinese and Thai, or
    join particles to names, as Korean and Arabic do.
    """
    pieces: list[str] = []
    kind = ""
    for at, character in enumerate(text):
        before = kind
        if unicodedata.category(character).startswith("M") and pieces:  # an accent or a vowel sign
            pieces[-1] += character
            continue
        if character.lower() != character.upper():
            kind = "word"
        elif character.isdecimal():
            kind = "figure"
        elif not (kind == "figure" and _goes_on(text[at : at + 2])):
            kind = ""
        if kind and kind == before and len(pieces[-1]) < _LONGEST_WORD:
            pieces[-1] += character
        else:
            pieces.append(character)
    return pieces


def _goes_on(after_a_digit: str) -> bool:
    return after_a_digit[0] in _WITHIN_FIGURES and after_a_digit[1:].isdecimal()


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
