"""A question about a picture, against llama-mtmd-cli on the same files.

python benchmarks/pictures.py PICTURE [--model NAME] [--rounds N]
"""

import argparse
import os
import tempfile

from measure import STREAMGEN, alternate, llama_command, once, report

from streamers.backends.hardware import usable_cores
from streamers.backends.models import chat_model
from streamers.backends.models.projectors import projector_beside

FIRST, SECOND = "Describe this picture.", "What colours are in it?"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    model = chat_model(options.model)
    shared = ["-m", model, "-t", usable_cores(), "--temp", 0, "-n", 24]
    ours = [STREAMGEN, "generate", *shared, "--file", options.picture]
    theirs = [llama_command("llama-mtmd-cli"), *shared, "--jinja", "--image", options.picture]
    theirs += ["--mmproj", projector_beside(model)]

    with tempfile.TemporaryDirectory() as cache:
        os.environ["STREAMGEN_CACHE_DIR"] = cache
        commands = [*ours, "--no-cache", FIRST], [*theirs, "-p", FIRST]
        cold, peer = alternate(options.rounds, *commands, quiet=True)
        report("first question, first text", cold.first, peer.first)
        print(f"  ours: {cold.out.strip()!r}\n  peer: {peer.out.strip()!r}")

        # The peer encodes the picture for each command, so its second question takes as long.
        resident = [*ours, "--keep", "30s"]
        try:
            once([*resident, FIRST])
            report("second question, resident", once([*resident, SECOND]).first, peer.first)
        finally:
            once([STREAMGEN, "models", "stop"], quiet=True)
        report("second question, from the disk cache", once([*ours, SECOND]).first, peer.first)


main()
