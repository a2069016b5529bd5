"""Writes the grammar of an answer's calls, from their format and the tools' schemas."""

from collections.abc import Iterable
from typing import Any

from ...errors import StreamersError
from ...filters.call_formats import ID, NAME, CallDialect
from ...tools import Tool
from .argument_grammars import GemmaArguments, XmlArguments, check_beyond_json
from .call_schemas import check_whole, enforceable
from .lark import NOTHING, LarkWriter

MAX_CALLS = 64  # in one answer, so that a model that repeats itself comes to an end
_ID_PATTERN = "/[a-zA-Z0-9]{9}/"


def check_strict_tools(tools: Iterable[Tool], calls: CallDialect) -> None:
    """Refuse a tool that is marked `strict`, if some of its schema would go unenforced."""
    for tool in tools:
        name, parameters = tool["function"]["name"], tool["function"]["parameters"]
        if not (tool["function"].get("strict") and name in calls.schemas):
            continue
        try:
            check_whole(parameters)
            if calls.format.syntax != "json":
                check_beyond_json(enforceable(parameters))
        except ValueError as error:
            raise StreamersError(
                f"can't enforce all of the tool {name}: {error}.\n"
                "Change that, or offer the tool without strict and without a grammar."
            ) from None


def calls_rule(lark: LarkWriter, calls: CallDialect, parallel: bool) -> str:
    """Add the rules for one call or more, from the opener to the end of the answer."""
    call_format = calls.format
    options = []
    for name, parameters in calls.schemas.items():
        heads = [_head(lark, head, name) for head in call_format.heads]
        before = _with_id(lark, call_format.before_arguments)
        arguments = _arguments(lark, calls, enforceable(parameters))
        options.append(f"({' | '.join(heads)}) {before} {arguments}")
    call = lark.rule(f"{lark.one_of(options)} {_with_id(lark, call_format.tail)}")
    more = NOTHING
    if parallel and call_format.between is not None:
        more = f"({lark.markup(call_format.between)} {call}){{0,{MAX_CALLS - 1}}}"
    start, end = lark.markup(call_format.start), lark.markup(call_format.end)
    return lark.rule(f"{start} {call} {more} {end}")


def _head(lark: LarkWriter, head: str, name: str) -> str:
    return lark.markup(head.replace(NAME, name))


def _with_id(lark: LarkWriter, text: str) -> str:
    return f" {_ID_PATTERN} ".join(lark.markup(part) for part in text.split(ID))


def _arguments(lark: LarkWriter, calls: CallDialect, schema: dict[str, Any]) -> str:
    if calls.format.syntax == "xml":
        return XmlArguments(lark, schema).rule()
    if calls.format.syntax == "gemma":
        return GemmaArguments(lark, schema).rule()
    return lark.json(schema)
