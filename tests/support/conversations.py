"""Conversations of many shapes, and the text that a chat template makes of them."""

import json

from streamers.backends.llama.templates.chat_encoder import ChatEncoder
from streamers.chat.messages import read_tools
from streamers.filters.call_formats import FORMATS

TOOLS = read_tools([{"name": "look", "description": "Looks."}])
OPENERS = {each.opener for each in FORMATS.values()}
ROLES = {"s": "system", "d": "developer", "u": "user", "a": "assistant"}
SHAPES = (
    *("u", "su", "uu", "sduu", "uaau", "suau", "usu", "uasu", "au", "sau", "p", "pp", "uqp"),
    *("suct", "suuct", "suctu", "suctuu", "suctau", "suctauct", "suCtt", "suCttu", "suxt"),
    *("suxtau", "surt", "suact", "suctct", "suctsu", "suctuct", "suctaau", "sut", "sucu"),
)


def conversation(shape):
    """Return the messages, and every text in them that the model must get to read.

    Each letter is a message, whose text is that letter and its place. Beside `ROLES`, `p` and `q`
    are the user's and the assistant's text in parts, and `t` is a tool's result. `c` is a call,
    `C` two calls, `x` a call after some words, and `r` the same with reasoning.
    """
    messages, texts, ids = [], [], []
    for place, letter in enumerate(shape):
        text = f"<{letter}{place}>"
        if letter in ROLES:
            messages.append({"role": ROLES[letter], "content": text})
        elif letter in "pq":
            role = "user" if letter == "p" else "assistant"
            messages.append({"role": role, "content": [{"type": "text", "text": text}]})
        elif letter == "t":
            call_id = ids.pop(0) if ids else "lost"
            messages.append({"role": "tool", "tool_call_id": call_id, "content": text})
        else:
            ids = [f"call_{place}_{number}" for number in range(2 if letter == "C" else 1)]
            message = {"role": "assistant", "content": text if letter in "xr" else None}
            message["tool_calls"] = [_call(each) for each in ids]
            if letter == "r":
                message["reasoning_content"] = f"<why{place}>"
            messages.append(message)
            texts += [f"about_{each}" for each in ids]
        if letter not in "cC":
            texts.append(text)
    return messages, texts


def _call(call_id):
    function = {"name": "look", "arguments": json.dumps({"q": f"about_{call_id}"})}
    return {"id": call_id, "type": "function", "function": function}


class Characters:
    """A tokenizer with a token for each character, and no markers in a prompt."""

    bos_token, eos_token = "<s>", "</s>"

    def __init__(self, chat_template, tool_use_template=""):
        self.chat_template, self.tool_use_template = chat_template, tool_use_template

    def encode(self, text):
        return list(map(ord, text))

    def with_bos(self, ids):
        return ids

    def is_control(self, token_id):
        return False

    def encode_continuation(self, text):
        """An opener that stands alone is one token, as in a model that has that format."""
        return [0] if text in OPENERS else self.encode(text)

    is_user_defined = is_control


class Prompter:
    def __init__(self, *sources):
        self.encoder = ChatEncoder(Characters(*sources))

    def text(self, messages, thinking=True, **options):
        return "".join(map(chr, self.encoder.encode(messages, thinking, **options)))

    def of_shape(self, shape, **options):
        tools = TOOLS if set(shape) & set("cCxrt") else ()
        return self.text(conversation(shape)[0], tools=tools, **options)

    def faults(self, shape):
        """The texts that are not there exactly once, and any sign of a list written as text."""
        prompt = self.of_shape(shape)
        wrong = [text for text in conversation(shape)[1] if prompt.count(text) != 1]
        return wrong + [sign for sign in ("'type': 'text'", '"type": "text"') if sign in prompt]
