import asyncio
import gc
import json
import threading
import weakref
from typing import Literal

import pydantic
import pytest
from support.checkpoints import write_llama
from support.running import GARDEN, wait_for
from support.toys import Recorder, byte_level

from streamers import (
    GenerationRequest,
    Interrupt,
    Interrupted,
    Message,
    Scores,
    TextIteratorStreamer,
    TextStreamer,
    TranscriptionRequest,
    Word,
)
from streamers.backends.call import Call
from streamers.backends.llama import Generator
from streamers.backends.whisper import Transcriber
from streamers.events import (
    Candidate,
    ChunkEnd,
    ChunkStart,
    End,
    Error,
    Event,
    Gap,
    Heading,
    Logprob,
    Notice,
    Partial,
    Passage,
    Progress,
    Prompt,
    Start,
    Text,
    Thinking,
    Token,
    ToolCall,
)
from streamers.events.jobs import Loading, Planned, Step
from streamers.filters.thinking import Dialect

COUNT = GenerationRequest("1, 2, 3,", raw=True, temperature=0, stop=["zz"])


@pytest.fixture(scope="module")
def generator(gguf):
    with Generator(gguf, cache=False) as loaded:
        yield loaded


def kinds(events):
    return [event.type for event in events if event.type != "progress"]


def test_requests_and_events_survive_json(generator, whisper_folder):
    asked = GenerationRequest([{"role": "user", "content": "é\u2028"}], max_tokens=3, index=4)
    heard = TranscriptionRequest(str(GARDEN), language="English", word_timestamps=True)
    for backend, request in ((generator, asked), (Transcriber(whisper_folder), heard)):
        assert type(request).from_json(request.to_json()) == request
        events = list(backend.events(request))
        assert [Event.from_json(event.to_json()) for event in events] == events
        assert {event.index for event in events} == {request.index}
        assert (kinds(events)[0], kinds(events).count("end"), events[-1].type) == (
            "start",
            1,
            "end",
        )
        ids = sum(len(getattr(event, "tokens", ())) for event in events)
        assert ids == events[-1].generated_tokens > 0


def test_later_fields_are_passed_over_and_later_types_named():
    assert Event.from_json('{"type": "partial", "text": "a", "new": 1}').text == "a"
    with pytest.raises(ValueError, match="novel"):
        Event.from_json(json.dumps({"type": "novel"}))


def test_an_error_is_an_event_before_the_end(generator):
    error, end = generator.events(GenerationRequest("word " * 9000))
    assert (error.code, end.finish_reason) == ("prompt_too_long", "error")


def test_an_interrupt_ends_the_events_with_the_text_so_far(generator):
    interrupt, events = Interrupt(), []
    for event in generator.events(COUNT, interrupt):
        events.append(event)
        if kinds(events).count("text") == 3:
            interrupt.request()
    assert events[-1].finish_reason == "interrupted"
    assert events[-1].answer == "".join(event.text for event in events if event.type == "text")


def test_async_readers_share_the_model_and_can_be_cancelled(generator):
    async def last(request):
        return [event async for event in generator.events(request)][-1]

    async def main():
        endless = asyncio.create_task(last(COUNT))
        short = GenerationRequest("1, 2, 3,", raw=True, temperature=0, max_tokens=3)
        ends = await asyncio.gather(*(last(short) for _ in range(12)))
        endless.cancel()
        return ends

    assert {(type(end), end.answer) for end in asyncio.run(main())} == {(End, " 4,")}


def test_waiting_gives_way_to_an_interrupt():
    interrupt, never = Interrupt(), threading.Event()
    assert interrupt.wait_for(lambda: 7) == 7
    with pytest.raises(Interrupted):
        interrupt.wait_for(lambda: (interrupt.request(), never.wait(60)))
    never.set()


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        (None, None),
        ({}, "<think>no END here</think>\n\nYes "),
        ({"thinking": True}, "Yes "),
        ({"chunk": "line", "skip_special_tokens": False}, "<think>no END here</think>\n\nYes "),
    ],
)
def test_the_answer_is_the_same_with_any_streamer(options, shown):
    tokenizer, texts, heard = byte_level(), [], Recorder()
    streamer = None
    if options is not None:
        streamer = TextStreamer(tokenizer, True, callback_function=texts.append, **options)
    call = Call(GenerationRequest("", stop="END"), tokenizer, None, streamer, heard)

    def steps():
        call.put_prompt([], Dialect())
        for token_id in tokenizer.encode("<think>no END here</think>\n\nYes END more").ids:
            if not call.stopped:
                yield call.put(token_id)
        return "stop"

    assert call.outcome(steps())[0]["thinking_tokens"] == len("<think>no END here</think>")
    assert call.text == "".join(heard.of("text")) == "Yes "
    assert "".join(texts) == (shown or "")


