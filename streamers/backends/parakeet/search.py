from .model import GreedySearch as Search  # noqa: F401
