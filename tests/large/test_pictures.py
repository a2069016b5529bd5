"""Pictures on the real SmolVLM 256M, whose download of 0.5 GB is kept in .cache/large."""

import io

import pytest
from PIL import Image, ImageDraw, ImageFont
from support.running import ROOT

from streamers import Generator, Message
from streamers.chat.messages import Picture

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
QUESTION = "What is written in this picture?"


def sign(words):
    """It is wide, and so has five tiles where a photo has thirteen."""
    image = Image.new("RGB", (1024, 256), "white")
    ImageDraw.Draw(image).text((40, 70), words, "red", ImageFont.load_default(96))
    file = io.BytesIO()
    image.save(file, "PNG")
    return Picture.from_bytes(file.getvalue())


def ask(generator, picture, question):
    message = Message("user", question, pictures=(picture,))
    return generator.generate([message], temperature=0, max_tokens=48)


@pytest.fixture(scope="module")
def smolvlm():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STREAMGEN_CACHE_DIR", str(ROOT / ".cache/large"))
        with Generator(SMOLVLM, cache=False) as generator:
            yield generator


def test_it_answers_as_llama_mtmd_cli_does_and_reads_a_picture_once(smolvlm):
    first = ask(smolvlm, sign("HARBOUR 42"), QUESTION)
    assert (first.answer, first.finish_reason) == ("HARBOUR 42", "stop")
    second = ask(smolvlm, sign("HARBOUR 42"), "What colour is the text?")
    assert "red" in second.answer
    assert second.cached_input_tokens > 5 * 64


def test_another_picture_of_the_same_size_gets_its_own_answer(smolvlm):
    assert "GARDEN 17" in ask(smolvlm, sign("GARDEN 17"), QUESTION).answer
