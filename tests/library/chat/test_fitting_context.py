"""What jobs do when a conversation or a long text does not fit. A token here is a character."""

import pytest

from streamers import FunctionCall, GenerationRequest, Interrupt, Message
from streamers.chat.conversation import converse
from streamers.chat.long_text import LongText
from streamers.chat.question import Question
from streamers.events import End, Error, Notice
from streamers.protocols import ChatInfo

LIMIT = 2000


class Model:
    info = ChatInfo("model", LIMIT, LIMIT)

    def __init__(self, reply=lambda text: "Yes."):
        self.reply = reply
        self.requests = []

    def count(self, request):
        return sum(len(message.content) + 8 for message in request.messages)

    def events(self, request, interrupt):
        self.requests.append(request)
        read = self.count(request)
        if read >= LIMIT:
            yield Error("the prompt is too long", "prompt_too_long")
            yield End((), "error", read, 0, 0, 0, None, 0.0)
            return
        whole = self.reply(request.messages[-1].content)
        answer = whole[: request.max_tokens]
        assert read + len(answer) <= LIMIT
        reason = "stop" if answer == whole else "length"
        yield End((), reason, read, 0, len(answer), 0, None, 0.0, answer=answer)


def tool_loop(result_size):
    call = Message("assistant", "", tool_calls=(FunctionCall("look", {}, "call_1"),))
    return [Message("user", "Now?"), call, Message("tool", "r" * result_size)]


def conversed(current, prompt=""):
    older = [Message("user", "Old?" * 40), Message("assistant", "Old." * 40)] * 6
    history = [Message("system", "Rule"), *older, *current]
    model = Model()
    events = converse(model, Question(GenerationRequest(""), history, "", prompt), Interrupt())
    return [type(event) for event in events], model.requests[0].messages


@pytest.mark.parametrize("prompt", ["", "And be brief."])
@pytest.mark.parametrize("size", [10, 700, 1400, 1900])
def test_the_current_exchange_stays_and_older_ones_go_whole(size, prompt):
    current = tool_loop(size)
    kinds, read = conversed(current, prompt)
    wanted = [message.content for message in current] + ([prompt] if prompt else [])
    assert [message.content for message in read[-len(wanted) :]] == wanted
    system, *older = read[: -len(wanted)]
    assert [message.role for message in older] == ["user", "assistant"] * (len(older) // 2)
    assert (system.content, kinds) == ("Rule", [Notice, End])
    assert bool(older) == (size < 1400)


@pytest.mark.parametrize(
    "current",
    [
        tool_loop(LIMIT),
        [Message("user", "x" * LIMIT)],
        [Message("user", "x" * LIMIT), Message("user", "What is that?")],
        [*tool_loop(LIMIT), Message("user", "Go on.")],
    ],
)
def test_a_current_exchange_that_does_not_fit_is_an_error(current):
    assert conversed(current)[0] == [Error, End]


def merged(reply, max_tokens=None):
    model = Model(lambda text: "All." if "Combine them" in text else reply(text))
    settings = GenerationRequest("", max_tokens=max_tokens)
    question = Question(settings, [], "Boats came home. " * 170, "Sum up.")
    events = list(LongText(model, question, None, Interrupt()).merged())
    assert events[-1].answer == "All."
    problems = [event for event in events if isinstance(event, Error | Notice)]
    return problems, "".join(request.messages[-1].content for request in model.requests)


def test_a_piece_whose_answer_outgrows_its_room_is_answered_in_halves():
    problems, read = merged(lambda text: "<" + "abcdefg" * text.count("Boats") + ">")
    assert problems == []
    assert read.count("abcdefg") == 170 and read.count("<") == read.count(">") > 2


def test_only_the_users_limit_may_cut_an_answer_to_merge():
    (error,), _ = merged(lambda text: "la " * LIMIT)
    assert isinstance(error, Error) and "round 1, piece 1 of 2, and 1 more" in error.message
    (warning,), _ = merged(lambda text: "la " * LIMIT, max_tokens=50)
    assert isinstance(warning, Notice) and "cut off at 50 tokens" in warning.message
