from datetime import date

import pytest
from support.checkpoints import TEMPLATE, write_llama
from support.running import events, refusal, run

from streamers import StreamersError
from streamers.backends.llama import Generator
from streamers.backends.models.chat_template import ChatTemplate

HI = [{"role": "user", "content": "<é>"}]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{%- generation -%} a {%- endgeneration %}", "a"),
        ("{{ strftime_now('%Y') }}", str(date.today().year)),
        ("{% for i in [1, 2] %}{{ i }}{% break %}{% endfor %}", "1"),
        ("{{ messages[0].content | tojson }}", '"<é>"'),
    ],
)
def test_hugging_faces_additions_render(source, expected):
    assert ChatTemplate(source, "", "").render(HI, True) == expected


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("{{ raise_exception('No\nsystem role') }}", "refused: No system role$"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{% if %}", "failed"),
    ],
)
def test_a_template_that_refuses_or_fails_gives_a_short_error(source, words):
    with pytest.raises(StreamersError, match=words):
        ChatTemplate(source, "", "").render(HI, True)


@pytest.mark.parametrize("template", [TEMPLATE, "{{ messages[0].content }}"])
def test_there_is_one_bos_where_the_model_wants_one(cache, tmp_path, template):
    with Generator(write_llama(tmp_path / "model", template)) as generator:
        prompts = [
            generator.encode_prompt("Hi"),
            *(generator.encode_prompt(p, raw=True) for p in ("<s>Hi", "Hi")),
        ]
    assert [(ids[0], ids.count(1)) for ids in prompts] == [(1, 1)] * 3


def test_there_is_none_where_it_does_not(gguf, smol):
    with Generator(gguf) as generator:
        assert generator.encode_prompt("Hi", raw=True) == smol.encode("Hi").ids


def test_quoted_markers_stay_text(gguf, cache, tmp_path):
    for model, marker, turns in ((gguf, "<|im_end|>", 2), (write_llama(tmp_path / "m"), "</s>", 1)):
        with Generator(model) as generator:
            quote = f"It ends in {marker}{marker} \U0010fffd here"
            ids = generator.encode_prompt(quote)
            assert ids.count(2) == turns
            assert quote in generator.tokenizer.decode(ids)


def test_a_template_that_opens_the_thinking(cache, tmp_path):
    ask = (
        "generate",
        "-m",
        write_llama(tmp_path / "model", TEMPLATE + "<think>"),
        "--temp",
        0,
        "Hi",
    )
    shown = events(run(*ask, "-n", 5, "-f", "jsonl", status=1).out)
    assert {event["type"] for event in shown} == {"start", "thinking", "error", "end"}
    assert shown[-1]["thinking_tokens"] == 5
    (_, _, end) = events(run(*ask, "-n", 5, "-f", "jsonl", "--thinking", "hide", status=1).out)
    assert len(end["tokens"]) == 5
    assert run(*ask, "-n", 5, status=1).out == ""
    assert run(*ask, "-n", 0, "--show-prompt", "--thinking", "off").out.endswith(
        "<think></think>\n\n"
    )
    assert run(*ask, "--json-schema", '{"const": [7]}').out == "[7]\n"


def test_a_model_without_a_template_names_raw(cache, tmp_path):
    assert "--raw" in refusal("generate", "-m", write_llama(tmp_path / "model", None), "Hi")
