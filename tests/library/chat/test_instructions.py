"""A model is told the choices or the fields, and gives the same answer each time."""

import json

import pytest
from support.ggufs import write_gguf

from streamers import GenerationRequest, Generator, Message
from streamers.chat import schema_of_fields
from streamers.events import Prompt


def told(prompt="Hi", **options):
    return [turn.content for turn in GenerationRequest(prompt, **options).as_guided().messages]


def test_choices_are_told_in_one_order():
    for choices in (["b", "C", "a"], ["a", "C", "b"]):
        assert told(choices=choices) == [
            "Hi\n\nOptions:\n- a\n- b\n- C\n\nReply with only the option that fits best."
        ]


def test_fields_that_may_be_null_come_with_examples_after_the_system_prompt():
    turns = [Message("user", "One"), Message("assistant", "Two"), Message("user", "Hi")]
    schema = schema_of_fields("shop, days int: until it broke")
    system, _, first, _, second, *rest = told(turns, system="Be brief.", json_schema=schema)
    assert system == "Be brief.\n\n" + told(json_schema=schema)[0] and "null" in system
    assert None in json.loads(first).values() and None in json.loads(second).values()
    assert rest == ["One", "Two", "Hi\n\nFields:\n- shop\n- days (integer): until it broke"]


def test_fields_that_need_values_are_not_told_of_null():
    assert told(json_schema=schema_of_fields("shop!, open! bool")) == [
        "Hi\n\nAnswer in JSON with these fields: shop, open (true or false)"
    ]


def test_another_schema_is_told_as_it_is_unless_it_is_long():
    schema = {"type": "object", "properties": {"size": {"enum": ["groß"], "description": "Fit"}}}
    (text,) = told(json_schema={"name": "wrapped", "schema": schema})
    assert json.loads(text.partition("schema: ")[2]) == schema and "groß" in text
    assert told(json_schema={"enum": list(range(1000))}) == ["Hi"]


@pytest.mark.parametrize("form", [{"choices": ["a", "b"]}, {"json_schema": schema_of_fields("a")}])
def test_nothing_is_added_to_a_raw_or_unguided_prompt_or_twice(form):
    assert told(raw=True, **form) == told(guided=False, **form) == ["Hi"]
    guided = GenerationRequest("Hi", **form).as_guided()
    assert guided.as_guided() == guided
    assert GenerationRequest.from_json(guided.to_json()) == guided


def test_fields_are_shown_in_the_prompt_and_sampled_only_if_that_is_asked_for(cache, tmp_path):
    schema = {"properties": {"code": {"type": "string", "minLength": 30}}, "required": ["code"]}
    toy = write_gguf(tmp_path / "toy.gguf", allowed=range(32, 257))  # the last is a space
    with Generator(toy, threads=1) as generator:

        def varies(**options):
            options |= {"json_schema": schema, "max_tokens": 30}
            return len({generator.generate("Hi", **options).answer for _ in range(3)}) > 1

        assert not varies() and not varies(raw=True)
        assert varies(temperature=5, min_p=0) and varies(guided=False, top_p=1, min_p=0)
        request = GenerationRequest("Hi", json_schema=schema, show_prompt=True, max_tokens=0)
        (shown,) = [event for event in generator.events(request) if isinstance(event, Prompt)]
    assert '"minLength": 30' in shown.text


@pytest.mark.parametrize("sampling", [{"top_k": 9}, {"top_p": 0.9}, {"min_p": 0}, {"seed": 0}])
def test_any_option_of_sampling_asks_for_it(sampling):
    assert GenerationRequest("Hi", **sampling).steady().temperature is None
