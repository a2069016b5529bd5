"""Times whole processes, in turn, so that a noisy machine slows each of them alike."""

import compileall
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

os.environ.setdefault("STREAMGEN_KEEP", "0")  # also on a terminal, each command loads its model
os.environ["STREAMGEN_CONFIG"] = os.devnull  # your own settings would change what is timed
HERE = Path(__file__).parent
STREAMGEN = str(Path(sys.executable).with_name("streamgen"))
CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass
class Timing:
    """A run's time in all and to its first output, its peak memory, and what it wrote."""

    seconds: float
    first: float
    megabytes: float
    out: str


def peer(name, *arguments):
    """The command that runs one of the programs in peers/."""
    return [sys.executable, HERE / "peers" / f"{name}.py", *arguments]


def llama_command(name):
    """One of llama.cpp's own commands. A ready-made build may lack this CPU's fast kernels."""
    path = HERE.parent / ".cache/peers/bin" / name
    if not path.exists():
        sys.exit(f"Build {name} for this machine first, with scripts/build-peers.sh")
    return path


def once(command, stdin=os.devnull, keep=True, until_first=False, quiet=False):
    """Time one run.

    Without `keep`, only the start of its output is kept. With `until_first`, it is killed there.
    With `quiet`, its stderr is dropped.
    """
    started = time.perf_counter()
    with Path(stdin).open("rb") as source:
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=source,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if quiet else None,
        )
    blocks = [process.stdout.read1()]
    first = time.perf_counter() - started
    if until_first:
        process.kill()
    while block := process.stdout.read1(1 << 20):
        if keep:
            blocks.append(block)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    assert until_first or status == 0, command
    return Timing(seconds, first, usage.ru_maxrss / 1024, b"".join(blocks).decode(errors="replace"))


def alternate(rounds, *commands, **options):
    """Run the commands in turn, `rounds` times over. Gives the median timing of each."""
    for package in ("cli", "streamers"):
        compileall.compile_dir(HERE.parent / package, quiet=1)
    by_round = [[once(command, **options) for command in commands] for _ in range(rounds)]
    return [_median(timings) for timings in zip(*by_round, strict=True)]


def _median(timings):
    return Timing(
        seconds=statistics.median(each.seconds for each in timings),
        first=statistics.median(each.first for each in timings),
        megabytes=statistics.median(each.megabytes for each in timings),
        out=timings[-1].out,
    )


def report(what, ours, theirs, unit="s"):
    print(
        f"{what:<58} ours {ours:8.2f} {unit}  peer {theirs:8.2f} {unit}  {theirs / ours:6.2f}x",
        flush=True,
    )
