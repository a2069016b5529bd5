"""Lets a package offer names whose modules are imported only when they are used."""

import importlib
from collections.abc import Callable
from typing import Any


def names_from(package: str, modules: dict[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for the package. `modules` gives each module's names, between spaces."""

    def find(name: str) -> Any:
        for module, names in modules.items():
            if name in names.split():
                return getattr(importlib.import_module(module, package), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
