"""Nothing leaves the machine, and nothing is written that the manual does not name."""

import os
import re
import shlex
import subprocess
import sys

import pytest
from support.chatting import Chat
from support.running import CHAT, STREAMGEN, THANKS, program, refusal, run
from support.terminal import Terminal

from streamers.backends import models
from streamgen.hosting.resident.control import stop_all

SENDING = "connect,sendto,sendmsg,sendmmsg"
WRITING = "open,openat,creat,mkdir,mkdirat,rename,renameat,renameat2,link,linkat,symlink,symlinkat"
LIBRARY_USER = f"""
from streamers.backends.llama import Generator
from streamers.backends.whisper import Transcriber

Generator({CHAT!r}).generate("Hi", max_tokens=1)
Transcriber("tiny").transcribe({str(THANKS)!r})
"""
# Runs beside the server in its namespace, where even loopback starts out down. It is not traced.
SERVER_CLIENT = f"""
import fcntl, os, signal, socket, struct, subprocess, sys, openai

fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
with subprocess.Popen(sys.argv[1:], stderr=subprocess.PIPE, start_new_session=True) as server:
    try:
        assert b"serving at" in server.stderr.readline()
        client = openai.OpenAI(base_url="http://127.0.0.1:8080/v1", api_key="none")
        client.completions.create(model="", prompt="Hi", max_tokens=1)
        client.audio.transcriptions.create(model="whisper-1", file=open({str(THANKS)!r}, "rb"))
    finally:
        os.killpg(server.pid, signal.SIGKILL)
"""
COMMANDS = {
    "generate": [STREAMGEN, "generate", "-m", CHAT, "--json-schema", '{"enum": [1]}', "Hi"],
    "resident": [STREAMGEN, "transcribe", "-m", "tiny", "--keep", "1s", THANKS],
    "transcribe": [STREAMGEN, "transcribe", "-m", "tiny", "--speakers", "-f", "srt", THANKS],
    "decode-tokens": [STREAMGEN, "decode-tokens", "-m", CHAT, "5"],
    "encode-tokens": [STREAMGEN, "encode-tokens", "-m", CHAT, "--chat", "Hi"],
    "models list": [STREAMGEN, "models", "list"],
    "models pull": [STREAMGEN, "models", "pull", "tiny"],
    "history": [STREAMGEN, "history"],
    "page": [STREAMGEN, "transcribe", "-m", "tiny", "-f", "html", THANKS],
    "Word file": ["sh", "-c", f"{STREAMGEN} transcribe -m tiny -f docx {THANKS} > /dev/null"],
    "info": [STREAMGEN, "info", "--check"],
    "library": [sys.executable, "-c", LIBRARY_USER],
}


class Watch:
    """Runs a command without a network, and lists its tries to reach one and the files it made."""

    def __init__(self, folder, runtime):
        self._log = folder / "calls.log"
        self._temporary = folder / "tmp"
        self._temporary.mkdir()
        self._ours = [models.cache_dir(), runtime, self._temporary, "/dev", "/proc"]
        self._ours.append((models.cache_dir() / "models").resolve())
        self.isolated = [program("unshare"), "--map-root-user", "--net"]
        self.traced = [program("strace"), "-f", "--seccomp-bpf", "-o", str(self._log)]
        self.traced += ["-e", f"trace={SENDING},{WRITING}"]
        self.env = {
            "HOME": str(folder / "home"),
            "TMPDIR": str(self._temporary),
            "ORT_DISABLE_TELEMETRY": "",  # which this process has set by importing the backends
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        if subprocess.run([*self.isolated, "true"]).returncode and not os.environ.get("CI"):
            pytest.skip("this user may not make a network namespace")

    def run(self, *command):
        # ONNX Runtime keeps quiet where it sees the variables of a build machine.
        kept = ("PATH", "STREAMGEN_CACHE_DIR", "STREAMGEN_KEEP", "XDG_RUNTIME_DIR")
        env = {name: os.environ[name] for name in kept} | self.env
        subprocess.run(
            [*self.isolated, *command], env=env, stdin=subprocess.DEVNULL, check=True, timeout=300
        )

    def offences(self):
        calls = self._log.read_text().splitlines()
        assert len(calls) > 100
        left_behind = [str(path) for path in self._temporary.iterdir()]
        return [call for call in calls if "AF_INET" in call or self._strays(call)] + left_behind

    def _strays(self, call):
        if not re.search(r"O_CREAT|O_WRONLY|O_RDWR|^\d+ +(creat|mkdir|rename|link|symlink)", call):
            return False
        paths = re.findall(r'"([^"]*)"', call)
        return bool(paths) and not paths[-1].startswith(tuple(map(str, self._ours)))


@pytest.fixture
def watch(gguf, whisper_folder, resident, monkeypatch, tmp_path):
    models.speaker_model()
    monkeypatch.setenv("STREAMGEN_KEEP", "0")
    return Watch(tmp_path, resident.parent)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_reaches_no_network_and_writes_only_in_our_folders(watch, name):
    watch.run(*watch.traced, *COMMANDS[name])
    assert watch.offences() == []


def test_the_server_reaches_no_network_and_writes_only_in_our_folders(watch):
    serve = [STREAMGEN, "serve", "-m", CHAT, "--whisper-model", "tiny"]
    watch.run(sys.executable, "-c", SERVER_CLIENT, *watch.traced, *serve)
    assert watch.offences() == []


def test_chat_reaches_no_network_and_writes_only_in_our_folders(watch):
    runner = shlex.join(watch.isolated + watch.traced)
    Chat(f"-m {CHAT} -n 1", watch.env, runner=runner).enter("Hi").leave()
    assert watch.offences() == []


@pytest.mark.parametrize(("variable", "is_kept"), [("1", False), ("", True)])
def test_without_history_no_word_is_stored(toy, cache, tmp_path, both_ways, variable, is_kept):
    env = {"STREAMGEN_NO_HISTORY": variable}
    Chat(f"-m {toy} -n 3", env).enter("A short secret", "Another").leave()
    Terminal(f"streamgen generate -m {toy} -n 3 {'long' * 99}", env=env).finish()
    run("generate", "-m", toy, "-n", 3, "--conversation", tmp_path / "own.jsonl", "Hi", env=env)
    run("generate", "-m", toy, "--each-line", "--choice", "a", "x" * 400, stdin="1\n2\n", env=env)
    if os.environ["STREAMGEN_KEEP"] != "0":
        assert stop_all(lambda each: True)  # it stores what it holds when it leaves
    folders = {path.relative_to(cache).parts[0] for path in cache.rglob("*") if path.is_file()}
    assert folders - {"logs"} == ({"prompts", "conversations"} if is_kept else set())


def test_what_is_cleared_is_not_continued(toy, cache):
    def continued():
        return run("generate", "--continue", "-n", 0, "--show-prompt", "Next").out

    Chat(f"-m {toy} -n 3 --system Rule").enter("Secret", "/clear").leave()
    assert continued() == "<s>[system] Rule\n[user] Next\n[assistant] \n"
    Chat(f"-m {toy} -n 3").enter("Yesterday").leave()
    Chat(f"-m {toy} -n 3").enter("/clear").leave()  # which clears another conversation
    assert "Yesterday" in continued()
    Chat("--continue", {"STREAMGEN_NO_HISTORY": "1"}).enter("/clear").leave()
    assert "no conversation" in refusal("generate", "--continue", "Next")
