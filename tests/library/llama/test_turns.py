"""Every message reaches the model, whatever a template demands of turns, tools and reasoning."""

import json

import pytest
from support.calling import TOOLS as CALLING_TOOLS
from support.checkpoints import write_llama
from support.conversations import SHAPES, TOOLS, Prompter, conversation
from support.ggufs import write_gguf

from streamers import GenerationRequest, Generator, StreamersError
from streamers.backends.models.checkpoint import chat_templates

PLAIN = "{% for m in messages %}[{{ m.role }}]{{ '' + m.content }}{% endfor %}"
TAKES_TURNS = (
    "{% for m in messages %}{% if m.role != loop.cycle('user', 'assistant') %}"
    "{{ raise_exception('take turns') }}{% endif %}{% endfor %}" + PLAIN
)
# Like Mistral's: calls and results are no turns, an answer needs text, and a call has none.
TAKES_TURNS_AROUND_CALLS = (
    "{% for m in messages if m.role != 'tool' and not m.tool_calls %}"
    "{% if m.role != loop.cycle('user', 'assistant') or (m.role != 'user' and not m.content) %}"
    "{{ raise_exception('take turns') }}{% endif %}{% endfor %}"
    "{% for t in tools or [] %}{{ t.function.description }}{% endfor %}"
    "{% for m in messages %}[{{ m.role }}]{% for c in m.tool_calls %}"
    "[TOOL_CALLS]{{ c.function.name }}[ARGS]{{ c.function.arguments.values() | join }}"
    "{% else %}{{ m.content }}{% endfor %}{% endfor %}"
)
# Like gpt-oss's: one call a turn, with reasoning or text but not both, and no result without one.
CHANNELS = (
    "{{ reasoning_effort }}{% for t in tools or [] %}{{ t.function.description }}{% endfor %}"
    "{% for m in messages %}{% if m.tool_calls %}"
    "{% if m.content and m.thinking %}{{ raise_exception('not both') }}{% endif %}"
    "{% if m.thinking %}<|channel|>analysis<|message|>{{ m.thinking }}<|end|>{% endif %}"
    "<|start|>assistant to=functions.{{ m.tool_calls[0].function.name }}<|message|>"
    "{{ m.tool_calls[0].function.arguments.values() | join }}"
    "{% elif m.role != 'tool' or loop.previtem.tool_calls %}[{{ m.role }}]{{ m.content }}"
    "{% endif %}{% endfor %}"
)
HI = [{"role": "user", "content": "Hi"}]


@pytest.mark.parametrize("source", [PLAIN, TAKES_TURNS, TAKES_TURNS_AROUND_CALLS, CHANNELS])
def test_every_text_is_in_the_prompt_once(source):
    prompter = Prompter(source)
    assert {shape: prompter.faults(shape) for shape in SHAPES} == {shape: [] for shape in SHAPES}


@pytest.mark.parametrize(
    ("source", "shape", "expected"),
    [
        (PLAIN, "uuaau", "[user]<u0>[user]<u1>[assistant]<a2>[assistant]<a3>[user]<u4>"),
        (TAKES_TURNS, "uuaau", "[user]<u0>\n\n<u1>[assistant]<a2>\n\n<a3>[user]<u4>"),
        (TAKES_TURNS, "sdup", "[user]<s0>\n\n<d1>\n\n<u2>\n\n<p3>"),
        (TAKES_TURNS, "au", "[user][assistant]<a0>[user]<u1>"),
        (
            TAKES_TURNS_AROUND_CALLS,
            "uaxtu",
            "Looks.[user]<u0>[assistant]<a1>\n\n<x2>[TOOL_CALLS]look[ARGS]about_call_2_0"
            "[tool]<t3>[assistant] [user]<u4>",
        ),
        (
            CHANNELS,
            "urt",
            "Looks.[user]<u0><|channel|>analysis<|message|><why1><|end|>"
            "<|start|>assistant<|channel|>commentary<|message|><r1><|end|>"
            "<|start|>assistant to=functions.look<|message|>about_call_1_0[tool]<t2>",
        ),
    ],
)
def test_turns_change_only_as_the_template_needs(source, shape, expected):
    assert Prompter(source).of_shape(shape) == expected


def test_reasoning_is_written_once_for_several_calls():
    messages, _ = conversation("uCtt")
    messages[1]["reasoning"] = "Both."
    assert Prompter(CHANNELS).text(messages, tools=TOOLS).count("Both.") == 1


