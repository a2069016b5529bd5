"""Tool calls on the real Granite 4.0 350M, whose download of 0.7 GB is kept in .cache/large."""

import json
import subprocess
import sys
from contextlib import closing

import jsonschema
import numpy as np
import pytest
from support.running import ROOT, run

from streamers import Generator, Message
from streamers.backends.llama import native
from streamers.backends.models import locate

GRANITE = "ibm-granite/granite-4.0-350m"
PARAMETERS = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 40}, "unit": {"enum": ["c", "f"]}},
    "required": ["city"],
}
TOOLS = [{"name": "get_weather", "description": "Get a city's weather.", "parameters": PARAMETERS}]
# What transformers gives in float32 for this text: its ids, and the ten highest logits after it.
TEXT = "The lighthouse keeper's café is at 12345 Harbour Road, and the capital of France is"
IDS = [
    791,
    326,
    59009,
    54516,
    596,
    53050,
    374,
    520,
    220,
    4513,
    1774,
    63107,
    9728,
    11,
    323,
    279,
    6864,
    315,
    9822,
    374,
]
LOGITS = {
    12366: 19.77,
    520: 19.48,
    220: 19.4,
    279: 18.57,
    304: 18.53,
    7559: 18.02,
    539: 17.38,
    264: 16.81,
    3967: 16.77,
    1101: 16.58,
}


@pytest.fixture(scope="module", autouse=True)
def granite():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STREAMGEN_CACHE_DIR", str(ROOT / ".cache/large"))
        with Generator(GRANITE, cache=False) as loaded:
            yield loaded


def test_its_ids_and_logits_are_those_of_transformers(granite):
    assert granite.tokenizer.encode(TEXT) == IDS
    with closing(
        native.Context(native.LlamaModel(locate.chat_model(f"{GRANITE}:F16")), 1, 256, 1)
    ) as context:
        context.grow(256)
        context.decode([native.BatchPart(0, 0, IDS, 1)])
        found = np.array(context.logits(len(IDS) - 1))[list(LOGITS)]
    assert found == pytest.approx(list(LOGITS.values()), abs=0.1)


def test_clients_that_take_turns_make_parallel_calls_and_read_only_their_results(granite):
    pairs = [["Oslo", "Paris"], ["Lima", "Rome"]]
    chats = [[Message("user", f"What is the weather in {a} and in {b}?")] for a, b in pairs]
    firsts = [granite.generate(chat, tools=TOOLS, temperature=0) for chat in chats]
    for cities, chat, first in zip(pairs, chats, firsts, strict=True):
        assert (first.finish_reason, first.answer) == ("tool_calls", "")
        assert [call.arguments["city"] for call in first.tool_calls] == cities
        results = [Message("tool", '{"c": 17}', tool_call_id=c.id) for c in first.tool_calls]
        second = granite.generate([*chat, first.message, *results], tools=TOOLS, temperature=0)
        assert "17" in second.answer
        assert second.cached_input_tokens >= first.input_tokens + first.generated_tokens - 1


def test_calls_at_a_high_temperature_are_valid(granite):
    for _ in range(8):
        result = granite.generate("Hi!", tools=TOOLS, tool_choice="get_weather", temperature=2)
        (call,) = result.tool_calls
        jsonschema.validate(call.arguments, PARAMETERS)


def test_with_a_schema_it_calls_first_and_then_answers(granite):
    schema = {"properties": {"celsius": {"type": "integer"}}, "required": ["celsius"]}
    options = {"tools": TOOLS, "json_schema": schema | {"additionalProperties": False}}
    chat = [Message("user", "What is the weather in Oslo?")]
    first = granite.generate(chat, temperature=0, **options)
    result = Message("tool", "17 C", tool_call_id=first.tool_calls[0].id)
    second = granite.generate([*chat, first.message, result], temperature=0, **options)
    assert json.loads(second.answer) == {"celsius": 17}


def test_a_choice_of_none_makes_no_call(granite):
    result = granite.generate("Weather in Oslo?", tools=TOOLS, tool_choice="none", max_tokens=12)
    assert (result.tool_calls, "<tool_call>" in result.answer) == ((), False)


def test_the_command_writes_a_call_for_each_line(tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps(TOOLS))
    options = ["-m", GRANITE, "--temp", "0", "--tools", tmp_path / "tools.json", "--each-line"]
    out = run("generate", *options, "What is the weather in this city?", stdin="Oslo\nLima\n").out
    assert [json.loads(line)["arguments"]["city"] for line in out.splitlines()] == ["Oslo", "Lima"]


def test_the_example_runs_the_whole_loop():
    out = subprocess.check_output([sys.executable, ROOT / "examples/call_tools.py"], text=True)
    assert out.startswith("Calling get_weather with {'city': 'Oslo'}\nAnswer: ")
    assert "12" in out
