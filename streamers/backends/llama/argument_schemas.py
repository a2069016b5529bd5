"""Reads from a schema what a grammar needs, if the arguments are not JSON.

Of a string, such a grammar checks the length, the pattern, the usual formats and the listed values.
"""

import json
from typing import Any

import llguidance

from ...schemas import resolve
from .call_schemas import parts_of
from .lark import literal

_MAX_COUNTED = 10_000  # a higher bound on a length is taken as none
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_ONLY_IN_JSON = ("minProperties", "maxProperties", "patternProperties")
_DAY = r"(0[1-9]|1[0-9]|2[0-9])"
_DATE = rf"[0-9]{{4}}-(02-{_DAY}|(0[469]|11)-({_DAY}|30)|(0[13578]|1[02])-({_DAY}|3[01]))"
_MINUTE = r"([01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_MINUTE}:[0-5][0-9](\.[0-9]+)?(Z|[+-]{_MINUTE})"
_BYTE = r"(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_LABEL = r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_MAILBOX_WORD = r"[A-Za-z0-9!#$%&'*+=?^_`{|}~-]+"
_FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}T{_TIME}",
    "uuid": r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    "ipv4": rf"{_BYTE}(\.{_BYTE}){{3}}",
    "hostname": rf"{_LABEL}(\.{_LABEL})*",
    "email": rf"{_MAILBOX_WORD}(\.{_MAILBOX_WORD})*@{_LABEL}(\.{_LABEL})*",
}


def check_beyond_json(schema: dict[str, Any]) -> None:
    """Raise ValueError for what could be enforced in JSON, but may not be in these grammars."""
    for part in parts_of(schema):
        keys = [key for key in _ONLY_IN_JSON if key in part]
        keys += [key for key in _COUNTS if part.get(key, 0) > _MAX_COUNTED]
        if "format" in part and part["format"] not in _FORMATS:
            keys.append("format")
        if part.get("pattern") and not _whole_text_pattern(part):
            keys.append("pattern")
        if len(part.get("allOf", ())) > 1:
            keys.append("allOf")
        if "prefixItems" in part:
            fewest, most = bounds(part, "minItems", "maxItems")
            count = len(part["prefixItems"])
            if count < fewest or (most is not None and count > most):
                keys.append("prefixItems")
        if keys:
            found = f"{keys[0]}: {json.dumps(part[keys[0]], ensure_ascii=False):.60}"
            raise ValueError(f"it has {found}, and this model's calls are not JSON")


def branches_of(schema: Any, root: dict[str, Any], depth: int = 0) -> list[dict[str, Any]]:
    """List a schema's alternatives, each with the keywords that they share."""
    schema = _flattened(schema, root)
    options = schema.get("anyOf") or schema.get("oneOf")
    shared = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf")}
    if not options or depth > 8:  # a schema may name itself as an alternative
        return [shared]
    return [
        {**shared, **each} for option in options for each in branches_of(option, root, depth + 1)
    ]


def _flattened(schema: Any, root: dict[str, Any], seen: tuple[str, ...] = ()) -> dict[str, Any]:
    """Merge what a `$ref` and an `allOf` hold into the schema itself."""
    if not isinstance(schema, dict):
        return {}
    merged = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
    parts = list(schema.get("allOf", ()))
    ref = schema.get("$ref")
    if ref and ref not in seen:
        seen = (*seen, ref)
        parts.append(resolve(root, ref))
    for part in parts:
        flat = _flattened(part, root, seen)
        both = {**flat, **merged}
        if "properties" in flat:
            both["properties"] = {**merged.get("properties", {}), **flat["properties"]}
        if "required" in flat:
            both["required"] = [*merged.get("required", ()), *flat["required"]]
        merged = both
    return merged


def standing_alone(schema: dict[str, Any], root: dict[str, Any]) -> dict[str, Any]:
    """Give a part of `root` the definitions that its references lead to."""
    return {**schema, "$defs": root.get("$defs", {})}


def properties_of(schema: dict[str, Any]) -> list[tuple[str, Any, bool]]:
    """List each property's key, its schema, and whether it is required."""
    required = schema.get("required", ())
    listed = dict(schema.get("properties", {}))
    for key in required:
        listed.setdefault(key, {})
    return [(key, value, key in required) for key, value in listed.items() if value is not False]


def listed_values(schema: dict[str, Any]) -> list[Any] | None:
    return [schema["const"]] if "const" in schema else schema.get("enum") or None


def bounds(schema: dict[str, Any], low: str, high: str) -> tuple[int, int | None]:
    fewest = int(min(schema.get(low, 0), _MAX_COUNTED))
    if high not in schema or schema[high] > _MAX_COUNTED:
        return fewest, None
    return fewest, int(schema[high])


def bare_string(schema: dict[str, Any], *forbidden: str) -> str:
    """Allow a string that has no quotes of its own, and so can't hold the markers around it."""
    fewest, most = bounds(schema, "minLength", "maxLength")
    conditions = [
        f"/(?s:.{{{fewest},{'' if most is None else most}}})/",
        *(f"~(/(?s:.*)/ {literal(marker)} /(?s:.*)/)" for marker in forbidden),
    ]
    if known_format := _FORMATS.get(str(schema.get("format"))):
        conditions.append(f"/{known_format}/")
    if pattern := _whole_text_pattern(schema):
        conditions.append(pattern)
    return " & ".join(conditions)


def _whole_text_pattern(schema: dict[str, Any]) -> str | None:
    """Write the schema's `pattern` in Lark, if it has one that can be."""
    if not (pattern := schema.get("pattern")):
        return None
    start = "" if pattern.startswith("^") else "(?s:.*)"
    end = "" if pattern.endswith("$") else "(?s:.*)"
    inner = llguidance.regex_to_lark(pattern.removeprefix("^").removesuffix("$"), "dw")
    condition = f"/{start}(?:{inner}){end}/"
    has_error = llguidance.LLMatcher.validate_grammar(f"start: {condition}")
    return None if has_error else condition
