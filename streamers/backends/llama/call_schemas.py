"""Makes a schema that llguidance can enforce from a tool's parameters, whatever they hold.

Clients send the schemas that their tools happen to have, so a keyword that can't be enforced is
left out, and the rest still hold. A strict tool is refused instead.
"""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import llguidance

from ...schemas import MAX_DEPTH, is_inexact, resolve
from .constraints import LAYOUT, short_reason
from .lark import JSON_OPTIONS, pattern_of

NUMBER_KEYWORDS = ("multipleOf", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_REMEMBERED_SCHEMAS = 2048  # a client sends the same tools with every request
_HOLD_ONE = ("items", "additionalProperties")
_HOLD_A_LIST = ("anyOf", "allOf", "oneOf", "prefixItems")
_HOLD_AN_OBJECT = ("properties", "patternProperties")
_PLAIN = (
    *("type", "enum", "const", "required", "minProperties", "maxProperties"),
    *("format", "pattern", "minLength", "maxLength", "minItems", "maxItems"),
    *NUMBER_KEYWORDS,
)
_COMBINING = ("allOf", "anyOf", "oneOf", "$ref")
_LARK = "x-lark"  # our own keyword, for a string that follows a grammar
_NEVER_ENFORCED = (
    *("not", "if", "contains", "uniqueItems", "propertyNames", "additionalItems"),
    *("dependencies", "dependentRequired", "dependentSchemas"),
    *("unevaluatedItems", "unevaluatedProperties", "$dynamicRef", "$recursiveRef"),
)
_CONSTRAINING = {*_HOLD_ONE, *_HOLD_A_LIST, *_HOLD_AN_OBJECT, *_PLAIN, "$ref", *_NEVER_ENFORCED}
_ASK_NOTHING = (("uniqueItems", False), ("propertyNames", {"type": "string"}))


def enforceable(parameters: Any) -> Any:
    """Return a schema for an object, as strict as it can be made. Don't change it: it is shared."""
    return _enforceable(json.dumps(parameters))


def check_whole(parameters: Any) -> None:
    """Raise ValueError if `enforceable` would give up any part of the schema."""
    _check_whole(json.dumps(parameters))


def parts_of(schema: Any) -> Iterator[dict[str, Any]]:
    """Give a schema that `enforceable` made, and each one within it."""
    if not isinstance(schema, dict):
        return
    yield schema
    for key, held in schema.items():
        if key in _HOLD_ONE:
            yield from parts_of(held)
        elif key in (*_HOLD_A_LIST, *_HOLD_AN_OBJECT, "$defs"):
            for each in held.values() if isinstance(held, dict) else held:
                yield from parts_of(each)


@lru_cache(_REMEMBERED_SCHEMAS)
def _check_whole(text: str) -> None:
    root = json.loads(text)
    relaxer = _Relaxer(root, tests=False)
    schema = relaxer.relaxed_root()
    if root.get("type", "object") != "object":
        raise ValueError(f"its arguments must be an object, not {root['type']!r:.40}")
    if relaxer.left_out:
        raise ValueError(f"it has {relaxer.left_out[0]}")
    grammar = llguidance.LLMatcher.grammar_from_json_schema(schema, overrides=LAYOUT)
    _failed, problems = llguidance.LLMatcher.validate_grammar_with_warnings(grammar)
    if problems:
        raise ValueError(short_reason(problems[0]))
    if not _compiles(relaxer.closed(schema)):
        raise ValueError("no object with only its listed properties follows it")


@lru_cache(_REMEMBERED_SCHEMAS)
def _enforceable(text: str) -> Any:
    root = json.loads(text)
    # Each attempt gives up more than the one before it.
    for relaxer in (_Relaxer(root, tests=False), _Relaxer(root, tests=True)):
        schema = relaxer.closed(relaxer.relaxed_root())
        if _compiles(schema):
            return schema
    return {"type": "object"}


class _Relaxer:
    """Copies a schema's constraining keywords. With `tests`, it first tries each of them out."""

    def __init__(self, root: Any, tests: bool) -> None:
        self.left_out: list[str] = []
        """What it has given up, in words for an error."""
        self._combines = False  # some object's properties are spread over several schemas
        self._root = root
        self._tests = tests
        self._refs: list[str] = []  # what each leads to is copied into `$defs`, under its index

    def relaxed_root(self) -> dict[str, Any]:
        schema = {**self.relaxed(self._root), "type": "object"}
        for index, ref in enumerate(self._refs):  # the list grows as it is read
            schema.setdefault("$defs", {})[str(index)] = self.relaxed(self._target(ref))
        return schema

    def closed(self, schema: dict[str, Any]) -> dict[str, Any]:
        """Allow only the listed properties. A tool has no use for more, and a model may ramble."""
        if not self._combines:
            for part in parts_of(schema):
                _close_object(part, is_root=part is schema)
        return schema

    def relaxed(self, schema: Any, depth: int = 0) -> Any:
        if isinstance(schema, bool):
            return schema
        if not isinstance(schema, dict) or depth > MAX_DEPTH // 4:
            self.left_out.append("a part that is no schema, or is nested too deeply")
            return {}
        kept = self._plain_keywords(schema)
        for key, held in schema.items():
            if key in _HOLD_ONE and isinstance(held, dict | bool):
                kept[key] = self.relaxed(held, depth + 1)
            elif key in _HOLD_A_LIST and isinstance(held, list) and held:
                kept[key] = [self.relaxed(each, depth + 1) for each in held]
            elif key in _HOLD_AN_OBJECT and isinstance(held, dict):
                kept[key] = {name: self.relaxed(each, depth + 1) for name, each in held.items()}
        if self._tests:
            kept.pop("patternProperties", None)
        if ref := self._moved_ref(schema.get("$ref")):
            kept["$ref"] = ref
        if isinstance(schema.get(_LARK), str):
            self._keep_grammar(schema[_LARK], kept)
        for key, held in schema.items():
            if key in _CONSTRAINING and key not in kept and (key, held) not in _ASK_NOTHING:
                self.left_out.append(f"{key}: {json.dumps(held):.60}")
        if "properties" in kept:
            kept.setdefault("type", "object")
        if "items" in kept:
            kept.setdefault("type", "array")
        has_combiner = any(key in kept for key in _COMBINING)
        if len(kept.get("allOf", ())) > 1 or (has_combiner and "properties" in kept):
            self._combines = True
        return kept

    def _keep_grammar(self, grammar: str, kept: dict[str, Any]) -> None:
        try:
            kept["pattern"] = f"^{pattern_of(grammar)}$"
        except ValueError as error:
            self.left_out.append(f"a grammar {error}")

    def _plain_keywords(self, schema: dict[str, Any]) -> dict[str, Any]:
        kept: dict[str, Any] = {}
        for key in _PLAIN:
            if key not in schema or is_inexact(schema[key]):
                continue
            if not self._tests or _compiles({**kept, key: schema[key]}):
                kept[key] = schema[key]
        return kept

    def _moved_ref(self, ref: object) -> str | None:
        """Keep a `$ref` that leads to a finite value in this schema. Nothing is ever fetched."""
        if not isinstance(ref, str):
            return None
        if ref not in self._refs:
            target = self._target(ref)
            if not isinstance(target, dict) or self._must_hold(target, ref, set()):
                return None
            self._refs.append(ref)
        return f"#/$defs/{self._refs.index(ref)}"

    def _target(self, ref: str) -> Any:
        return self._root if ref == "#" else resolve(self._root, ref)

    def _must_hold(self, schema: Any, ref: str, seen_refs: set[str]) -> bool:
        """Say whether every value of the schema holds one of the `ref`, by required properties."""
        if not isinstance(schema, dict):
            return False
        parts = []
        own_ref = schema.get("$ref")
        if own_ref == ref:
            return True
        if isinstance(own_ref, str) and own_ref not in seen_refs and len(seen_refs) < MAX_DEPTH:
            seen_refs.add(own_ref)
            parts.append(self._target(own_ref))
        properties, required = schema.get("properties"), schema.get("required")
        if isinstance(properties, dict) and isinstance(required, list):
            parts += [each for name, each in properties.items() if name in required]
        return any(self._must_hold(each, ref, seen_refs) for each in parts)


def _close_object(schema: dict[str, Any], is_root: bool) -> None:
    listed = schema.get("properties")
    required = schema.get("required")
    needs_others = isinstance(required, list) and set(map(str, required)) - set(listed or ())
    if (listed or (is_root and listed is not None)) and not needs_others:
        schema.setdefault("additionalProperties", False)


def _compiles(schema: Any) -> bool:
    try:
        grammar = llguidance.LLMatcher.grammar_from_json_schema(schema, overrides=JSON_OPTIONS)
    except ValueError:
        return False
    failed, _warnings = llguidance.LLMatcher.validate_grammar_with_warnings(grammar)
    return not failed
