"""A GPU that dies in mid-answer gives a clear error, and leaves nothing hanging."""

import os
import subprocess
import sys

import pytest
from support.gpus import serving
from support.running import Process, events, read_until, start, wait_for
from support.stand_in_gpu import stand_in_gpu

from streamgen.hosting.resident.control import residents

ENDLESS = ("-t", 1, "--no-stdin", "-n", 16000, "--chunk", "token", "-f", "jsonl", "Hi")


@pytest.fixture
def doomed():
    """A stand-in GPU of its own, and the variables that lead to it."""
    if "STAND_IN_GPU_PORT" not in os.environ:
        pytest.skip("only the stand-in can be killed")
    with stand_in_gpu() as process_and_variables:
        yield process_and_variables


@pytest.mark.parametrize("keep", ["0", "1m"])
def test_the_command_keeps_the_text_so_far(toy, doomed, resident, keep):
    gpu, variables = doomed
    with start("generate", "-m", toy, "--keep", keep, *ENDLESS, env=variables) as command:
        early = read_until(command.stdout, '"text"')
        gpu.kill()
        late, message = (each.decode() for each in command.communicate(timeout=60))
    *texts, error, end = events(early + late, "text", "error", "end")
    assert (command.returncode, error["type"], end["finish_reason"]) == (1, "error", "error")
    assert end["answer"] == "".join(event["text"] for event in texts) != ""
    assert message.startswith("streamgen: error: the GPU failed: ")
    assert len(message.splitlines()) == 2
    wait_for(lambda: not residents())


def test_the_server_tells_its_client_and_stops(toy, doomed):
    gpu, variables = doomed
    with serving(toy, variables) as (server, ask):
        reply = ask(stream=True, max_tokens=16000)
        reply.readline()
        gpu.kill()
        assert b"the GPU failed" in reply.read()
        assert b"the server has stopped" in server.communicate(timeout=60)[1]
    assert server.returncode == 1


PROGRAM = """
import sys
from streamers import Generator, StreamersError

generator = Generator(sys.argv[1], threads=1)
print(generator.generate("Hi", max_tokens=2).finish_reason, flush=True)
input()
for attempt in (lambda: generator.generate("Hi"),) * 2 + (lambda: Generator(sys.argv[1]),):
    try:
        attempt()
    except StreamersError as error:
        print(error.code)
print(Generator(sys.argv[1], device="cpu").generate("Hi", max_tokens=2).finish_reason)
"""


def test_a_program_can_go_on_with_the_cpu(toy, doomed):
    gpu, variables = doomed
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with Process(
        [sys.executable, "-c", PROGRAM, toy], env=os.environ | variables, **pipes
    ) as program:
        read_until(program.stdout, "length\n")
        gpu.kill()
        gpu.wait()
        out, err = program.communicate(b"\n", timeout=60)
    assert (program.returncode, out.split(), err) == (0, [b"device_lost"] * 3 + [b"length"], b"")
