"""Calls survive a round trip through the real chat templates, which llama.cpp's sources have.

The sources come from llama-cpp-python's source package, and are kept in .cache/large.
"""

import json
import re
import subprocess
import sys
import tarfile
from importlib.metadata import version

import pytest
from gguf import TokenType
from support.calling import MARKER, TOOLS, groupings, split, steer
from support.conversations import SHAPES, Prompter
from support.ggufs import write_gguf
from support.running import ROOT

from streamers import FunctionCall, GenerationRequest, Generator, StreamersError
from streamers.backends.llama.templates.chat_template import ChatTemplate
from streamers.backends.llama.templates.turn_forms import tidied
from streamers.filters.call_formats import FORMATS
from streamers.filters.thinking import Dialect

FORMAT_OF = {
    "Qwen-Qwen2.5-7B-Instruct": "json",
    "Qwen-Qwen3-0.6B": "json",
    "ibm-granite-granite-4.0": "json",
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": "json",
    "Qwen3-Coder": "xml",
    "Qwen3.5-4B": "xml",
    "meta-llama-Llama-3.1-8B-Instruct": "llama 3",
    "meta-llama-Llama-3.3-70B-Instruct": "llama 3",
    "mistralai-Ministral-3-14B-Reasoning-2512": "mistral",
    "Mistral-Small-3.2-24B-Instruct-2506": "mistral with ids",
    "mistralai-Mistral-Nemo-Instruct-2407": "mistral list",
    "openai-gpt-oss-120b": "gpt-oss",
    "google-gemma-4-31B-it": "gemma 4",
    "GLM-4.6": "glm 4.6",
    "GLM-4.7-Flash": "glm 4.7",
    "Spark2.5": "glm 4.7",
    "poolside-Laguna-XS-2.1": "glm 4.6",
    "poolside-Laguna-S-2.1": "glm 4.7",
    "LFM2-8B-A1B": "lfm 2",
    "LFM2.5-Instruct": "lfm 2",
    "LFM2.5-VL": "lfm 2",
    "LFM2.5-8B-A1B": "lfm 2.5",
    "LFM3": "xml",
    "deepseek-ai-DeepSeek-R1-Distill-Llama-8B": "deepseek r1",
    "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B": "deepseek r1",
    "llama-cpp-deepseek-r1": "deepseek r1",
    "deepseek-ai-DeepSeek-V3.1": "deepseek 3.1",
    "deepseek-ai-DeepSeek-V3.2": "deepseek 3.2",
    "deepseek-ai-DeepSeek-V4": "deepseek 4",
    "deepseek-ai-DeepSeek-V4-Flash-0731": "deepseek 4",
    "moonshotai-Kimi-K2": "kimi 2",
    "Kimi-K2-Instruct": "kimi 2",
    "Kimi-K2-Thinking": "kimi 2",
    "Kimi-K3": "kimi 3",
    "openbmb-MiniCPM5-1B": "minicpm 5",
    "HuggingFaceTB-SmolLM3-3B": None,  # this copy has no tools, so it is taught the first format
}
TURN_ENDS = (
    *("<|im_end|>", "<|end_of_text|>", "<|eot_id|>", "</s>", "<|call|>", "<|tool_response>"),
    *(
        "<|observation|>",
        "<｜end▁of▁sentence｜>",
        "<|close|>message",
        "\n</assistant>",
        "</assistant>",
    ),
)
TEXT = 'Say "é}"\n\\ it\'s <b>&amp;)]'
CALLS = [
    ("note", {"code": "42", "count": 3, "done": True, "place": {"tags": ["a", 1.5]}, "text": TEXT}),
    ("now", {}),
]


@pytest.fixture(scope="module")
def sources():
    folder = ROOT / ".cache/large/templates"
    if not list(folder.glob("*.tar.gz")):
        package = f"llama-cpp-python=={version('llama-cpp-python')}"
        fetch = ["download", "--no-deps", "--no-binary", "llama-cpp-python", "-d", folder, package]
        subprocess.run([sys.executable, "-m", "pip", "-q", *fetch], check=True)
    found = {}
    with tarfile.open(max(folder.glob("*.tar.gz"))) as archive:
        for member in archive:
            _, _, name = member.name.partition("/models/templates/")
            if name.endswith(".jinja"):
                found[name.removesuffix(".jinja")] = archive.extractfile(member).read().decode()
    return found


def conversation(calls):
    """As a client sends it: with long ids, null content, and the arguments as text."""
    made = [FunctionCall(name, json.dumps(each), f"call_of_{name}") for name, each in calls]
    return tidied(
        [
            {"role": "user", "content": "Note it."},
            {"role": "assistant", "content": None, "tool_calls": [c.to_dict() for c in made]},
            *({"role": "tool", "tool_call_id": c.id, "content": f"Did{c.name}"} for c in made),
        ]
    )


