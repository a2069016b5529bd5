"""`streamers.chat`, as a Python program uses it with a plain `Generator`."""

import pytest

from streamers import Generator, StreamersError
from streamers.chat import Conversation, ask_about, read_messages, schema_of_fields
from streamers.events import Prompt, Text


@pytest.fixture
def generator(toy):
    with Generator(toy, threads=1, ctx_size=640) as loaded:
        yield loaded


def test_a_conversation_goes_on_from_its_file(generator, tmp_path, cache):
    file, seen = tmp_path / "talk.jsonl", []
    first = Conversation(file).ask(generator, "One", system="Rule", max_tokens=4)
    again = Conversation(str(file))
    second = again.ask(generator, "Two", seen.append, max_tokens=4, show_prompt=True)
    (prompt,) = [event.text for event in seen if isinstance(event, Prompt)]
    assert prompt.startswith(f"<s>[system] Rule\n[user] One\n[assistant] {first}\n[user] Two")
    assert second == "".join(event.text for event in seen if isinstance(event, Text)) != ""
    assert [each.content for each in again.messages] == ["Rule", "One", first, "Two", second]
    assert read_messages(file) == again.messages
    assert not (cache / "conversations").exists()


def test_an_answer_that_fails_is_raised_in_a_programs_words_and_not_kept(generator):
    conversation = Conversation()
    with pytest.raises(StreamersError, match=r"cut short by max_tokens 2.* Raise max_tokens"):
        conversation.ask(generator, "Hi", json_schema=schema_of_fields("a, b"), max_tokens=2)
    with pytest.raises(StreamersError, match="ctx_size allows") as raised:
        conversation.ask(generator, "x" * 700)
    assert (raised.value.code, conversation.messages) == ("prompt_too_long", [])


def test_a_text_longer_than_the_context_gets_one_answer(generator):
    text = "Boats came home. " * 60
    assert ask_about(generator, text, "Home?", choices=["yes", "no"], max_tokens=9) in ("yes", "no")
    with pytest.raises(StreamersError, match="Raise ctx_size, or lower max_tokens"):
        ask_about(generator, text, "Home?", max_tokens=640)
    with pytest.raises(ValueError, match="no text"):
        ask_about(generator, " \n", "Home?")


def test_a_list_of_fields_is_a_schema():
    schema = schema_of_fields("product!, days! int")
    assert schema["properties"] == {"product": {"type": "string"}, "days": {"type": "integer"}}
    with pytest.raises(ValueError, match=r"^'days itn' is not a field"):
        schema_of_fields("days itn")
