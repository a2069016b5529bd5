"""Which of the CPU's kernels a model is loaded for, and that the choice changes no answer."""

import pytest
from support.checkpoints import write_llama

from streamers import Generator
from streamers.backends.llama import native
from streamers.backends.llama.native import model as tensors
from streamers.backends.models import chat_model

AVX2 = "CPU : AVX = 1 | AVX2 = 1 | REPACK = 1"
AVX512 = "CPU : AVX2 = 1 | AVX512 = 1 | AVX512_VNNI = 1 | REPACK = 1"
AMX = "CPU : AVX2 = 1 | AVX512 = 1 | AVX512_VNNI = 1 | AMX_INT8 = 1 | REPACK = 1"
ARM = "CPU : NEON = 1 | DOTPROD = 1 | REPACK = 1"


@pytest.fixture
def k_quant(cache, tmp_path):
    folder = write_llama(tmp_path / "model", hidden_size=256, intermediate_size=256)
    return chat_model(f"{folder}:Q4_K_M")


@pytest.mark.parametrize(
    ("cpu", "sizes", "repacks"),
    [
        (AVX512, {"q4_K": 70, "q6_K": 30}, False),
        (AVX2, {"q4_K": 70, "q6_K": 30}, False),
        (AMX, {"q4_K": 70, "q6_K": 30}, True),
        (ARM, {"q4_K": 70, "q6_K": 30}, True),
        (AVX512, {"q4_0": 90, "q6_K": 10}, True),
        (AVX512, {"mxfp4": 90, "q4_K": 10}, True),
        (AVX512, {"q4_K": 90, "iq4_nl": 10}, False),
    ],
)
def test_the_rule(monkeypatch, tmp_path, cpu, sizes, repacks):
    found = [tensors.Tensor("weight", *each) for each in sizes.items()]
    monkeypatch.setattr(tensors, "features", lambda: cpu)
    monkeypatch.setattr(tensors, "tensors_of", lambda path: found)
    assert native.should_repack(tmp_path) == repacks


@pytest.mark.parametrize(("cpu", "repacks"), [(AVX2, True), (AVX512, False)])
def test_a_server_repacks_where_small_batches_gain(k_quant, monkeypatch, cpu, repacks):
    monkeypatch.setattr(tensors, "features", lambda: cpu)
    assert native.should_repack(k_quant, serving=True) == repacks


def test_a_file_is_judged_by_its_tensors(k_quant, tmp_path, monkeypatch):
    monkeypatch.setattr(tensors, "features", lambda: AVX512)
    other = chat_model(f"{tmp_path / 'model'}:Q4_0")
    assert native.should_repack(other.rename(tmp_path / "a-Q4_K_M.gguf"))
    assert not native.should_repack(k_quant.rename(tmp_path / "a-Q4_0.gguf"))


def test_a_prompt_that_one_kernel_cached_serves_the_other(k_quant, monkeypatch):
    def answer(repack, cache):
        monkeypatch.setattr(native, "should_repack", lambda *_: repack)
        with Generator(k_quant, cache=cache) as generator:
            return generator.generate("abc 123 " * 60, max_tokens=4, temperature=0)

    first, cached, afresh = answer(True, True), answer(False, True), answer(False, False)
    assert first.cached_input_tokens == afresh.cached_input_tokens == 0
    assert cached.cached_input_tokens > 256
    assert first.tokens == cached.tokens == afresh.tokens
