"""What can go wrong on a real Dask cluster. Each test starts processes, so they are slow."""

import json
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from support.clusters import DaskCluster, Diary
from support.ggufs import write_gguf
from support.running import (
    CHAT,
    GARDEN,
    HARBOUR,
    ROOT,
    STREAMGEN,
    THANKS,
    events,
    program,
    refusal,
    run,
    start,
    wait_for,
)
from support.sound import samples_of, write

FEW_TRIES = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"}


@pytest.fixture
def cluster(tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("cluster"), FEW_TRIES) as started:
        yield started


def each_line(model, place, *more):
    return ["generate", "-m", model, "--cluster", place, "--each-line", "-n", 2, "-q", *more]


def start_holding(diary, command, lines="a\nhold\nb\n", **options):
    job = start(*command, **options)
    job.stdin.write(lines.encode())
    wait_for(lambda: diary.pids("holding") or job.poll() is not None)
    return job


def test_every_mode_gives_what_it_gives_alone(gguf, whisper_folder, cluster):
    [worker] = cluster.add_workers()
    generate = ["generate", "-m", CHAT, "--seed", 1, "-n", 4, "-q", "-t", 1]
    table = "id,review\n1,Lovely.\n2,\n3,Rude staff.\n"
    transcribe = ["transcribe", "-m", "tiny", "-t", 1]
    for command, stdin in [
        ([*generate, "Hi"], None),
        ([*generate, "--records", "csv", "--choice", "good,bad", "{review}"], table),
        ([*generate, "--each-line", "--json-schema", '{"enum": [1, 2]}'], "a\n\nb\n"),
        ([*transcribe, "-f", "json", "--speakers", "--vocabulary", "KEEPER", HARBOUR], None),
        ([*transcribe, "-f", "vtt", "-"], GARDEN.read_bytes()),
    ]:
        there = run(*command, "--cluster", cluster.address, stdin=stdin)
        alone = run(*command, stdin=stdin)
        assert (there.out, there.err) == (alone.out, alone.err)
        assert there.out.strip()
    assert cluster.diary.pids("load") == [worker.pid] * 2  # one for each kind


def test_a_long_text_is_counted_and_merged_on_the_workers(toy, cluster):
    cluster.add_workers()
    command = ["generate", "-m", toy, "--seed", 1, "-n", 4, "-c", 512, "-q", "--merge", "Sum up."]
    text = "A sentence of some length.\n" * 40
    assert (
        run(*command, "--cluster", cluster.address, stdin=text).out == run(*command, stdin=text).out
    )
    assert len(cluster.diary.pids("answer")) > 3


def test_only_the_workers_fetch_the_model(hub, cache, cluster, tmp_path):
    (hub.root / "owner/toy").mkdir(parents=True)
    write_gguf(hub.root / "owner/toy/toy-Q8_0.gguf")
    cluster.add_workers(env={"STREAMGEN_CACHE_DIR": str(tmp_path / "theirs")})
    assert len(run(*each_line("owner/toy", cluster.address), stdin="a\n").out) == 3
    assert len(list((tmp_path / "theirs").rglob("*.gguf"))) == 1
    assert list(cache.rglob("*.gguf")) == []
    message = refusal(*each_line("owner/absent", cluster.address), stdin="a\n")
    assert "on the worker at tcp://127.0.0.1:" in message
    assert "owner/absent" in message


def test_a_recording_of_many_parts_arrives_whole(whisper_folder, cluster, tmp_path):
    cluster.add_workers()
    large = tmp_path / "large.wav"
    make = [program("ffmpeg"), "-v", "error", "-i", HARBOUR, "-ar", "192000", "-ac", "2", large]
    subprocess.run(make, check=True)
    assert large.stat().st_size > 9_000_000
    command = ["transcribe", "-m", "tiny", "-t", 1, "-f", "tsv", large]
    assert run(*command, "--cluster", cluster.address).out == run(*command).out


def test_a_worker_that_joins_late_takes_over_from_one_that_was_killed(toy, cluster):
    [first] = cluster.add_workers()
    command = each_line(toy, cluster.address, "--cluster-timeout", 90, "-f", "jsonl")
    with start_holding(cluster.diary, command) as job:
        first.kill()
        cluster.diary.let_go()
        [second] = cluster.add_workers()
        out, errors = job.communicate()
    assert (job.returncode, errors) == (0, b"")
    ends = events(out.decode(), "end")
    assert [(end["input"], len(end["answer"])) for end in ends] == [("a", 2), ("hold", 2), ("b", 2)]
    assert cluster.diary.pids("load") == [first.pid, second.pid]


def test_a_row_that_kills_its_worker_fails_alone(toy, cluster):
    cluster.add_workers(nanny=True)
    command = each_line(toy, cluster.address, "--parallel", 2, "--cluster-timeout", 90)
    done = run(*command, stdin="a\nb\nc\npoison\nd\ne\n", status=1)
    assert [len(line) for line in done.out.splitlines()] == [2, 2, 2, 0, 2, 2]
    assert done.err.startswith("streamgen: error: line 4: it killed its worker 2 times")
    assert done.err.count("error") == 1
    assert len(cluster.diary.pids("poisoned")) <= 4


