"""Tools, calls of them, and ways to stream a model's text through the filter and the grammar."""

import ctypes
import random
import re

import numpy as np

from streamers import FunctionCall
from streamers.filters.call_formats import FORMATS, CallDialect
from streamers.filters.thinking import Dialect, ThinkingSplitter
from streamers.filters.tool_calls import CallSplitter

NOTE = {
    "type": "object",
    "properties": {
        "code": {"type": "string"},
        "count": {"type": "integer"},
        "done": {"type": "boolean"},
        "place": {"type": "object", "properties": {"tags": {"type": "array", "items": {}}}},
        "text": {"type": "string"},
    },
    "required": ["text"],
}
SCHEMAS = {"note": NOTE, "now": {"type": "object", "properties": {}}}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Does it.", "parameters": each}}
    for name, each in SCHEMAS.items()
]
MARKER = re.compile(
    r'(<\|[\w"]+\|?>|<\w+\|>|\[[A-Z_]+\]|<｜[\w▁]+｜>|｜DSML｜|</?arg_\w+>|</param>'
    r"|<(?:function|param)(?= name=))"
)
ARGUMENTS = {"code": "42", "count": 3, "place": {"tags": ["a", None]}, "text": '} "é\n</tool_call>'}
JSON = '{"code": "42", "count": 3, "place": {"tags": ["a", null]}, "text": "} \\"é\\n</tool_call>"}'
NOW = '<tool_call>\n{"name": "now", "arguments": {}}\n</tool_call>'
PLACE, TEXT = '{"tags": ["a", null]}', ARGUMENTS["text"]


def tagged(form, words=("", "", "")):
    """The arguments, each in a form that takes a key, a value and the word for its type."""
    string, number, mapping = words
    rows = [("code", "42", string), ("count", 3, number), ("place", PLACE, mapping)]
    return "".join(form.format(*row) for row in [*rows, ("text", TEXT, string)])


def in_dsml(block):
    form = '<｜DSML｜parameter name="{0}" string="{2}">{1}</｜DSML｜parameter>\n'
    arguments = tagged(form, ("true", "false", "false"))
    return (
        f'<｜DSML｜{block}>\n<｜DSML｜invoke name="note">\n{arguments}'
        f'</｜DSML｜invoke>\n<｜DSML｜invoke name="now">\n</｜DSML｜invoke>\n</｜DSML｜{block}>'
    )


# The text of a call of `note`, and then of `now` if the format has room for it.
WRITTEN = {
    "json": f'<tool_call>\n{{"name": "note", "arguments": {JSON}}}\n</tool_call>\n{NOW}',
    "xml": "<tool_call>\n<function=note>\n<parameter=code>\n42\n</parameter>\n"
    '<parameter=count>\n3\n</parameter>\n<parameter=place>\n{"tags": ["a", null]}\n</parameter>\n'
    '<parameter=text>\n} "é\n</tool_call>\n</parameter>\n</function>\n</tool_call>\n'
    "<tool_call>\n<function=now>\n</function>\n</tool_call>",
    "mistral": f"[TOOL_CALLS]note[ARGS]{JSON}[TOOL_CALLS]now[ARGS]{{}}",
    "mistral with ids": f"[TOOL_CALLS]note[CALL_ID]abcdefgh1[ARGS]{JSON}"
    "[TOOL_CALLS]now[CALL_ID]abcdefgh2[ARGS]{}",
    "mistral list": f'[TOOL_CALLS][{{"name": "note", "arguments": {JSON}, "id": "abcdefgh1"}}, '
    '{"name": "now", "arguments": {}, "id": "abcdefgh2"}]',
    "gpt-oss": f"<|channel|>commentary to=functions.note <|constrain|>json<|message|>{JSON}",
    "gemma 4": '<|tool_call>call:note{code:<|"|>42<|"|>,count:3,place:{tags:[<|"|>a<|"|>,null]},'
    'text:<|"|>} "é\n</tool_call><|"|>}<tool_call|><|tool_call>call:now{}<tool_call|>',
    "llama 3": f'{{"name": "note", "parameters": {JSON}}}',
    "glm 4.6": "<tool_call>note\n"
    + tagged("<arg_key>{0}</arg_key>\n<arg_value>{1}</arg_value>\n")
    + "</tool_call>\n<tool_call>now\n</tool_call>",
    "glm 4.7": "<tool_call>note"
    + tagged("<arg_key>{0}</arg_key><arg_value>{1}</arg_value>")
    + "</tool_call><tool_call>now</tool_call>",
    "lfm 2.5": "<|tool_call_start|>[note(code='42', count=3, place={'tags': ['a', None]}, "
    "text='} \"é\n</tool_call>'), now()]<|tool_call_end|>",
    "lfm 2": f'<|tool_call_start|>[note(code="42", count=3, place={PLACE}, '
    'text="} \\"é\\n</tool_call>"), now()]<|tool_call_end|>',
    "deepseek r1": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>note\n"
    f"```json\n{JSON}\n```<｜tool▁call▁end｜>\n<｜tool▁call▁begin｜>function<｜tool▁sep｜>now\n"
    "```json\n{}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "deepseek 3.1": f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>note<｜tool▁sep｜>{JSON}"
    "<｜tool▁call▁end｜><｜tool▁call▁begin｜>now<｜tool▁sep｜>{}<｜tool▁call▁end｜>"
    "<｜tool▁calls▁end｜>",
    "deepseek 3.2": in_dsml("function_calls"),
    "deepseek 4": in_dsml("tool_calls"),
    "kimi 2": "<|tool_calls_section_begin|><|tool_call_begin|>functions.note:0"
    f"<|tool_call_argument_begin|>{JSON}<|tool_call_end|><|tool_call_begin|>functions.now:1"
    "<|tool_call_argument_begin|>{}<|tool_call_end|><|tool_calls_section_end|>",
    "kimi 3": "<|close|>response<|sep|><|open|>tools<|sep|>"
    + '<|open|>call tool="note" index="1"<|sep|>'
    + tagged(
        '<|open|>argument key="{0}" type="{2}"<|sep|>{1}<|close|>argument<|sep|>',
        ("string", "number", "object"),
    )
    + '<|close|>call<|sep|><|open|>call tool="now" index="2"<|sep|><|close|>call<|sep|>'
    "<|close|>tools<|sep|>",
    "minicpm 5": '<function name="note"><param name="code">42</param><param name="count">3</param>'
    "<param name=\"place\">{'tags': ['a', None]}</param>"
    f'<param name="text"><![CDATA[{TEXT}]]></param></function>\n<function name="now"></function>',
}
KIMI_3_ANSWER = "<|open|>response<|sep|>"
KIMI_3_REASONING = "<|open|>think<|sep|>R<|close|>think<|sep|>"


