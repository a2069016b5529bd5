"""`--json-schema` takes a list of fields, as well as JSON and a file."""

import json

import pytest
from support.running import CHAT, run

from streamers import StreamersError
from streamers.errors import UsageError
from streamgen.generate.answer import schema_text


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("given", "properties"),
    [
        (
            "a, b int,c float, d bool,",
            {"a": "string", "b": "integer", "c": "number", "d": "boolean"},
        ),
        ("größe str", {"größe": "string"}),
        ("a,b", {"a": "string", "b": "string"}),
        ("a Integer, b: bool", {"a": "integer", "b": "boolean"}),
        ("a: in km/h, b int: as in x.json", {"a": "string", "b": "integer"}),
        ("\r\n a int: one, or two\r\n\r\n b,\r\n", {"a": "integer", "b": "string"}),
    ],
)
def test_fields(given, properties):
    schema = json.loads(schema_text(given))
    types = {name: each["type"] for name, each in schema["properties"].items()}
    assert types == {name: [kind, "null"] for name, kind in properties.items()}
    assert schema["required"] == list(properties) and schema["additionalProperties"] is False


@pytest.mark.parametrize("given", ["a!, b! int, c! quote", "a !, b int!, c: quote!"])
def test_a_field_with_an_exclamation_mark_cannot_be_null(given):
    assert json.loads(schema_text(given + ", d: Say it!"))["properties"] == {
        "a": {"type": "string"},
        "b": {"type": "integer"},
        "c": {"type": "string", "format": "quote"},
        "d": {"type": ["string", "null"], "description": "Say it!"},
    }


def test_a_lone_field_needs_only_its_mark():
    assert json.loads(schema_text("city!"))["properties"] == {"city": {"type": "string"}}


@pytest.mark.parametrize("name", ["schema", "my schema.json", "a, b int"])
def test_a_file_comes_first(tmp_path, name):
    (tmp_path / name).write_text('{"type": "integer"}')
    assert schema_text(name) == '{"type": "integer"}'


@pytest.mark.parametrize("name", ["", "shema", "my schema.JSON", "a,b/c", r"C:\my schemas\a"])
def test_a_missing_file_is_not_taken_for_fields(name):
    with pytest.raises(StreamersError, match="there is no file"):
        schema_text(name)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("a, days itn", "names no file, and 'days itn' is not a field"),
        ("my schema", "'my schema' is not a field"),
        ("a, : b", "': b' is not a field"),
        ('["a", "b"]', "is not a field"),
        ("a, a int", "'a' twice"),
        (",,", "no fields"),
    ],
)
def test_bad_fields(given, message):
    with pytest.raises(UsageError, match=message):
        schema_text(given)


def test_a_real_model_follows_the_fields(gguf):
    asking = ("generate", "-m", CHAT, "--temp", 0, "-n", 60, "It broke after 3 days. Use JSON.")
    answer = json.loads(run(*asking, "--json-schema", "days! int, urgent! bool").out)
    assert [(name, type(value)) for name, value in answer.items()] == [
        ("days", int),
        ("urgent", bool),
    ]