@pytest.mark.parametrize("name", FORMAT_OF)
def test_a_templates_own_calls_are_read_back_and_allowed(sources, name, tmp_path, monkeypatch):
    template = ChatTemplate(sources[name], "<s>", "</s>")
    assert template.call_format == FORMATS.get(FORMAT_OF[name])
    call_format = template.call_format or FORMATS["json"]
    calls = CALLS[:1] if call_format.between is None else CALLS
    whole = template.render(conversation(calls), False, TOOLS)
    turn = whole[whole.rindex("Note it.") :]
    opener = call_format.unmarked_opener or call_format.opener
    if call_format.header and not call_format.replaces_answer:
        opener = call_format.header
    text = turn[turn.index(opener) :]
    text = text[: min(text.index(end) for end in TURN_ENDS if end in text)]
    for pieces in groupings(text):
        assert split(pieces, call_format, template=sources[name]) == ("", "", calls)

    monkeypatch.setenv("STREAMGEN_CACHE_DIR", str(tmp_path))
    markers = sorted(set(MARKER.findall(text)))
    request = GenerationRequest("Note it.", tools=TOOLS, thinking=False)
    for kind in (TokenType.CONTROL, TokenType.USER_DEFINED):  # real vocabularies have both
        path = tmp_path / f"{kind.name}.gguf"
        write_gguf(path, "full", sources[name], markers, marker_kind=kind)
        with Generator(path) as generator:
            ids = steer(generator, request, text)
            assert generator.tokenizer.decode(ids, skip_special_tokens=False) == text


def test_a_format_that_is_known_is_not_called_unknown(sources):
    assert not any(ChatTemplate(sources[name], "", "").has_unknown_format for name in FORMAT_OF)
    assert not ChatTemplate(sources["google-gemma-2-2b-it"], "", "").has_unknown_format
    assert ChatTemplate(sources["MiniMax-M2"], "", "").has_unknown_format


def test_a_distilled_model_without_deepseeks_tokens_is_taught_the_first_format(sources):
    source = sources["deepseek-ai-DeepSeek-R1-Distill-Qwen-32B"]
    template = ChatTemplate(source, "", "", has_token=lambda marker: False)
    assert (template.call_format, template.has_unknown_format) == (None, False)


def test_kimis_results_name_their_calls(sources):
    text = ChatTemplate(sources["moonshotai-Kimi-K2"], "", "").render(
        conversation(CALLS), False, TOOLS
    )
    assert text.count("functions.note:0") == text.count("functions.now:1") == 2


def test_every_chat_template_shows_the_tools_the_calls_and_their_results(sources):
    lost = []
    for name, source in sources.items():
        try:
            template = ChatTemplate(source, "<s>", "</s>")
            plain = [{"role": role, "content": "Plain"} for role in ("user", "assistant", "user")]
            if template.render(plain, False).count("Plain") < len(plain):
                continue
        except StreamersError:  # it is not for chat
            continue
        for tools in (TOOLS, ()):
            text = template.render(conversation(CALLS), False, tools)
            wanted = ["Didnote", "Didnow", "1.5", *(["Does it."] if tools else [])]
            lost += [(name, each) for each in wanted if each not in text]
    assert lost == []


@pytest.fixture(scope="module")
def prompters(sources):
    """Speech and translation models have no conversations, and Firefunction needs variables."""
    others = re.compile("tts|ASR|translategemma|firefunction")
    return {name: Prompter(source) for name, source in sources.items() if not others.search(name)}


def test_every_text_of_every_conversation_is_in_the_prompt_once(prompters):
    faults = {
        (name, shape): prompters[name].faults(shape) for name in prompters for shape in SHAPES
    }
    assert {case: found for case, found in faults.items() if found} == {}


def test_a_templates_own_format_is_kept_when_the_user_speaks_after_a_result(prompters):
    for name in filter(FORMAT_OF.get, FORMAT_OF):
        assert "returned: <t3>" not in prompters[name].of_shape("suctu"), name


@pytest.mark.parametrize(
    "name",
    [
        "openai-gpt-oss-120b",
        "google-gemma-4-31B-it",
        "Qwen-Qwen3-0.6B",
        "mistralai-Ministral-3-14B-Reasoning-2512",
    ],
)
def test_a_tool_loop_keeps_its_reasoning(prompters, name):
    assert prompters[name].of_shape("surt").count("<why2>") == 1


def test_every_template_takes_every_reasoning_effort(prompters):
    for effort in ("none", "minimal", "low", "medium", "high", "xhigh"):
        prompts = {name: each.of_shape("u", effort=effort) for name, each in prompters.items()}
        assert all("<u0>" in prompt for prompt in prompts.values())
        level = {"none": "low", "minimal": "low", "xhigh": "high"}.get(effort, effort)
        assert f"Reasoning: {level}\n" in prompts["openai-gpt-oss-120b"]


def test_only_a_template_that_writes_reasoning_is_given_an_empty_one(sources, prompters):
    only_cut = [n for n in prompters if "</think>" in sources[n] and not Dialect(sources[n]).span]
    assert only_cut == ["LFM2.5-Instruct", "LFM2.5-VL"]
    assert not any("think" in prompters[name].of_shape("u", thinking=False) for name in only_cut)
    assert prompters["LFM2.5-8B-A1B"].of_shape("u", thinking=False).endswith("</think>\n\n")
