"""Which projector goes with a model, and which model sees by default."""

import pytest
from support.seeing import noise, write_smolvlm

from streamers import Generator, Message
from streamers.backends.models import locate
from streamers.backends.models.projectors import VISION_MODELS, projector_beside
from streamers.backends.models.vision_default import default_vision_model


def write_files(folder, names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names.split():
        (folder / name).write_text(name)


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ("", None),
        ("mmproj-model-f16.gguf", "mmproj-model-f16.gguf"),
        ("Owl-4B-Q8_0.gguf mmproj-BF16.gguf mmproj-F16.gguf mmproj-F32.gguf", "mmproj-F16.gguf"),
        ("mmproj-Owl-4B-F16.gguf mmproj-Owl-4B-Q8_0.gguf", "mmproj-Owl-4B-Q8_0.gguf"),
        ("Bat-Q8_0.gguf mmproj-Bat-Q8_0.gguf owl-4b.mmproj-f16.gguf", "owl-4b.mmproj-f16.gguf"),
        ("Bat-Q8_0.gguf mmproj-Bat-F16.gguf", None),
        ("Bat-Q8_0.gguf mmproj-F16.gguf", None),
    ],
)
def test_a_projector_beside_a_model_is_taken_only_if_it_is_plainly_its_own(
    tmp_path, others, expected
):
    write_files(tmp_path, f"Owl-4B-Q4_K_M.gguf {others}")
    found = projector_beside(tmp_path / "Owl-4B-Q4_K_M.gguf")
    assert found == (expected and tmp_path / expected)


def test_the_default_is_fetched_with_one_projector_and_then_needs_no_hub(hub):
    best = VISION_MODELS[0]
    write_files(hub.root / best, "m-Q4_K_M.gguf m-Q8_0.gguf mmproj-m-F16.gguf mmproj-m-Q8_0.gguf")
    assert default_vision_model() == best
    assert hub.downloads() == ["m-Q4_K_M.gguf", "mmproj-m-Q8_0.gguf"]
    hub.requests.clear()
    assert default_vision_model() == best
    assert projector_beside(locate.chat_model(best)).read_text() == "mmproj-m-Q8_0.gguf"
    assert hub.requests == []


def test_a_checkpoint_that_sees_is_converted_with_its_projector(hub):
    write_smolvlm(hub.root / "acme/seer")
    with Generator("acme/seer", cache=False) as generator:
        result = generator.generate([Message("user", "Hm?", pictures=(noise(1),))], max_tokens=1)
    tiles, tokens_of_each = 5, 16
    assert result.input_tokens > tiles * tokens_of_each
    assert result.generated_tokens == 1


def test_the_second_best_serves_where_the_hub_refuses_the_default(hub, caplog):
    second = VISION_MODELS[1]
    write_files(hub.root / second, "m.gguf mmproj.gguf")
    assert default_vision_model() == second
    assert f"{second} will see instead" in caplog.text
    hub.requests.clear()
    assert default_vision_model() == second
    assert hub.requests == []
