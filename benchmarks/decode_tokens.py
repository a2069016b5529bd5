"""decode-tokens against a plain script: python benchmarks/decode_tokens.py [MODEL]"""

import subprocess
import sys
import tempfile
from pathlib import Path

from measure import CHAT, STREAMGEN, alternate, peer, report

from streamers.backends.models.locate import tokenizer_file


def write_inputs(tokenizer, folder):
    import numpy as np
    from texts import mixed
    from tokenizers import Tokenizer

    ids = np.resize(np.array(Tokenizer.from_file(tokenizer).encode(mixed()).ids, np.uint16), 10**8)
    ids.tofile(Path(folder, "ids.bin"))
    ids[: 10**7].tofile(Path(folder, "ids.txt"), " ")


def main(model=CHAT):
    tokenizer = tokenizer_file(model)
    ours = [STREAMGEN, "decode-tokens", "-m", tokenizer]
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, because a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, __file__, tokenizer, folder], check=True)
        binary, text, ten = Path(folder, "ids.bin"), Path(folder, "ids.txt"), range(1000, 1010)
        for what, rounds, arguments, theirs in (
            ("100 million uint16 ids", 2, ["-i", binary, "--dtype", "uint16"], ["bin", binary]),
            ("10 million ids as text", 5, ["-i", text], ["text", text]),
            ("ten ids", 21, ten, ["ids", *ten]),
        ):
            a, b = alternate(
                rounds, [*ours, *arguments], peer("decode", tokenizer, *theirs), keep=False
            )
            report(f"{what} ({a.megabytes:.0f} MB)", a.seconds * 1000, b.seconds * 1000, "ms")


if __name__ == "__main__":
    (write_inputs if len(sys.argv) == 3 else main)(*sys.argv[1:])
