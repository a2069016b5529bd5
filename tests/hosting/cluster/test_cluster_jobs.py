"""Jobs on a real scheduler and two workers. tests/large/test_cluster.py has the slower failures."""

import shutil
import signal

import pytest
from support.clusters import DaskCluster
from support.running import CHAT, GARDEN, HARBOUR, THANKS, refusal, run, start, wait_for


@pytest.fixture(scope="module")
def two_workers(gguf, whisper_folder, tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.workers = cluster.add_workers(2)
        yield cluster


@pytest.mark.slow
def test_a_cluster_through_a_day_of_jobs(two_workers, tmp_path):
    """One test, since each step leaves the workers as the next one needs them."""
    on_cluster = ["--cluster", two_workers.address, "--threads", 1]
    _recordings_give_the_same_files(on_cluster, two_workers.diary, tmp_path)
    _a_missing_model_is_named(on_cluster)
    _rows_outlive_a_killed_worker(on_cluster, two_workers)


def _recordings_give_the_same_files(on_cluster, diary, folder):
    for recording in (GARDEN, HARBOUR):
        shutil.copy(recording, folder / f"hold-{recording.name}")
    shutil.copy(THANKS, folder / "thanks.ogg")
    (folder / "junk.mp3").write_text("This is no recording.")
    names = ["hold-garden.ogg", "junk.mp3", "hold-harbour.ogg", "thanks.ogg"]
    command = ["transcribe", "-m", "tiny", "-l", "en", "-f", "srt", *names, "-o"]

    with start(*command, "there", *on_cluster, cwd=folder) as job:
        wait_for(lambda: len(set(diary.pids("holding"))) == 2)  # both are under way at once
        diary.let_go()
        _, errors = job.communicate()
    assert job.returncode == 1
    assert errors.decode().startswith("streamgen: error: can't read junk.mp3 as audio")
    written = {file.name: file.read_text() for file in (folder / "there").iterdir()}
    assert sorted(written) == ["hold-garden.srt", "hold-harbour.srt", "thanks.srt"]
    assert "storm" in written["hold-harbour.srt"]
    alone = run("transcribe", "-m", "tiny", "-l", "en", "-f", "srt", "--threads", 1, GARDEN)
    assert written["hold-garden.srt"] == alone.out


def _a_missing_model_is_named(on_cluster):
    message = refusal("generate", *on_cluster, "--offline", "-m", "nobody/nothing", "Hi")
    assert "on the worker at tcp://127.0.0.1:" in message
    assert "nobody/nothing is not stored here" in message


def _rows_outlive_a_killed_worker(on_cluster, cluster):
    diary = cluster.diary
    diary.clear()
    rows = [f"{number},{'hold' if number == 9 else 'go'}" for number in range(24)]
    command = ["generate", "-m", CHAT, "--records", "csv", "-n", 1, "--parallel", 4, "-q", "{word}"]
    with start(*command, *on_cluster) as job:
        job.stdin.write("\n".join(["id,word", *rows, ""]).encode())
        wait_for(lambda: diary.pids("holding"))
        [holder] = [each for each in cluster.workers if each.pid in diary.pids("holding")]
        holder.send_signal(signal.SIGKILL)
        holder.wait()
        diary.let_go()
        out, errors = job.communicate()
    assert (job.returncode, errors) == (0, b"")
    answered = [line.split(",", 2) for line in out.decode().splitlines()[1:]]
    assert [f"{number},{word}" for number, word, _ in answered] == rows
    assert all(answer for _, _, answer in answered)
    assert len(set(diary.pids("holding"))) == 2
    assert sorted(diary.pids("load")) == sorted(each.pid for each in cluster.workers)
