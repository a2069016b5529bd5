"""Real clients run tools on a real model, through the server. clients/install.sh installs them."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.running import ROOT, program
from support.serving import KEY, serve

from streamers.backends.models import chat_model

MODEL = "ibm-granite/granite-4.0-350m"
INSTALLED = ROOT / ".cache/clients"
SCRIPTS = Path(__file__).with_name("clients")
QUESTION = {"role": "user", "content": "What is the weather in Oslo?"}
WEATHER = {
    "name": "get_weather",
    "description": "Get the weather in a city.",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string"}},
        "required": ["city"],
    },
}
LLM_TOOL = '''
def get_weather(city: str) -> str:
    """Get the weather in a city."""
    print(f"called with {city}")
    return "17 degrees"
'''
TYPED_PLACE = re.compile(r"Place\(city='Paris(, France)?', country='France'\)")
both_apis = pytest.mark.parametrize("api", ["chat", "responses"])


@pytest.fixture(scope="module")
def server():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STREAMGEN_CACHE_DIR", str(ROOT / ".cache/large"))
        chat_model(MODEL)
        with serve("-m", MODEL) as started:
            yield started


@pytest.fixture
def run_client(server, tmp_path):
    """Runs a client with no settings but our address, and gives what it printed."""
    assert INSTALLED.exists(), f"run {SCRIPTS / 'install.sh'}"
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "LLM_USER_PATH": str(tmp_path),
        "OPENAI_BASE_URL": server.url,
        "OPENAI_API_KEY": "key",
        "LANGSMITH_TRACING": "false",
    }

    def run(*command):
        done = subprocess.run(
            command, env=env, cwd=tmp_path, input="", capture_output=True, text=True, timeout=180
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def assert_used_the_tool(printed):
    call, answer, *_ = printed.splitlines()
    assert (call, "17" in answer) == ("called with Oslo", True), printed


def test_the_sdk_runs_a_tool_by_chat_and_the_result_is_all_that_is_read(server):
    asked = {"model": MODEL, "temperature": 0, "tools": [{"type": "function", "function": WEATHER}]}
    with server.sdk() as sdk:
        with sdk.chat.completions.stream(
            **asked, messages=[QUESTION], stream_options={"include_usage": True}
        ) as stream:
            first = stream.get_final_completion()
        reply = first.choices[0].message
        (call,) = reply.tool_calls
        result = {"role": "tool", "tool_call_id": call.id, "content": "17 degrees"}
        sdk.responses.create(model=MODEL, input="Another client's turn", max_output_tokens=1)
        second = sdk.chat.completions.create(**asked, messages=[QUESTION, reply, result])
    assert json.loads(call.function.arguments) == {"city": "Oslo"}
    assert "17" in second.choices[0].message.content
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.total_tokens - 1


def test_the_sdk_runs_a_tool_by_responses(server):
    asked = {"model": MODEL, "temperature": 0, "tools": [{"type": "function", **WEATHER}]}
    with server.sdk() as sdk:
        with sdk.responses.stream(**asked, input=[QUESTION]) as stream:
            first = stream.get_final_response()
        (call,) = first.output
        result = {"type": "function_call_output", "call_id": call.call_id, "output": "17 degrees"}
        second = sdk.responses.create(**asked, input=[QUESTION, call, result])
    assert json.loads(call.arguments) == {"city": "Oslo"}
    assert "17" in second.output_text
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.total_tokens - 1


def test_anthropics_sdk_runs_a_tool(server):
    tool = {"name": "get_weather", "description": WEATHER["description"]}
    asked = {"model": MODEL, "tools": [tool | {"input_schema": WEATHER["parameters"]}]}
    limits = {"max_tokens": 100, "extra_body": {"temperature": 0}}
    with server.anthropic_sdk() as sdk:
        with sdk.messages.stream(**asked, **limits, messages=[QUESTION]) as stream:
            first = stream.get_final_message()
        (call,) = first.content
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "17 degrees"}
        turns = [QUESTION, {"role": "assistant", "content": first.content}]
        turns.append({"role": "user", "content": [result]})
        counted = sdk.messages.count_tokens(**asked, messages=turns).input_tokens
        second = sdk.messages.create(**asked, **limits, messages=turns)
    assert (first.model, first.stop_reason, call.input) == (MODEL, "tool_use", {"city": "Oslo"})
    assert (second.stop_reason, "17" in second.content[0].text) == ("end_turn", True)
    assert second.usage.input_tokens + second.usage.cache_read_input_tokens == counted
    assert second.usage.input_tokens < 40


def test_a_gap_in_code_is_filled_from_both_sides_and_other_files(server):
    gap = {
        "input_extra": [{"filename": "shapes.py", "text": "def disc_area(radius):\n    ...\n"}],
        "input_prefix": "from shapes import disc_area\n\n\ndef main():\n",
        "prompt": "    lawn =",
        "input_suffix": "\n    print(lawn)\n",
        "n_predict": 24,
        "n_indent": 4,
    }
    assert json.loads(server.ask(gap, "/infill")[1])["content"].startswith(" disc_area(")


def test_llm(server, run_client, tmp_path):
    model = {"model_id": "local", "model_name": MODEL, "api_base": server.url}
    model |= {"supports_tools": True, "headers": KEY}
    (tmp_path / "extra-openai-models.yaml").write_text(json.dumps([model]))
    flags = ("-m", "local", "-o", "temperature", "0", "--functions", LLM_TOOL)
    assert_used_the_tool(run_client(INSTALLED / "bin/llm", *flags, QUESTION["content"]))


@both_apis
@pytest.mark.parametrize("name", ["langchain", "pydantic_ai"])
def test_a_python_framework(run_client, name, api):
    printed = run_client(INSTALLED / "bin/python", SCRIPTS / f"with_{name}.py", api)
    assert_used_the_tool(printed)
    assert TYPED_PLACE.fullmatch(printed.splitlines()[-1])


@both_apis
def test_the_vercel_ai_sdk(run_client, tmp_path, api):
    (tmp_path / "node_modules").symlink_to(INSTALLED / "node_modules")
    printed = run_client(program("node"), shutil.copy(SCRIPTS / "with_vercel.mjs", tmp_path), api)
    assert_used_the_tool(printed)
    assert TYPED_PLACE.fullmatch(printed.splitlines()[-1])
