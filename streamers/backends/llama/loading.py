"""A GGUF file onto the device that can hold it."""

import logging
from pathlib import Path

from ...background import in_background
from ...errors import StreamersError
from ..hardware import check_fits
from ..libllama.ggml import Gpu
from ..libllama.native import LlamaModel
from ..models.gguf_files import size_on_disk

log = logging.getLogger(__name__)


class Placed:
    """A loaded model. With `may_move`, what a GPU can't hold goes to the CPU."""

    def __init__(self, path: Path, gpus: list[Gpu], layers: int, may_move: bool) -> None:
        self._path, self._gpus, self._may_move = path, gpus if layers else [], may_move
        if not self._gpus:
            check_fits(path, size_on_disk(path))
        loading = in_background(lambda: LlamaModel(path, self._gpus, layers))
        from ..models import chat_template  # noqa: F401  Jinja loads while the weights do

        try:
            self.model = loading.result()
        except StreamersError as error:
            if (moved := self.fall_back(str(error).split("\n")[0])) is None:
                raise
            self.model = moved
        if not self.model.generates:
            raise StreamersError(f"{path} is not a model that generates text. Use a chat model.")

    @property
    def names(self) -> list[str]:
        return [gpu.name for gpu in self._gpus]

    def fall_back(self, reason: str) -> LlamaModel | None:
        if not (self._gpus and self._may_move):
            return None
        check_fits(self._path, size_on_disk(self._path))
        self.model, self._gpus = LlamaModel(self._path), []
        log.warning("using the CPU, because on the GPU: %s", reason)
        return self.model
