"""Writes grammars for arguments that are not JSON: Qwen's XML, and Gemma's own notation.

llguidance still checks each part that is written as in JSON. Of a string, these check the length,
the pattern, the usual formats and the listed values.
"""

import json
import re
from typing import Any

import llguidance

from ...filters.call_formats import GEMMA_QUOTE, XML_VALUE_END
from ...schemas import resolve, types_of
from .call_schemas import NUMBER_KEYWORDS, parts_of
from .lark import NOTHING, LarkWriter, literal

_ANY_KEY = r"/[A-Za-z_][A-Za-z0-9_.-]*/"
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
            fewest, most = _bounds(part, "minItems", "maxItems")
            count = len(part["prefixItems"])
            if count < fewest or (most is not None and count > most):
                keys.append("prefixItems")
        if keys:
            found = f"{keys[0]}: {_json(part[keys[0]]):.60}"
            raise ValueError(f"it has {found}, and this model's calls are not JSON")


class XmlArguments:
    """Allows a `<parameter=...>` for each property, holding a bare string or else JSON."""

    def __init__(self, lark: LarkWriter, root: dict[str, Any]) -> None:
        self._lark = lark
        self._root = root

    def rule(self) -> str:
        branches = _branches(self._root, self._root)
        return self._lark.one_of([self._parameters(branch) for branch in branches])

    def _parameters(self, schema: dict[str, Any]) -> str:
        parts = []
        for key, value, is_required in _properties(schema):
            part = self._lark.rule(literal(f"<parameter={key}>\n") + " " + self._value(value))
            parts.append(part if is_required else f"{part}?")
        if not parts and schema.get("additionalProperties") is not False:
            value = self._value(schema.get("additionalProperties"))
            parts.append(f'("<parameter=" {_ANY_KEY} ">\\n" {value})*')
        return self._lark.rule(" ".join(parts) or NOTHING)

    def _value(self, schema: Any) -> str:
        """Allow a value and the tag that ends it."""
        lark = self._lark
        end = literal(XML_VALUE_END + "\n")
        options = []
        for branch in _branches(schema, self._root):
            types = types_of(branch, self._root)
            if (listed := _listed(branch)) is not None:
                texts = [each if isinstance(each, str) else _json(each) for each in listed]
                options += [literal(text + XML_VALUE_END + "\n") for text in texts]
                continue
            if "string" in types:
                options.append(lark.terminal(f"({_text(branch, XML_VALUE_END.strip())}) {end}"))
            if others := sorted(types - {"string"}):
                typed = {**branch, "type": others}
                options.append(f"{lark.json(_standing_alone(typed, self._root))} {end}")
        return lark.one_of(options)


