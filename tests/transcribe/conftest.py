"""Runs `transcribe` in this process, for tests in which a process of its own plays no part."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from streamgen import app, signals
from streamgen.transcribe import command


@pytest.fixture
def here(request, capfd, monkeypatch, tmp_path):
    """Like `run`, in `tmp_path`. All the tests of a module share one copy of the model."""

    def open_backend(*_):
        return nullcontext(request.getfixturevalue("transcriber"))

    monkeypatch.setattr(command, "open_backend", open_backend)
    monkeypatch.setattr(signals.interrupt, "requested", False)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capfd.readouterr()
        code = app._run([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        assert code == status, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def refused(here):
    """Like `refusal`."""

    def refusal(*arguments, status=1):
        message = here(*arguments, status=status).err
        assert message.startswith("streamgen: error: ")
        assert len(message.splitlines()) <= 2, message
        assert "traceback" not in message.lower()
        return message

    return refusal
