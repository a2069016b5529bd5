"""Pictures, on toys. However an answer came by its prefix, its logits are those of mtmd alone."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.ggufs import write_gguf
from support.seeing import SEERS, noise, read_by_mtmd, write_projector, write_seer

from streamers import GenerationRequest, Interrupt, Message, PromptTooLongError, StreamersError
from streamers.backends.llama import Generator, native, pool, vision
from streamers.backends.llama.answer import Drafter
from streamers.backends.llama.native import library
from streamers.backends.llama.native import vision as native_vision
from streamers.backends.llama.scheduler import Scheduler
from streamers.chat.messages import Picture
from streamers.errors import NoVisionError

ROUNDING = 0.05  # of logits that spread by about 1
LONG = "Say what this is. " * 16  # enough for the disk cache


def asking(text, *pictures):
    return [Message("user", text, pictures=pictures)]


@pytest.fixture(scope="module")
def seers(tmp_path_factory):
    return {kind: write_seer(tmp_path_factory.mktemp("seer"), kind) for kind in SEERS}


@pytest.fixture(params=SEERS)
def model(request, seers):
    return seers[request.param]


@pytest.fixture
def generator(seers):
    with Generator(seers["tiled"], cache=False, threads=1) as generator:
        yield generator


@pytest.fixture
def encoded(monkeypatch):
    """Gets each tile that is encoded."""
    tiles, encode = [], native.Projector.encode

    def recording(self, tile, is_cancelled):
        tiles.append(tile)
        return encode(self, tile, is_cancelled)

    monkeypatch.setattr(native.Projector, "encode", recording)
    return tiles


@pytest.fixture
def checked(model, monkeypatch):
    """Gives a function that asks, and checks the count of tokens and the last logits."""
    last_logits, choose = {}, Scheduler._choose

    def recording(self, context, answer, row):
        last_logits[tuple(answer.tokens)] = np.array(context.logits(row))
        return choose(self, context, answer, row)

    def ask(generator, messages, max_tokens=4, **options):
        result = generator.generate(messages, max_tokens=max_tokens, temperature=0, **options)
        length, logits = read_by_mtmd(model, messages, result.answer[:-1])
        tokens = (*generator.encode_prompt(messages), *result.tokens[:-1])
        assert np.abs(last_logits[tokens] - logits).max() < ROUNDING
        assert result.input_tokens == generator.count(GenerationRequest(messages)) == length
        return result

    monkeypatch.setattr(Scheduler, "_choose", recording)
    return ask


def test_the_toys_would_show_a_wrong_picture(model):
    (_, right), (_, wrong) = (read_by_mtmd(model, asking("Hm?", noise(n))) for n in (1, 2))
    assert np.abs(right - wrong).max() > 3 * ROUNDING


def test_a_picture_is_encoded_once_and_another_of_its_size_shares_nothing(model, checked, encoded):
    with Generator(model, cache=False, threads=1) as generator:
        first = checked(generator, asking("What is it?", noise(1)), continues=True)
        tiles = len(encoded)
        later = [*asking("What is it?", noise(1)), first.message, Message("user", "And?")]
        assert checked(generator, later).cached_input_tokens >= first.input_tokens - 2
        checked(generator, asking("Where is it?", noise(1)))
        checked(generator, asking("Look: what now?", noise(1, at=5)))
        assert len(encoded) == tiles
        checked(generator, asking("What is it?", noise(2)))
        assert len(encoded) == 2 * tiles
        checked(generator, asking("Or this? ", noise(2), noise(1, at=8), noise(2, at=8)))
        assert len(encoded) == 2 * tiles


def test_the_disk_cache_tells_pictures_apart(model, checked, encoded, cache):
    def ask(question, picture):
        encoded.clear()
        with Generator(model, threads=1) as generator:
            checked(generator, asking(LONG + question, picture), reusable=len(LONG))
        return len(encoded)

    tiles = ask("Who?", noise(1))
    assert tiles > 0
    assert ask("Why?", noise(1)) == 0
    assert ask("Who?", noise(2)) == tiles


def test_answers_with_and_without_pictures_give_way_to_each_other(model, checked, monkeypatch):
    monkeypatch.setattr(pool, "_EXPECTED_TOKENS", 1)
    prompts = [asking(f"Number {n}?", noise(n % 2, (192, 64))) for n in range(3)] + [asking("Hi")]
    with (
        Generator(model, cache=False, ctx_size=256, threads=1) as generator,
        ThreadPoolExecutor(4) as threads,
    ):
        results = list(threads.map(lambda prompt: checked(generator, prompt, 60), prompts))
    assert [result.generated_tokens for result in results] == [60] * 4


def test_a_draft_stops_before_a_picture():
    drafter = Drafter()
    tokens = [1, 2, 3, 4, 5, -7, -8, 9, 1, 2, 3]
    drafter.guess(tokens, 9)
    assert drafter.guess([*tokens, 4], 9) == [5]


def test_text_that_looks_like_a_picture_stays_text(generator):
    text = "<__media__> <fake_token_around_image> \U0010fffd\U0010fffc"
    plain = generator.encode_prompt(asking("", noise(1)))
    ids = generator.encode_prompt(asking(text, noise(1)))

    def markers(ids):
        return [token for token in ids if token < 0 or generator.tokenizer.is_control(token)]

    assert markers(ids) == markers(plain)
    assert text in generator.tokenizer.decode(token for token in ids if token >= 0)


def test_a_prompt_is_shown_and_constrained_without_its_pictures_ids(generator):
    request = GenerationRequest(
        asking("", noise(1)), choices=["a", "b"], repeat_penalty=1.5, show_prompt=True
    )
    events = {event.type: event for event in generator.events(request)}
    assert events["end"].answer in ("a", "b")
    assert "<global-img>" in events["prompt"].text
    assert min(events["prompt"].tokens) >= 0


def test_a_tools_result_may_be_a_picture(generator):
    call = {"id": "1", "function": {"name": "look", "arguments": {}}}
    messages = [
        Message("user", "Look."),
        {"role": "assistant", "tool_calls": [call]},
        Message("tool", "", pictures=(noise(1),), tool_call_id="1"),
    ]
    tile_ids = [token for token in generator.encode_prompt(asking("", noise(1))) if token < 0]
    assert [token for token in generator.encode_prompt(messages) if token < 0] == tile_ids


def test_a_template_that_takes_only_parts_gets_them(tmp_path, generator):
    parts = "{% for part in m.content if part.type == 'text' %}{{ part.text }}{% endfor %}"
    template = (
        "{% for m in messages %}[{{ m.role }}] " + parts + "{{ '\n' }}{% endfor %}[assistant] "
    )
    with Generator(write_seer(tmp_path, template=template), cache=False) as other:
        assert other.encode_prompt("Hello") == generator.encode_prompt("Hello")


def test_the_space_after_a_templates_label_is_no_part_of_the_answer(tmp_path):
    template = "{% for m in messages %}{{ m.content }}\n{% endfor %}Assistant:"
    begun = [Message("user", "Hi"), Message("assistant", "So:")]
    spacer = write_gguf(tmp_path / "toy.gguf", template=template, allowed=range(32, 33))
    with Generator(spacer, cache=False, threads=1) as generator:
        assert generator.generate("Hi", max_tokens=1).answer == ""
        assert generator.generate("So:", max_tokens=1, raw=True).answer == " "
        assert generator.generate(begun, max_tokens=1).answer == " "


def test_a_model_that_numbers_its_pictures_takes_only_one(generator, monkeypatch):
    split = native.Projector.split

    def numbering(self, size, rgb=None, copies=1):
        return [
            piece for number in range(copies) for piece in [9 + number, *split(self, size, rgb)]
        ]

    monkeypatch.setattr(native.Projector, "split", numbering)
    assert generator.generate(asking("", noise(1)), max_tokens=1).generated_tokens == 1
    with pytest.raises(StreamersError, match=r"numbers its pictures.* has 2"):
        generator.generate(asking("", noise(1), noise(2)))


def test_a_template_that_drops_a_picture_is_an_error(tmp_path):
    model = write_seer(tmp_path, template="{{ messages[-1].content }}")
    messages = [*asking("This", noise(1)), Message("assistant", "Yes"), Message("user", "So?")]
    with (
        Generator(model, cache=False) as generator,
        pytest.raises(StreamersError, match="leaves out a picture"),
    ):
        generator.generate(messages)


def test_pictures_count_towards_the_context(seers, encoded):
    with Generator(seers["tiled"], cache=False, ctx_size=256) as generator:
        with pytest.raises(PromptTooLongError, match=r"has \d+ tokens and the context holds 256"):
            generator.generate(asking("", noise(1), noise(2)))
        with pytest.raises(PromptTooLongError, match="has about"):
            generator.generate(asking("", *[noise(1)] * 50, Picture.from_bytes(b"never read")))
    assert not encoded


def test_a_large_picture_is_shrunk_and_a_sliver_refused(seers):
    with (
        Generator(seers["m-rope"], cache=False) as generator,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(vision, "_NEVER_SHRUNK_PIXELS", 100)
        patch.setattr(vision, "MAX_TILE_TOKENS", 300)
        prompt = asking("", noise(1, (640, 480)))
        assert 256 < sum(token < 0 for token in generator.encode_prompt(prompt)) <= 300
        assert generator.generate(prompt, max_tokens=1).generated_tokens == 1
        with pytest.raises(StreamersError, match="1000 by 4, and one side may be at most 200"):
            generator.generate(asking("", noise(1, (1000, 4))))


def test_an_interrupt_stops_the_encoder_and_spoils_nothing(model, checked, monkeypatch):
    interrupt, stopped, results = Interrupt(), threading.Event(), []
    encode = native.Projector.encode

    def interrupted(self, tile, is_cancelled):
        interrupt.request()
        assert stopped.wait(30)
        results.append(encode(self, tile, is_cancelled))
        return results[-1]

    monkeypatch.setattr(native.Projector, "encode", interrupted)
    with Generator(model, cache=False, threads=1) as generator:
        *_, end = generator.events(GenerationRequest(asking("Hm?", noise(1))), interrupt)
        assert end.finish_reason == "interrupted"
        stopped.set()
        checked(generator, asking("Hm?", noise(1)))
    assert results[0] is None


def test_a_model_that_cannot_see_names_one_that_can(tmp_path):
    with Generator(write_gguf(tmp_path / "blind.gguf"), cache=False) as generator:
        with pytest.raises(NoVisionError, match=r"can't see pictures.*\n.*Qwen3-VL"):
            generator.generate(asking("What?", noise(1)))
        assert generator.generate("Hi", max_tokens=2).generated_tokens == 2


@pytest.mark.parametrize("fault", ["cut off", "another width", "other markers"])
def test_a_wrong_projector_is_an_error_that_names_it(tmp_path, fault):
    model = write_gguf(tmp_path / "model.gguf")
    kind = "qwen3vl_merger" if fault == "another width" else "idefics3"
    projector = write_projector(tmp_path / "mmproj.gguf", kind)
    if fault == "cut off":
        projector.write_bytes(projector.read_bytes()[:-5000])
    with (
        Generator(model, cache=False) as generator,
        pytest.raises(StreamersError, match=r"projector .*mmproj.gguf"),
    ):
        generator.generate(asking("What?", noise(1)))


def test_a_build_without_mtmd_fails_only_for_a_picture(generator, monkeypatch):
    def missing(module):
        raise FileNotFoundError(module)

    monkeypatch.setattr(library, "load_bindings", missing)
    native_vision._mtmd.cache_clear()
    assert generator.generate("Hi", max_tokens=2).generated_tokens == 2
    with pytest.raises(StreamersError, match=r"no libmtmd.*\n.*make install"):
        generator.generate(asking("What?", noise(1)))