@pytest.mark.parametrize("given", ["reasoning_content", "reasoning", "thinking"])
@pytest.mark.parametrize(
    "shown",
    [
        "[THINK]{{ m.reasoning_content }}",
        "[THINK]{{ m.thinking }}",
        "[THINK]{{ m.reasoning }}",
        "[THINK]{{ m.content[0].thinking }}",
    ],
)
def test_earlier_reasoning_goes_where_the_template_reads_it(given, shown):
    source = f"{{% set m = messages[1] %}}{shown}"
    messages = [*HI, {"role": "assistant", "content": "A", given: "Why"}, *HI]
    assert Prompter(source).text(messages) == "[THINK]Why"


def test_a_template_that_demands_reasoning_gets_an_empty_one():
    demand = "{% for m in messages if m.role == 'assistant' %}{{ '' + m.reasoning_content }}"
    prompter = Prompter(demand + "{% endfor %}" + PLAIN)
    assert prompter.of_shape("uau") == "[user]<u0>[assistant]<a1>[user]<u2>"


def test_a_role_that_would_be_left_out_is_an_error():
    messages = [*HI, {"role": "Human", "content": "Hello?"}]
    assert Prompter(PLAIN).text(messages) == "[user]Hi[Human]Hello?"
    with pytest.raises(StreamersError, match="leaves out the role 'Human'"):
        Prompter(PLAIN.replace("in messages", "in messages if m.role == 'user'")).text(messages)


@pytest.mark.parametrize(
    ("known", "asked", "given"),
    [
        (None, "low", "low"),
        (None, "minimal", "low"),
        (None, "xhigh", "high"),
        (None, "deep", "deep"),
        ("'low', 'high'", "medium", "high"),
        ("'minimal', 'low'", "minimal", "minimal"),
    ],
)
def test_a_template_gets_the_nearest_effort_that_it_knows(known, asked, given):
    check = f"{{{{ raise_exception('no') if reasoning_effort not in [{known}] }}}}" if known else ""
    assert Prompter(check + "{{ reasoning_effort }}").text(HI, effort=asked) == given


def test_a_tool_template_is_used_for_tools_if_its_calls_can_be_read():
    prompter = Prompter(PLAIN, CHANNELS)
    assert prompter.text(HI) == "[user]Hi"
    assert prompter.text(HI, tools=TOOLS) == "Looks.[user]Hi"
    for other in (CHANNELS.replace("to=functions", "calls"), "{% if %}"):
        assert Prompter(PLAIN, other).text(HI, tools=TOOLS) == Prompter(PLAIN).text(HI, tools=TOOLS)
    only = CHANNELS.replace("tools or []", "tools")
    assert Prompter("", only).text(HI) == "[user]Hi"


@pytest.mark.parametrize("in_files", [False, True])
def test_a_checkpoints_tool_template_survives_conversion(cache, tmp_path, in_files):
    sources = {"default": PLAIN, "tool_use": TAKES_TURNS_AROUND_CALLS}
    named = [{"name": name, "template": source} for name, source in sources.items()]
    folder = write_llama(tmp_path / "model", "outdated" if in_files else named)
    if in_files:
        (folder / "chat_template.jinja").write_text(PLAIN, "utf-8-sig")
        (folder / "additional_chat_templates").mkdir()
        (folder / "additional_chat_templates/tool_use.jinja").write_text(sources["tool_use"])
    assert chat_templates(folder) == sources
    with Generator(folder) as generator:
        prompts = [generator.encode_prompt("Hi", tools=tools) for tools in ((), CALLING_TOOLS[:1])]
        assert list(map(generator.tokenizer.decode, prompts)) == ["[user]Hi", "Does it.[user]Hi"]


CUTS_EARLIER_ANSWERS = PLAIN.replace("m.content", "m.content.split('</think>')[-1]")


def test_no_reasoning_is_made_up_for_a_template_that_only_cuts_it_off():
    assert Prompter(CUTS_EARLIER_ANSWERS).text(HI, thinking=False) == "[user]Hi"
    writes_it = Prompter("{# <think> #}" + CUTS_EARLIER_ANSWERS)
    assert writes_it.text(HI, thinking=False) == "[user]Hi<think>\n</think>\n\n"


def test_reasoning_that_the_prompt_cannot_turn_off_ends_as_it_opens(cache, tmp_path):
    model = write_gguf(tmp_path / "toy.gguf", template=CUTS_EARLIER_ANSWERS)
    with Generator(model) as generator:
        (answer,) = generator._builder.build(GenerationRequest("Hi", thinking=False))
        ids = list(answer.tokens)
        for token in generator.tokenizer.encode_continuation("<think>"):
            assert answer.budget.forced(ids) is None
            ids.append(token)
        while (token := answer.budget.forced(ids)) is not None:
            ids.append(token)
        assert generator.tokenizer.decode(ids).startswith("[user]Hi<think>\n</think>")


def test_a_seed_of_minus_one_is_a_random_one():
    assert json.loads(GenerationRequest("Hi", seed=-1).to_json())["seed"] is None
