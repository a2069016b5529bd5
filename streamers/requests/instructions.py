"""Tells a model the form of its answer, which a constraint alone would only force on it."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..chat.messages import Message

_LONGEST_SCHEMA = 4000  # characters. A longer one would crowd out the prompt.
_FIELD_KEYWORDS = {"type", "format", "title", "description"}
_TYPE_NOTES = {"integer": "integer", "number": "number", "boolean": "true or false"}

_RULE = "You extract fields from a text, as JSON. A field that the text does not mention is null."
# Merely told to use null, a small model either fills every field or leaves out half of those that
# are given. Examples set the balance. With only one, it dealt out the text's words in turn.
_EXAMPLES = [
    Message(
        "user",
        "Hi, I'd like to return the two lamps I got from you.\n\n"
        "Fields: customer_name, product, quantity, order_id",
    ),
    Message(
        "assistant",
        '{"customer_name": null, "product": "lamps", "quantity": "two", "order_id": null}',
    ),
    Message(
        "user",
        "We saw a grey heron for twenty minutes, says warden Ines Moreau.\n\n"
        "Fields: observer_surname, habitat, species, duration",
    ),
    Message(
        "assistant",
        '{"observer_surname": "Moreau", "habitat": null, "species": "heron", '
        '"duration": "twenty minutes"}',
    ),
]


def with_choices(messages: list[Message], choices: Sequence[str]) -> list[Message]:
    """The choices are sorted, so that the order in which they are given can't sway the model.

    Each has a line, after the text. With all on one line, or before the text, a small model
    leans towards one of them whatever the text says.
    """
    ordered = sorted(choices, key=lambda choice: (choice.casefold(), choice))
    lines = "".join(f"- {choice}\n" for choice in ordered)
    return _ending_with(messages, f"Options:\n{lines}\nReply with only the option that fits best.")


def with_schema(messages: list[Message], schema: Any) -> list[Message]:
    """An object of simple values is told as a list of fields, and anything else as it is."""
    fields = schema.get("properties") if isinstance(schema, dict) else None
    if not (isinstance(fields, dict) and fields and all(map(_is_simple, fields.values()))):
        text = json.dumps(schema, ensure_ascii=False)
        if len(text) > _LONGEST_SCHEMA:
            return messages
        return _ending_with(messages, f"Answer with JSON that follows this schema: {text}")
    if not any("null" in _types(field) or "format" in field for field in fields.values()):
        return _ending_with(messages, f"Answer in JSON with these fields:{_listed(fields)}")
    return _ending_with(_with_examples(messages), f"Fields:{_listed(fields)}")


def _with_examples(messages: list[Message]) -> list[Message]:
    """They come first, where all requests share them, and a conversation stays in one piece."""
    start = [message.role in ("system", "developer") for message in messages].index(False)
    system = _ending_with(messages[:start], _RULE) if start else [Message("system", _RULE)]
    return [*system, *_EXAMPLES, *messages[start:]]


def _is_simple(field: Any) -> bool:
    if not (isinstance(field, dict) and field.keys() <= _FIELD_KEYWORDS):
        return False
    is_one_value = not {"array", "object"}.intersection(_types(field))
    return is_one_value and field.get("format", "quote") == "quote"


def _types(field: dict[str, Any]) -> list[str]:
    stated = field.get("type", [])
    return [str(each) for each in stated] if isinstance(stated, list) else [str(stated)]


def _listed(fields: dict[str, dict[str, Any]]) -> str:
    """What follows the colon: the fields on one line or, with descriptions, on a line each."""
    entries = []
    for name, field in fields.items():
        notes = [_TYPE_NOTES[kind] for kind in _types(field) if kind in _TYPE_NOTES]
        entry = f"{name} ({' or '.join(notes)})" if notes else name
        entries.append(f"{entry}: {field['description']}" if "description" in field else entry)
    if any("description" in field for field in fields.values()):
        return "".join(f"\n- {entry}" for entry in entries)
    return " " + ", ".join(entries)


def _ending_with(messages: list[Message], instruction: str) -> list[Message]:
    *earlier, last = messages
    return [*earlier, replace(last, content=f"{last.content}\n\n{instruction}")]
