"""Loading a tokenizer without its model."""

from pathlib import Path
from typing import Any

from ...errors import StreamersError


def load_tokenizer(path: Path) -> Any:
    """A tokenizer.json, or the vocabulary of a GGUF file."""
    with path.open("rb") as file:
        is_gguf = file.read(4) == b"GGUF"
    if is_gguf or path.suffix == ".gguf":
        from ..llama.native import Model
        from ..llama.tokenizer import GgufTokenizer

        return GgufTokenizer(Model(path, vocabulary_only=True))
    import json

    from tokenizers import Tokenizer

    try:
        data = path.read_bytes()
        return Tokenizer.from_str(data.decode(json.detect_encoding(data)))
    except Exception as error:  # tokenizers raises nothing narrower
        raise StreamersError(
            f"{path} is neither a GGUF file nor a sound tokenizer.json: {error}.\n"
            "Name the model's folder or repo, or fetch the file again."
        ) from error
