"""How slow work on a model is reported."""


class ModelProgress:
    """Override what you want to show."""

    def on_download(self, name: str, size: int) -> None:
        """A model's weights, of `size` bytes, are about to be fetched."""

    def on_step(self, label: str, done: int = 0, total: int | None = None) -> None:
        """Work goes on. `done` and `total` are bytes. May come from another thread."""
