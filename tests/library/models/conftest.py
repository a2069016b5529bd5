import os

import huggingface_hub
import pytest
from huggingface_hub import constants

from streamers.backends.models import downloads


@pytest.fixture
def hub(hub, monkeypatch):
    """The hub on loopback, for this process as well as its children."""
    address = os.environ["HF_ENDPOINT"]
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(downloads, "_RETRY_PAUSE_SECONDS", 0)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1,localhost")
    huggingface_hub.close_session()  # a session keeps the proxy settings that it was made with
    yield hub
    huggingface_hub.close_session()
