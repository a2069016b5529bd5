"""TOKENIZER bin|text FILE, or TOKENIZER ids ID...: `Tokenizer.decode`, a million ids at a time."""

import sys
from pathlib import Path

from tokenizers import Tokenizer

tokenizer, kind, rest = Tokenizer.from_file(sys.argv[1]), sys.argv[2], sys.argv[3:]
if kind == "bin":
    import numpy as np

    ids = np.memmap(rest[0], np.uint16, "r")
else:
    ids = list(map(int, Path(rest[0]).read_text().split() if kind == "text" else rest))
for start in range(0, len(ids), 1_000_000):
    block = ids[start : start + 1_000_000]
    text = tokenizer.decode(block.tolist() if kind == "bin" else block, skip_special_tokens=False)
    sys.stdout.buffer.write(text.encode())
