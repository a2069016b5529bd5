"""Gives each option its value: from a flag, else a preset, else a variable, else the file."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple

from streamers.errors import UsageError

from .config_file import (
    COMMANDS_WITH_PRESETS,
    COMMANDS_WITH_TABLES,
    PROMPT,
    ConfigTable,
    Key,
    keys_of,
    no_such_key,
    read_config,
)

_PRESET = "preset"


class ValueSource(IntEnum):
    """Where a value comes from. The greater wins."""

    BUILT_IN = 0
    FALLBACK_TABLE = 1
    TABLE = 2
    VARIABLE = 3
    PRESET = 4
    FLAG = 5


_TYPERS_SOURCES = {"COMMANDLINE": ValueSource.FLAG, "ENVIRONMENT": ValueSource.VARIABLE}


class _Chosen(NamedTuple):
    value: Any
    source: ValueSource
    table: ConfigTable | None = None


class OptionValues:
    """The values of one run's options, by the names of their fields."""

    def __init__(self, context: Any, parsed: dict[str, Any]) -> None:
        self._keys = keys_of(context.command)
        self._load_command = context.obj  # it imports the command, so call it only at need
        self._chosen: dict[str, _Chosen] = {}
        for name, value in parsed.items():
            source = _TYPERS_SOURCES.get(
                context.get_parameter_source(name).name, ValueSource.BUILT_IN
            )
            self._chosen[name] = _Chosen(value, source)

    def __getitem__(self, name: str) -> Any:
        return self._chosen[name].value

    def sources(self) -> dict[str, ValueSource]:
        return {name: chosen.source for name, chosen in self._chosen.items()}

    def add_config(self, command: str, fallback: str | None) -> None:
        """Take in what the file says for `command`, and then the preset if one is named."""
        if command not in COMMANDS_WITH_TABLES:
            return
        config = read_config()
        if table := config.defaults.get(command):
            check_keys(table, self._keys)
            self._add(table, ValueSource.TABLE)
        if fallback and (table := config.defaults.get(fallback)):
            self._check_shared_keys(table, [fallback])
            self._add(table, ValueSource.FALLBACK_TABLE)
        if command in COMMANDS_WITH_PRESETS and self[_PRESET]:
            preset = config.preset(self[_PRESET])
            self._check_shared_keys(preset, COMMANDS_WITH_PRESETS)
            self._add(preset, ValueSource.PRESET)

    def drop_weakest(self, flags: Iterable[str]) -> bool:
        """Settle a conflict by giving up one of these options. False if the user has to."""
        weakest, *others = sorted(flags, key=self._strength)
        strength = self._strength(weakest)
        if strength == ValueSource.FLAG or (others and self._strength(others[0]) == strength):
            return False
        key = self._keys[weakest.removeprefix("--")]
        self._chosen[key.field] = _Chosen(key.parameter.default, ValueSource.BUILT_IN)
        return True

    def table_behind(self, flags: Iterable[str]) -> ConfigTable | None:
        """The table that set one of these options, if one did."""
        for flag in flags:
            key = self._keys.get(flag.removeprefix("--"))
            if key and (table := self._chosen[key.field].table):
                return table
        return None

    def _strength(self, flag: str) -> ValueSource:
        key = self._keys.get(flag.removeprefix("--"))
        if key is None or self._chosen[key.field].source == ValueSource.BUILT_IN:
            return (
                ValueSource.FLAG
            )  # an argument or another option implies it, so it can't be dropped
        return self._chosen[key.field].source

    def _check_shared_keys(self, table: ConfigTable, commands: Iterable[str]) -> None:
        """A table that other commands read too may have their options, which are passed over."""
        keys = dict(self._keys)
        if not table.values.keys() <= keys.keys():
            for command in commands:
                keys = keys_of(self._load_command(command)) | keys
        check_keys(table, keys)

    def _add(self, table: ConfigTable, source: ValueSource) -> None:
        for name in table.values:
            if name not in self._keys:
                continue
            key = self._keys[name]
            present = self._chosen[key.field]
            if source > present.source:
                self._chosen[key.field] = _Chosen(value_in(table, key), source, table)
            elif name == PROMPT and source == ValueSource.PRESET:
                # What was typed is what the saved prompt is about, just as piped text would be.
                both = filter(None, [present.value, value_in(table, key)])
                self._chosen[key.field] = _Chosen("\n\n".join(both), ValueSource.FLAG)


def check_keys(table: ConfigTable, keys: dict[str, Key]) -> None:
    """Raise for a key that is mistyped, or that does not belong in this kind of table."""
    names_by_field: dict[str, str] = {}
    for name in table.values:
        if name not in keys:
            raise no_such_key(name, keys, f"in {table}")
        if name == _PRESET and table.is_preset:
            raise UsageError(f"{table} names another preset. Copy that one's options instead.")
        if name in ("continue", "no-continue") and not table.is_preset:
            raise UsageError(f"{name} can't be a default, as in {table}. Put it in a preset.")
        first_name = names_by_field.setdefault(keys[name].field, name)
        if first_name != name:
            raise UsageError(f"{first_name} and {name} are one option. Drop one from {table}.")


def value_in(table: ConfigTable, key: Key) -> Any:
    try:
        return key.value_of(table.values[key.name])
    except UsageError as error:
        raise located(error, table) from None


def located(error: UsageError, table: ConfigTable) -> UsageError:
    """The error, with the place in the file that caused it."""
    separator = " " if "\n" in str(error) else "\n"
    return UsageError(f"{error}{separator}It is set in {table}.")
