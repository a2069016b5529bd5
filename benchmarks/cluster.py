"""Measures `--cluster`: two workers against one, and how many rows one command can feed.

    python benchmarks/cluster.py workers [ROWS]
    python benchmarks/cluster.py feed [ROWS]

They take about nine minutes and one, on a machine with two cores or more and nothing else to do.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from statistics import median

import psutil
from measure import CHAT, HERE, STREAMGEN

ROUNDS = 3
DISHES = ["soup", "curry", "salad", "pie", "risotto", "omelette", "stew"]
VERDICTS = ["was cold and late", "could not have been better", "was fine, if dear"]


@dataclass
class Timing:
    """The seconds in all, and the figures for the middle four fifths of the rows."""

    seconds: float
    rows_per_second: float
    command_cpu_per_row: float
    scheduler_cpu_per_row: float
    megabytes: float


def answer_rows(rows, workers, *options, env=None):
    command = [STREAMGEN, "generate", "-m", CHAT, "--records", "csv", "--no-cache", "-q"]
    command += ["--cluster", f"local:{workers}", "--threads", "1", "--temp", "0", *options]
    with tempfile.TemporaryFile("w+") as table:
        table.write("id,review\n")
        for row in range(rows):
            table.write(f'{row},"The {DISHES[row % 7]} at table {row} {VERDICTS[row % 3]}."\n')
        table.seek(0)
        started = time.perf_counter()
        command.append("Write a reply to this review: {review}")
        job = psutil.Popen(
            command, stdin=table, stdout=subprocess.PIPE, env=os.environ | (env or {})
        )
        first, last = rows // 10, rows * 9 // 10
        samples = []
        for line in job.stdout:
            if line.startswith((b"%d," % first, b"%d," % last)):
                samples.append(sample(job))
                megabytes = job.memory_info().rss / 1e6
        assert job.wait() == 0
    wall, command_cpu, scheduler_cpu = (b - a for a, b in zip(*samples, strict=True))
    seconds = time.perf_counter() - started
    timed = last - first
    return Timing(seconds, timed / wall, command_cpu / timed, scheduler_cpu / timed, megabytes)


def sample(job):
    [scheduler] = job.children()
    return time.perf_counter(), sum(job.cpu_times()[:2]), sum(scheduler.cpu_times()[:2])


def workers(rows=640):
    rounds = []
    for _ in range(ROUNDS):
        one, two = (answer_rows(rows, count, "-n", "16") for count in (1, 2))
        print(f"{rows} rows: one worker {one.seconds:.1f} s, two {two.seconds:.1f} s", flush=True)
        rounds.append((one, two))
    whole = median(one.seconds / two.seconds for one, two in rounds)
    under_way = median(two.rows_per_second / one.rows_per_second for one, two in rounds)
    print(f"two against one: {whole:.2f}x for the whole command, {under_way:.2f}x once under way")


def feed(rows=60_000):
    """The workers and the scheduler share this machine, so their CPU times are given too."""
    preload = {"DASK_DISTRIBUTED__WORKER__PRELOAD": json.dumps([str(HERE / "pretend_worker.py")])}
    for parallel in (16, 128):
        run = answer_rows(rows, 2, "--parallel", str(parallel), env=preload)
        print(
            f"--parallel {parallel}: {run.rows_per_second:,.0f} rows/s, in {run.megabytes:.0f} MB. "
            f"With a core to itself, the command could do {1 / run.command_cpu_per_row:,.0f} "
            f"and the scheduler {1 / run.scheduler_cpu_per_row:,.0f}."
        )


if __name__ == "__main__":
    {"workers": workers, "feed": feed}[sys.argv[1]](*map(int, sys.argv[2:]))
