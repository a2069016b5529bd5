import logging
from types import SimpleNamespace

import pytest

from streamgen import app


@pytest.fixture
def command(capfd):
    """Runs the command in this process, for tests that need many runs and no stdin or signal."""
    logger = logging.getLogger("streamers")
    handlers, level = list(logger.handlers), logger.level

    def run(*arguments, status=0):
        capfd.readouterr()
        code = app._run([*map(str, arguments), "--no-stdin"])
        out, err = capfd.readouterr()
        logger.handlers[:], logger.level = handlers, level
        assert code == status, err
        if status:
            assert err.startswith("streamgen: error: ") and len(err.splitlines()) <= 2, err
            assert "traceback" not in err.lower()
        return SimpleNamespace(out=out, err=err)

    return run
