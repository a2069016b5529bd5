"""`generate` in this process, on a model that only pretends."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from streamers.backends import models
from streamers.events import End, Error, Start, Text
from streamers.protocols import ChatInfo
from streamgen import app
from streamgen.signals import interrupt


class Pretender:
    """Answers with the prompt in capitals, or with what it always `says`, or from `answers`.

    It fails at the prompts in `fails`, gets Ctrl-C at `stops_at`, and breaks at `breaks_at`.
    """

    info = ChatInfo("pretender", 1000, 1000)

    def __init__(self, answers=None, fails=(), stops_at=None, breaks_at=None, ends="stop", says=""):
        self._says = says
        self.asked, self.requests = [], []
        self._answers, self._fails, self._ends = answers or {}, fails, ends
        self._stops_at, self._breaks_at = stops_at, breaks_at

    def events(self, request, interrupt):
        prompt, index = request.messages[-1].content, request.index
        self.asked.append(prompt)
        self.requests.append(request)
        if prompt == self._breaks_at:
            raise OSError("the model is gone")
        if prompt == self._stops_at:
            interrupt.request()
            return [End.empty("interrupted", answer="", index=index)]
        if prompt in self._fails:
            return [Error("it is too long", index=index), End.empty("error", index=index)]
        answer = self._answers.get(prompt, self._says or prompt.upper())
        end = replace(End.empty(self._ends, answer=answer, index=index), generated_tokens=2)
        if request.choices:
            answer = request.choices[0]
            end = replace(end, answer=answer, choices={answer: 0.625})
        return [Start("pretender", index=index), Text(answer, index=index), end]


@pytest.fixture
def generate(tmp_path, monkeypatch, capfdbinary):
    """Runs the command in an empty folder, with `given` as its input. Keywords script the model."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(models, "chat_model", lambda name, *_, **__: Path(name))

    def run(*arguments, given=None, status=0, model="model", **script):
        if given is not None:
            Path("in").write_bytes(given.encode() if isinstance(given, str) else given)
        pretender = Pretender(**script)
        monkeypatch.setattr("streamgen.records.run.open_backend", lambda *_: nullcontext(pretender))
        usual = ["generate", "-i", "in", "--parallel", "1"]
        if model:
            usual += ["-m", model]
        try:
            code = app._run([*usual, *map(str, arguments)])
        finally:
            interrupt.requested = False
        data, err = capfdbinary.readouterr()
        assert code == status, err
        out = data.decode(errors="surrogateescape")
        asked = {"asked": pretender.asked, "requests": pretender.requests}
        return SimpleNamespace(data=data, out=out, err=err.decode(), **asked)

    return run
