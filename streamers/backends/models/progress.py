from .store import ModelProgress as ModelProgress
