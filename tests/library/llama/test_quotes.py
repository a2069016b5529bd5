"""A field of type `quote` can hold only words that stand in the text."""

import json

import pytest
from support.calling import TOOLS, steer
from support.ggufs import write_gguf
from support.seeing import noise

from streamers import GenerationRequest, Generator, Message, StreamersError
from streamers.backends.llama.generator import check_constraint
from streamers.chat import schema_of_fields
from streamers.chat.question import Question

TEXT = 'Zoe\u0308 paid 1,250.50 at "The Mill" on\r\n3 May, in C:\\new. 王伟住在北京。 किताब'


@pytest.fixture
def generator(cache, tmp_path):
    with Generator(write_gguf(tmp_path / "toy.gguf", allowed=range(-1, 257)), threads=1) as model:
        yield model


def asking(prompt=TEXT, fields="said quote", **options):
    return GenerationRequest(prompt, json_schema=schema_of_fields(fields), **options)


def written(generator, request, answer, seed=0):
    ids = steer(generator, request, json.dumps(answer, ensure_ascii=False), seed)
    return json.loads(generator.tokenizer.decode(ids))


def allows(generator, request, said):
    return written(generator, request, {"said": said}) == {"said": said}


def test_whole_words_and_figures_can_be_quoted_and_nothing_else(generator):
    whole = [None, TEXT, "Zoe\u0308", "1,250.50", '"The Mill"', "C:\\new", "王伟", "北京", "किता"]
    for said in [*whole, "on\r\n3 May", "on 3 May"]:
        assert allows(generator, asking(), said), said
    parts = ["", " paid", "Zoe", "aid", "250", "1,250", "\new", "क"]
    for said in [*parts, "Zoey", "the mill", "paid at", "王京", "JSON"]:
        assert not allows(generator, asking(), said), said


def test_a_model_that_writes_at_random_still_quotes(generator):
    request = asking(fields="a! quote, count int, b! quote")
    for seed in range(10):
        answer = written(generator, request, {"a": None}, seed)
        assert list(answer) == ["a", "count", "b"]
        for said in (answer["a"], answer["b"]):
            assert said and (said in TEXT or said in " ".join(TEXT.split()))


def test_only_the_input_can_be_quoted(generator):
    turns = [Message("user", "Ada"), Message("assistant", "Ben"), Message("user", "Cyd")]
    chat = asking(turns, system="Dev")
    names = ["Ada", "Ben", "Cyd", "Dev", "Ada Cyd"]
    assert [name for name in names if allows(generator, chat, name)] == ["Ada", "Cyd"]
    piped = Question(asking(""), [], "Ada", "Ben?").request()
    assert allows(generator, piped, "Ada") and not allows(generator, piped, "Ben")


def test_a_long_text_can_be_quoted_up_to_a_limit(generator):
    text = " ".join(f"item {number}" for number in range(15_000))
    assert allows(generator, asking("Which?", quotable=text), "14998 item 14999")
    with pytest.raises(StreamersError, match="over the limit of 1,000,000 characters"):
        check_constraint(asking("Which?", quotable=text * 7))


def test_a_quote_that_would_not_be_enforced_is_refused():
    nested = {"items": schema_of_fields("said quote")}
    with pytest.raises(StreamersError, match="quote"):
        check_constraint(GenerationRequest("Hi", json_schema=nested))
    with pytest.raises(StreamersError, match="can't be used with tools"):
        check_constraint(asking(tools=TOOLS))


def test_a_picture_cannot_be_quoted():
    with pytest.raises(StreamersError, match=r"can't quote a picture.*type str"):
        check_constraint(asking([Message("user", TEXT, pictures=(noise(1),))]))