def test_a_recording_that_kills_its_worker_fails_alone(whisper_folder, cluster, tmp_path):
    cluster.add_workers(2, nanny=True)
    names = ["a.ogg", "poison.ogg", "z.ogg"]
    for name in names:
        shutil.copy(THANKS, tmp_path / name)
    command = ["transcribe", "-m", "tiny", "--cluster", cluster.address, "--cluster-timeout", 90]
    done = run(*command, "-o", "out", *names, cwd=tmp_path, status=1)
    assert done.err.startswith("streamgen: error: poison.ogg killed its worker 2 times")
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["a.txt", "z.txt"]

    cluster.diary.clear()
    (tmp_path / "out/z.txt").unlink()
    run(*command, "-o", "out", "--skip-existing", "a.ogg", "z.ogg", "--no-cache", cwd=tmp_path)
    assert len(cluster.diary.pids("answer")) == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_command_that_is_stopped_has_its_work_cancelled(toy, cluster, stop):
    cluster.add_workers()
    with start_holding(cluster.diary, each_line(toy, cluster.address)) as job:
        job.send_signal(stop)
        _, errors = job.communicate()
    assert (job.returncode, errors) == (-stop, b"")
    wait_for(lambda: cluster.diary.pids("cancelled"))
    assert len(run(*each_line(toy, cluster.address), stdin="a\n").out) == 3


def test_a_job_whose_scheduler_is_lost_goes_on_without_a_cluster(toy, cluster, tmp_path):
    cluster.add_workers()
    source, output = tmp_path / "in.txt", tmp_path / "out.txt"
    source.write_text("a\nb\nc\nd\nhold\ne\n")
    command = ["generate", "-m", toy, "--each-line", "-n", 2, "--parallel", 2, "-q"]
    command += ["-i", source, "--output-file", output]
    with start_holding(cluster.diary, [*command, "--cluster", cluster.address], "") as job:
        partial = tmp_path / "out.txt.partial"
        wait_for(lambda: partial.exists() and partial.read_text().count("\n") >= 2)
        cluster.scheduler.kill()
        _, errors = job.communicate()
    assert job.returncode == 1
    assert errors.decode().startswith(f"streamgen: error: lost the scheduler at {cluster.address}.")
    assert not output.exists()
    done_there = partial.read_text()
    run(*command)
    assert output.read_text().startswith(done_there)
    assert [len(line) for line in output.read_text().splitlines()] == [2] * 6


def test_a_scheduler_that_stops_answering_is_an_error(toy, cluster):
    cluster.add_workers()
    command = each_line(toy, cluster.address, "--cluster-timeout", 5)
    with start_holding(cluster.diary, command) as job:
        cluster.scheduler.send_signal(signal.SIGSTOP)
        _, errors = job.communicate()
    assert job.returncode == 1
    assert "lost the scheduler" in errors.decode()


def test_no_workers_is_an_error_at_the_start_and_in_mid_job(toy, cluster):
    command = each_line(toy, cluster.address, "--cluster-timeout", 5)
    assert "has had no workers for 5 s" in refusal(*command, stdin="a\n")
    [worker] = cluster.add_workers()
    with start_holding(cluster.diary, command) as job:
        worker.kill()
        _, errors = job.communicate()
    assert job.returncode == 1
    assert errors.decode().count("error") == errors.decode().count("has had no workers") == 1


def test_workers_that_dask_has_paused_are_an_error(toy, cluster):
    cluster.add_workers(memory_limit="10MB")
    message = refusal(*each_line(toy, cluster.address, "--cluster-timeout", 5), stdin="a\n")
    assert "--memory-limit 0" in message


def test_workers_that_would_spill_are_an_error(toy, cluster):
    cluster.add_workers(memory_limit="4GB")
    assert "write your results to its disk" in refusal(*each_line(toy, cluster.address), stdin="a")


def test_no_scheduler_is_an_error(toy):
    with socket.socket() as ours:  # which holds a port, and does not listen on it
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        message = refusal(*each_line(toy, address, "--cluster-timeout", 1), stdin="a\n")
    assert f"no Dask scheduler answered at {address} within 1 s" in message


@pytest.mark.parametrize("is_older", [False, True])
def test_a_worker_with_another_streamgen_is_an_error(toy, cluster, tmp_path, is_older):
    other = tmp_path / "other/streamgen"
    shutil.copytree(ROOT / "cli", other)
    if is_older:
        shutil.rmtree(other / "hosting/cluster")
    else:
        (other / "added_later.py").write_text("VALUE = 1\n")
    cluster.add_workers(env={"PYTHONPATH": str(other.parent)})
    message = refusal(*each_line(toy, cluster.address), stdin="a\n")
    assert "the worker at tcp://127.0.0.1:" in message
    assert "Install the same one everywhere" in message


