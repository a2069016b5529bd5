"""Reads the value of `--json-schema`: JSON, a file's name, or a list of fields."""

import json
import os
import re
from pathlib import Path

from .. import StreamersError
from ..errors import UsageError
from ..text_files import read_file

_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
_EXAMPLE = "'product, days int, urgent bool'"
_PATH_SIGNS = re.compile(r"[/\\]|\.json\s*$", re.IGNORECASE)
_DRIVE = re.compile(r"[A-Za-z]:[/\\]")


def schema_text(given: str) -> str:
    """The schema as JSON. A file that exists wins over fields that are spelled like its name."""
    if given.lstrip().startswith("{"):
        return given
    if os.path.lexists(given):
        return read_file(Path(given))
    if _is_meant_as_a_file(given):
        raise StreamersError(
            f"--json-schema: there is no file {given!r}.\n"
            f"Give a file, JSON, or fields such as {_EXAMPLE}. A lone field needs its type."
        )
    return json.dumps(_schema_of_fields(given), ensure_ascii=False)


def _is_meant_as_a_file(given: str) -> bool:
    is_one_word = not re.search(r"[,:\s]", given.strip())
    before_descriptions = given.partition(":")[0]
    return is_one_word or bool(_PATH_SIGNS.search(before_descriptions) or _DRIVE.match(given))


def _schema_of_fields(text: str) -> dict[str, object]:
    """Fields are parted by commas, or by newlines so that a description can have commas."""
    separator = "\n" if "\n" in text.strip() else ","
    properties: dict[str, dict[str, str]] = {}
    for field in text.split(separator):
        if field.strip():
            name, schema = _read_field(field.strip().removesuffix(","))
            if name in properties:
                raise UsageError(f"--json-schema has the field {name!r} twice. Drop one.")
            properties[name] = schema
    if not properties:
        raise UsageError(f"--json-schema has no fields. List them like this: {_EXAMPLE}.")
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
        raise UsageError(
            f"--json-schema: {field!r} is neither a file nor a field.\n"
            f"A field is a name and then perhaps str, int, float or bool: {_EXAMPLE}."
        )
    return name, {"type": kind, "description": description} if description else {"type": kind}


def _json_type(word: str) -> str | None:
    """JSON's own names for the types are taken too."""
    word = word.lower()
    return word if word in _TYPES.values() else _TYPES.get(word)
