"""Makes a JSON schema of a list of fields, such as `product, days int, urgent bool`."""

import re
from typing import Any

_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "quote": "quote",
}
EXAMPLE = "'product, days int, urgent bool'"


def schema_of_fields(text: str) -> dict[str, Any]:
    """Fields are parted by commas, or by newlines so that a description can have commas.

    Each may be null, unless its name ends in `!`. A quote is a string whose format is `quote`.
    """
    separator = "\n" if "\n" in text.strip() else ","
    properties: dict[str, dict[str, Any]] = {}
    for field in text.split(separator):
        if field.strip():
            name, schema = _read_field(field.strip().removesuffix(","))
            if name in properties:
                raise ValueError(f"the list has the field {name!r} twice. Drop one.")
            properties[name] = schema
    if not properties:
        raise ValueError(f"the list has no fields. List them like this: {EXAMPLE}.")
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _read_field(field: str) -> tuple[str, dict[str, Any]]:
    """The name and the schema of `NAME[!] [TYPE] [: DESCRIPTION]`."""
    head, _, description = field.partition(":")
    description = description.strip()
    if len(head.split()) == 1 and _json_type(description.removesuffix("!")):  # as in `days: int`
        head, description = f"{head} {description}", ""
    needs_value = "!" in head  # people also put it after the type
    name, *rest = head.replace("!", " ").split() or [""]
    kind = _json_type(" ".join(rest) or "str")
    if not (kind and re.fullmatch(r"[^,\"'\[\]{}]+", name)):
        raise ValueError(
            f"{field!r} is not a field.\n"
            f"A field is a name and then perhaps str, quote, int, float or bool: {EXAMPLE}."
        )
    json_type = "string" if kind == "quote" else kind
    schema: dict[str, Any] = {"type": json_type if needs_value else [json_type, "null"]}
    if kind == "quote":
        schema["format"] = "quote"
    if description:
        schema["description"] = description
    return name, schema


def _json_type(word: str) -> str | None:
    """JSON's own names for the types are taken too."""
    word = word.lower()
    return word if word in _TYPES.values() else _TYPES.get(word)
