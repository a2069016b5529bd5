"""The commands, the resident process and the server run on a GPU."""

import json

from support.gpus import MIB, serving
from support.running import run

from streamers.backends.llama.loading import MARGIN_BYTES
from streamgen.hosting.resident.control import residents, stop_all


def generate(model, *flags):
    """Give the answer, and what went to stderr."""
    done = run("generate", "-m", model, "-t", 1, "--no-stdin", "--temp", 0, "-n", 8, *flags, "Hi")
    return done.out.strip(), done.err


def test_info_checks_each_device(gpus):
    report = run("info", "--check").out
    assert all(f"{gpu.name}: ok" in report for gpu in gpus)


def test_every_way_of_running_gives_the_cpus_answer(toy, resident):
    answer, _ = generate(toy, "--device", "cpu", "--keep", 0)
    for flags, layers in (([], 3), (["-ngl", 2], 2)):
        given, log = generate(toy, "-v", *flags)
        assert (given, f"offloaded {layers}/3 layers" in log) == (answer, True)
    assert [generate(toy), generate(toy)] == [(answer, "")] * 2
    (kept,) = residents()
    assert kept.free_gpu_bytes() > 0
    with serving(toy) as (_, ask):
        assert json.load(ask(max_tokens=8))["choices"][0]["message"]["content"] == answer


def test_an_idle_resident_process_leaves_the_gpu_to_the_next_model(
    heavy, toy, gpus, ballast, resident
):
    generate(heavy)
    before = gpus[0].free_bytes()
    generate(toy)
    cost_of_a_process = before - gpus[0].free_bytes()
    assert len(residents()) == 2  # there is room for both
    stop_all(lambda spec: spec.path == str(toy))

    ballast.leave_free(MARGIN_BYTES + cost_of_a_process + 100 * MIB)
    generate(toy, "--device", "cpu", "--keep", 0)
    assert len(residents()) == 1
    _, warnings = generate(heavy, "--keep", 0)
    assert (warnings, residents()) == ("", [])
