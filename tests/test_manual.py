"""The examples and the manual's commands run, on the smallest models."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.running import CHAT, HARBOUR, ROOT, program, run
from support.sound import samples_of, write

pytestmark = pytest.mark.usefixtures("gguf", "whisper_folder")
# tests/large runs this one with its own model, which really calls the tool.
EXAMPLE_ARGUMENTS = {"call_tools": ["HuggingFaceTB/SmolLM2-135M-Instruct"]}
EXAMPLES = {
    "call_tools": "Answer: ",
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


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CHECKED = re.compile(r"<!-- checked -->\n```(\w+)\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.S)
SAMPLES = {
    f"{page.stem}-{number}": found
    for page in PAGES
    for number, found in enumerate(CHECKED.findall(page.read_text()), 1)
}


def with_smallest_models():
    models = {"GENERATE": CHAT, "DECODE_TOKENS": CHAT, "ENCODE_TOKENS": CHAT, "TRANSCRIBE": "tiny"}
    env = os.environ | {f"STREAMGEN_{name}_MODEL": model for name, model in models.items()}
    env["STREAMGEN_GENERATE_TEMPERATURE"] = "0"
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    return env


def steps_of(language, block, output):
    """Each command of a sample, with what it is shown to write."""
    if language == "python":
        return [([sys.executable, "-c", block], output)]
    steps = [step.partition("\n") for step in re.split(r"(?m)^\$ ", block)[1:]]
    return [(["bash", "-c", command], shown) for command, _, shown in steps]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_gives_the_output_that_it_shows(name, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    steps = steps_of(*SAMPLES[name])
    assert steps
    for command, shown in steps:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            cwd=tmp_path,
            env=with_smallest_models(),
        )
        assert done.stdout.splitlines() == shown.splitlines()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_link_leads_to_a_page_and_its_heading(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
            assert anchor in [re.sub(r"[^-\w ]", "", each).replace(" ", "-") for each in headings]


@pytest.mark.parametrize(
    "path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem
)
@pytest.mark.slow
def test_example(path):
    command = [sys.executable, path, *EXAMPLE_ARGUMENTS.get(path.stem, ())]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, EXAMPLES[path.stem] in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize(("command", "result"), list(zip(PIPELINES, RESULTS, strict=True)))
@pytest.mark.slow
def test_pipeline(command, result, tmp_path):
    for name in {"jq", "ffmpeg"} & {*command.split()}:
        program(name)
    write(tmp_path / "meeting.mp4", samples_of(HARBOUR), "aac")
    (tmp_path / "report.txt").write_text("The roof leaks. The boiler is old.\n")
    (tmp_path / "reviews.txt").write_text("Great.\n\nAwful.\n")
    (tmp_path / "reviews.csv").write_text("id,review\n7,Great.\n8,\n")
    env = with_smallest_models()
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


def test_info_check_runs_every_engine_and_shows_no_prompt(tmp_path):
    (tmp_path / "config.toml").write_text('[generate]\nsystem = "My diary"\nthreads = 3\n')
    report = run("info", "--check", env={"STREAMGEN_CONFIG": str(tmp_path / "config.toml")}).out
    checks = re.findall(r"(\w+ check +cpu|ONNX Runtime): ok, (\S+)%", report)
    assert [name.split()[0] for name, _ in checks] == ["generate", "transcribe", "ONNX", "parakeet"]
    assert all(0 < float(percent) < 5 for _, percent in checks[1:])  # int8 against float32
    assert "diary" not in report and "threads = 3" in report


@pytest.mark.skipif(sys.platform != "linux", reason="only GNU's OpenMP has this setting")
@pytest.mark.parametrize(
    ("env", "spins"),
    [({}, "2000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "passive"}, "0")],
)
def test_the_engines_threads_spin_briefly_unless_the_user_chose(env, spins, monkeypatch):
    monkeypatch.delenv("GOMP_SPINCOUNT")
    shown = run("info", env=env | {"OMP_DISPLAY_ENV": "verbose"}).err
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", shown)) == {spins}
