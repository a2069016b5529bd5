"""Whether a model's file holds all that its own index says."""

from pathlib import Path

from ...errors import StreamersError
from .whisper_weights import tensor_shapes


def is_cut_off(model: Path) -> bool:
    """Of a GGUF file or a CTranslate2 folder."""
    try:
        if model.is_dir():
            tensor_shapes(model / "model.bin")
        else:
            from ..libllama.native import LlamaModel

            LlamaModel(model)
    except ValueError:
        return True
    except StreamersError as error:  # other failures, such as a new architecture, are no damage
        return any(
            words in str(error)
            for words in ("incomplete", "failed to read", "failed to load model from")
        )
    return False