class GemmaArguments:
    """Allows JSON's structure with bare keys in order, and strings between two quote tokens."""

    def __init__(self, lark: LarkWriter, root: dict[str, Any]) -> None:
        self._lark = lark
        self._root = root
        self._quote = lark.markup(GEMMA_QUOTE)
        self._rules: dict[str, str] = {}  # by schema, so that one can hold itself

    def rule(self) -> str:
        branches = _branches(self._root, self._root)
        return self._lark.one_of([self._members(branch) for branch in branches])

    def _value(self, schema: Any) -> str:
        key = json.dumps(schema)
        if key not in self._rules:
            self._rules[key] = self._lark.new_name()
            branches = _branches(schema, self._root)
            options = [option for branch in branches for option in self._options(branch)]
            self._lark.rule(" | ".join(options), self._rules[key])
        return self._rules[key]

    def _options(self, schema: dict[str, Any]) -> list[str]:
        if (listed := _listed(schema)) is not None:
            return [self._lark.markup(_in_gemma_notation(each)) for each in listed]
        options = []
        for kind in sorted(types_of(schema, self._root)):
            if kind == "string":
                text = self._lark.terminal(_text(schema, GEMMA_QUOTE))
                options.append(f"{self._quote} {text} {self._quote}")
            elif kind == "object":
                options.append(f'"{{" {self._members(schema)} "}}"')
            elif kind == "array":
                options.append(f'"[" {self._items(schema)} "]"')
            else:
                bounds = {key: schema[key] for key in NUMBER_KEYWORDS if key in schema}
                options.append(self._lark.json({"type": kind, **bounds}))
        return options

    def _members(self, schema: dict[str, Any]) -> str:
        lark = self._lark
        properties = sorted(_properties(schema), key=lambda each: each[0].lower())
        if not properties and schema.get("additionalProperties") is not False:
            value = self._value(schema.get("additionalProperties"))
            member = lark.rule(f'{_ANY_KEY} ":" {value}')
            return f'({member} ("," {member})*)?'
        # Built from the last member: what may follow if none has been written, and if one has.
        from_none = from_some = NOTHING
        for key, value, is_required in reversed(properties):
            written_key = literal(key) if re.fullmatch(r"[\w$.-]+", key) else self._quoted(key)
            rest = lark.rule(f'{written_key} ":" {self._value(value)} {from_some}')
            if is_required:
                from_none, from_some = rest, f'"," {rest}'
            else:
                from_none = lark.one_of([rest, from_none])
                from_some = lark.one_of([f'"," {rest}', from_some])
        return from_none

    def _quoted(self, text: str) -> str:
        return f"{self._quote} {literal(text)} {self._quote}"

    def _items(self, schema: dict[str, Any]) -> str:
        if "prefixItems" in schema:
            return ' "," '.join(self._value(each) for each in schema["prefixItems"])
        fewest, most = _bounds(schema, "minItems", "maxItems")
        if most == 0:
            return NOTHING
        item = self._value(schema.get("items"))
        most_others = "" if most is None else most - 1
        items = f'{item} ("," {item}){{{max(fewest - 1, 0)},{most_others}}}'
        if most == 1:
            items = item
        return items if fewest else f"({items})?"


def _branches(schema: Any, root: dict[str, Any], depth: int = 0) -> list[dict[str, Any]]:
    """List a schema's alternatives, each with the keywords that they share."""
    schema = _flattened(schema, root)
    options = schema.get("anyOf") or schema.get("oneOf")
    shared = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf")}
    if not options or depth > 8:  # a schema may name itself as an alternative
        return [shared]
    return [{**shared, **each} for option in options for each in _branches(option, root, depth + 1)]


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


def _standing_alone(schema: dict[str, Any], root: dict[str, Any]) -> dict[str, Any]:
    """Give a part of `root` the definitions that its references lead to."""
    return {**schema, "$defs": root.get("$defs", {})}


def _properties(schema: dict[str, Any]) -> list[tuple[str, Any, bool]]:
    """List each property's key, its schema, and whether it is required."""
    required = schema.get("required", ())
    listed = dict(schema.get("properties", {}))
    for key in required:
        listed.setdefault(key, {})
    return [(key, value, key in required) for key, value in listed.items() if value is not False]


def _listed(schema: dict[str, Any]) -> list[Any] | None:
    return [schema["const"]] if "const" in schema else schema.get("enum") or None


def _bounds(schema: dict[str, Any], low: str, high: str) -> tuple[int, int | None]:
    fewest = int(min(schema.get(low, 0), _MAX_COUNTED))
    if high not in schema or schema[high] > _MAX_COUNTED:
        return fewest, None
    return fewest, int(schema[high])


def _text(schema: dict[str, Any], forbidden: str) -> str:
    """Allow a string that has no quotes of its own, and so can't hold the marker that ends it."""
    fewest, most = _bounds(schema, "minLength", "maxLength")
    conditions = [
        f"/(?s:.{{{fewest},{'' if most is None else most}}})/",
        f"~(/(?s:.*)/ {literal(forbidden)} /(?s:.*)/)",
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


def _in_gemma_notation(value: Any) -> str:
    if isinstance(value, str):
        return GEMMA_QUOTE + value + GEMMA_QUOTE
    if isinstance(value, list):
        return "[" + ",".join(map(_in_gemma_notation, value)) + "]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{k}:{_in_gemma_notation(v)}" for k, v in value.items()) + "}"
    return _json(value)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
