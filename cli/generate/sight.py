"""Chooses the model for a question that has pictures."""

from dataclasses import dataclass

from streamers import StreamersError
from streamers.backends import models

from ..hosting.options import ChatModelOptions, RuntimeOptions, name_and_server
from ..terminal.console import Console

TOO_LONG_WITH_PICTURES = ".\nGive fewer pictures or pages at a time, or less text with them."


@dataclass(frozen=True)
class Sight:
    """Knows whether the model called `name` can see, and which one takes its place if not."""

    name: str
    is_named: bool
    """Whether the user asked for it in this run, so that no other may take its place."""
    model: ChatModelOptions
    runtime: RuntimeOptions
    console: Console

    def model_for_pictures(self) -> str:
        """It may be fetched first. If it can't see, the backend will say so."""
        from streamers.backends.models.projectors import VISION_MODELS

        if self.is_named or self._is_at_a_server():
            return self.name
        if self.runtime.is_remote:  # the workers fetch their own
            return VISION_MODELS[0] if self.name == models.DEFAULT_CHAT_MODEL else self.name
        if self._has_projector():
            return self.name
        return models.default_vision_model(self.runtime.offline, self.console)

    def will_see(self, is_worth_a_change: bool) -> bool:
        """Whether pictures that a question can do without would be seen. If unsure, no."""
        if self._is_at_a_server() or self.runtime.is_remote:
            return False
        try:
            if self._has_projector():
                return True
            if self.is_named or not is_worth_a_change:
                return False
            return models.default_vision_model(self.runtime.offline, self.console) != self.name
        except StreamersError:  # no model that sees can be had, as when offline
            return False

    def _is_at_a_server(self) -> bool:
        return bool(self.model.remote or name_and_server(self.name)[1])

    def _has_projector(self) -> bool:
        from streamers.backends.models.projectors import projector_beside

        if self.name == models.DEFAULT_CHAT_MODEL:  # it has none, so it is not fetched to find out
            return False
        path = models.chat_model(self.name, self.runtime.offline, self.console)
        return projector_beside(path) is not None
