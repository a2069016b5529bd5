"""Shuts the developer's own caches, tokens and settings out of the tests and their commands."""

import atexit
import os
import shutil
import tempfile

_PREFIXES = (
    *("STREAMGEN_", "XDG_", "HF_", "HUGGINGFACE_", "HUGGING_FACE_", "TRANSFORMERS_"),
    *("DASK_", "GIT_CONFIG", "OPENAI_", "ANTHROPIC_", "ZDOTDIR", "NO_COLOR", "FORCE_COLOR"),
)
_NEEDED_FOR_DOWNLOADS = (
    "HF_ENDPOINT",
    "HF_HUB_DISABLE_XET",
    "HF_HUB_DOWNLOAD_TIMEOUT",
    "HF_HUB_ETAG_TIMEOUT",
)


def isolate():
    """Call it before the imports, since libraries find their folders as they load.

    Proxies and certificates stay as they are.
    """
    for name in list(os.environ):
        if name.startswith(_PREFIXES) and name not in _NEEDED_FOR_DOWNLOADS:
            del os.environ[name]
    folder = tempfile.mkdtemp(prefix="home-", dir="/tmp")  # a socket's path must be short
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ |= {
        "HOME": folder,
        "XDG_RUNTIME_DIR": folder,
        "DASK_ROOT_CONFIG": f"{folder}/dask",
        "GIT_CONFIG_NOSYSTEM": "1",
        "OLLAMA_MODELS": f"{folder}/ollama",  # or a service's models would be found
        "STREAMGEN_CONFIG": os.devnull,
        "STREAMGEN_DATA_DIR": f"{folder}/data",
        "STREAMGEN_KEEP": "0",  # a test that wants a resident process asks for `resident`
        "OPENBLAS_NUM_THREADS": "1",
        "GOMP_SPINCOUNT": "2000",  # as the command sets it, since tests run side by side
    }
