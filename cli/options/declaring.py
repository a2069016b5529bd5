"""Declares options as the fields of dataclasses, and makes Typer commands of those groups.

A command is a function whose parameters are groups. Typer wants one parameter for each option, so
`add_command` lays the groups' fields out flat, and puts them together again for the call.
"""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, TypeVar, dataclass_transform

import typer
from typer.core import TyperCommand

from streamers.errors import UsageError

from .config_file import COMMANDS_WITH_PRESETS
from .precedence import OptionValues, ValueSource, located

Group = TypeVar("Group")
Sections = dict[str, str]
"""For each heading, the long names of its options in order, with spaces between them."""

_NAME_COLUMNS = 24
_KEYWORD = inspect.Parameter.KEYWORD_ONLY


@dataclass_transform(frozen_default=True)
def option_group(group: type[Group]) -> type[Group]:
    """A frozen dataclass, less the methods that no group needs. Making those slows every start."""
    return dataclass(frozen=True, eq=False, repr=False)(group)


def option(*names: str, help: str, default: Any = None, **more: Any) -> Any:
    """A field that is an option. The field's name also names its environment variable."""
    declare = partial(typer.Option, default, *names, help=help, **more)
    return field(default=default, metadata={"declare": declare})


def switch(*names: str, help: str, default: bool | None = False, **more: Any) -> Any:
    """A field that is an option without a value.

    Each has an opposite, to overrule a setting. Help lists it only if it is declared, as in
    `--panel/--no-panel`.
    """
    flags = list(names)
    unlisted = None
    if not any("/" in name for name in names):
        long_name = max(names, key=len)
        unlisted = _opposite(long_name)
        flags[names.index(long_name)] = f"{long_name}/{unlisted}"
    declare = partial(typer.Option, default, *flags, help=help, **more)
    return field(default=default, metadata={"declare": declare, "unlisted": unlisted})


def _opposite(flag: str) -> str:
    if flag.startswith("--no-"):
        return "--" + flag.removeprefix("--no-")
    return "--no-" + flag.removeprefix("--")


def argument(metavar: str, help: str, required: bool = False) -> Any:
    """A field that is a positional argument."""
    declare = partial(typer.Argument, ... if required else None, metavar=metavar, help=help)
    return field(default=None, metadata={"declare": declare})


def typed_names() -> Any:
    """A field that gets the names of the options which were typed, and so are not defaults."""
    return field(default=frozenset())


def option_sources() -> Any:
    """A field that gets the `ValueSource` of each option, by the name of the option's field."""
    return field(default_factory=dict, metadata={"sources": True})


class OptionConflict(UsageError):
    """Options that can't be used together, or one that lacks another which it goes with.

    If one of its `options` is only a default, the command starts again without it. So raise this
    before any input is read or any output is written.
    """


def refuse_together(name: str, given: object, **others: object) -> None:
    """Raise if the option `name` is given with any of the options that the keywords name."""
    for other, value in others.items():
        if given and value:
            flag = f"--{other.replace('_', '-')}"
            raise OptionConflict(f"{name} can't be used with {flag}. Drop one.", name, flag)


@option_group
class _PresetOption:
    """The option that `add_command` gives to each command that has presets."""

    preset: str | None = option(
        "--preset", metavar="PRESET", help="Use the options saved under this name in your settings."
    )


def add_command(
    app: typer.Typer,
    name: str,
    function: Callable[..., None],
    sections: Sections | None = None,
    defaults_from: str | None = None,
    **settings: Any,
) -> None:
    """Add a command. It falls back on the variables and the settings of `defaults_from`."""
    groups = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]

    def run(context: typer.Context, **parsed: Any) -> None:
        values = OptionValues(context, parsed)
        values.add_config(name, defaults_from)
        _call(function, groups, values)

    parameters = [inspect.Parameter("context", _KEYWORD, annotation=typer.Context)]
    for group in groups:
        parameters += _parameters(group, name, defaults_from)
    sections = dict(sections or {})
    if name in COMMANDS_WITH_PRESETS:
        parameters += _parameters(_PresetOption, name, defaults_from)
        sections["Common options"] += " --preset"
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {}
    run.__doc__ = function.__doc__
    unlisted = {each.metadata.get("unlisted") for group in groups for each in fields(group)}
    command = _command_with_help(sections, unlisted)
    app.command(name, cls=command, context_settings=settings)(run)


def _parameters(group: Any, command: str, fallback: str | None) -> Iterator[inspect.Parameter]:
    for each in fields(group):
        declare = each.metadata.get("declare")
        if declare is None:
            continue
        if fallback and declare.keywords.get("allow_from_autoenv", True):
            variables = [f"STREAMGEN_{name}_{each.name}".upper() for name in (command, fallback)]
            declare = partial(declare, envvar=variables)
        yield inspect.Parameter(each.name, _KEYWORD, default=declare(), annotation=each.type)


def _call(function: Callable[..., None], groups: list[Any], values: OptionValues) -> None:
    """Run a command, and start it again without any default that gets in its way."""
    while True:
        try:
            function(*(_filled(group, values) for group in groups))
            return
        except UsageError as error:
            if isinstance(error, OptionConflict) and values.drop_weakest(error.options):
                continue
            if table := values.table_behind(error.options):
                raise located(error, table) from None
            raise


def _filled(group: Any, values: OptionValues) -> Any:
    sources = values.sources()
    chosen: dict[str, Any] = {}
    for each in fields(group):
        if "declare" in each.metadata:
            chosen[each.name] = values[each.name]
        elif "sources" in each.metadata:
            chosen[each.name] = sources
        else:
            chosen[each.name] = frozenset(
                name for name in sources if sources[name] == ValueSource.FLAG
            )
    return group(**chosen)


def _command_with_help(sections: Sections, unlisted: set[str | None]) -> type[TyperCommand]:
    """The class for a command with these sections. Options that none names come last."""

    class Command(TyperCommand):
        def format_options(self, ctx: Any, formatter: Any) -> None:
            for heading, parameters in _arranged(self.get_params(ctx), sections).items():
                if parameters:
                    rows = [
                        (_spelling(each, unlisted).ljust(_NAME_COLUMNS), each.help)
                        for each in parameters
                    ]
                    with formatter.section(heading):
                        formatter.write_dl(rows, col_max=_NAME_COLUMNS)

    return Command


def _arranged(parameters: list[Any], sections: Sections) -> dict[str, list[Any]]:
    options = [each for each in parameters if each.param_type_name == "option"]
    by_name = {name: each for each in options for name in each.opts}
    arranged = {"Arguments": [each for each in parameters if each not in options]}
    for heading, names in sections.items():
        arranged[heading] = [by_name[name] for name in names.split()]
    placed = [each for section in arranged.values() for each in section]
    last_heading = "Other options" if sections else "Options"
    arranged[last_heading] = [each for each in options if each not in placed]
    return arranged


def _spelling(parameter: Any, unlisted: set[str | None]) -> str:
    """Such as `-m, --model MODEL` or `--panel / --no-panel`."""
    if parameter.param_type_name == "argument":
        return str(parameter.metavar)
    names = ", ".join(sorted(parameter.opts, key=len))
    if parameter.is_flag:
        opposites = [flag for flag in parameter.secondary_opts if flag not in unlisted]
        return " / ".join([names, *opposites])
    return f"{names} {parameter.metavar or '|'.join(parameter.type.choices)}"
