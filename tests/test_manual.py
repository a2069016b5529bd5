"""The examples and the README's commands run, on the smallest models."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.running import CHAT, HARBOUR, ROOT, program, run
from support.sound import samples_of, write

pytestmark = pytest.mark.usefixtures("gguf", "whisper_folder")
EXAMPLES = {
    "stream_answer": "Paris",
    "many_questions": "Tokyo",
    "timed_words": "storm",
    "decode_ids": "🦊",
}
PIPELINES = re.findall(
    r"```sh\n(.*?)```", (ROOT / "README.md").read_text().partition("## Pipelines")[2], re.S
)
RESULTS = [
    "(?i)lighthouse|storm|village|boats",
    "(?i)roof|boiler",
    r"^(un)?happy\t0\.\d+\tGreat.\n\t\t\n(un)?happy\t0\.\d+\tAwful.\n$",
    r"^id,review,answer,probability\n7,Great.,(un)?happy,0\.\d+\n8,,,\n$",
    "^$",
    "^.*storm.*\n$",
    "905\tĠworld",
]


@pytest.mark.parametrize(
    "path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem
)
def test_example(path):
    done = subprocess.run([sys.executable, path], capture_output=True, text=True, timeout=300)
    assert (done.returncode, EXAMPLES[path.stem] in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize(("command", "result"), list(zip(PIPELINES, RESULTS, strict=True)))
def test_pipeline(command, result, tmp_path):
    for name in {"jq", "ffmpeg"} & {*command.split()}:
        program(name)
    write(tmp_path / "meeting.mp4", samples_of(HARBOUR), "aac")
    (tmp_path / "report.txt").write_text("The roof leaks. The boiler is old.\n")
    (tmp_path / "reviews.txt").write_text("Great.\n\nAwful.\n")
    (tmp_path / "reviews.csv").write_text("id,review\n7,Great.\n8,\n")
    models = {"GENERATE": CHAT, "DECODE_TOKENS": CHAT, "TRANSCRIBE": "tiny"}
    env = os.environ | {f"STREAMGEN_{name}_MODEL": model for name, model in models.items()}
    env["STREAMGEN_GENERATE_TEMPERATURE"] = "0"
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    shell = ["bash", "-o", "pipefail", "-c", command]
    done = subprocess.run(shell, capture_output=True, text=True, cwd=tmp_path, env=env, input="")
    assert done.returncode == 0, done.stderr
    assert re.search(result, done.stdout)
    assert ("--beside" in command) == (tmp_path / "meeting.srt").exists()


def test_help_version_and_info():
    assert "Examples:" in run("generate", "-h").out
    assert "transcribe" in run(status=2).err
    assert run("--version").out.startswith("streamgen 0.")
    assert re.search(r"generate devices .*cpu\n(.|\n)*threads +\d", run("info").out)


def test_info_check_runs_both_engines():
    checks = re.findall(r"(\w+) check +cpu: ok, (\S+)%", run("info", "--check").out)
    assert [name for name, _ in checks] == ["generate", "transcribe"]
    assert 0 < float(checks[1][1]) < 5  # int8 against float32


@pytest.mark.skipif(sys.platform != "linux", reason="only GNU's OpenMP has this setting")
@pytest.mark.parametrize(
    ("env", "spins"),
    [({}, "2000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "passive"}, "0")],
)
def test_the_engines_threads_spin_briefly_unless_the_user_has_chosen(env, spins):
    shown = run("info", env=env | {"OMP_DISPLAY_ENV": "verbose"}).err
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", shown)) == {spins}
