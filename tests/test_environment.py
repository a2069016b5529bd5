"""The tests give the same results whatever their developer has stored or set."""

import json
import os
import subprocess
import sys

from support.running import ROOT

PROGRAM = """
import json, os
from support.environment import isolate
isolate()
from streamers.backends.models.hub_cache import snapshot
assert snapshot("openai/whisper-base", "") is None
print(json.dumps(dict(os.environ)))
"""


def test_only_what_downloads_need_reaches_the_tests(tmp_path):
    cache = tmp_path / ".cache/huggingface/hub"
    (cache / "models--openai--whisper-base/snapshots/main").mkdir(parents=True)
    names = "HOME HF_HOME HF_TOKEN HF_TOKEN_PATH HF_HUB_OFFLINE XDG_CACHE_HOME XDG_CONFIG_HOME"
    names += " XDG_RUNTIME_DIR DASK_CONFIG GIT_CONFIG_GLOBAL STREAMGEN_CACHE_DIR STREAMGEN_CONFIG"
    own = dict.fromkeys(names.split(), str(tmp_path)) | {"HF_HUB_CACHE": str(cache)}
    needed = {"HF_HUB_DOWNLOAD_TIMEOUT": "7", "HTTPS_PROXY": "proxy", "SSL_CERT_FILE": "ours.pem"}
    output = subprocess.check_output(
        [sys.executable, "-c", PROGRAM], cwd=ROOT / "tests", env=own | needed
    )
    found = json.loads(output)
    assert [name for name, value in found.items() if str(tmp_path) in value] == []
    assert needed.items() <= found.items()
    assert not os.path.lexists(found["HOME"])
