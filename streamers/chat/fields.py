"""Makes a JSON schema of a list of fields, such as `product, days int, urgent bool`."""

import re
from typing import Any

_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
EXAMPLE = "'product, days int, urgent bool'"


def schema_of_fields(text: str) -> dict[str, Any]:
    """Fields are parted by commas, or by newlines so that a description can have commas."""
    separator = "\n" if "\n" in text.strip() else ","
    properties: dict[str, dict[str, str]] = {}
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


def _read_field(field: str) -> tuple[str, dict[str, str]]:
    """The name and the schema of `NAME [TYPE] [: DESCRIPTION]`."""
    head, _, description = field.partition(":")
    name, *rest = head.split() or [""]
    description = description.strip()
    kind = _json_type(" ".join(rest) or "str")
    if not rest and _json_type(description):  # as in Python: `days: int`
        kind, description = _json_type(description), ""
    if not (kind and re.fullmatch(r"[^,\"'\[\]{}]+", name)):
        raise ValueError(
            f"{field!r} is not a field.\n"
            f"A field is a name and then perhaps str, int, float or bool: {EXAMPLE}."
        )
    return name, {"type": kind, "description": description} if description else {"type": kind}


def _json_type(word: str) -> str | None:
    """JSON's own names for the types are taken too."""
    word = word.lower()
    return word if word in _TYPES.values() else _TYPES.get(word)