def calls_in(name):
    return [("note", ARGUMENTS), ("now", {})][: 1 if FORMATS[name].between is None else 2]


def splitter_for(call_format, prompt=None, template="", schemas=SCHEMAS, **options):
    if prompt is None:
        prompt = KIMI_3_ANSWER if call_format == FORMATS["kimi 3"] else ""
    calls = CallDialect(call_format, schemas, **options)
    return CallSplitter(calls, ThinkingSplitter(prompt, Dialect(template, True, calls)))


def split(pieces, call_format, prompt=None, **options):
    """The reasoning, the answer and the calls. A piece in a tuple is a control token's name."""
    splitter = splitter_for(call_format, prompt, **options)
    items = []
    for piece in pieces:
        items += splitter.feed("", *piece) if isinstance(piece, tuple) else splitter.feed(piece)
    items += splitter.finish("")
    parts = [item for item in items if not isinstance(item, FunctionCall)]
    return (
        "".join(text for text, is_reasoning in parts if is_reasoning).strip(),
        "".join(text for text, is_reasoning in parts if not is_reasoning),
        [(item.name, item.arguments) for item in items if isinstance(item, FunctionCall)],
    )


def groupings(text, count=30):
    """The text whole, by characters, at random, and with its markers as control tokens."""
    yield [text]
    yield list(text)
    yield [(part,) if MARKER.fullmatch(part) else part for part in MARKER.split(text) if part]
    for seed in range(count):
        cuts = sorted(random.Random(seed).sample(range(len(text)), len(text) // 5))
        yield [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def steer(generator, request, text, seed=0):
    """Give what a model writes that wants to say `text`, and is random where it may not."""
    model = generator._loaded.model
    (answer,) = generator._builder.build(request)
    wanted = generator.tokenizer.encode(text)
    noise = np.random.default_rng(seed)
    ids = []
    while len(ids) < 3000 and not answer.constraint.is_complete:
        logits = (ctypes.c_float * model.vocabulary_size)()
        scores = np.frombuffer(logits, np.float32)
        scores[:] = noise.normal(size=len(scores))
        if len(ids) < len(wanted):
            scores[wanted[len(ids)]] = 100
        else:
            scores[model.eos] = 100
        token = answer.constraint.mask(logits)
        token = int(scores.argmax()) if token is None else token
        if model.ends_generation(token):
            break
        answer.constraint.accept(token)
        ids.append(token)
    return ids
