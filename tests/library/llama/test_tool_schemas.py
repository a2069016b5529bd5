"""What a strict tool's schema may have, and what a tool's Lark grammar allows."""

import re

import pytest

from streamers.backends.llama.call_schemas import check_whole
from streamers.backends.llama.lark import pattern_of

SUMS = """
    // Sums, with brackets.
    ?start: term (PLUS term)* -> sum
    term: INT | "(" start ")"
        | "x"i ["a".."c"] "!"~1..2
    PLUS.2: "+"
    %import common.INT
    %ignore " "
"""


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"not": {"const": 1}}, "it has not"),
        ({"type": "string", "pattern": "(?=a)"}, "look-around"),
        ({"type": "string", "format": "colour"}, "colour"),
        ({"$ref": "elsewhere.json"}, "elsewhere.json"),
        ({"const": 2**60}, "it has const"),
        ({"items": [{"type": "string"}]}, "it has items"),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, "oneOf"),
        ({"type": "string", "x-lark": "start: word"}, "does not define word"),
        ({"type": "string", "x-lark": 'start: "a"\n%declare B'}, "line 2"),
    ],
)
def test_what_would_be_dropped_is_named(schema, words):
    with pytest.raises(ValueError, match=words):
        check_whole({"properties": {"a": {"type": "array", "items": schema}}})


def test_keywords_that_ask_for_nothing_are_no_fault():
    tags = {"type": "array", "uniqueItems": False, "title": "Tags", "default": [], "x-order": 1}
    sums = {"type": "string", "x-lark": SUMS}
    assert check_whole({"properties": {"not": tags, "sum": sums, "more": {"$ref": "#"}}}) is None


@pytest.mark.parametrize(
    ("text", "is_allowed"),
    [
        *((text, True) for text in ("1", " 12 + (3+(4))", "Xb!!", "x!")),
        *((text, False) for text in ("", "1 2", "(1", "xd!", "x!!!", "1+")),
    ],
)
def test_a_lark_grammar_becomes_the_same_pattern(text, is_allowed):
    in_python = re.sub(r"\\x\{(\w\w)\}", r"\\x\1", pattern_of(SUMS))
    assert bool(re.fullmatch(in_python, text)) == is_allowed


def test_a_grammar_that_doubles_at_each_rule_is_refused():
    rules = [f"r{number}: r{number + 1} r{number + 1}" for number in range(60)]
    with pytest.raises(ValueError, match="100,000 characters"):
        pattern_of("\n".join(["start: r0", *rules, 'r60: "a"']))
