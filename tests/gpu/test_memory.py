"""A GPU that is too small gets as many layers as fit, and all of its memory comes back."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.ggufs import write_gguf
from support.gpus import HEAVY_LAYER_BYTES, HEAVY_LAYERS, HEAVY_TOKEN_BYTES, MIB

from streamers import Generator
from streamers.backends.llama import loading, native, pool
from streamers.backends.llama.loading import _RESERVE_BYTES, MARGIN_BYTES, ContextShape
from streamers.backends.llama.native import library

SLACK = 16 * MIB  # drivers round, and keep a little


def answer(generator, prompt="Hello", length=8):
    return generator.generate(prompt, raw=True, max_tokens=length, temperature=0).answer


def layers_told(caplog):
    told = re.findall(rf"(\d+) of the model's {HEAVY_LAYERS + 1} layers", caplog.text)
    return list(map(int, told))


@pytest.fixture(scope="module", autouse=True)
def expected(heavy):
    """The answer with room to spare. This also has the driver load the code that it will need."""
    with Generator(heavy, threads=1, cache=False) as generator:
        answer(generator, "x" * 300)
        return answer(generator)


@pytest.mark.parametrize("kind", ["full", "sliding", "hybrid", "recurrent", "compressed"])
def test_a_dry_run_foretells_what_a_context_takes(kind, gpus, ballast, tmp_path):
    path = write_gguf(tmp_path / "toy.gguf", kind)
    shape = ContextShape(tokens=16384, sequences=8, batch=1024)
    cache_bytes, compute_bytes = loading.context_bytes(path, gpus, shape)
    context = native.Context(native.LlamaModel(path, gpus), shape.sequences, shape.batch, 1)
    before = gpus[0].free_bytes()
    context.grow(shape.tokens)
    taken = before - gpus[0].free_bytes()
    context.close()
    assert cache_bytes > 0 and compute_bytes > 0
    assert cache_bytes + compute_bytes == pytest.approx(taken, abs=SLACK)


def test_as_many_layers_as_fit_go_on_the_gpu(heavy, expected, gpus, device, ballast, caplog):
    ballast.leave_free(MARGIN_BYTES + 6 * HEAVY_LAYER_BYTES)
    with Generator(heavy, threads=1) as generator:
        assert (answer(generator), generator.device) == (expected, device)
        free = gpus[0].free_bytes()
    (layers,) = layers_told(caplog)
    assert 3 <= layers <= 6
    assert MARGIN_BYTES - SLACK < free < MARGIN_BYTES + 3 * HEAVY_LAYER_BYTES


def test_a_larger_context_leaves_room_for_fewer_layers(heavy, ballast, caplog):
    ballast.leave_free(MARGIN_BYTES + 8 * HEAVY_LAYER_BYTES)
    for ctx_size in (256, 32768):
        Generator(heavy, ctx_size=ctx_size).close()
    small, large = layers_told(caplog)
    assert large < small


def test_layers_that_are_asked_for_are_not_questioned(heavy, expected, gpus, ballast, caplog):
    ballast.leave_free(MARGIN_BYTES)
    with Generator(heavy, gpu_layers=-1, threads=1) as generator:
        assert answer(generator) == expected
        assert gpus[0].free_bytes() < MARGIN_BYTES - HEAVY_LAYERS * HEAVY_LAYER_BYTES
    assert not caplog.records


@pytest.mark.parametrize("layers", [None, -1])
def test_a_full_gpu_is_passed_over(heavy, expected, ballast, caplog, layers):
    ballast.leave_free(100 * MIB)
    with Generator(heavy, gpu_layers=layers, threads=1) as generator:
        assert (answer(generator), generator.device) == (expected, "cpu")
    assert "using the CPU" in caplog.text


def test_a_context_that_cannot_double_grows_by_less(heavy, ballast, device, caplog):
    with Generator(heavy, threads=1, cache=False, ctx_size=1 << 16) as generator:
        answer(generator)
        context = generator._engine._scheduler._pool.context
        assert context.reserve(16384, 16384)
        ballast.leave_free(_RESERVE_BYTES + 12000 * HEAVY_TOKEN_BYTES)
        assert context.reserve(16385, 32768)
        assert 16384 < context.size < 32768
        result = generator.generate("Hello", raw=True, max_tokens=1)
        assert (result.cached_input_tokens, generator.device) == (5, device)
    assert not caplog.records


def test_answers_take_turns_when_the_context_cannot_grow(heavy, caplog, monkeypatch):
    monkeypatch.setattr(pool, "_EXPECTED_TOKENS", 1)
    with Generator(heavy, threads=1, cache=False) as generator:
        answer(generator, "x" * 200)
        context = generator._engine._scheduler._pool.context
        size = context.size
        # From here on, any larger context crowds the GPU.
        monkeypatch.setattr(generator._loaded, "is_crowded", lambda: context.size > size)
        with ThreadPoolExecutor(4) as threads:
            answers = threads.map(lambda letter: answer(generator, letter * 60, 100), "abcd")
            assert list(map(len, answers)) == [100] * 4
        assert context.size == size
    assert not caplog.records


def test_layers_leave_the_gpu_for_a_lone_answer(heavy, gpus, ballast, caplog):
    prompt = "abcdefghij" * 40
    with Generator(heavy, threads=1, cache=False) as generator:
        answer(generator, prompt[:200])
        ballast.leave_free(_RESERVE_BYTES - 32 * MIB)
        result = generator.generate(prompt, raw=True, max_tokens=8)
        assert (result.generated_tokens, result.cached_input_tokens >= 200) == (8, True)
        assert generator.device == "cpu" and "using the CPU" in caplog.text
        weights = HEAVY_LAYERS * HEAVY_LAYER_BYTES
        assert gpus[0].free_bytes() > _RESERVE_BYTES - 32 * MIB + weights - SLACK


@pytest.mark.parametrize("failure", ["returned", "only logged"])
def test_a_batch_that_fails_as_on_metal_is_done_again(
    heavy, expected, caplog, monkeypatch, failure
):
    decode, batches = library.llama.llama_decode, []

    def fail_the_fourth(context, batch):
        batches.append(batch)
        if len(batches) != 4:
            return decode(context, batch)
        if failure == "returned":
            return -3
        library.receive(4, b"ggml_metal_synchronize: error: command buffer 0 failed", None)
        return 0

    monkeypatch.setattr(library.llama, "llama_decode", fail_the_fourth)
    with Generator(heavy, threads=1) as generator:
        result = generator.generate("Hello", raw=True, max_tokens=8, temperature=0, draft=False)
    assert (result.answer, layers_told(caplog)) == (expected, [6])


def test_closing_frees_the_gpu_and_leaves_the_tokenizer(heavy, gpus, ballast):
    before = gpus[0].free_bytes()
    with Generator(heavy, threads=1) as generator:
        answer(generator)
    assert gpus[0].free_bytes() > before - SLACK
    assert generator.tokenizer.decode(generator.tokenizer.encode("Hello")) == "Hello"


FORGETFUL = """
import atexit, sys
atexit.register(lambda: print(before - gpus()[0].free_bytes()))  # registered first, so it runs last
from streamers.backends.llama import Generator, gpus

with Generator(sys.argv[1], threads=1) as generator:
    generator.generate("Hi", max_tokens=2)
before = gpus()[0].free_bytes()
generator = Generator(sys.argv[1], threads=1)
generator.generate("Hi", max_tokens=2)
"""


def test_a_program_that_never_closes_its_generator_frees_it_at_the_end(heavy):
    done = subprocess.run([sys.executable, "-c", FORGETFUL, heavy], capture_output=True, timeout=90)
    assert (done.returncode, done.stderr) == (0, b"")
    assert int(done.stdout) < SLACK
