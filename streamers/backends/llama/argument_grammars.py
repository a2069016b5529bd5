"""Writes grammars for arguments that are not JSON: tags, Gemma's own notation, and Python's.

llguidance still checks each part that is written as in JSON.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from ...filters.call_arguments import CDATA_END, CDATA_START, GEMMA_QUOTE, Syntax, Tags
from ...schemas import json_type, types_of
from .argument_schemas import (
    bare_string,
    bounds,
    branches_of,
    listed_values,
    properties_of,
    standing_alone,
)
from .call_schemas import NUMBER_KEYWORDS
from .constraints import ESCAPE_DIGITS
from .lark import NOTHING, LarkWriter, literal

_ANY_KEY = r"/[A-Za-z_][A-Za-z0-9_.-]*/"
_BARE_KEY = re.compile(r"[\w$.-]+")
_PYTHON_ESCAPE = (
    rf"""\\([\\'"bfnrt]|x[0-9a-fA-F]{{2}}|u{ESCAPE_DIGITS}|U000[1-9a-fA-F][0-9a-fA-F]{{4}})"""
)


def arguments_rule(lark: LarkWriter, syntax: Syntax, schema: dict[str, Any]) -> str:
    """Allow what comes between a call's head and its tail."""
    if syntax == "json":
        return lark.json(schema)
    writer: _Tagged | _Notation
    if isinstance(syntax, Tags):
        writer = _Tagged(lark, schema, syntax)
    elif syntax == "gemma":
        writer = _Gemma(lark, schema)
    else:
        writer = _Python(lark, schema)
    return lark.one_of([writer.arguments(branch) for branch in branches_of(schema, schema)])


class _Tagged:
    """Allows tags for each property, holding a bare string or else JSON or Python."""

    def __init__(self, lark: LarkWriter, root: dict[str, Any], tags: Tags) -> None:
        self._lark = lark
        self._root = root
        self._tags = tags
        self._python = _Python(lark, root)
        self._end = tags.after_value + tags.layout

    def arguments(self, schema: dict[str, Any]) -> str:
        lark = self._lark
        before_key = lark.markup(self._tags.before_key)
        parts = []
        for key, value, is_required in properties_of(schema):
            part = lark.rule(f"{before_key} {literal(key)} {self._value(value)}")
            parts.append(part if is_required else f"{part}?")
        if not parts and schema.get("additionalProperties") is not False:
            value = self._value(schema.get("additionalProperties"))
            parts.append(f"({before_key} {_ANY_KEY} {value})*")
        options = [" ".join(parts) or NOTHING]
        if self._tags.layout_if_none and not schema.get("required"):
            options.append(literal(self._tags.layout_if_none))
        return lark.one_of(options)

    def _value(self, schema: Any) -> str:
        """Allow all that follows a key: a value, and the tags around it."""
        options: list[str] = []
        for branch in branches_of(schema, self._root):
            if (listed := listed_values(branch)) is not None:
                options += map(self._listed, listed)
                continue
            types = types_of(branch, self._root)
            if "string" in types:
                options.append(f"{self._before('string')} {self._string(branch)}")
            kinds_after: dict[str, list[str]] = {}
            for kind in sorted(types - {"string"}):
                kinds_after.setdefault(self._before(kind), []).append(kind)
            for before, kinds in kinds_after.items():
                options.append(f"{before} {self._other({**branch, 'type': kinds})}")
        return self._lark.one_of(options)

    def _before(self, kind: str) -> str:
        return self._lark.markup(self._tags.before_value(kind))

    def _listed(self, value: Any) -> str:
        if not isinstance(value, str):
            body = _in_python(value) if self._tags.others == "python" else literal(_json(value))
        elif self._tags.has_cdata:
            body = f"{literal(value)} | {literal(CDATA_START + value + CDATA_END)}"
        else:
            body = literal(value)
        return f"{self._before(json_type(value))} {self._lark.ended_by(body, self._end)}"

    def _string(self, schema: dict[str, Any]) -> str:
        tags = self._tags
        if tags.has_cdata:
            plain = bare_string(schema, tags.after_value, tags.end, CDATA_START)
            wrapped = bare_string(schema, CDATA_END + tags.after_value)
            body = f"({plain}) | {literal(CDATA_START)} ({wrapped}) {literal(CDATA_END)}"
        else:
            body = bare_string(schema, tags.after_value.strip())
        return self._lark.ended_by(body, self._end)

    def _other(self, schema: dict[str, Any]) -> str:
        if self._tags.others == "python":
            value = self._python.value(schema)
        else:
            value = self._lark.json(standing_alone(schema, self._root))
            worded = [kind for kind in schema["type"] if kind in ("boolean", "null")]
            if worded and not self._tags.type_words:  # Qwen's templates write True and None
                value += f" | {self._python.value({'type': worded})}"
        return f"({value}) {self._lark.markup(self._end)}"


class _Notation(ABC):
    """Allows JSON's structure, in a spelling that a subclass gives."""

    _COMMA: str

    def __init__(self, lark: LarkWriter, root: dict[str, Any]) -> None:
        self._lark = lark
        self._root = root
        self._rules: dict[str, str] = {}  # by schema, so that one can hold itself

    @abstractmethod
    def arguments(self, schema: dict[str, Any]) -> str: ...

    @abstractmethod
    def _inside_braces(self, schema: dict[str, Any]) -> str: ...

    @abstractmethod
    def _string(self, schema: dict[str, Any]) -> str: ...

    @abstractmethod
    def _constant(self, value: Any) -> str: ...

    def value(self, schema: Any) -> str:
        key = json.dumps(schema)
        if key not in self._rules:
            self._rules[key] = self._lark.new_name()
            branches = branches_of(schema, self._root)
            options = [option for branch in branches for option in self._options(branch)]
            self._lark.rule(" | ".join(options), self._rules[key])
        return self._rules[key]

    def _options(self, schema: dict[str, Any]) -> list[str]:
        if (listed := listed_values(schema)) is not None:
            return [self._constant(each) for each in listed]
        options = []
        for kind in sorted(types_of(schema, self._root)):
            if kind == "string":
                options.append(self._string(schema))
            elif kind == "object":
                options.append(f'"{{" {self._inside_braces(schema)} "}}"')
            elif kind == "array":
                options.append(f'"[" {self._items(schema)} "]"')
            elif kind == "boolean":
                options += [self._constant(True), self._constant(False)]
            elif kind == "null":
                options.append(self._constant(None))
            else:
                limits = {key: schema[key] for key in NUMBER_KEYWORDS if key in schema}
                options.append(self._lark.json({"type": kind, **limits}))
        return options

    def _members(
        self, schema: dict[str, Any], key_rule: Callable[[str], str], any_key: str, colon: str
    ) -> str:
        lark, comma = self._lark, literal(self._COMMA)
        properties = properties_of(schema)
        if not properties and schema.get("additionalProperties") is not False:
            value = self.value(schema.get("additionalProperties"))
            member = lark.rule(f"{any_key} {literal(colon)} {value}")
            return f"({member} ({comma} {member})*)?"
        # Built from the last member: what may follow if none has been written, and if one has.
        from_none = from_some = NOTHING
        for key, value, is_required in reversed(self._in_order(properties)):
            rest = lark.rule(f"({key_rule(key)}) {literal(colon)} {self.value(value)} {from_some}")
            if is_required:
                from_none, from_some = rest, f"{comma} {rest}"
            else:
                from_none = lark.one_of([rest, from_none])
                from_some = lark.one_of([f"{comma} {rest}", from_some])
        return from_none

    def _in_order(self, properties: list[tuple[str, Any, bool]]) -> list[tuple[str, Any, bool]]:
        return properties

    def _bare_key(self, key: str) -> str:
        return literal(key) if _BARE_KEY.fullmatch(key) else self._constant(key)

    def _items(self, schema: dict[str, Any]) -> str:
        comma = literal(self._COMMA)
        if "prefixItems" in schema:
            return f" {comma} ".join(self.value(each) for each in schema["prefixItems"])
        fewest, most = bounds(schema, "minItems", "maxItems")
        if most == 0:
            return NOTHING
        item = self.value(schema.get("items"))
        most_others = "" if most is None else most - 1
        items = f"{item} ({comma} {item}){{{max(fewest - 1, 0)},{most_others}}}"
        if most == 1:
            items = item
        return items if fewest else f"({items})?"


class _Gemma(_Notation):
    """Has bare keys in alphabetical order, and strings between two quote tokens."""

    _COMMA = ","

    def arguments(self, schema: dict[str, Any]) -> str:
        return self._inside_braces(schema)

    def _inside_braces(self, schema: dict[str, Any]) -> str:
        return self._members(schema, self._bare_key, _ANY_KEY, ":")

    def _in_order(self, properties: list[tuple[str, Any, bool]]) -> list[tuple[str, Any, bool]]:
        return sorted(properties, key=lambda each: each[0].lower())

    def _string(self, schema: dict[str, Any]) -> str:
        quote = self._lark.markup(GEMMA_QUOTE)
        return f"{quote} {self._lark.terminal(bare_string(schema, GEMMA_QUOTE))} {quote}"

    def _constant(self, value: Any) -> str:
        return self._lark.markup(_in_gemma_notation(value))


class _Python(_Notation):
    """Has keyword arguments and Python's literals. Templates mix in JSON, so that is allowed."""

    _COMMA = ", "

    def arguments(self, schema: dict[str, Any]) -> str:
        return self._members(schema, self._bare_key, _ANY_KEY, "=")

    def _inside_braces(self, schema: dict[str, Any]) -> str:
        return self._members(schema, self._constant, self.value({"type": "string"}), ": ")

    def _string(self, schema: dict[str, Any]) -> str:
        if "pattern" in schema or "format" in schema:  # only JSON's grammar sees through escapes
            return self._lark.json(standing_alone({**schema, "type": "string"}, self._root))
        fewest, most = bounds(schema, "minLength", "maxLength")
        count = f"{{{fewest},{'' if most is None else most}}}"
        return " | ".join(
            rf"/{quote}([^{quote}\\]|{_PYTHON_ESCAPE}){count}{quote}/" for quote in "'\""
        )

    def _constant(self, value: Any) -> str:
        return _in_python(value)


def _in_python(value: Any) -> str:
    return f"{literal(repr(value))} | {literal(_json(value))}"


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