def make_certificates(folder):
    """Run the manual's commands, and return Dask's settings for what they make."""
    manual = (ROOT / "docs/scale.md").read_text()
    commands = manual[manual.index("openssl req") :].partition("```")[0]
    folder.mkdir()
    script = f"{commands}\nenv -0"
    program("openssl")
    output = subprocess.run(["bash", "-ec", script], cwd=folder, capture_output=True, check=True)
    settings = (each.partition("=") for each in output.stdout.decode().split("\0"))
    return {name: value for name, _, value in settings if name.startswith("DASK_")}


def test_tls_lets_in_only_those_with_the_clusters_certificate(toy, whisper_folder, tmp_path):
    ours, theirs = (make_certificates(tmp_path / name) for name in ("ours", "theirs"))
    only_servers = {name: value for name, value in ours.items() if "CLIENT" not in name}
    with DaskCluster(tmp_path, only_servers, "tls") as cluster:
        cluster.add_workers()
        command = each_line(toy, cluster.address, "--cluster-timeout", 5)
        assert cluster.address.startswith("tls://")
        assert len(run(*command, stdin="a\n", env=ours).out) == 3
        speech = ["transcribe", "-m", whisper_folder, "--cluster", cluster.address, THANKS]
        assert "thank" in run(*speech, env=ours).out.lower()

        assert "needs certificates" in refusal(*command, stdin="a\n")
        assert "CERTIFICATE_VERIFY_FAILED" in refusal(*command, stdin="a\n", env=theirs)
        stranger = ours | {name: value for name, value in theirs.items() if "CLIENT" in name}
        assert "certificate" in refusal(*command, stdin="a\n", env=stranger).lower()
        missing = ours | {"DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY": str(tmp_path / "none.pem")}
        assert "can't use the TLS certificates" in refusal(*command, stdin="a\n", env=missing)
        plain = each_line(toy, cluster.address.replace("tls", "tcp"), "--cluster-timeout", 2)
        assert "write tls://" in refusal(*plain, stdin="a\n")


@pytest.mark.parametrize("stop", [None, signal.SIGINT, signal.SIGKILL])
def test_local_workers_listen_on_loopback_and_leave_nothing(toy, tmp_path, stop):
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    diary = Diary(tmp_path)
    env = diary.env | {"TMPDIR": str(temporary)}
    with start_holding(diary, each_line(toy, "local:2"), env=env) as job:
        children = psutil.Process(job.pid).children(recursive=True)
        sockets = [each for child in children for each in child.net_connections()]
        assert len(sockets) > 4
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
        semaphores = _semaphores_of(children)
        if stop:
            job.send_signal(stop)
        else:
            diary.let_go()
        _, errors = job.communicate()
    assert (job.returncode, errors) == (-stop if stop else 0, b"")
    wait_for(lambda: not any(map(_is_running, children)), 90 if stop == signal.SIGKILL else 1)
    assert list(temporary.iterdir()) == []
    assert not [path for path in semaphores if path.exists()]


def test_a_recording_that_was_stopped_on_a_local_worker_goes_on(whisper_folder, cache, tmp_path):
    def has_kept_words():
        return any(file.stat().st_size > 500 for file in cache.glob("progress/*/*.said"))

    talk = write(tmp_path / "talk.wav", np.tile(samples_of(HARBOUR), 8))
    command = ["transcribe", "-m", whisper_folder, "-t", 1, "--cluster", "local:1", talk]
    with start(*command) as job:
        wait_for(has_kept_words)
        job.send_signal(signal.SIGINT)
        job.communicate()
    assert job.returncode == -signal.SIGINT
    resumed = run(*command)
    assert "going on from" in resumed.err
    assert resumed.out.count("storm") == 8
    assert list(cache.glob("progress/*/*")) == []


def _semaphores_of(processes):
    mapped = {each.path for process in processes for each in process.memory_maps()}
    return [Path(path) for path in mapped if path.startswith("/dev/shm/")]


def _is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_local_workers_aim_at_no_other_address(whisper_folder, tmp_path):
    """It runs where there is nothing but loopback, so a try would go nowhere."""
    log = tmp_path / "calls.log"
    loopback_up = (
        "import fcntl, os, socket, struct, sys;"
        "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH14x', b'lo', 1));"  # SIOCSIFFLAGS
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    command = [program("unshare"), "--map-root-user", "--net", sys.executable, "-c", loopback_up]
    command += [program("strace"), "-f", "--seccomp-bpf", "-o", log, "-e", "connect,bind,sendto"]
    command += [STREAMGEN, "transcribe", "-m", "tiny", "--cluster", "local:1", "-f", "json", THANKS]
    done = subprocess.run(command, capture_output=True, check=True, timeout=300)
    assert "thank" in json.loads(done.stdout)["text"].lower()
    calls = [call for call in log.read_text().splitlines() if "AF_INET" in call]
    assert len(calls) > 4
    assert [call for call in calls if '"127.0.0.1"' not in call] == []
