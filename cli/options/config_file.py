"""Reads the TOML file of the user's defaults and presets, and turns its keys into options."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from streamers import StreamersError
from streamers.errors import UsageError
from streamers.text_files import read_file

from ..errors import explain

COMMANDS_WITH_PRESETS = ("generate", "chat", "transcribe")
COMMANDS_WITH_TABLES = (*COMMANDS_WITH_PRESETS, "decode-tokens", "encode-tokens", "serve")
_MAX_CHARACTERS = 1_000_000

PROMPT = "prompt"
"""The one argument that has a key."""
_PATH_METAVARS = {"FILE", "PATH", "DIR"}


class ConfigTable(NamedTuple):
    """The defaults of one command, or one preset, as they are written."""

    path: Path
    heading: str
    values: dict[str, Any]

    @property
    def is_preset(self) -> bool:
        return self.heading.startswith("presets.")

    def __str__(self) -> str:
        return f"[{self.heading}] of {self.path}"


class ConfigFile(NamedTuple):
    """The file's tables. A file that does not exist has none."""

    path: Path
    defaults: dict[str, ConfigTable]
    """By command."""
    presets: dict[str, ConfigTable]

    def preset(self, name: str) -> ConfigTable:
        if name in self.presets:
            return self.presets[name]
        if not self.presets:
            raise UsageError(f"there is no preset {name!r}. Add [presets.{name}] to {self.path}.")
        raise UsageError(
            f"there is no preset {name!r} in {self.path}. "
            f"The nearest is {nearest(name, self.presets)}."
        )


def config_path() -> Path:
    folder = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    return Path(_with_home(os.environ.get("STREAMGEN_CONFIG") or f"{folder}/streamgen/config.toml"))


def read_config() -> ConfigFile:
    """Read the file, and check its headings. Its keys are checked by the command that uses them."""
    path = config_path()
    config = ConfigFile(path, defaults={}, presets={})
    if not os.path.exists(path):  # noqa: PTH110  Path's version raises in a folder that is closed to us
        return config
    for name, values in _parse(path).items():
        if not isinstance(values, dict):
            raise UsageError(
                f"{name} in {path} is not under a heading. Put a line such as [generate] above it."
            )
        if name == "presets":
            config.presets.update(_presets(path, values))
        elif name in COMMANDS_WITH_TABLES:
            config.defaults[name] = ConfigTable(path, name, values)
        else:
            meant = nearest(name, (*COMMANDS_WITH_TABLES, "presets"))
            heading = "presets.NAME" if meant == "presets" else meant
            raise UsageError(f"{path} can't have a table [{name}]. The nearest is [{heading}].")
    return config


def nearest(mistyped: str, names: Collection[str]) -> str:
    from difflib import get_close_matches

    return get_close_matches(mistyped.lower().replace("_", "-"), names, n=1, cutoff=0)[0]


def _with_home(path: str) -> str:
    """Expand a leading ~, as a shell would have. Path's own method raises for an unknown user."""
    return os.path.expanduser(path)  # noqa: PTH111


def _presets(path: Path, tables: dict[str, Any]) -> dict[str, ConfigTable]:
    presets = {}
    for name, values in tables.items():
        if not isinstance(values, dict):
            raise UsageError(
                f"{name} in {path} is not in a preset. Give each a heading such as [presets.brief]."
            )
        presets[name] = ConfigTable(path, f"presets.{name}", values)
    return presets


def _parse(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        text = read_file(path)
    except (StreamersError, OSError) as error:
        raise UsageError(f"can't read the settings: {explain(error)}") from None
    if len(text) > _MAX_CHARACTERS:
        raise UsageError(f"{path} is over the limit of {_MAX_CHARACTERS:,} characters.")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.{_advice(error, text)}") from None


def _advice(error: Exception, text: str) -> str:
    """A second line for the mistakes that people make most, judged by the line that is at fault."""
    place = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1 if place else -1]
    if "\\" in line:
        return "\nPut a text that has backslashes in single quotes, as in 'C:\\models'."
    if "Invalid value" in str(error):
        return '\nText goes in straight quotes, as in model = "small". A switch is true or false.'
    return ""


class Key(NamedTuple):
    """One long name of an option, without its dashes."""

    name: str
    parameter: Any
    """Typer's, whose class it does not export."""
    negates: bool = False
    """As `no-panel` does, beside `panel`."""

    @property
    def field(self) -> str:
        """The name of the option's field in its group."""
        return str(self.parameter.name)

    @property
    def is_switch(self) -> bool:
        return getattr(self.parameter, "is_flag", False)

    def value_of(self, written: Any) -> Any:
        """The field's value for a TOML value, which must pass the checks that a flag's does."""
        if self.is_switch:
            if not isinstance(written, bool):
                raise UsageError(f"{self.name} takes true or false, not {written!r:.60}.")
            return not written if self.negates else written
        if not self.parameter.multiple:
            return self._one_value(written)
        listed = written if isinstance(written, list) else [written]
        return [self._one_value(each) for each in listed] or None

    def takes(self, written: Any) -> bool:
        try:
            self.value_of(written)
        except UsageError:
            return False
        return True

    def _one_value(self, written: Any) -> Any:
        kind = self.parameter.type
        wanted = self.parameter.metavar or "|".join(kind.choices)
        if isinstance(written, bool):
            raise UsageError(f"{self.name} takes {wanted}, not {str(written).lower()}.")
        if isinstance(written, list | dict):
            raise UsageError(f"{self.name} takes one value, written as it is after the flag.")
        text = str(written)
        if _PATH_METAVARS.intersection(wanted.split("|")):
            text = _with_home(text)
        if kind.name == "path":
            return Path(text)
        try:
            return kind.convert(text, self.parameter, None)
        except Exception as error:  # Typer does not export this class either
            raise UsageError(f"{self.name} has a wrong value: {error}") from None


def keys_of(command: Any) -> dict[str, Key]:
    """The keys of one of Typer's commands, by name."""
    keys = []
    for parameter in command.params:
        if parameter.name == PROMPT:
            keys.append(Key(PROMPT, parameter))
        for flag in [*parameter.opts, *parameter.secondary_opts]:
            if flag.startswith("--"):
                keys.append(Key(flag[2:], parameter, negates=flag in parameter.secondary_opts))
    return {key.name: key for key in keys}


def no_such_key(mistyped: str, names: Collection[str], place: str) -> UsageError:
    return UsageError(
        f"{mistyped} is no option {place}. The nearest is {nearest(mistyped, names)}."
    )