def test_a_bad_option_reaches_a_reader_on_another_thread(generator):
    streamer = TextIteratorStreamer(generator.tokenizer, timeout=5)
    with pytest.raises(ValueError, match="top_p"):
        generator.generate("Hi", streamer, top_p=2)
    with pytest.raises(ValueError, match="top_p"):
        list(streamer)


def test_system_replaces_the_conversations_own(generator):
    turns = [{"role": "system", "content": "Old"}, {"role": "user", "content": "Hi"}]
    text = generator.tokenizer.decode(generator.encode_prompt(turns, system="New"))
    assert text.startswith("system\nNew\nuser") and "Old" not in text


def test_a_closed_model_that_followed_a_grammar_is_freed(cache, tmp_path):
    with Generator(write_llama(tmp_path / "model")) as generator:
        assert generator.generate("Hi", grammar='root ::= "7"').answer == "7"
    model = weakref.ref(generator._loaded.model)
    del generator
    wait_for(lambda: gc.collect() >= 0 and model() is None, 10)


END = End.after(Progress(1, None, generated_tokens=2, index=3), "error", answer="So")
WORD = Word(" So", 0.0, 0.5, 0.9)
EXAMPLES = [
    Heading(3.5, "The storm"),
    Passage("lease.pdf", "Three months.", 1.5, page=3),
    ToolCall("call_1", "weather", {"cities": ["Oslo"], "units": None}),
    Start("model", file="talk.mp3"),
    Prompt("Hi", (1, 2)),
    Text("\ufffd", (7,), (Logprob(7, "\ufffd", -1.0, (Candidate(8, "a", -2.0),), bytes="f0"),)),
    Thinking("Hm"),
    ChunkStart(0.0),
    ChunkEnd(0.0, 0.5, " So", words=(WORD,), scores=Scores(), chunk_tokens=(4,)),
    Gap(6.0, 14.0),
    Partial("So"),
    Token(0, None, None, "", "", False),
    Progress(0, None),
    Notice("Mind"),
    Error("No"),
    END,
    Loading("Converting"),
    Planned("line"),
    Step(END, "answered"),
]


def test_every_kind_of_event_survives_json():
    assert {type(event) for event in EXAMPLES} == set(Event.__subclasses__())
    assert [Event.from_json(event.to_json()) for event in EXAMPLES] == EXAMPLES


@pytest.mark.parametrize(
    "given",
    [
        {"role": "user", "content": "Hi", "name": "a"},
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
        {"role": "tool", "content": "Hi", "tool_call_id": "1"},
        {"role": "assistant", "content": "Hi", "tool_calls": [{"name": "f", "arguments": {}}]},
        {
            "role": "assistant",
            "content": "Hi",
            "tool_calls": [
                {"id": "1", "type": "function", "function": {"name": "f", "arguments": {"a": 1}}}
            ],
        },
    ],
)
def test_a_message_reaches_the_template_as_it_was_given(given):
    message = Message.from_dict(given)
    request = GenerationRequest([message])
    assert (message.content, message.to_dict()) == ("Hi", given)
    assert GenerationRequest.from_json(request.to_json()) == request
    assert request.messages == [message]


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        (["One?", "Two?"], "not a list of strings"),
        ([{"content": "a"}], "has {"),
        (None, "not None"),
    ],
)
def test_a_prompt_of_another_shape_is_explained(generator, prompt, words):
    with pytest.raises(ValueError, match=words):
        generator.generate(prompt)


def test_a_pydantic_class_is_a_schema(generator):
    class Place(pydantic.BaseModel, extra="forbid"):
        city: Literal["Paris", "Rome"]

    class Trip(pydantic.BaseModel, extra="forbid"):
        to: Place

    result = generator.generate("The capital of France?", json_schema=Trip, temperature=0)
    assert Trip.model_validate_json(result.answer).to.city == "Paris"


@pytest.mark.parametrize(
    "options", [{"prompt": "word " * 9000}, {"prompt": "Hi", "grammar": "root ::= missing"}]
)
def test_a_failed_request_is_freed_without_the_garbage_collector(generator, options):
    """A process that lives long collects seldom, and would hold each failed prompt until then."""
    request = GenerationRequest(**options)
    freed = weakref.ref(request)
    gc.disable()
    try:
        assert list(generator.events(request))[-1].finish_reason == "error"
        del request
        wait_for(lambda: freed() is None, seconds=5)
    finally:
        gc.enable()
