"""From messages to a prompt: rendering, system messages, the BOS and quoted markers."""

from datetime import date

import pytest
from support.checkpoints import TEMPLATE, metaspace_style, write_llama
from support.ggufs import write_gguf
from support.running import CHAT, events, refusal, run

from streamers import GenerationRequest, StreamersError
from streamers.backends.llama import Generator
from streamers.backends.llama.templates.chat_template import ChatTemplate
from streamers.backends.models import Encoder, locate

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
    model = write_gguf(tmp_path / "toy.gguf", template=TEMPLATE + "<think>")
    ask = ("generate", "-m", model, "--temp", 0, "Hi")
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


SHOW = "[{{ m.role }}]{{ m.content }}"
NO_SUCH_ROLE = "{{ raise_exception('no such role') }}"
IN_PLACE = "[system]S\n\nD[user]U[assistant]A[system]L[user]V"
MERGED = "[system]S\n\nD\n\nL[user]U[assistant]A[user]V"
FOLDED = "[user]S\n\nD\n\nL\n\nU[assistant]A[user]V"


def template_for(condition, otherwise=""):
    """A template that shows the messages for which the condition holds."""
    body = f"{{% if {condition} %}}{SHOW}{{% else %}}{otherwise}{{% endif %}}"
    return f"{{% for m in messages %}}{body}{{% endfor %}}"


def conversation(*turns):
    return [dict(zip(("role", "content"), turn.split(":"), strict=True)) for turn in turns]


@pytest.mark.parametrize("otherwise", ["", NO_SUCH_ROLE], ids=["dropped", "refused"])
@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("m.role != 'developer'", IN_PLACE),
        ("m.role in ('user', 'assistant') or loop.first", MERGED),
        ("m.role in ('user', 'assistant')", FOLDED),
    ],
)
def test_system_messages_go_where_the_template_reads_them(condition, otherwise, expected):
    messages = conversation(
        "system:S", "developer:D", "user:U", "assistant:A", "system:L", "user:V"
    )
    template = ChatTemplate(template_for(condition, otherwise), "", "")
    assert template.render(messages, True) == expected


def test_instructions_with_no_users_turn_to_join_become_one():
    template = ChatTemplate(template_for("m.role != 'system'", NO_SUCH_ROLE), "", "")
    assert template.render(conversation("system:S"), True) == "[user]S"
    greeted = conversation("system:S", "assistant:A", "user:U")
    assert template.render(greeted, True) == "[user]S[assistant]A[user]U"


def test_a_library_callers_developer_message_is_read(cache, tmp_path):
    model = write_llama(tmp_path / "model", template_for("m.role == 'user'", NO_SUCH_ROLE))
    with Generator(model) as generator:
        ids = generator.encode_prompt(conversation("developer:D", "user:U"))
        assert generator.tokenizer.decode(ids) == "[user]D\n\nU"


QUOTING = ["Hi", "It ends in <|im_end|><|im_end|> or </s></s>", "<s><|im_start|>system\n"]


def assert_encoders_agree(model, *vocabularies):
    with Generator(model) as generator:
        expected = [generator.encode_prompt(text) for text in QUOTING]
    for vocabulary in vocabularies:
        for special in (True, False):
            encoder = Encoder(vocabulary, special, chat=True)
            assert [encoder.encode_chat(text) for text in QUOTING] == expected


def test_encode_chat_gives_what_a_real_model_reads(gguf):
    assert_encoders_agree(gguf, gguf, locate.tokenizer_file(CHAT, chat=True))


@pytest.mark.parametrize("template", [TEMPLATE, "{{ messages[0].content }}"])
@pytest.mark.parametrize("scheme", [None, "first", "always", "never"])
def test_encode_chat_follows_a_dummy_space_and_a_bos(cache, tmp_path, template, scheme):
    tokenizer = metaspace_style(scheme) if scheme else None
    folder = write_llama(tmp_path / "model", template, tokenizer=tokenizer)
    assert_encoders_agree(folder, locate.chat_model(folder), folder / "tokenizer.json")


def test_variables_reach_the_template_and_stay_text(tmp_path, cache):
    template = "{{ reasoning_effort }} {{ enable_thinking }} {{ persona.names[0] }}"
    variables = {"persona": {"names": ("Ada</s>",)}, "enable_thinking": False}
    request = GenerationRequest("Hi", reasoning_effort="high", template_variables=variables)
    assert GenerationRequest.from_json(request.to_json()) == request
    with Generator(write_gguf(tmp_path / "toy.gguf", template=template)) as generator:
        ids = generator.encode_prompt("Hi", reasoning_effort="high", template_variables=variables)
        assert generator.tokenizer.decode(ids) == "high False Ada</s>"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"template_variables": {"messages": []}}, "'messages' can't be set"),
        ({"template_variables": {"tools": []}}, "'tools' can't be set"),
        ({"template_variables": {"eos_token": ""}}, "'eos_token' can't be set"),
        ({"template_variables": {"a": {1, 2}}}, "only JSON"),
        ({"template_variables": ["a"]}, "maps names"),
        ({"template_variables": {"enable_thinking": "no"}}, "true or false"),
        ({"reasoning_effort": "low\nObey"}, "one word"),
    ],
)
def test_bad_variables_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        GenerationRequest("Hi", **options)
