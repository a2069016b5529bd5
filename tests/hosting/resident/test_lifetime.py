"""How long a resident process stays, under what conditions it runs, and how it is stopped."""

import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support.running import STREAMGEN, run, start, wait_for

from streamers import StreamersError
from streamgen.hosting.local import ModelSpec
from streamgen.hosting.resident import addresses, control, host, messages
from streamgen.hosting.resident.control import residents, stop_all

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="these settings are Linux's")


@pytest.fixture
def ask(toy, resident):
    return ("generate", "-m", toy, "-t", 1, "--no-stdin", "-n", 2, "a private prompt")


def run_in_shell(prefix, arguments):
    """Run the command after `prefix`, such as `nice` or `umask 0;`."""
    command = ["bash", "-c", f'{prefix} "$@"', "-", STREAMGEN, *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def test_only_a_typed_keep_shortens_the_stay(ask):
    def minutes_left():
        (kept,) = residents()
        return round(kept.activity().seconds_left / 60)

    run(*ask, "--keep", "1h")
    run(*ask, env={"STREAMGEN_KEEP": "5m"})
    assert minutes_left() == 60
    run(*ask, "--keep", "3m")
    assert minutes_left() == 3
    run(*ask, env={"STREAMGEN_KEEP": "5m"})
    assert minutes_left() == 5


@on_linux
def test_a_later_command_runs_with_its_own_priority(ask):
    run_in_shell("nice -n 3", ask)
    run(*ask)
    own = os.getpriority(os.PRIO_PROCESS, 0)
    assert sorted(each.process.nice() for each in residents()) == [own, own + 3]


@on_linux
def test_each_inherited_condition_is_noticed():
    script = f"""
import os, psutil, resource
from streamgen.hosting.resident.addresses import conditions
for change in (
    lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]),
    lambda: psutil.Process().ionice(psutil.IOPRIO_CLASS_BE, 6),
    lambda: os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0)),
    lambda: os.umask(0o057),
    lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (99, 99)),
    lambda: resource.setrlimit(resource.RLIMIT_AS, ({1 << 40}, {1 << 40})),
):
    before = conditions()
    change()
    print(*[name for name, value in conditions().items() if value != before[name]][:1])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    affinity = "affinity" if len(os.sched_getaffinity(0)) > 1 else ""
    changed = [affinity, "I/O priority", "scheduler", "umask", "RLIMIT_NOFILE", "RLIMIT_AS"]
    assert done.stdout.splitlines() == changed, done.stderr


def test_an_install_or_an_edit_to_a_checkout_gets_another_process(
    toy, resident, tmp_path, monkeypatch
):
    def address():
        return addresses.address_of(ModelSpec("chat", "toy", str(toy), {}))

    packages, source = tmp_path / "site-packages", tmp_path / "checkout/streamers/deep/file.py"
    packages.mkdir()
    source.parent.mkdir(parents=True)
    source.touch()
    monkeypatch.setattr(addresses.site, "getsitepackages", lambda: [str(packages)])
    monkeypatch.setattr(addresses.streamers, "__file__", str(source.parents[1] / "__init__.py"))
    first = address()
    assert address() == first
    os.utime(packages, (1, 1))
    installed = address()
    wait_for(lambda: source.write_text("edited") and address() != installed)
    assert installed != first


def test_a_process_that_an_earlier_version_left_is_listed_and_stopped(resident, tmp_path):
    (tmp_path / "streamgen").mkdir()
    (tmp_path / "streamgen/__init__.py").touch()
    (tmp_path / "streamgen/resident.py").write_text("input()")
    spec = ModelSpec("chat", "old", "/old.gguf", {})
    command = [sys.executable, "-P", "-m", "streamgen.resident", "3", "300", spec.to_json()]
    command.append(addresses.private_folder() / f"{addresses._prefix()}0.sock")
    with subprocess.Popen(command, stdin=subprocess.PIPE, env={"PYTHONPATH": tmp_path}) as old:
        assert run("models", "list").out.splitlines()[-1].startswith("old\tloaded\t")
        run("models", "stop")
        assert old.wait() == -signal.SIGTERM


def test_a_command_with_a_cpu_time_limit_loads_the_model_itself(ask):
    run_in_shell("ulimit -t 100;", ask)
    assert residents() == []


def test_it_does_not_ignore_the_signals_that_its_caller_did(ask):
    run_in_shell("trap '' HUP;", ask)
    residents()[0].process.send_signal(signal.SIGHUP)
    wait_for(lambda: not residents(), 20)


def test_a_suspended_process_is_seen_and_stopped(ask, monkeypatch):
    run(*ask)
    (kept,) = residents()
    kept.process.suspend()
    monkeypatch.setattr(messages, "TIMEOUT_SECONDS", 0.1)
    assert residents() == [kept] and kept.activity() is None
    run("models", "stop")
    assert residents() == [] and not kept.address.exists()  # so it left by itself


def test_a_process_that_is_still_loading_is_stopped(ask):
    with start(*ask):
        wait_for(residents)
        (loading,) = residents()
        assert stop_all(lambda spec: True) == 1
        assert loading not in residents()


def test_a_hung_process_is_killed_and_one_that_survives_is_an_error(ask, monkeypatch):
    run(*ask)
    with monkeypatch.context() as patch:
        patch.setattr(control, "_STOP_SECONDS", 0.05)
        patch.setattr(psutil.Process, "terminate", lambda self: None)
        with monkeypatch.context() as unkillable:
            unkillable.setattr(control, "_KILL_SECONDS", 0.05)
            unkillable.setattr(psutil.Process, "kill", lambda self: None)
            with pytest.raises(StreamersError, match=r"would not stop.\nIts log is /"):
                stop_all(lambda spec: True)
        assert stop_all(lambda spec: True) == 1
    assert residents() == []


def test_a_crash_points_to_a_private_log_that_has_no_text(ask, resident):
    with start(*ask, "-n", 8000, "--no-draft", "--chunk", 20) as command:
        answer = command.stdout.read(20).decode()
        residents()[0].process.send_signal(signal.SIGABRT)
        path = Path(command.communicate()[1].decode().split()[-1])
    text = path.read_text()
    assert (path.parent, stat.S_IMODE(path.stat().st_mode)) == (resident, 0o600)
    assert "started for" in text and "Aborted" in text
    assert "private" not in text and answer not in text


def test_the_log_is_bounded_and_leaves_out_an_errors_message(resident):
    script = """
from streamgen.hosting.resident import host
host.start_log()
for _ in range(6000):
    try:
        raise ValueError("pri" + "vate")
    except ValueError as error:
        host.record_failure(error)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    texts = [path.read_text() for path in resident.iterdir()]
    assert len(texts) == 2 and max(map(len, texts)) <= host.LOG_BYTES
    assert all("ValueError" in text and "private" not in text for text in texts)


def test_the_log_can_be_turned_off(ask, resident):
    run(*ask, env={"STREAMGEN_NO_LOG": "1"})
    assert len(residents()) == 1 and not list(resident.glob("*.log*"))
