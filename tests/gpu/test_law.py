"""No trick changes an answer on a GPU either. These are the CPU's tests, against its logits."""

import pytest
from library.llama import test_memory_kinds as memory_kinds
from library.llama.test_memory_kinds import (  # noqa: F401
    check,
    model,
    test_a_long_conversation_keeps_to_a_small_context,
    test_answers_give_way_and_the_context_grows,
    test_concurrent_answers_share_a_prefix,
    test_conversations_take_turns_in_a_context_that_grows,
    test_the_disk_cache_a_follow_up_and_drafts,
)
from support.ggufs import write_gguf

from streamers import Generator


@pytest.fixture(autouse=True, params=[None, 2], ids=["all layers", "two layers"])
def _on_the_gpu(request, device, monkeypatch):
    made = []

    def generator(*arguments, **options):
        made.append(Generator(*arguments, gpu_layers=request.param, **options))
        return made[-1]

    monkeypatch.setattr(memory_kinds, "Generator", generator)
    yield
    assert {each.device for each in made} == {device}


def test_tool_calls_are_drafted_and_their_turn_is_reused(model, check):  # noqa: F811
    tools = [{"name": "pick", "parameters": {"properties": {"size": {"enum": ["big", "small"]}}}}]
    write_gguf(model, model.stem, allowed=[*b"\n", *range(32, 127), 256])  # 256 is the space
    messages = [{"role": "user", "content": "Pick one."}]
    with memory_kinds.Generator(model, cache=False, threads=1) as generator:
        for _ in range(2):
            result = generator.generate(
                messages,
                tools=tools,
                tool_choice="pick",
                parallel_tool_calls=False,
                temperature=0,
                continues=True,
            )
            (call,) = result.tool_calls
            messages += [result.message, {"role": "tool", "tool_call_id": call.id, "content": "7"}]
    check()
    assert (call.name, result.cached_input_tokens > 100) == ("pick", True)
