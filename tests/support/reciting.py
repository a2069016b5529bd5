"""The command with a scripted chat model, for tests in which the model is not the point.

It recites the pieces in the JSON list `$RECITE`, or else counts from 5 without end. If `$PAUSE`
names a file, it stops after ten pieces until that file exists.
"""

import itertools
import json
import os
import time
from pathlib import Path

from streamers.events import End, Progress, Start, Text
from streamers.protocols import ChatInfo
from streamgen.app import main
from streamgen.hosting import opening


class Reciter:
    info = ChatInfo("reciter", 10**6, 10**6)

    def events(self, request, interrupt):
        pieces = json.loads(os.environ.get("RECITE", "[]"))
        pieces = pieces or (f" {number}," for number in itertools.count(5))
        yield Start(self.info.name, device="cpu", input_tokens=11, cached_input_tokens=0)
        for count, piece in enumerate(itertools.islice(pieces, request.max_tokens), 1):
            yield Text(piece)
            yield (progress := Progress(11, 11, input_tokens=11, generated_tokens=count))
            gate = os.environ.get("PAUSE") if count == 10 else None
            while gate and not (Path(gate).exists() or interrupt.requested):
                time.sleep(0.01)
            if interrupt.requested:
                break
        yield End.after(progress, "interrupted" if interrupt.requested else "stop")

    def close(self, wait=True):
        pass


opening.load = lambda spec, progress: Reciter()
main()
