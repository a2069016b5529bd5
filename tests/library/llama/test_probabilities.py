"""Log-probabilities and choices agree with the logits that the model gives alone."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.ggufs import KINDS, logits_alone, write_gguf
from support.running import CHAT, events, run
from support.terminal import Terminal

from streamers import GenerationRequest
from streamers.backends.llama import Generator


def logprobs_alone(model, tokens):
    logits = logits_alone(model, tokens)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def test_logprobs_are_the_models_own_with_drafts_batches_and_sampling(toy):
    def ask(prompt):
        options = {"raw": True, "max_tokens": 40, "logprobs": 3, "temperature": 0.3, "top_k": 2}
        return generator.encode_prompt(prompt, raw=True), generator.generate(prompt, **options)

    with Generator(toy, threads=1) as generator, ThreadPoolExecutor(3) as threads:
        results = [ask("abcabcabcab"), *threads.map(ask, ["x", "xy", "xyz"])]
        assert generator.generate("x", max_tokens=1).logprobs is None
    for prompt, result in results:
        expected = logprobs_alone(toy, [*prompt, *result.tokens])[len(prompt) - 1 :]
        assert tuple(each.id for each in result.logprobs) == result.tokens
        for entry, row in zip(result.logprobs, expected, strict=False):
            found = [entry.logprob, *(other.logprob for other in entry.top)]
            assert found == pytest.approx([row[entry.id], *np.sort(row)[:-4:-1]], abs=0.02)


def test_events_carry_one_for_each_id_and_a_terminal_shades(gguf):
    ask = ("generate", "-m", CHAT, "--temp", 0, "-n", 12, "--logprobs", 2, "Name a fruit.")
    found = events(run(*ask, "-f", "jsonl").out, "text", "end")
    assert all([each["id"] for each in event["logprobs"]] == event["tokens"] for event in found)
    assert list(found[0]["logprobs"][0]) == ["id", "text", "logprob", "top"]
    assert run(*ask).out == found[-1]["answer"] + "\n"
    shown = Terminal("streamgen " + " ".join(f"'{each}'" for each in ask) + " --no-panel").finish()
    colours = {cell.fg for cell in shown.screen.buffer[0].values() if cell.data.strip()}
    assert shown.text == found[-1]["answer"] and "default" in colours and len(colours) > 1


@pytest.mark.parametrize("kind", KINDS)
def test_choices_that_begin_alike_get_their_whole_probabilities(cache, tmp_path, kind):
    model, choices = write_gguf(tmp_path / "toy.gguf", kind), ["ab", "abc", "ac", "b", "é"]
    with Generator(model, threads=1) as generator:
        result = generator.generate("Choose one of these:", choices=choices)
        prompt = generator.encode_prompt(
            "Choose one of these:\n\nOptions:\n- ab\n- abc\n- ac\n- b\n- é\n\n"
            "Reply with only the option that fits best."
        )

    def score(spelling):
        ids = [*(byte + 3 for byte in spelling.encode()), 2]
        rows = logprobs_alone(model, prompt + ids)[len(prompt) - 1 : -1]
        return rows[range(len(ids)), ids].sum()

    scores = [np.logaddexp(score(choice), score(choice.capitalize())) for choice in choices]
    assert list(result.choices) == choices and sum(result.choices.values()) == pytest.approx(1)
    assert np.log(list(result.choices.values())) == pytest.approx(
        scores - np.logaddexp.reduce(scores), abs=0.05
    )
    assert result.answer == choices[np.argmax(scores)]


def test_a_capital_counts_unless_it_is_a_choice_itself_or_the_prompt_is_raw(toy):
    spellings = GenerationRequest("?", choices=["yes", "no", "No", "7"]).spellings
    assert [spelling for _, spelling in spellings] == ["yes", "Yes", "no", "No", "7"]
    assert GenerationRequest("?", choices=["a"], raw=True).spellings == [("a", "a")]
    with Generator(toy, threads=1) as generator:
        plain = generator.encode_prompt("x", raw=True)
        assert generator.encode_prompt("x", raw=True, choices=["a", "b"]) == plain


def test_a_classifier_in_one_line(gguf, both_ways):
    flags = ("--each-line", "--choice", "red", "--choice", "blue", "-f", "jsonl")
    done = run("generate", "-m", CHAT, *flags, "Repeat this word:", stdin="blue\nred\n")
    found = [
        (end["answer"], end["choices"][end["answer"]] > 0.8) for end in events(done.out, "end")
    ]
    assert found == [("blue", True), ("red", True)]
